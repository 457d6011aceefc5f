//! `CL.THROTTLE`: the generic cell rate algorithm, with redis-cell's arguments and reply.
//!
//! The key holds the Unix time, in nanoseconds, at which the whole burst is available again.

use mortise_resp::Args;
use mortise_store::Ttl;

use super::number;
use crate::args::integer;
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;
use crate::{Error, types};

const MILLISECOND: i128 = 1_000_000;
const SECOND: i128 = 1000 * MILLISECOND;

pub fn throttle(call: &mut SlotCall, args: Args) -> Outcome {
    if args.len() > 6 {
        return Err(Error::arity("cl.throttle"));
    }
    let amount = |what, word, least| number(what, word, least, u32::MAX.into()).map(i128::from);
    let (key, limit) = (&args[1], amount("the burst", &args[2], 0)? + 1);
    let (count, period) = (amount("the count", &args[3], 1)?, amount("the period", &args[4], 1)?);
    let quantity = args.get(5).map_or(Ok(1), |word| amount("the quantity", word, 0))?;
    let interval = (period * SECOND / count).max(1);
    let (cost, tolerance) = (interval * quantity, interval * limit);
    let now = i128::from(call.db.now().unix_ms) * MILLISECOND;
    if now + tolerance > i64::MAX.into() {
        return Err(Error::fixed("ERR the burst would take too long to come back"));
    }
    let stored = types::string(call.db.touch(key))?.map(integer).transpose()?;
    let owed = stored.map_or(0, |full_at| (i128::from(full_at) - now).max(0));
    let is_limited = owed + cost > tolerance;
    let retry_after = (is_limited && cost <= tolerance).then(|| owed + cost - tolerance);
    let owed = if is_limited { owed } else { owed + cost };
    if !is_limited && cost > 0 {
        let (mut full_at, mut at) = (itoa::Buffer::new(), itoa::Buffer::new());
        let (full_at, expiry) =
            (full_at.format(now + owed).as_bytes(), ((now + owed) / MILLISECOND) as u64);
        call.db.set_string(key, full_at, Ttl::At(expiry));
        call.log(&[b"SET", key, full_at, b"PXAT", at.format(expiry).as_bytes()]);
        call.notify(Class::STRING, "set", key);
    }
    let seconds = |time: i128| (time + SECOND - 1) / SECOND;
    let remaining = (tolerance - owed).max(0) / interval;
    call.out.array(5);
    for figure in
        [is_limited.into(), limit, remaining, retry_after.map_or(-1, seconds), seconds(owed)]
    {
        call.out.integer(figure as i64);
    }
    Ok(())
}
