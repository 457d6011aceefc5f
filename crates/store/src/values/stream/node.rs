//! A run of neighbouring entries in one block, which copies of the stream share.
//!
//! ```text
//! the first id   its field names   entries ->   free   <- where each entry starts
//! ```
//!
//! The names are a count, then a [word](super::word) each. An entry is its id, relative to the first, and then either
//! a word for each value, or a count and its own names and values in turn.

use triomphe::Arc;

use super::Id;
use super::relative_id::{MAX_ID_BYTES, put_id, take_id};
use super::word::{put, put_varint, put_word, take_word};
use crate::compaction::Mover;
use crate::prefetch::{CACHE_LINE_BYTES, Intent, prefetch};
use crate::values::packed::take_varint;
use crate::values::shared_block::{COUNT_BYTES, rounded, unshared, zeroed};

/// A block doubles up to this size. A larger one is allocated whole, and never grows.
pub const GROWN_BYTES: usize = 4 * 1024 - COUNT_BYTES;
/// Only a node of one entry is larger.
const MAX_BYTES: usize = 32 * 1024 - COUNT_BYTES;
/// Marks the start of an entry that has its own field names.
const OWN_NAMES: u16 = 1 << 15;
const BASE_BYTES: usize = size_of::<u128>();
const START_BYTES: usize = size_of::<u16>();

/// The names and values of an entry, in pairs.
pub trait Fields<'a>: Iterator<Item = (&'a [u8], &'a [u8])> + Clone {}

impl<'a, T: Iterator<Item = (&'a [u8], &'a [u8])> + Clone> Fields<'a> for T {}

#[derive(Clone)]
pub struct Node {
    block: Arc<[u8]>,
    /// Starts are counted from here.
    names_end: u32,
    entries_end: u32,
    len: u16,
    /// Removed entries count too, as they do when Redis decides that a node is full.
    added: u16,
    /// What removed entries still take.
    dead_bytes: u16,
}

