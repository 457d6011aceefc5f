//! `LOCK.FENCE`: the store's own check that a lock's holder has not been overtaken.

use mortise_resp::{Args, parse_integer};
use mortise_store::Entry;

use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;
use crate::{Error, types};

pub const LATE_FENCE: Error = Error::fixed("ERR LOCK.FENCE must come before any write");

pub fn fence(call: &mut SlotCall, args: Args) -> Outcome {
    let (key, token) = (&args[1], parse_integer(&args[2]).filter(|&token| token > 0));
    let token = token.ok_or(Error::fixed("ERR a token must be a positive integer"))?;
    let entry = call.db.peek(key);
    let highest = types::string(entry)?.map(parse_integer);
    let highest = highest
        .map(|highest| highest.ok_or(Error::fixed("ERR the key holds no token")))
        .transpose()?;
    if let Some(highest) = highest.filter(|&highest| highest > token) {
        return Err(Error::new(format!("FENCED Token {token} is older than {highest}")));
    }
    if highest != Some(token) || !entry.is_some_and(Entry::is_pinned) {
        let expiry = entry.and_then(Entry::expiry);
        call.db.insert(Entry::pinned_string(key, &args[2], expiry));
        call.notify(Class::STRING, "set", key);
    }
    call.out.ok();
    Ok(())
}
