//! A large string. Replies, copies and snapshots share it; a writer copies it first if they do.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use crate::compaction::Mover;
use crate::disposal::{HUGE_BYTES, discard};
use crate::size_class::capacity;

#[derive(Clone)]
pub struct SharedString(Arc<Buffer>);

#[derive(Clone)]
struct Buffer {
    bytes: Vec<u8>,
    /// How many of them lie before the string, and how many after.
    margins: (usize, usize),
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let bytes = self.bytes.capacity();
        if bytes >= HUGE_BYTES {
            discard(mem::take(&mut self.bytes), capacity(bytes));
        }
    }
}

impl From<Vec<u8>> for SharedString {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Arc::new(Buffer { bytes, margins: (0, 0) }))
    }
}

impl SharedString {
    /// The string at `place` in `bytes`, such as a value in the request that brought it.
    pub fn within(bytes: Vec<u8>, place: Range<usize>) -> Self {
        let margins = (place.start, bytes[place.end..].len());
        Self(Arc::new(Buffer { bytes, margins }))
    }

    /// All that [`Self::within`] was given.
    pub fn with_margins(&self) -> &[u8] {
        &self.0.bytes
    }

    /// Undoes [`Self::within`], unless the string is shared.
    pub fn into_buffer(self) -> Result<Vec<u8>, Self> {
        Arc::try_unwrap(self.0).map(|mut buffer| mem::take(&mut buffer.bytes)).map_err(Self)
    }

    /// Whether this is `value` itself, and takes no more memory than a copy would.
    pub(crate) fn can_stand_for(&self, value: &[u8]) -> bool {
        std::ptr::eq(self.as_ref(), value) && self.memory_bytes() == capacity(value.len())
    }

    pub(super) fn memory_bytes(&self) -> usize {
        capacity(self.0.bytes.capacity())
    }

    pub(super) fn to_mut(&mut self) -> &mut Vec<u8> {
        let Buffer { bytes, margins } = Arc::make_mut(&mut self.0);
        let (before, after) = mem::take(margins);
        bytes.truncate(bytes.len() - after);
        bytes.drain(..before);
        bytes
    }

    pub(crate) fn relocate(&mut self, mover: &mut Mover) {
        if let Some(buffer) = Arc::get_mut(&mut self.0) {
            mover.vec(&mut buffer.bytes);
        }
    }
}

impl AsRef<[u8]> for SharedString {
    fn as_ref(&self) -> &[u8] {
        let Buffer { bytes, margins: (before, after) } = &*self.0;
        &bytes[*before..bytes.len() - after]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn margins_are_no_part_of_the_string() {
        let mut string = SharedString::within(b"<<text>".to_vec(), 2..6);
        let copy = string.clone();
        string.to_mut().resize(6, 0);
        assert_eq!((string.as_ref(), copy.as_ref()), (&b"text\0\0"[..], &b"text"[..]));
        assert!(copy.clone().into_buffer().is_err());
        assert_eq!(copy.into_buffer().ok().unwrap(), b"<<text>");
    }

    #[test]
    fn a_buffer_is_kept_only_if_that_wastes_nothing() {
        for (len, is_kept) in [(1_000_000, true), (1 << 20, false)] {
            let string = SharedString::within(vec![0; len + 100], 50..len + 50);
            assert_eq!(string.can_stand_for(string.as_ref()), is_kept);
            assert!(!string.can_stand_for(&vec![0; len]));
        }
    }
}
