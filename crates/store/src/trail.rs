//! Prefetching inside large values, for several commands at once.
//!
//! An element lies at the end of a chain of pointers. Following every command's chain by one link at
//! a time makes them all wait for memory together.

use crate::entry::{Kind, Large};
use crate::keyspace::SlotGuard;
use crate::prefetch::prefetch_span;
use crate::{Entry, Place};

/// A smaller value that is used again at once is in the cache already.
const CACHED_BYTES: usize = 256 << 10;
/// A longer word is not worth hashing twice.
const MAX_MEMBER_BYTES: usize = 128;

/// How far the way to a command's element has been fetched.
pub struct Probe<'a> {
    /// The number of earlier steps.
    pub(crate) depth: u8,
    /// A guess at the field or member. A wrong one only wastes a prefetch.
    pub(crate) member: Option<&'a [u8]>,
    /// For the value to keep between steps.
    pub(crate) hash: u64,
}

pub struct Trail<'a> {
    value: &'a dyn Large,
    probe: Probe<'a>,
}

impl<'a> Trail<'a> {
    /// Starts on the value at `place`, if it is large. The words are the first and the last after the
    /// command's key. `is_repeat` says that the command before had the same key.
    #[inline]
    pub fn start(
        slot: &'a SlotGuard,
        place: Place,
        [first, last]: [Option<&'a [u8]>; 2],
        is_repeat: bool,
    ) -> Option<Self> {
        let entry: &Entry = slot.slot.table.segment(place.hash).entry(place.cell);
        let value = entry.large()?;
        let member = match entry.kind() {
            Kind::Hash | Kind::Set => first,
            Kind::SortedSet => last,
            _ => None,
        };
        let member = member.filter(|member| member.len() <= MAX_MEMBER_BYTES);
        if is_repeat && (member.is_none() || value.large_bytes() < CACHED_BYTES) {
            return None;
        }
        prefetch_span(std::ptr::from_ref(value).cast(), size_of_val(value));
        Some(Self { value, probe: Probe { depth: 0, member, hash: 0 } })
    }

    /// Follows one more link, and returns whether there is another.
    #[inline]
    pub fn advance(&mut self) -> bool {
        let goes_on = self.value.prefetch_piece(&mut self.probe);
        self.probe.depth += 1;
        goes_on
    }
}
