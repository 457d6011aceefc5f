//! The options of `SET` and `GETEX`.

use crate::Error;
use crate::args::{TimeForm, integer, keyword};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TtlOption {
    Given(TimeForm),
    Keep,
    Persist,
}

#[derive(Default)]
pub struct Options<'a> {
    /// XX or NX.
    pub must_exist: Option<bool>,
    pub get: bool,
    pub ttl: Option<(TtlOption, &'a [u8])>,
}

impl<'a> Options<'a> {
    #[inline]
    pub fn of_set(words: impl Iterator<Item = &'a [u8]>) -> Result<Self, Error> {
        Self::parse(words)
            .filter(|options| !matches!(options.ttl, Some((TtlOption::Persist, _))))
            .ok_or(Error::SYNTAX)
    }

    pub fn of_getex(words: impl Iterator<Item = &'a [u8]>) -> Result<Self, Error> {
        Self::parse(words)
            .filter(|options| options.must_exist.is_none() && !options.get)
            .filter(|options| !matches!(options.ttl, Some((TtlOption::Keep, _))))
            .ok_or(Error::SYNTAX)
    }

    /// An option may be repeated, but not joined by another of its group.
    #[inline]
    fn parse(mut words: impl Iterator<Item = &'a [u8]>) -> Option<Self> {
        let mut options = Self::default();
        while let Some(word) = words.next() {
            let ttl = match &*keyword(word) {
                b"EX" => (TtlOption::Given(TimeForm::Seconds), words.next()?),
                b"PX" => (TtlOption::Given(TimeForm::Milliseconds), words.next()?),
                b"EXAT" => (TtlOption::Given(TimeForm::UnixSeconds), words.next()?),
                b"PXAT" => (TtlOption::Given(TimeForm::UnixMilliseconds), words.next()?),
                b"KEEPTTL" => (TtlOption::Keep, word),
                b"PERSIST" => (TtlOption::Persist, word),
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
}

/// Reads an expiry for `command`, which takes only a positive amount.
#[inline]
pub fn expiry(command: &str, form: TimeForm, amount: &[u8], now_ms: u64) -> Result<u64, Error> {
    Some(integer(amount)?)
        .filter(|&amount| amount > 0)
        .and_then(|amount| form.to_unix_ms(amount, now_ms))
        .map(i64::cast_unsigned)
        .ok_or_else(|| Error::invalid_expiry(command))
}