impl Node {
    /// A node of one entry, with room for `expected_bytes` in all.
    pub(super) fn new<'a>(id: Id, fields: impl Fields<'a>, expected_bytes: usize) -> Self {
        let names = fields.clone().map(|(name, _)| name);
        let most = most_bytes(names.clone()) + most_bytes(fields.clone().map(|(_, value)| value));
        let mut block = zeroed(expected_bytes.max(BASE_BYTES + most));
        let block_len = block.len();
        let free = &mut &mut Arc::get_mut(&mut block).expect("the block is new")[..];
        put(free, &u128::from(id).to_ne_bytes());
        put_varint(free, names.clone().count() as u64);
        names.for_each(|name| put_word(free, name));
        let end = (block_len - free.len()) as u32;
        let mut node =
            Self { block, names_end: end, entries_end: end, len: 0, added: 0, dead_bytes: 0 };
        node.put_entry(id, fields, true);
        node
    }

    /// Adds an entry after the others, unless the node is full.
    #[inline]
    pub(super) fn push<'a>(&mut self, id: Id, fields: impl Fields<'a>, max_entries: usize) -> bool {
        if usize::from(self.added) >= max_entries.min(u16::MAX.into()) {
            return false;
        }
        let shares_names = self.has_names(fields.clone().map(|(name, _)| name));
        let mut most = most_bytes(fields.clone().map(|(_, value)| value));
        if !shares_names {
            most += most_bytes(fields.clone().map(|(name, _)| name));
        }
        let (used, needed) = (self.used_bytes(), self.used_bytes() + most);
        if needed > self.block.len().clamp(GROWN_BYTES, MAX_BYTES) {
            return false;
        }
        if needed > self.block.len() {
            self.reallocate(needed.max(GROWN_BYTES.min(2 * used)));
        }
        self.put_entry(id, fields, shares_names);
        true
    }

    #[inline]
    fn has_names<'a>(&self, mut names: impl Iterator<Item = &'a [u8]>) -> bool {
        let mut own = &self.block[BASE_BYTES..];
        let mut digits = itoa::Buffer::new();
        (0..take_varint(&mut own)).all(|_| names.next() == Some(take_word(&mut own, &mut digits)))
            && names.next().is_none()
    }

    #[inline]
    fn put_entry<'a>(&mut self, id: Id, fields: impl Fields<'a>, shares_names: bool) {
        let (base, end, starts_at) = (self.base(), self.entries_end as usize, self.starts_at());
        let start = (self.entries_end - self.names_end) as u16;
        let (mut free, cell) = unshared(&mut self.block)[end..starts_at]
            .split_last_chunk_mut()
            .expect("room was made for it");
        *cell = u16::to_ne_bytes(if shares_names { start } else { start | OWN_NAMES });
        let free = &mut free;
        put_id(free, id, base);
        if !shares_names {
            put_varint(free, fields.clone().count() as u64);
        }
        for (name, value) in fields {
            if !shares_names {
                put_word(free, name);
            }
            put_word(free, value);
        }
        self.entries_end = (starts_at - START_BYTES - free.len()) as u32;
        (self.len, self.added) = (self.len + 1, self.added + 1);
    }

    /// The room to give the next node, within `budget_bytes`: what entries of this one's average
    /// size fill best, once the allocator has rounded it up. The last node is half empty on average,
    /// which the `stream_len` entries pay for together.
    pub(super) fn successor_bytes(
        &self,
        budget_bytes: usize,
        max_entries: usize,
        stream_len: usize,
    ) -> usize {
        let names_end = self.names_end as usize;
        let each = (self.used_bytes() - names_end).div_ceil(self.added.into());
        let spare = names_end + MAX_ID_BYTES + 10;
        let fitting = |bytes: usize| (bytes.saturating_sub(spare) / each).min(max_entries);
        let (room, most) =
            (|entries: usize| entries * each + spare, fitting(budget_bytes.min(MAX_BYTES)));
        if most == 0 || room(most) <= GROWN_BYTES {
            return room(most).min(budget_bytes);
        }
        let cost = |&entries: &usize| {
            let bytes = rounded(room(entries)) + COUNT_BYTES;
            (bytes + size_of::<(Id, Self)>()) / entries + bytes / 2 / stream_len
        };
        (fitting(GROWN_BYTES).max(1)..=most).rev().min_by_key(cost).map_or(0, room)
    }

    /// Gives back the room that was kept for more entries.
    pub(super) fn shrink(&mut self) {
        if rounded(self.used_bytes()) < self.block.len() {
            self.reallocate(self.used_bytes());
        }
    }

    /// Removes some of the entries, never all.
    pub(super) fn remove(&mut self, places: std::ops::Range<usize>) {
        let freed: usize = places.clone().map(|place| self.encoded(self.start(place)).len()).sum();
        let later = self.starts_at()..self.block.len() - places.end * START_BYTES;
        let to = later.start + places.len() * START_BYTES;
        unshared(&mut self.block).copy_within(later, to);
        self.len -= places.len() as u16;
        self.dead_bytes += freed as u16;
        if u32::from(self.dead_bytes) > self.entries_end / 2 {
            self.compact();
        }
    }

    fn compact(&mut self) {
        let names_end = self.names_end as usize;
        let mut block = zeroed(self.used_bytes() - usize::from(self.dead_bytes));
        let bytes = Arc::get_mut(&mut block).expect("the block is new");
        let (mut free, starts) = bytes.split_at_mut(bytes.len() - self.len() * START_BYTES);
        put(&mut free, &self.block[..names_end]);
        let mut taken = 0;
        for (place, cell) in starts.as_chunks_mut().0.iter_mut().rev().enumerate() {
            let (old, encoded) = (self.start(place), self.encoded(self.start(place)));
            *cell = u16::to_ne_bytes(taken as u16 | old & OWN_NAMES);
            put(&mut free, encoded);
            taken += encoded.len();
        }
        (self.block, self.entries_end, self.dead_bytes) = (block, (names_end + taken) as u32, 0);
    }

    fn reallocate(&mut self, needed: usize) {
        let (mut block, end) = (zeroed(needed), self.entries_end as usize);
        let bytes = Arc::get_mut(&mut block).expect("the block is new");
        let starts_at = bytes.len() - self.len() * START_BYTES;
        bytes[..end].copy_from_slice(&self.block[..end]);
        bytes[starts_at..].copy_from_slice(&self.block[self.starts_at()..]);
        self.block = block;
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len.into()
    }

    #[inline]
    fn used_bytes(&self) -> usize {
        self.entries_end as usize + self.len() * START_BYTES
    }

    #[inline]
    pub(super) fn memory_bytes(&self) -> usize {
        rounded(self.block.len()) + COUNT_BYTES
    }

    /// What adding or reading the newest entry touches first.
    #[inline]
    pub(super) fn prefetch(&self) {
        let end = self.entries_end as usize;
        for at in [0, end - 1, end + CACHE_LINE_BYTES / 2, self.starts_at()] {
            prefetch(self.block[..].as_ptr().wrapping_add(at), Intent::Read);
        }
    }

    #[inline]
    fn base(&self) -> Id {
        u128::from_ne_bytes(*self.block.first_chunk().expect("a block starts with an id")).into()
    }

    #[inline]
    fn starts_at(&self) -> usize {
        self.block.len() - self.len() * START_BYTES
    }

    /// The newest first.
    #[inline]
    fn starts(&self) -> &[[u8; START_BYTES]] {
        self.block[self.starts_at()..].as_chunks().0
    }

    #[inline]
    fn start(&self, place: usize) -> u16 {
        u16::from_ne_bytes(self.starts()[self.len() - 1 - place])
    }

    #[inline]
    pub fn entry(&self, place: usize) -> StreamEntry<'_> {
        self.entry_at(self.start(place))
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = StreamEntry<'_>> {
        (0..self.len()).map(|place| self.entry(place))
    }

    /// How many entries have an id that `is_low`, which must hold up to some id and not after.
    #[inline]
    pub(super) fn count_low(&self, is_low: impl Fn(Id) -> bool) -> usize {
        let starts = self.starts();
        let is_high = |start: &_| !is_low(self.entry_at(u16::from_ne_bytes(*start)).id);
        // Most readers are close to the end, and what they want may be all that is in the cache.
        let (mut high, mut stride) = (0, 1);
        while starts.get(high + stride - 1).is_some_and(is_high) {
            (high, stride) = (high + stride, stride * 4);
        }
        let unknown = &starts[high..starts.len().min(high + stride - 1)];
        starts.len() - high - unknown.partition_point(is_high)
    }

    #[inline]
    fn bytes_from(&self, start: u16) -> &[u8] {
        &self.block[self.names_end as usize + usize::from(start & !OWN_NAMES)..]
    }

    #[inline]
    fn entry_at(&self, start: u16) -> StreamEntry<'_> {
        let (base, mut words) = (self.base(), self.bytes_from(start));
        let id = take_id(&mut words, base);
        let shared_names = (start & OWN_NAMES == 0).then(|| &self.block[BASE_BYTES..]);
        StreamEntry { id, shared_names, words }
    }

    fn encoded(&self, start: u16) -> &[u8] {
        let bytes = self.bytes_from(start);
        &bytes[..bytes.len() - self.entry_at(start).walk(|_, _| {}).len()]
    }

    pub(super) fn relocate(&mut self, mover: &mut Mover) {
        mover.slice(&mut self.block);
    }
}

