//! Facts about keys.

use std::mem;

use mortise_resp::{Args, Value};
use mortise_store::Entry;

use crate::call::SlotCall;
use crate::error::Outcome;
use crate::{Error, types};

pub fn exists(call: &mut SlotCall, args: Args) -> Outcome {
    call.out.integer(args.from(1).filter(|key| call.db.inspect(key).is_some()).count() as i64);
    Ok(())
}

/// Counts as a use even under `CLIENT NO-TOUCH`.
pub fn touch(call: &mut SlotCall, args: Args) -> Outcome {
    let no_touch = mem::take(&mut call.db.activity().no_touch);
    call.out.integer(args.from(1).filter(|key| call.db.read(key).is_some()).count() as i64);
    call.db.activity().no_touch = no_touch;
    Ok(())
}

pub fn type_of(call: &mut SlotCall, args: Args) -> Outcome {
    call.out.simple(call.db.inspect(&args[1]).map_or("none", types::name));
    Ok(())
}

pub fn encoding(call: &mut SlotCall, args: Args) -> Outcome {
    object(call, args, |entry| Ok(Value::bulk(types::encoding(entry))))
}

pub fn frequency(call: &mut SlotCall, args: Args) -> Outcome {
    let (usage, now_ms) = (call.db.usage(), call.db.now().unix_ms);
    object(call, args, |entry| match usage.frequency(entry, now_ms) {
        Some(count) => Ok(Value::Integer(count.into())),
        None => Err(untracked("not selected, access frequency")),
    })
}

pub fn idle_time(call: &mut SlotCall, args: Args) -> Outcome {
    let (usage, now_ms) = (call.db.usage(), call.db.now().unix_ms);
    object(call, args, |entry| match usage.idle_seconds(entry, now_ms) {
        Some(seconds) => Ok(Value::Integer(seconds.into())),
        None => Err(untracked("selected, idle time")),
    })
}

fn untracked(what: &str) -> Error {
    Error::new(format!(
        "ERR An LFU maxmemory policy is {what} not tracked. Please note that when switching between \
         policies at runtime LRU and LFU data will take some time to adjust."
    ))
}

pub fn reference_count(call: &mut SlotCall, args: Args) -> Outcome {
    object(call, args, |_| Ok(Value::Integer(1)))
}

fn object(
    call: &mut SlotCall,
    args: Args,
    fact: impl Fn(&Entry) -> Result<Value, Error>,
) -> Outcome {
    call.out.value(&call.db.inspect(&args[2]).map_or(Ok(Value::Null), fact)?);
    Ok(())
}
