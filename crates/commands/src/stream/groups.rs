//! `XGROUP`: making, moving and removing groups and consumers.

use mortise_resp::Args;
use mortise_store::Editor;
use mortise_store::values::stream::{Entries, Group, Id, Position, Stream};

use super::{ids, reply, unix_ms};
use crate::Error;
use crate::args::{integer, keyword};
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;

const NO_KEY: Error = Error::fixed(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use \
     the MKSTREAM option to create an empty stream automatically.",
);

pub fn create(call: &mut SlotCall, args: Args) -> Outcome {
    let (key, name, options) = (&args[2], &args[3], Options::parse(args, true)?);
    if !options.makes_stream && call.db.peek(key).is_none() {
        return Err(NO_KEY);
    }
    call.db.edit_or_create(key, |editor: &mut Editor<Stream>| {
        if args.len() > 8 {
            return Err(bad_syntax(args));
        }
        let position = options.position(&args[4], &editor.stream().entries, ids::parse)?;
        if editor.stream().group(name).is_some() {
            return Err(Error::fixed("BUSYGROUP Consumer Group name already exists"));
        }
        editor.stream_mut().insert_group(name, Group::new(position));
        Ok(())
    })??;
    call.notify(Class::STREAM, "xgroup-create", key);
    call.out.ok();
    Ok(())
}

pub fn set_id(call: &mut SlotCall, args: Args) -> Outcome {
    let options = Options::parse(args, false)?;
    let edit = |group: &mut Group, entries: &Entries| {
        if args.len() > 7 {
            return Err(bad_syntax(args));
        }
        group.position =
            options.position(&args[4], entries, |word| ids::parse_or_extreme(word, 0))?;
        Ok(())
    };
    edit_group(call, args, "xgroup-setid", edit, Result::is_ok)??;
    call.out.ok();
    Ok(())
}

pub fn destroy(call: &mut SlotCall, args: Args) -> Outcome {
    let (key, name) = (&args[2], &args[3]);
    let remove = |editor: &mut Editor<Stream>| {
        editor.stream().group(name)?;
        editor.stream_mut().remove_group(name)
    };
    let existed = call.db.edit(key, remove)?.ok_or(NO_KEY)?.is_some();
    if existed {
        call.notify(Class::STREAM, "xgroup-destroy", key);
    }
    call.out.integer(existed.into());
    Ok(())
}

pub fn create_consumer(call: &mut SlotCall, args: Args) -> Outcome {
    let (name, now_ms) = (&args[4], unix_ms(call));
    let create = |group: &mut Group, _: &Entries| {
        group.consumer(name).is_none() && group.see_consumer(name, now_ms)
    };
    let created = edit_group(call, args, "xgroup-createconsumer", create, |&created| created)?;
    call.out.integer(created.into());
    Ok(())
}

pub fn delete_consumer(call: &mut SlotCall, args: Args) -> Outcome {
    let remove = |group: &mut Group, _: &Entries| group.remove_consumer(&args[4]);
    let removed = edit_group(call, args, "xgroup-delconsumer", remove, Option::is_some)?;
    call.out.integer(removed.map_or(0, |consumer| consumer.pending_count() as i64));
    Ok(())
}

/// Edits the group that `args` name, and sends `event` if the result `is_write`.
fn edit_group<R>(
    call: &mut SlotCall,
    args: Args,
    event: &'static str,
    edit: impl FnOnce(&mut Group, &Entries) -> R,
    is_write: fn(&R) -> bool,
) -> Result<R, Error> {
    let (key, name) = (&args[2], &args[3]);
    let result =
        call.db.edit::<Stream, _>(key, |editor| editor.edit_group(name, edit, is_write))?;
    let result = result.ok_or(NO_KEY)?.ok_or_else(|| reply::no_group(key, name))?;
    if is_write(&result) {
        call.notify(Class::STREAM, event, key);
    }
    Ok(result)
}

fn bad_syntax(args: Args) -> Error {
    Error::subcommand_syntax("XGROUP", &args[1])
}

#[derive(Default)]
struct Options {
    makes_stream: bool,
    entries_read: Option<i64>,
}

impl Options {
    fn parse(args: Args, creates: bool) -> Result<Self, Error> {
        let (mut options, mut words) = (Self::default(), args.from(5));
        while let Some(word) = words.next() {
            match &*keyword(word) {
                b"MKSTREAM" if creates => options.makes_stream = true,
                b"ENTRIESREAD" => match integer(words.next().ok_or_else(|| bad_syntax(args))?)? {
                    ..-1 => {
                        return Err(Error::fixed(
                            "ERR value for ENTRIESREAD must be positive or -1",
                        ));
                    }
                    count => options.entries_read = (count >= 0).then_some(count),
                },
                _ => return Err(bad_syntax(args)),
            }
        }
        Ok(options)
    }

    fn position(
        &self,
        id: &[u8],
        entries: &Entries,
        parse: impl FnOnce(&[u8]) -> Result<Id, Error>,
    ) -> Result<Position, Error> {
        let last_id = if id == b"$" { entries.last_id } else { parse(id)? };
        Ok(Position { last_id, entries_read: self.entries_read })
    }
}
