//! `SET` and its options.

use mortise_resp::Args;
use mortise_store::{ExpiryMode, Ttl};

use crate::Error;
use crate::args::{integer, keyword};
use crate::call::{SlotCall, reply_string};
use crate::error::Outcome;

#[derive(Clone, Copy, PartialEq, Eq)]
enum TtlOption {
    Seconds,
    Milliseconds,
    UnixSeconds,
    UnixMilliseconds,
    Keep,
}

#[derive(Default)]
struct Options<'a> {
    /// XX or NX.
    must_exist: Option<bool>,
    get: bool,
    ttl: Option<(TtlOption, &'a [u8])>,
}

impl<'a> Options<'a> {
    /// An option may be repeated, but not joined by another of its group.
    #[inline]
    fn parse(mut words: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let mut options = Self::default();
        while let Some(word) = words.next() {
            let ttl = match &*keyword(word) {
                b"EX" => (TtlOption::Seconds, words.next()?),
                b"PX" => (TtlOption::Milliseconds, words.next()?),
                b"EXAT" => (TtlOption::UnixSeconds, words.next()?),
                b"PXAT" => (TtlOption::UnixMilliseconds, words.next()?),
                b"KEEPTTL" => (TtlOption::Keep, word),
                b"GET" => {
                    options.get = true;
                    continue;
                }
                condition @ (b"NX" | b"XX") => {
                    let must_exist = condition == b"XX";
                    (*options.must_exist.get_or_insert(must_exist) == must_exist).then_some(())?;
                    continue;
                }
                _ => return None,
            };
            options.ttl.replace(ttl).is_none_or(|(earlier, _)| earlier == ttl.0).then_some(())?;
        }
        Some(options)
    }

    #[inline]
    fn ttl(&self, now_ms: u64) -> Result<Ttl, Error> {
        let Some((option, amount)) = self.ttl else { return Ok(Ttl::Clear) };
        let (unit_ms, base_ms) = match option {
            TtlOption::Keep => return Ok(Ttl::Keep),
            TtlOption::Seconds => (1000, now_ms),
            TtlOption::Milliseconds => (1, now_ms),
            TtlOption::UnixSeconds => (1000, 0),
            TtlOption::UnixMilliseconds => (1, 0),
        };
        Some(integer(amount)?)
            .filter(|&amount| amount > 0)
            .and_then(|amount| amount.checked_mul(unit_ms)?.checked_add_unsigned(base_ms))
            .map(|expiry| Ttl::At(expiry as u64))
            .ok_or_else(|| Error::invalid_expiry("set"))
    }
}

pub fn set(call: &mut SlotCall, args: Args) -> Outcome {
    let (key, value, now) = (&args[1], &args[2], call.db.now());
    let options = Options::parse(args.from(3)).ok_or(Error::SYNTAX)?;
    let ttl = options.ttl(now.unix_ms)?;
    let allowed =
        options.must_exist.is_none_or(|must_exist| call.db.peek(key).is_some() == must_exist);
    match (options.get, allowed) {
        (true, _) => reply_string(call.out, call.db.read(key)),
        (false, true) => call.out.ok(),
        (false, false) => call.out.null(),
    }
    match ttl {
        _ if !allowed => {}
        Ttl::At(expiry) if expiry < now.unix_ms && now.expiry_mode != ExpiryMode::Ignore => {
            if call.db.remove(key).is_some() {
                call.log(&[b"DEL", key]);
            }
        }
        Ttl::At(expiry) if call.is_logged() => {
            call.db.set_string(key, value, ttl);
            call.log(&[b"SET", key, value, b"PXAT", itoa::Buffer::new().format(expiry).as_bytes()]);
        }
        _ => call.db.set_string(key, value, ttl),
    }
    Ok(())
}
