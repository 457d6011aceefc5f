//! Entry ids as text.

use arrayvec::ArrayVec;
use mortise_store::values::stream::Id;

use crate::Error;

const INVALID: Error = Error::fixed("ERR Invalid stream ID specified as stream command argument");
const MAX_ID_BYTES: usize = 127;

pub type IdText = ArrayVec<u8, 41>;

#[inline]
pub fn text(id: Id) -> IdText {
    let (mut text, mut digits) = (IdText::new(), itoa::Buffer::new());
    for part in [digits.format(id.ms), "-", itoa::Buffer::new().format(id.seq)] {
        text.try_extend_from_slice(part.as_bytes()).expect("a number has at most 20 digits");
    }
    text
}

/// `ms-seq`, or `ms` for `ms-0`.
#[inline]
pub fn parse(word: &[u8]) -> Result<Id, Error> {
    parse_with(word, 0)
}

/// Checks all of `words` before it yields the first.
#[inline]
pub fn parse_all<'a>(
    mut words: impl Iterator<Item = &'a [u8]>,
) -> Result<impl Iterator<Item = Id>, Error> {
    // One id is the usual case, and needs no allocation.
    let first = words.next().map(parse).transpose()?;
    Ok(first.into_iter().chain(words.map(parse).collect::<Result<Vec<_>, _>>()?))
}

/// The time in `ms-*`, which leaves the sequence number to the server.
#[inline]
pub fn time_only(word: &[u8]) -> Option<u64> {
    number(word.strip_suffix(b"-*").filter(|_| word.len() <= MAX_ID_BYTES)?)
}

/// An id, or `-` or `+` for the lowest or highest.
pub fn parse_or_extreme(word: &[u8], missing_seq: u64) -> Result<Id, Error> {
    match word {
        b"-" => Ok(Id::ZERO),
        b"+" => Ok(Id::MAX),
        _ => parse_with(word, missing_seq),
    }
}

/// The lowest id of an interval. `(` leaves out the one that it is put before.
pub fn start(word: &[u8]) -> Result<Id, Error> {
    let Some(excluded) = word.strip_prefix(b"(") else { return parse_or_extreme(word, 0) };
    parse(excluded)?.next().ok_or(Error::fixed("ERR invalid start ID for the interval"))
}

pub fn end(word: &[u8]) -> Result<Id, Error> {
    let Some(excluded) = word.strip_prefix(b"(") else { return parse_or_extreme(word, u64::MAX) };
    let last = parse_with(excluded, u64::MAX)?.previous();
    last.ok_or(Error::fixed("ERR invalid end ID for the interval"))
}

#[inline]
fn parse_with(word: &[u8], missing_seq: u64) -> Result<Id, Error> {
    if word.len() > MAX_ID_BYTES {
        return Err(INVALID);
    }
    let mut parts = word.rsplitn(2, |&byte| byte == b'-').map(number);
    match (parts.next(), parts.next()) {
        (Some(Some(ms)), None) => Ok(Id::new(ms, missing_seq)),
        (Some(Some(seq)), Some(Some(ms))) => Ok(Id::new(ms, seq)),
        _ => Err(INVALID),
    }
}

/// Unlike other integers, it may start with spaces, `+` or zeros.
#[inline]
fn number(text: &[u8]) -> Option<u64> {
    str::from_utf8(text.trim_ascii_start()).ok()?.parse().ok()
}
