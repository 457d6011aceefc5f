//! What Redis's compact containers hold.

use super::cursor::{Fault, Parsed};

/// Text that spells an integer may be stored as either.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element<'a> {
    Bytes(&'a [u8]),
    Integer(i64),
}

impl<'a> Element<'a> {
    #[inline]
    pub fn bytes(self, digits: &'a mut itoa::Buffer) -> &'a [u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Integer(number) => digits.format(number).as_bytes(),
        }
    }
}

/// A container's elements. It is known to be sound only once `next` has returned `None`.
pub trait Elements<'a> {
    fn next(&mut self) -> Parsed<Option<Element<'a>>>;

    fn required(&mut self) -> Parsed<Element<'a>> {
        self.next()?.ok_or(Fault::Malformed("a packed value lacks an element"))
    }
}

/// A little-endian, signed number of one to eight bytes.
#[inline]
pub fn signed(bytes: &[u8]) -> i64 {
    let mut wide = [0; 8];
    wide[8 - bytes.len()..].copy_from_slice(bytes);
    i64::from_le_bytes(wide) >> (64 - 8 * bytes.len())
}
