//! `DUMP` and `RESTORE`: a value in the form that snapshots give it.

use mortise_persistence::rdb;
use mortise_resp::Args;

use crate::Error;
use crate::args::{TimeForm, integer, keyword};
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;

pub fn dump(call: &mut SlotCall, args: Args) -> Outcome {
    match call.db.read(&args[1]) {
        Some(entry) => call.out.shared_bulk(rdb::dump(entry).into()),
        None => call.out.null(),
    }
    Ok(())
}

struct Options {
    replace: bool,
    time_form: TimeForm,
    idle_seconds: Option<u64>,
    frequency: Option<u8>,
}

impl Options {
    fn parse<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> Result<Self, Error> {
        const BAD_IDLE_TIME: Error = Error::fixed("ERR Invalid IDLETIME value, must be >= 0");
        const BAD_FREQUENCY: Error =
            Error::fixed("ERR Invalid FREQ value, must be >= 0 and <= 255");
        let (mut replace, mut time_form) = (false, TimeForm::Milliseconds);
        let (mut idle_seconds, mut frequency) = (None, None);
        while let Some(word) = words.next() {
            let mut number = || integer(words.next().ok_or(Error::SYNTAX)?);
            match &*keyword(word) {
                b"REPLACE" => replace = true,
                b"ABSTTL" => time_form = TimeForm::UnixMilliseconds,
                b"IDLETIME" if frequency.is_none() => {
                    idle_seconds = Some(u64::try_from(number()?).map_err(|_| BAD_IDLE_TIME)?);
                }
                b"FREQ" if idle_seconds.is_none() => {
                    frequency = Some(u8::try_from(number()?).map_err(|_| BAD_FREQUENCY)?);
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(Self { replace, time_form, idle_seconds, frequency })
    }
}

pub fn restore(call: &mut SlotCall, args: Args) -> Outcome {
    let (key, payload, now) = (&args[1], &args[3], call.db.now());
    let options = Options::parse(args.from(4))?;
    if !options.replace && call.db.peek(key).is_some() {
        return Err(Error::fixed("BUSYKEY Target key name already exists."));
    }
    let ttl = integer(&args[2])?;
    if ttl < 0 {
        return Err(Error::fixed("ERR Invalid TTL value, must be >= 0"));
    }
    let at = options.time_form.to_unix_ms(ttl, now.unix_ms);
    let expiry = at.filter(|_| ttl > 0).map(i64::cast_unsigned);
    // Compressed strings can be far longer than the argument that carried them.
    let entry = rdb::restore(key, expiry, payload, call.limits.bulk_bytes());
    let entry = entry.map_err(|error| Error::new(format!("ERR {error}")))?;
    at.ok_or_else(|| Error::invalid_expiry("restore"))?;
    if expiry.is_some_and(|at| now.has_reached(at)) {
        super::expire_now(call, key);
    } else {
        call.db.insert(entry);
        call.notify(Class::GENERIC, "restore", key);
        options.idle_seconds.inspect(|&seconds| call.db.set_idle(key, seconds));
        options.frequency.inspect(|&count| call.db.set_frequency(key, count));
        let mut digits = itoa::Buffer::new();
        let expiry = digits.format(expiry.unwrap_or(0)).as_bytes();
        call.log(&[b"RESTORE", key, expiry, payload, b"REPLACE", b"ABSTTL"]);
    }
    call.out.ok();
    Ok(())
}
