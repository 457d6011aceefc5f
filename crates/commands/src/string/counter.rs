//! Strings as numbers.

use mortise_resp::Args;
use mortise_store::Ttl;

use super::long_double::LongDouble;
use crate::args::integer;
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;
use crate::{Error, types};

pub fn incr(call: &mut SlotCall, args: Args) -> Outcome {
    add(call, &args[1], 1)
}

pub fn decr(call: &mut SlotCall, args: Args) -> Outcome {
    add(call, &args[1], -1)
}

pub fn incrby(call: &mut SlotCall, args: Args) -> Outcome {
    add(call, &args[1], integer(&args[2])?)
}

pub fn decrby(call: &mut SlotCall, args: Args) -> Outcome {
    let amount = integer(&args[2])?.checked_neg();
    add(call, &args[1], amount.ok_or(Error::fixed("ERR decrement would overflow"))?)
}

fn add(call: &mut SlotCall, key: &[u8], amount: i64) -> Outcome {
    let sum = types::string(call.db.peek(key))?
        .map_or(Ok(0), integer)?
        .checked_add(amount)
        .ok_or(Error::fixed("ERR increment or decrement would overflow"))?;
    call.db.set_string(key, itoa::Buffer::new().format(sum).as_bytes(), Ttl::Keep);
    call.notify(Class::STRING, "incrby", key);
    call.out.integer(sum);
    Ok(())
}

pub fn incrbyfloat(call: &mut SlotCall, args: Args) -> Outcome {
    let number = |text| LongDouble::parse(text).ok_or(Error::NOT_A_FLOAT);
    let key = &args[1];
    let sum = number(types::string(call.db.peek(key))?.unwrap_or(b"0"))? + number(&args[2])?;
    let text = sum.to_text().ok_or(Error::fixed("ERR increment would produce NaN or Infinity"))?;
    call.db.set_string(key, text.as_bytes(), Ttl::Keep);
    call.notify(Class::STRING, "incrbyfloat", key);
    // Whoever reads the log need not round as we do.
    call.log(&[b"SET", key, text.as_bytes(), b"KEEPTTL"]);
    call.out.bulk(text.as_bytes());
    Ok(())
}
