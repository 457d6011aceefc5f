//! Reading a command's arguments.

use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use mortise_resp::{Args, parse_integer};

use crate::Error;
use crate::string::long_double::LongDouble;

#[inline]
pub fn integer(word: &[u8]) -> Result<i64, Error> {
    parse_integer(word).ok_or(Error::NOT_AN_INTEGER)
}

/// A 0 or a 1.
pub fn flag(word: &[u8]) -> Result<bool, Error> {
    match integer(word)? {
        number @ (0 | 1) => Ok(number == 1),
        _ => Err(Error::fixed("ERR value is out of range, value must between 0 and 1")),
    }
}

/// A word that is the text of a `T`, such as a node's id.
pub fn parse<T: FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word).ok()?.parse().ok()
}

/// A count that may be zero.
#[inline]
pub fn count(word: &[u8]) -> Result<usize, Error> {
    parse_integer(word).and_then(|count| count.try_into().ok()).ok_or(Error::NOT_POSITIVE)
}

/// What C's `strtod` takes, except for spaces, NaN and numbers out of range.
#[inline]
pub fn float(word: &[u8]) -> Result<f64, Error> {
    if let Some(whole) = parse_integer(word) {
        return Ok(whole as f64);
    }
    let ordinary = str::from_utf8(word).ok().and_then(|text| text.parse::<f64>().ok());
    match ordinary {
        Some(number) if number.is_finite() && number != 0.0 => Ok(number),
        // It may be hexadecimal, or have been rounded to zero or infinity.
        _ => LongDouble::parse(word).and_then(LongDouble::to_double).ok_or(Error::NOT_A_FLOAT),
    }
}

/// How long a command may block, given in milliseconds. `None` is for ever.
pub fn timeout_ms(word: &[u8], now_ms: u64) -> Result<Option<Duration>, Error> {
    let ms = parse_integer(word);
    timeout(ms.ok_or(Error::fixed("ERR timeout is not an integer or out of range"))?, now_ms)
}

/// The same, given in seconds with a fraction.
pub fn timeout_seconds(word: &[u8], now_ms: u64) -> Result<Option<Duration>, Error> {
    let seconds =
        float(word).map_err(|_| Error::fixed("ERR timeout is not a float or out of range"))?;
    timeout((seconds * 1000.0).ceil() as i64, now_ms)
}

fn timeout(ms: i64, now_ms: u64) -> Result<Option<Duration>, Error> {
    match ms {
        ..0 => Err(Error::fixed("ERR timeout is negative")),
        0 => Ok(None),
        _ if ms.checked_add_unsigned(now_ms).is_none() => {
            Err(Error::fixed("ERR timeout is out of range"))
        }
        _ => Ok(Some(Duration::from_millis(ms.unsigned_abs()))),
    }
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

/// Of `len` elements, those from `start` to `stop`, with both. A negative index counts from the end.
pub fn span(start: i64, stop: i64, len: usize) -> Range<usize> {
    let from_head = |index: i64| if index < 0 { index + len as i64 } else { index };
    let clamped = |index: i64| index.clamp(0, len as i64) as usize;
    let start = clamped(from_head(start));
    start..clamped(from_head(stop).saturating_add(1)).max(start)
}

/// Reads `numkeys key ... end [COUNT count]` from the word `first` on.
pub fn multiple_pop<E>(
    args: Args,
    first: usize,
    end: fn(&[u8]) -> Result<E, Error>,
) -> Result<(Range<usize>, E, usize), Error> {
    let positive =
        |word, message| count(word).ok().filter(|&number| number > 0).ok_or(Error::fixed(message));
    let keys =
        first + 1..first + 1 + positive(&args[first], "ERR numkeys should be greater than 0")?;
    let end = end(args.get(keys.end).ok_or(Error::SYNTAX)?)?;
    let (mut words, mut most) = (args.from(keys.end + 1), None);
    while let Some(option) = words.next() {
        match (&*keyword(option), words.next(), most) {
            (b"COUNT", Some(word), None) => {
                most = Some(positive(word, "ERR count should be greater than 0")?)
            }
            _ => return Err(Error::SYNTAX),
        }
    }
    Ok((keys, end, most.unwrap_or(1)))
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
