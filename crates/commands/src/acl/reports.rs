//! The subcommands of `ACL` that change no user.

use mortise_resp::{Args, OwnedRequest, Value};

use super::command_rules::CATALOG;
use super::selector::Selector;
use crate::args::integer;
use crate::call::NodeCall;
use crate::command::Categories;
use crate::error::Outcome;
use crate::{Error, table};

const MAX_PASSWORD_BITS: usize = 4096;

fn list_of(items: impl Iterator<Item = impl Into<Vec<u8>>>) -> Value {
    Value::Array(items.map(Value::bulk).collect())
}

pub fn who_am_i(call: &mut NodeCall, _: Args) -> Outcome {
    call.out.bulk(&call.session.client.user_name());
    Ok(())
}

pub fn users(call: &mut NodeCall, _: Args) -> Outcome {
    call.out.value(&list_of(call.server.acl.all().iter().map(|identity| &*identity.name)));
    Ok(())
}

pub fn list(call: &mut NodeCall, _: Args) -> Outcome {
    let lines = call.server.acl.all().into_iter().map(|identity| {
        [&b"user"[..], &identity.name, &identity.account.rules.join(&b' ')].join(&b' ')
    });
    call.out.value(&list_of(lines));
    Ok(())
}

pub fn get_user(call: &mut NodeCall, args: Args) -> Outcome {
    let fields = |selector: &Selector| {
        [
            ("commands", selector.command_words()),
            ("keys", selector.key_words()),
            ("channels", selector.channel_words()),
        ]
        .map(|(name, words)| (name, Value::bulk(words.join(&b' '))))
    };
    let description = call.server.acl.find(&args[2]).map_or(Value::Null, |identity| {
        let user = &identity.user;
        let flags = Value::Set(user.flags().map(Value::bulk).collect());
        let selectors = user.selectors.iter().map(fields).map(Value::fields).collect();
        let start = [("flags", flags), ("passwords", list_of(user.hashes()))];
        let end = [("selectors", Value::Array(selectors))];
        Value::fields(start.into_iter().chain(fields(&user.root)).chain(end))
    });
    call.out.value(&description);
    Ok(())
}

pub fn categories(call: &mut NodeCall, args: Args) -> Outcome {
    let names = match args.len() {
        2 => list_of(Categories::all().iter_names().map(|(name, _)| name.to_lowercase())),
        3 => {
            let unknown = || Error::quoting("ERR Unknown category '", &args[2], "'");
            let wanted = Categories::named(&args[2]).ok_or_else(unknown)?;
            let members = CATALOG.iter().filter(|(_, own)| own.intersects(wanted));
            list_of(members.map(|(command, _)| command.name))
        }
        _ => return Err(Error::subcommand_syntax("ACL", &args[1])),
    };
    call.out.value(&names);
    Ok(())
}

pub fn generate_password(call: &mut NodeCall, args: Args) -> Outcome {
    if args.len() > 3 {
        return Err(Error::subcommand_syntax("ACL", &args[1]));
    }
    let bits = usize::try_from(args.get(2).map_or(Ok(256), integer)?).unwrap_or(0);
    if !(1..=MAX_PASSWORD_BITS).contains(&bits) {
        return Err(Error::new(format!(
            "ERR ACL GENPASS argument must be the number of bits for the output password, a \
             positive number up to {MAX_PASSWORD_BITS}"
        )));
    }
    let mut random = vec![0; bits.div_ceil(8)];
    getrandom::fill(&mut random)
        .map_err(|why| Error::new(format!("ERR no random bytes: {why}")))?;
    call.out.bulk(&hex::encode(random).as_bytes()[..bits.div_ceil(4)]);
    Ok(())
}

pub fn dry_run(call: &mut NodeCall, args: Args) -> Outcome {
    let no_user = || Error::quoting("ERR User '", &args[2], "' not found");
    let identity = call.server.acl.find(&args[2]).ok_or_else(no_user)?;
    let request = OwnedRequest::of(&args.from(3).collect::<Vec<_>>());
    let command =
        table::resolve(request.args()).map_err(|error| match error.is_unknown_name() {
            true => Error::quoting("ERR Command '", &args[3], "' not found"),
            false => error,
        })?;
    match identity.user.check(command, request.args()) {
        Ok(()) => call.out.ok(),
        Err(denial) => call.out.bulk(&denial.explain(&identity.name, command, request.args())),
    }
    Ok(())
}

/// Each change was on disk before its reply.
pub fn save(call: &mut NodeCall, _: Args) -> Outcome {
    call.out.ok();
    Ok(())
}

pub fn load(_: &mut NodeCall, _: Args) -> Outcome {
    Err(Error::fixed(
        "ERR This instance is not configured to use an ACL file. The cluster stores its users \
         itself: change them with ACL SETUSER.",
    ))
}
