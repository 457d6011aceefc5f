//! The commands that relate keys to slots.

use mortise_resp::{Args, Value};
use mortise_slot_map::SLOT_COUNT;
use mortise_store::Cursor;

use crate::Error;
use crate::args::integer;
use crate::call::NodeCall;
use crate::error::Outcome;

/// Other commands get the slot between steps of this many keys.
const KEYS_PER_STEP: usize = 256;

pub fn slot_number(number: i64) -> Option<u16> {
    u16::try_from(number).ok().filter(|&slot| usize::from(slot) < SLOT_COUNT)
}

pub fn key_slot(call: &mut NodeCall, args: Args) -> Outcome {
    call.out.integer(call.server.keyspace.slot_of(&args[2]).into());
    Ok(())
}

pub fn count(call: &mut NodeCall, args: Args) -> Outcome {
    let slot = slot_number(integer(&args[2])?).ok_or(Error::fixed("ERR Invalid slot"))?;
    call.out.integer(call.server.keyspace.key_count_in(slot) as i64);
    Ok(())
}

/// As in Redis, this lists keys that have expired and are not yet removed, so it agrees with the count.
pub fn list(call: &mut NodeCall, args: Args) -> Outcome {
    let (slot, most) = slot_number(integer(&args[2])?)
        .zip(usize::try_from(integer(&args[3])?).ok())
        .ok_or(Error::fixed("ERR Invalid slot or number of keys"))?;
    let (mut keys, mut next) = (Vec::new(), Some(Cursor::start_of(slot)));
    while let Some(cursor) = next.filter(|_| keys.len() < most) {
        let step = KEYS_PER_STEP.min(most - keys.len());
        next = call.locks.visit(slot, |slot| {
            slot.scan(cursor, step, |entry| keys.push(Value::bulk(entry.key())))
        })?;
    }
    keys.truncate(most);
    call.out.value(&Value::Array(keys));
    Ok(())
}
