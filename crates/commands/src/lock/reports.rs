//! `LOCK.INFO`, `LOCK.SCAN` and `LOCK.COUNTER`.

use mortise_locks::{Bytes, Holder, Mode, Query, Report};
use mortise_resp::{Args, Value};

use super::name;
use crate::call::NodeCall;
use crate::error::Outcome;
use crate::{Error, glob, scan};

pub fn info(call: &mut NodeCall, args: Args) -> Outcome {
    ask(call, Query::Info { name: name(&args[1])? }, None)
}

pub fn scan(call: &mut NodeCall, args: Args) -> Outcome {
    let cursor = scan::cursor(&args[1])?;
    let pattern = match args.len() {
        2 => None,
        4 if args[2].eq_ignore_ascii_case(b"MATCH") => Some(args[3].to_vec()),
        _ => return Err(Error::SYNTAX),
    };
    ask(call, Query::Scan { cursor }, pattern)
}

pub fn counter(call: &mut NodeCall, _: Args) -> Outcome {
    ask(call, Query::Counter, None)
}

fn ask(call: &mut NodeCall, query: Query, pattern: Option<Vec<u8>>) -> Outcome {
    let report = call.server.cluster.read_locks(query);
    let may_read = call.session.rights.key_filter();
    call.defer(async move {
        Ok(match report.await? {
            Report::Info { mode, holders, waiters } => describe(mode, &holders, &waiters),
            Report::Counter(token) => Value::Integer(token as i64),
            Report::Page { cursor, mut names } => {
                names.retain(|name| pattern.as_ref().is_none_or(|it| glob::matches(it, name)));
                names.retain(|name| may_read(name));
                let names = Value::Array(names.iter().map(|name| Value::bulk(&name[..])).collect());
                Value::Array(vec![Value::bulk(cursor.to_string()), names])
            }
        })
    });
    Ok(())
}

fn describe(mode: Option<Mode>, holders: &[Holder], waiters: &[(Bytes, Mode)]) -> Value {
    let integer = |number: u64| Value::Integer(number as i64);
    let holder = |Holder { owner, token, left_ms, holds }: &Holder| {
        Value::fields([
            ("owner", Value::bulk(&owner[..])),
            ("token", integer(*token)),
            ("ttl", integer(*left_ms)),
            ("holds", integer(*holds)),
        ])
    };
    let waiter = |(owner, mode): &(Bytes, Mode)| {
        Value::fields([("owner", Value::bulk(&owner[..])), ("mode", mode_name(Some(*mode)))])
    };
    let permits = if let Some(Mode::Permits(permits)) = mode { permits } else { 0 };
    Value::fields([
        ("mode", mode_name(mode)),
        ("permits", integer(permits.into())),
        ("holders", Value::Array(holders.iter().map(holder).collect())),
        ("waiters", Value::Array(waiters.iter().map(waiter).collect())),
    ])
}

fn mode_name(mode: Option<Mode>) -> Value {
    Value::bulk(match mode {
        None => "free",
        Some(Mode::Exclusive) => "exclusive",
        Some(Mode::Shared) => "shared",
        Some(Mode::Permits(_)) => "semaphore",
    })
}
