//! A key with its value, its expiry and the bits that its table reads without following a pointer.

mod block;
mod collection;
mod shared_string;

use std::sync::Arc;

pub use block::MAX_INLINE_BYTES;
use block::{Block, Contents, STAMPED};
pub(crate) use collection::Large;
pub use collection::{Collection, Editor, MAX_PACKED_BYTES, View};
pub use shared_string::SharedString;

use crate::compaction::Mover;
use crate::disposal::{HUGE_BYTES, discard};
use crate::prefetch::{CACHE_LINE_BYTES, Intent, prefetch};
use crate::size_class::capacity;

/// A value that lies outside its entry's block.
#[derive(Clone)]
enum Outside {
    String(SharedString),
    Large(Arc<dyn Large>),
}

impl Outside {
    /// Drops it, in the background if that would take long.
    #[inline(never)]
    fn release(self) {
        if let Self::Large(large) = self
            && Arc::strong_count(&large) == 1
            && let bytes @ HUGE_BYTES.. = large.large_bytes()
        {
            discard(large, bytes);
        }
    }
}

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    String,
    List,
    Hash,
    Set,
    SortedSet,
    Stream,
    Bloom,
    /// A cached miss. It always has an expiry, and to most commands its key is missing.
    Absence,
}

/// A block's label is its kind's place here, with [`PINNED`] and [`STAMPED`].
const KINDS: [Kind; 8] = [
    Kind::String,
    Kind::List,
    Kind::Hash,
    Kind::Set,
    Kind::SortedSet,
    Kind::Stream,
    Kind::Bloom,
    Kind::Absence,
];
const KIND_MASK: u8 = KINDS.len() as u8 - 1;
const PINNED: u8 = 0x10;

// The block's marks, which are read without following its pointer.
/// The key has an expiry.
const VOLATILE: u8 = 1;
/// Equal to its slot's mark unless a running snapshot has yet to see the entry.
const MARK: u8 = 2;
/// Two bits: how many cache lines after its first the block reaches into, up to three.
const EXTRA_LINES_SHIFT: u8 = 2;

/// Ten bytes, which a table holds directly.
pub struct Entry {
    block: Block,
    clock_low: u16,
}

const _: () = assert!(size_of::<Option<Entry>>() == 10);

impl Entry {
    /// `expiry` is in Unix milliseconds, as everywhere in the store.
    #[inline]
    pub fn string(key: &[u8], value: &[u8], expiry: Option<u64>) -> Self {
        if value.len() > MAX_INLINE_BYTES {
            return Self::owned_string(key, value.to_vec(), expiry);
        }
        Self::new(Block::new(key, 0, Contents::Inline(value), expiry))
    }

    /// A string that is never evicted, until something else is written to its key. It must be short.
    pub fn pinned_string(key: &[u8], value: &[u8], expiry: Option<u64>) -> Self {
        Self::new(Block::new(key, PINNED, Contents::Inline(value), expiry))
    }

    /// As [`Self::string`], but a large value is not copied.
    pub fn owned_string(key: &[u8], value: Vec<u8>, expiry: Option<u64>) -> Self {
        if value.len() > MAX_INLINE_BYTES {
            return Self::sharing(key, value.into(), expiry);
        }
        Self::new(Block::new(key, 0, Contents::Inline(&value), expiry))
    }

    pub(crate) fn sharing(key: &[u8], value: SharedString, expiry: Option<u64>) -> Self {
        Self::new(Block::new(key, 0, Contents::Shared(&Outside::String(value)), expiry))
    }

    /// This entry's value under another key or expiry. A large value is shared, not copied.
    pub fn copy_as(&self, key: &[u8], expiry: Option<u64>) -> Self {
        self.relabelled(key, expiry, self.stale_at())
    }

    pub fn absence(key: &[u8], expiry: u64) -> Self {
        Self::new(Block::new(key, Kind::Absence as u8, Contents::Inline(&[]), Some(expiry)))
    }

    /// A cached string or miss that wants refreshing from `stale_at` on, before it expires.
    pub fn going_stale_at(self, stale_at: Option<u64>) -> Self {
        if stale_at.is_none() { self } else { self.relabelled(self.key(), self.expiry(), stale_at) }
    }

