//! Setting, reading and removing a key's expiry.

use mortise_resp::Args;
use mortise_store::Entry;

use super::delete;
use crate::Error;
use crate::args::{TimeForm, integer, keyword};
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;

/// Deletes a key whose new expiry has come, and logs that. Returns whether it existed.
pub fn expire_now(call: &mut SlotCall, key: &[u8]) -> bool {
    let writes_before = call.db.activity().writes;
    let existed = delete(call, key);
    // A cached miss goes too, though it is no key. Replaying the request would store a value.
    if call.db.activity().writes > writes_before {
        call.log(&[b"DEL", key]);
    }
    existed
}

/// Gives `key` an expiry, or deletes it if that has come, and logs which. Returns whether it existed.
#[inline]
pub fn expire_at(call: &mut SlotCall, key: &[u8], unix_ms: i64) -> bool {
    let expiry = unix_ms.max(0).cast_unsigned();
    if call.db.now().has_reached(expiry) {
        return expire_now(call, key);
    }
    let exists = call.db.set_expiry(key, Some(expiry));
    if exists {
        call.notify(Class::GENERIC, "expire", key);
    }
    if exists && call.is_logged() {
        call.log(&[b"PEXPIREAT", key, itoa::Buffer::new().format(expiry).as_bytes()]);
    }
    exists
}

/// Returns whether `key` had an expiry.
pub fn clear_expiry(call: &mut SlotCall, key: &[u8]) -> bool {
    let had_one = call.db.peek(key).and_then(Entry::expiry).is_some();
    if had_one {
        call.db.set_expiry(key, None);
        call.notify(Class::GENERIC, "persist", key);
    }
    had_one
}

/// All of those that are set must hold.
#[derive(Default)]
struct Conditions {
    has_none: bool,
    has_one: bool,
    later: bool,
    sooner: bool,
}

impl Conditions {
    #[inline]
    fn parse<'a>(words: impl Iterator<Item = &'a [u8]>) -> Result<Self, Error> {
        let mut conditions = Self::default();
        for word in words {
            match &*keyword(word) {
                b"NX" => conditions.has_none = true,
                b"XX" => conditions.has_one = true,
                b"GT" => conditions.later = true,
                b"LT" => conditions.sooner = true,
                _ => return Err(Error::quoting("ERR Unsupported option ", word, "")),
            }
        }
        let Self { has_none, has_one, later, sooner } = conditions;
        if has_none && (has_one || later || sooner) {
            Err(Error::fixed("ERR NX and XX, GT or LT options at the same time are not compatible"))
        } else if later && sooner {
            Err(Error::fixed("ERR GT and LT options at the same time are not compatible"))
        } else {
            Ok(conditions)
        }
    }

    /// A key without an expiry counts as one that expires last.
    fn allow(&self, old: Option<u64>, new: i64) -> bool {
        match old.map(u64::cast_signed) {
            None => !self.has_one && !self.later,
            Some(old) => {
                !self.has_none && (!self.later || new > old) && (!self.sooner || new < old)
            }
        }
    }
}

#[inline]
pub fn set(call: &mut SlotCall, args: Args, command: &str, form: TimeForm) -> Outcome {
    let (key, conditions) = (&args[1], Conditions::parse(args.from(3))?);
    let expiry = form.to_unix_ms(integer(&args[2])?, call.db.now().unix_ms);
    let expiry = expiry.ok_or_else(|| Error::invalid_expiry(command))?;
    let allowed = args.len() == 3
        || call.db.peek(key).is_some_and(|entry| conditions.allow(entry.expiry(), expiry));
    let changed = allowed && expire_at(call, key, expiry);
    call.out.integer(changed.into());
    Ok(())
}

#[inline]
pub fn get(call: &mut SlotCall, args: Args, form: TimeForm) -> Outcome {
    let now_ms = call.db.now().unix_ms;
    call.out.integer(match call.db.inspect(&args[1]).map(Entry::expiry) {
        None => -2,
        Some(None) => -1,
        Some(Some(expiry)) => form.amount(expiry, now_ms),
    });
    Ok(())
}

pub fn persist(call: &mut SlotCall, args: Args) -> Outcome {
    let cleared = clear_expiry(call, &args[1]);
    call.out.integer(cleared.into());
    Ok(())
}
