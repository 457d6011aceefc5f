//! `CACHE.GET`.

use std::time::Duration;

use mortise_resp::{Args, Replies};
use mortise_store::Kind;

use super::number;
use crate::block::Block;
use crate::call::{SlotCall, reply_string};
use crate::error::Outcome;
use crate::{Error, types};

const MAX_LEASE_MS: u64 = 60 * 60 * 1000;

fn state(out: &mut Replies, name: &str) {
    out.array(2);
    out.bulk(name.as_bytes());
}

fn busy(out: &mut Replies) {
    state(out, "busy");
    out.null();
}

pub fn get(call: &mut SlotCall, args: Args) -> Outcome {
    let (key, lease_ms) = (&args[1], number("the lease", &args[2], 1, MAX_LEASE_MS)?);
    let wait_ms = match args.len() {
        3 => 0,
        5 if args[3].eq_ignore_ascii_case(b"WAIT") => {
            number("the wait", &args[4], 0, MAX_LEASE_MS)?
        }
        _ => return Err(Error::SYNTAX),
    };
    let (server, now_ms) = (call.server()?, call.db.now().unix_ms);
    let value = call.db.read(key);
    let has_value = types::string(value)?.is_some();
    let cached = if has_value { value } else { call.db.absence(key) };
    let is_fresh = cached.map(|entry| entry.stale_at().is_none_or(|at| now_ms < at));
    if is_fresh != Some(true) && server.current_lease(&call.db, key).is_none() {
        let lease = server.issue_lease(&mut call.db, key, lease_ms)?;
        state(call.out, "fill");
        call.out.integer(lease.cast_signed());
        return Ok(());
    }
    match is_fresh {
        None if wait_ms == 0 => busy(call.out),
        None => {
            let block = Block::on(1..2, Kind::String, Some(Duration::from_millis(wait_ms)));
            return call.block(Block {
                wakes_on_removal: true,
                at_once: busy,
                on_timeout: busy,
                ..block
            });
        }
        Some(_) if !has_value => state(call.out, "absent"),
        Some(true) => state(call.out, "hit"),
        Some(false) => state(call.out, "stale"),
    }
    is_fresh.map_or(Ok(()), |_| reply_string(call.out, call.db.peek(key)))
}
