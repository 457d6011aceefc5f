//! Reading a command's arguments.

use mortise_resp::{Args, parse_integer};

use crate::Error;

#[inline]
pub fn integer(word: &[u8]) -> Result<i64, Error> {
    parse_integer(word).ok_or(Error::NOT_AN_INTEGER)
}

/// A database's number. A cluster has only database 0.
pub fn database(word: &[u8]) -> Result<i32, Error> {
    const TOO_WIDE: &str =
        "ERR value is out of range, value must between -2147483648 and 2147483647";
    integer(word)?.try_into().map_err(|_| Error::fixed(TOO_WIDE))
}

/// The words from `first` on, two at a time. An odd one out is dropped.
#[inline]
pub fn pairs(args: Args<'_>, first: usize) -> impl Iterator<Item = (&[u8], &[u8])> + Clone {
    args.from(first).step_by(2).zip(args.from(first + 1).step_by(2))
}

/// How an argument gives an expiry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TimeForm {
    Seconds,
    Milliseconds,
    UnixSeconds,
    UnixMilliseconds,
}

impl TimeForm {
    /// The instant that `amount` stands for, unless that overflows.
    #[inline]
    pub fn to_unix_ms(self, amount: i64, now_ms: u64) -> Option<i64> {
        let (unit_ms, base_ms) = self.scale(now_ms);
        amount.checked_mul(unit_ms.into())?.checked_add_unsigned(base_ms)
    }

    /// An expiry in this form, rounded to the nearest unit.
    #[inline]
    pub fn amount(self, expiry: u64, now_ms: u64) -> i64 {
        let (unit_ms, base_ms) = self.scale(now_ms);
        ((expiry.saturating_sub(base_ms) + u64::from(unit_ms / 2)) / u64::from(unit_ms)) as i64
    }

    #[inline]
    fn scale(self, now_ms: u64) -> (u32, u64) {
        match self {
            Self::Seconds => (1000, now_ms),
            Self::Milliseconds => (1, now_ms),
            Self::UnixSeconds => (1000, 0),
            Self::UnixMilliseconds => (1, 0),
        }
    }
}

/// A word in upper case, to match against option names: `match &*keyword(word) { b"NX" => .. }`.
/// A word too long to be an option comes back empty.
#[inline]
pub fn keyword(word: &[u8]) -> arrayvec::ArrayVec<u8, 24> {
    let mut upper = arrayvec::ArrayVec::new();
    if word.len() <= upper.capacity() {
        upper.extend(word.iter().map(u8::to_ascii_uppercase));
    }
    upper
}
