//! One element of a list, as it is held.

use crate::SharedString;

#[derive(Clone, Copy)]
pub enum Element<'a> {
    Bytes(&'a [u8]),
    /// Text that is the one spelling of an integer, which takes less room as a number.
    Integer(i64),
    /// Too long to share a chunk.
    Shared(&'a SharedString),
}

impl Element<'_> {
    #[inline(always)]
    pub fn with_bytes<R>(self, read: impl FnOnce(&[u8]) -> R) -> R {
        let mut digits;
        read(match self {
            Self::Bytes(bytes) => bytes,
            Self::Shared(shared) => shared.as_ref(),
            Self::Integer(number) => {
                digits = itoa::Buffer::new();
                digits.format(number).as_bytes()
            }
        })
    }

    pub fn to_vec(self) -> Vec<u8> {
        self.with_bytes(<[u8]>::to_vec)
    }
}