    fn relabelled(&self, key: &[u8], expiry: Option<u64>, stale_at: Option<u64>) -> Self {
        let label = self.block.label() & !STAMPED | stale_at.map_or(0, |_| STAMPED);
        let mut block = Block::new(key, label, self.block.contents(), expiry);
        stale_at.inspect(|&at| block.set_stamp(at));
        Self::new(block)
    }

    #[inline]
    pub fn stale_at(&self) -> Option<u64> {
        self.block.stamp()
    }

    /// Reads the block only if there is an expiry.
    #[inline]
    pub fn is_absence(&self) -> bool {
        self.is_volatile() && self.block.short().is_none() && self.is(Kind::Absence)
    }

    #[inline]
    fn new(block: Block) -> Self {
        let volatile = if block.expiry().is_some() { VOLATILE } else { 0 };
        let mut entry = Self { block, clock_low: 0 };
        entry.set_marks_with_reach(volatile);
        entry
    }

    #[inline]
    fn set_marks_with_reach(&mut self, marks: u8) {
        let reach = self.block.address().addr() % CACHE_LINE_BYTES + self.block.size() - 1;
        let extra_lines = (reach / CACHE_LINE_BYTES).min(3) as u8;
        self.block.set_marks(extra_lines << EXTRA_LINES_SHIFT | marks & (VOLATILE | MARK));
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        self.block.key()
    }

    #[inline(always)]
    pub(crate) fn has_key(&self, key: &[u8]) -> bool {
        /// Two overlapping chunks cover a key of up to twice their size, without a call to `memcmp`.
        fn ends<const N: usize>(key: &[u8]) -> Option<(&[u8; N], &[u8; N])> {
            key.first_chunk().zip(key.last_chunk())
        }
        let own = self.key();
        own.len() == key.len()
            && match key.len() {
                8..=16 => ends::<8>(own) == ends::<8>(key),
                17..=32 => ends::<16>(own) == ends::<16>(key),
                _ => own == key,
            }
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        KINDS[usize::from(self.block.label() & KIND_MASK)]
    }

    #[inline]
    pub(crate) fn is(&self, kind: Kind) -> bool {
        self.block.label() & KIND_MASK == kind as u8
    }

    #[inline]
    pub fn is_pinned(&self) -> bool {
        self.block.label() & PINNED != 0
    }

    /// The value, if it is a string.
    #[inline(always)]
    pub fn as_string(&self) -> Option<&[u8]> {
        if let Some((_, value)) = self.block.short() {
            return Some(value);
        }
        match self.block.contents() {
            Contents::Inline(bytes) => self.is(Kind::String).then_some(bytes),
            Contents::Shared(Outside::String(shared)) => Some(shared.as_ref()),
            Contents::Shared(Outside::Large(_)) => None,
        }
    }

    /// Whether the value lies outside the entry, where [`Self::copy_as`] shares it.
    #[inline]
    pub fn is_large(&self) -> bool {
        matches!(self.block.contents(), Contents::Shared(_))
    }

    /// The memory that the key and its value take, with their cell in the table.
    pub fn memory_bytes(&self) -> usize {
        let outside = match self.block.contents() {
            Contents::Inline(_) => 0,
            Contents::Shared(Outside::String(shared)) => shared.memory_bytes(),
            Contents::Shared(Outside::Large(large)) => large.large_bytes(),
        };
        size_of::<Self>() + capacity(self.block.size()) + outside
    }

    /// The value, if it is a string large enough to be worth passing on without a copy.
    #[inline]
    pub fn shared_string(&self) -> Option<&SharedString> {
        if self.block.short().is_some() {
            return None;
        }
        match self.block.contents() {
            Contents::Shared(Outside::String(shared)) => Some(shared),
            _ => None,
        }
    }

    /// Reads the block only if there is an expiry to read.
    #[inline]
    pub fn expiry(&self) -> Option<u64> {
        if self.is_volatile() { self.block.expiry() } else { None }
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        self.as_string().expect("the caller has checked the type")
    }
}

/// Changes, which only the store may make: it counts expiries and feeds snapshots.
impl Entry {
    #[inline]
    pub(crate) fn set_string(&mut self, value: &[u8], expiry: Option<u64>) {
        if !(self.block.try_set_expiry(expiry) && self.block.try_write_value(0, value, value.len()))
        {
            self.replace(Self::string(self.key(), value, expiry));
        }
    }

