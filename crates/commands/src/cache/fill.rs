//! `CACHE.FILL`.

use mortise_persistence::rdb;
use mortise_resp::Args;
use mortise_store::Entry;

use super::number;
use crate::Error;
use crate::args::{integer, keyword};
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;

/// About 285,000 years, so that no sum overflows.
const MAX_MS: u64 = 1 << 53;
const PAYLOAD_EXTRA_BYTES: usize = 64;

struct Options<'a> {
    /// `None` caches a miss.
    value: Option<&'a [u8]>,
    jitter_percent: u64,
    stale_ms: u64,
}

impl<'a> Options<'a> {
    fn parse(mut words: impl Iterator<Item = &'a [u8]>) -> Result<Self, Error> {
        let (mut value, mut jitter_percent, mut stale_ms) = (None, None, None);
        while let Some(option) = words.next() {
            let mut next = || words.next().ok_or(Error::SYNTAX);
            match &*keyword(option) {
                b"VALUE" if value.is_none() => value = Some(Some(next()?)),
                b"ABSENT" if value.is_none() => value = Some(None),
                b"JITTER" if jitter_percent.is_none() => {
                    jitter_percent = Some(number("JITTER", next()?, 0, 100)?)
                }
                b"STALE" if stale_ms.is_none() => {
                    stale_ms = Some(number("STALE", next()?, 0, MAX_MS)?)
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        let [jitter_percent, stale_ms] = [jitter_percent, stale_ms].map(Option::unwrap_or_default);
        Ok(Self { value: value.ok_or(Error::SYNTAX)?, jitter_percent, stale_ms })
    }
}

pub fn fill(call: &mut SlotCall, args: Args) -> Outcome {
    let (key, lease) = (&args[1], integer(&args[2])?.cast_unsigned());
    let ttl_ms = u64::try_from(integer(&args[3])?).ok().filter(|ms| (1..=MAX_MS).contains(ms));
    let ttl_ms = ttl_ms.ok_or_else(|| Error::invalid_expiry("cache.fill"))?;
    let Options { value, jitter_percent, stale_ms } = Options::parse(args.from(4))?;
    // It is logged as a payload, which must still be a valid argument.
    if stale_ms > 0
        && value.is_some_and(|value| value.len() + PAYLOAD_EXTRA_BYTES > call.limits.bulk_bytes())
    {
        return Err(Error::TOO_LONG);
    }
    let holds = call.server()?.current_lease(&call.db, key) == Some(lease);
    call.out.integer(holds.into());
    if !holds {
        return Ok(());
    }
    // Jitter only shortens, so the time to live stays a bound on how old a value can be.
    let fresh_ms = (ttl_ms - fastrand::u64(..=ttl_ms * jitter_percent / 100)).max(1);
    let stale_at = call.db.now().unix_ms + fresh_ms;
    let (expiry, mut digits) = (stale_at + stale_ms, itoa::Buffer::new());
    let entry = match value {
        Some(value) => Entry::string(key, value, Some(expiry)),
        None => Entry::absence(key, expiry),
    };
    let entry = entry.going_stale_at((stale_ms > 0).then_some(stale_at));
    let is_plain = value.is_some() && stale_ms == 0;
    let payload = (call.is_logged() && !is_plain).then(|| rdb::dump(&entry));
    call.db.insert(entry);
    let expiry = digits.format(expiry).as_bytes();
    match payload {
        Some(payload) => call.log(&[b"RESTORE", key, expiry, &payload, b"REPLACE", b"ABSTTL"]),
        None => call.log(&[b"SET", key, value.unwrap_or_default(), b"PXAT", expiry]),
    }
    if value.is_some() {
        call.notify(Class::STRING, "set", key);
        call.notify(Class::GENERIC, "expire", key);
    }
    Ok(())
}
