use std::borrow::Borrow;
use std::cmp::Ordering;
use std::ops::Deref;

use triomphe::ThinArc;

use crate::prefetch::{Intent, prefetch};

/// The name of a group or a consumer. One word wide, since each pending entry holds its owner's.
#[derive(Clone)]
pub struct Name(ThinArc<(), u8>);

impl Name {
    pub fn new(bytes: &[u8]) -> Self {
        Self(ThinArc::from_header_and_slice((), bytes))
    }

    pub fn memory_bytes(bytes: &[u8]) -> usize {
        2 * size_of::<usize>() + bytes.len()
    }

    #[inline]
    pub fn prefetch(&self) {
        prefetch(self.0.heap_ptr(), Intent::Read);
    }

    /// Whether one is a clone of the other.
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        self.0.ptr() == other.0.ptr()
    }
}

impl Deref for Name {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0.slice
    }
}

impl Borrow<[u8]> for Name {
    #[inline]
    fn borrow(&self) -> &[u8] {
        self
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        self[..].cmp(other)
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        self[..] == other[..]
    }
}

impl Eq for Name {}
