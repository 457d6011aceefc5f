//! Setting, reading and removing the expiries of a hash's fields, as Redis 8 does.

use std::ops::Range;

use mortise_resp::{Args, parse_integer};
use mortise_store::values::hash::{Field, Hash, LATEST_EXPIRY};

use super::live::{edit, read};
use crate::Error;
use crate::args::{TimeForm, integer, keyword};
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;

/// What is replied for each field.
const NO_FIELD: i64 = -2;
const NO_EXPIRY: i64 = -1;
const CONDITION_UNMET: i64 = 0;
const CHANGED: i64 = 1;
const REMOVED: i64 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition {
    HasNone,
    HasOne,
    Later,
    Sooner,
}

impl Condition {
    /// A field without an expiry counts as one that expires last.
    fn allows(self, old: Option<u64>, new: u64) -> bool {
        match self {
            Self::HasNone => old.is_none(),
            Self::HasOne => old.is_some(),
            Self::Later => old.is_some_and(|old| new > old),
            Self::Sooner => old.is_none_or(|old| new < old),
        }
    }
}

fn field_count(word: &[u8]) -> Option<usize> {
    parse_integer(word)?.try_into().ok().filter(|&count| count > 0)
}

fn parse_time(word: &[u8], command: &str, form: TimeForm, now_ms: u64) -> Result<u64, Error> {
    let amount = integer(word)?;
    if amount < 0 {
        return Err(Error::fixed("ERR invalid expire time, must be >= 0"));
    }
    let expiry = form.to_unix_ms(amount, now_ms).map(i64::cast_unsigned);
    expiry.filter(|&expiry| expiry <= LATEST_EXPIRY).ok_or_else(|| Error::invalid_expiry(command))
}

/// Reads a condition and `FIELDS count field...`, in either order. Returns where the fields are.
fn parse_options(args: Args) -> Result<(Option<Condition>, Range<usize>), Error> {
    let (mut conditions, mut fields, mut at) = (Vec::new(), None, 3);
    while let Some(word) = args.get(at) {
        at += 1;
        match &*keyword(word) {
            b"NX" => conditions.push(Condition::HasNone),
            b"XX" => conditions.push(Condition::HasOne),
            b"GT" => conditions.push(Condition::Later),
            b"LT" => conditions.push(Condition::Sooner),
            b"FIELDS" if fields.is_some() => {
                return Err(Error::fixed("ERR FIELDS keyword specified multiple times"));
            }
            b"FIELDS" => at = fields.insert(parse_field_range(args, at)?).end,
            _ => return Err(Error::quoting("ERR unknown argument: ", word, "")),
        }
    }
    let fields = fields.ok_or(Error::fixed("ERR missing FIELDS argument"))?;
    conditions.dedup();
    if conditions.len() > 1 {
        return Err(Error::fixed("ERR Multiple condition flags specified"));
    }
    Ok((conditions.pop(), fields))
}

fn parse_field_range(args: Args, count_at: usize) -> Result<Range<usize>, Error> {
    let first = count_at + 1;
    let refusal = match args.get(first).map(|_| field_count(&args[count_at])) {
        None => "ERR FIELDS requires at least numfields and one field argument",
        Some(None) => "ERR Parameter `numFields` should be greater than 0",
        Some(Some(count)) if count > args.len() - first => "ERR wrong number of arguments",
        Some(Some(count)) => return Ok(first..first + count),
    };
    Err(Error::fixed(refusal))
}

/// Reads `FIELDS count field...` after the key.
fn parse_fields<'a>(args: Args<'a>) -> Result<impl Iterator<Item = &'a [u8]> + Clone, Error> {
    let refusal = match field_count(&args[3]) {
        _ if &*keyword(&args[2]) != b"FIELDS" => {
            "ERR Mandatory argument FIELDS is missing or not at the right position"
        }
        None => "ERR Number of fields must be a positive integer",
        Some(count) if count == args.len() - 4 => return Ok(args.from(4)),
        Some(_) => "ERR The `numfields` parameter must match the number of arguments",
    };
    Err(Error::fixed(refusal))
}

pub fn log_expiry(call: &mut SlotCall, key: &[u8], expiry: u64, fields: &[&[u8]]) {
    let [mut time, mut count] = [itoa::Buffer::new(); 2];
    let (time, count) = (time.format(expiry).as_bytes(), count.format(fields.len()).as_bytes());
    call.log(&[&[b"HPEXPIREAT", key, time, b"FIELDS", count], fields].concat());
}

#[inline]
pub fn set(call: &mut SlotCall, args: Args, command: &str, form: TimeForm) -> Outcome {
    let (key, now) = (&args[1], call.db.now());
    call.db.peek_view::<Hash>(key)?;
    let expiry = parse_time(&args[2], command, form, now.unix_ms)?;
    let (condition, range) = parse_options(args)?;
    let has_come = now.has_reached(expiry);
    let fields = args.from(range.start).take(range.len());
    let (is_logged, mut changed) = (call.is_logged(), Vec::new());
    let is_allowed = |item: Field| condition.is_none_or(|rule| rule.allows(item.expiry, expiry));
    call.out.array(range.len());
    let has_changed = edit(&mut call.db, key, fields.clone(), |hash| {
        for field in fields {
            let outcome = match hash.view().get(field).map(is_allowed) {
                Some(false) => CONDITION_UNMET,
                Some(true) if has_come && hash.remove(field) => REMOVED,
                Some(true) if hash.set_expiry(field, Some(expiry)) => CHANGED,
                _ => NO_FIELD,
            };
            call.out.integer(outcome);
            changed.extend((is_logged && outcome >= CHANGED).then_some(field));
        }
        hash.has_changed()
    })?;
    if has_changed && has_come {
        call.log(&[&[b"HDEL", key], &changed[..]].concat());
        call.notify(Class::HASH, "hdel", key);
        call.notify_if_removed(key);
    } else if has_changed {
        if is_logged {
            log_expiry(call, key, expiry, &changed);
        }
        call.notify(Class::HASH, "hexpire", key);
    }
    Ok(())
}

/// Unlike a key's expiry, a field's is rounded up to whole seconds.
#[inline]
pub fn get(call: &mut SlotCall, args: Args, form: TimeForm) -> Outcome {
    let (fields, now_ms) = (parse_fields(args), call.db.now().unix_ms);
    let hash = read(&mut call.db, &args[1], fields.clone().into_iter().flatten())?;
    let fields = fields?;
    let rounding_ms =
        if matches!(form, TimeForm::Seconds | TimeForm::UnixSeconds) { 499 } else { 0 };
    call.out.array(args.len() - 4);
    for field in fields {
        call.out.integer(match hash.get(field).map(|item| item.expiry) {
            None => NO_FIELD,
            Some(None) => NO_EXPIRY,
            Some(Some(expiry)) => form.amount(expiry + rounding_ms, now_ms),
        });
    }
    Ok(())
}

pub fn persist(call: &mut SlotCall, args: Args) -> Outcome {
    let key = &args[1];
    call.db.peek_view::<Hash>(key)?;
    let fields = parse_fields(args)?;
    call.out.array(args.len() - 4);
    let has_changed = edit(&mut call.db, key, fields.clone(), |hash| {
        for field in fields {
            call.out.integer(match hash.view().get(field).map(|item| item.expiry) {
                Some(None) => NO_EXPIRY,
                Some(Some(_)) if hash.set_expiry(field, None) => CHANGED,
                _ => NO_FIELD,
            });
        }
        hash.has_changed()
    })?;
    if has_changed {
        call.notify(Class::HASH, "hpersist", key);
    }
    Ok(())
}