/// An entry where it lies in its stream.
#[derive(Clone, Copy)]
pub struct StreamEntry<'a> {
    pub id: Id,
    shared_names: Option<&'a [u8]>,
    words: &'a [u8],
}

impl<'a> StreamEntry<'a> {
    #[inline]
    pub fn field_count(&self) -> usize {
        take_varint(&mut self.shared_names.unwrap_or(self.words)) as usize
    }

    /// Whether its field names are those that its node stores once.
    pub fn shares_names(&self) -> bool {
        self.shared_names.is_some()
    }

    /// Visits each name with its value.
    #[inline]
    pub fn for_each_field(&self, visit: impl FnMut(&[u8], &[u8])) {
        self.walk(visit);
    }

    /// Returns the bytes that follow the entry.
    #[inline]
    fn walk(self, mut visit: impl FnMut(&[u8], &[u8])) -> &'a [u8] {
        let Self { mut shared_names, mut words, .. } = self;
        let (mut name_digits, mut value_digits) = (itoa::Buffer::new(), itoa::Buffer::new());
        for _ in 0..take_varint(shared_names.as_mut().unwrap_or(&mut words)) {
            let name = take_word(shared_names.as_mut().unwrap_or(&mut words), &mut name_digits);
            visit(name, take_word(&mut words, &mut value_digits));
        }
        words
    }
}

/// No less than these words take, with an id or a count before them, and a start.
#[inline]
fn most_bytes<'a>(words: impl Iterator<Item = &'a [u8]>) -> usize {
    words.map(|word| word.len() + 5).sum::<usize>() + MAX_ID_BYTES + START_BYTES
}
