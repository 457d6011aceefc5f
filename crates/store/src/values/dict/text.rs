//! A string that a packed value may hold as the integer that it spells.

use mortise_resp::parse_integer;

/// `Integer(7)` and `Bytes(b"7")` are one string to hashes and sets, but not to `==`: compare only
/// those that come from the same value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Text<'a> {
    Integer(i64),
    Bytes(&'a [u8]),
}

impl<'a> From<&'a [u8]> for Text<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes)
    }
}

impl<'a> Text<'a> {
    /// `digits` is room to spell an integer in.
    #[inline(always)]
    pub fn bytes(self, digits: &'a mut itoa::Buffer) -> &'a [u8] {
        match self {
            Self::Integer(number) => digits.format(number).as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }

    #[inline(always)]
    pub fn with_bytes<R>(self, read: impl FnOnce(&[u8]) -> R) -> R {
        read(self.bytes(&mut itoa::Buffer::new()))
    }

    /// The integer that it spells in the plainest way, if it does.
    #[inline(always)]
    pub fn integer(self) -> Option<i64> {
        match self {
            Self::Integer(number) => Some(number),
            Self::Bytes(bytes) => parse_integer(bytes),
        }
    }

    /// As an integer if it can be.
    #[inline(always)]
    pub(crate) fn compact(self) -> Self {
        self.integer().map_or(self, Self::Integer)
    }
}