    /// Writes `bytes` at `offset`, filling any gap with zeros, and returns the new length.
    pub(crate) fn write_string(&mut self, offset: usize, bytes: &[u8]) -> usize {
        let len = self.bytes().len().max(offset + bytes.len());
        let write = |value: &mut Vec<u8>| {
            if len > value.capacity() {
                value.reserve_exact(capacity(len) - value.len());
            }
            value.resize(len, 0);
            value[offset..offset + bytes.len()].copy_from_slice(bytes);
        };
        if let Some(Outside::String(shared)) = self.block.shared_mut() {
            write(shared.to_mut());
        } else if !self.block.try_write_value(offset, bytes, len) {
            let mut value = self.bytes().to_vec();
            write(&mut value);
            self.replace(Self::owned_string(self.key(), value, self.expiry()));
        }
        len
    }

    pub(crate) fn set_expiry(&mut self, expiry: Option<u64>) {
        if !self.block.try_set_expiry(expiry) {
            self.replace(self.copy_as(self.key(), expiry));
        }
    }

    /// Takes on the contents of `new`, which has the same key, and keeps its place in the table.
    #[inline]
    pub(crate) fn replace(&mut self, mut new: Self) {
        new.set_tag(self.tag());
        new.set_mark(self.mark());
        new.set_clock(self.clock());
        *self = new;
    }

    /// Moves the block, if `mover` picks it.
    pub(crate) fn relocate(&mut self, mover: &mut Mover) {
        if mover.picks(self.block.address()) {
            self.replace(self.copy_as(self.key(), self.expiry()));
        }
    }

    /// As [`Collection::relocate`].
    pub(crate) fn relocate_piece(&mut self, position: u128, mover: &mut Mover) -> Option<u128> {
        let Outside::Large(large) = self.block.shared_mut()? else { return None };
        Arc::get_mut(large)?.relocate_piece(position, mover)
    }

    /// The 24 bits of [`crate::Usage`]: 16 in the entry, and the top 8 in its block's note.
    #[inline]
    pub(crate) fn clock(&self) -> u32 {
        u32::from(self.block.note()) << 16 | u32::from(self.clock_low)
    }

    #[inline]
    pub(crate) fn set_clock(&mut self, clock: u32) {
        // Skipping a store keeps a cache line clean, and so shared between cores.
        if self.clock_low != clock as u16 {
            self.clock_low = clock as u16;
        }
        if self.block.note() != (clock >> 16) as u8 {
            self.block.set_note((clock >> 16) as u8);
        }
    }

    #[inline]
    pub(crate) fn is_volatile(&self) -> bool {
        self.block.marks() & VOLATILE != 0
    }

    #[inline]
    pub(crate) fn mark(&self) -> bool {
        self.block.marks() & MARK != 0
    }

    #[inline]
    pub(crate) fn set_mark(&mut self, mark: bool) {
        self.block.set_marks(self.block.marks() & !MARK | if mark { MARK } else { 0 });
    }

    /// Sixteen bits of the key's hash, by which its segment orders it.
    #[inline]
    pub(crate) fn tag(&self) -> u16 {
        self.block.tag()
    }

    #[inline]
    pub(crate) fn set_tag(&mut self, tag: u16) {
        self.block.set_tag(tag);
    }

    #[inline]
    pub(crate) fn prefetch(&self) {
        self.prefetch_for(Intent::Read);
    }

    /// Fetches the line with the header, the expiry and the start of the key.
    #[inline]
    pub(crate) fn prefetch_head(&self) {
        prefetch(self.block.address(), Intent::Read);
    }

    #[inline(always)]
    pub(crate) fn prefetch_for(&self, intent: Intent) {
        let extra_lines = usize::from(self.block.marks() >> EXTRA_LINES_SHIFT);
        let fetch =
            |line| prefetch(self.block.address().wrapping_add(line * CACHE_LINE_BYTES), intent);
        // Whether a small block crosses a line is chance, and a repeat is cheaper than a wrong branch.
        fetch(0);
        fetch(extra_lines);
        (1..extra_lines).for_each(fetch);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_of_a_key_counts() {
        for len in 0..40 {
            let key = vec![7; len];
            let entry = Entry::string(&key, b"", None);
            assert!(entry.has_key(&key) && !entry.has_key(&vec![7; len + 1]));
            for changed in 0..len {
                let other: Vec<u8> = (0..len).map(|at| 7 + u8::from(at == changed)).collect();
                assert!(!entry.has_key(&other), "byte {changed} of {len}");
            }
        }
    }
}
