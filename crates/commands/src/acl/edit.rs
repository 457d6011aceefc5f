//! `ACL SETUSER` and `ACL DELUSER`, which change the users of the whole cluster.

use std::pin::Pin;
use std::sync::atomic::Ordering::SeqCst;

use mortise_resp::{Args, Value};
use mortise_slot_map::{MAX_USERS_BYTES, Rules, UserEdits, Users};

use super::Acl;
use super::command_rules::Source;
use super::redact::REDACTED;
use super::selector::is_one_word;
use super::user::{DEFAULT_USER, User, has_secret};
use crate::Error;
use crate::call::NodeCall;
use crate::error::Outcome;

/// One user's name and rules, as given and as stored.
const MAX_USER_BYTES: usize = 16 << 10;

/// Works out a change from the latest users. It runs again if another change gets in first.
pub type UserEditor = Box<dyn Fn(&Users) -> Result<UserEdits, Error> + Send + Sync>;
/// The edits, once they are committed and this node enforces them.
pub type PendingEdits = Pin<Box<dyn Future<Output = Result<UserEdits, Error>> + Send>>;

pub fn set_user(call: &mut NodeCall, args: Args) -> Outcome {
    check_size(args.from(2), MAX_USER_BYTES)?;
    if !is_one_word(&args[2]) {
        return Err(Error::fixed("ERR Usernames can't contain spaces or null characters"));
    }
    let (name, rules, acl) =
        (args[2].to_vec(), join_selectors(args.from(3))?, call.server.acl.clone());
    commit(call, Box::new(move |users| edited(&acl, users, &name, &rules)), |_| Value::ok());
    Ok(())
}

pub fn delete_users(call: &mut NodeCall, args: Args) -> Outcome {
    check_size(args.from(2), MAX_USERS_BYTES)?;
    if args.from(2).any(|name| name == DEFAULT_USER) {
        return Err(Error::fixed("ERR The 'default' user cannot be removed"));
    }
    let names: Vec<_> = args.from(2).map(Vec::from).collect();
    let editor = move |users: &Users| {
        let existing = names.iter().filter(|name| users.accounts().contains_key(*name));
        Ok(existing.map(|name| (name.clone(), None)).collect())
    };
    commit(call, Box::new(editor), |edits| Value::Integer(edits.len() as i64));
    Ok(())
}

/// A client that takes away its own rights still gets its reply.
fn commit(call: &mut NodeCall, editor: UserEditor, reply: fn(UserEdits) -> Value) {
    let (server, client) = (call.server.clone(), call.session.client.clone());
    client.is_editing_users.store(true, SeqCst);
    let edits = server.cluster.edit_users(editor);
    call.defer(async move {
        let edits = edits.await;
        client.is_editing_users.store(false, SeqCst);
        client.review_rights(&server);
        edits.map(reply)
    });
}

fn check_size<'a>(words: impl Iterator<Item = &'a [u8]>, most: usize) -> Outcome {
    if words.map(|word| word.len() + 1).sum::<usize>() > most {
        return Err(Error::new(format!("ERR The names and rules take more than {most} bytes")));
    }
    Ok(())
}

/// A selector may be spread over several arguments.
fn join_selectors<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> Result<Rules, Error> {
    let mut rules = Rules::new();
    while let Some(first) = words.next() {
        let mut rule = first.to_vec();
        while first.starts_with(b"(") && !rule.ends_with(b")") {
            let start = "ERR Unmatched parenthesis in acl selector starting at '";
            let next = words.next().ok_or_else(|| Error::quoting(start, &shown(first), "'."))?;
            rule.extend([b" ", next].concat());
        }
        rules.push(rule);
    }
    Ok(rules)
}

/// A rule up to any password in it.
fn shown(rule: &[u8]) -> Vec<u8> {
    let starts_word = |at: usize| at == 0 || b"( ".contains(&rule[at - 1]);
    let secret = (0..rule.len()).find(|&at| starts_word(at) && has_secret(&rule[at..]));
    secret.map_or(rule.into(), |at| [&rule[..=at], REDACTED].concat())
}

pub(super) fn edited(
    acl: &Acl,
    users: &Users,
    name: &[u8],
    rules: &Rules,
) -> Result<UserEdits, Error> {
    let stored = users.accounts().get(name).map(|account| &account.rules);
    let mut user = match stored {
        Some(rules) => User::from_stored(rules).map_err(|_| {
            Error::fixed("ERR The user has rules of a later release than this node's")
        })?,
        None if name == DEFAULT_USER => User::unrestricted(),
        None => User::default(),
    };
    // Rules on passwords start from the one that is in force here, and make the result the cluster's.
    if name == DEFAULT_USER && rules.iter().any(|rule| has_secret(rule)) {
        user.passwords = user.passwords.or(acl.node_password().map(|hash| vec![hash]));
    }
    for rule in rules {
        user.apply(rule, Source::Client).map_err(|fault| {
            Error::quoting(
                "ERR Error in ACL SETUSER modifier '",
                &shown(rule),
                &format!("': {fault}"),
            )
        })?;
    }
    // The default user falls back on `requirepass`, which such a node always has.
    if acl.options.is_exposed && user.is_open() && name != DEFAULT_USER {
        return Err(Error::fixed(
            "ERR This node listens beyond loopback, so a user that is on needs a password",
        ));
    }
    let rules = user.rules();
    check_size(rules.iter().map(Vec::as_slice).chain([name]), MAX_USER_BYTES)?;
    let rules =
        Some(rules).filter(|rules| name != DEFAULT_USER || *rules != User::unrestricted().rules());
    Ok((rules.as_ref() != stored).then(|| (name.into(), rules)).into_iter().collect())
}
