//! Reading a command's arguments.

use mortise_resp::parse_integer;

use crate::Error;

#[inline]
pub fn integer(word: &[u8]) -> Result<i64, Error> {
    parse_integer(word).ok_or(Error::NOT_AN_INTEGER)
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
