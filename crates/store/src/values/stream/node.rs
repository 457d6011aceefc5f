//! A run of neighbouring entries in one buffer.
//!
//! The buffer starts with the field names of the node's first entry: their count, then a word each.
//! An entry is its id, relative to the first, and then either a word for each value, or a count and
//! its own names and values in turn. A word is a varint that holds a length or a decimal number.

use super::Id;
use crate::compaction::Mover;
use crate::entry::capacity as size_class;
use crate::values::packed::{Varint, take_varint};

/// A buffer doubles up to this size. A larger one is allocated whole, and never moved.
pub const GROWN_BYTES: usize = 4 * 1024;
/// Only a node of one entry is larger.
const MAX_BYTES: usize = 32 * 1024;
/// Marks the start of an entry that has its own field names.
const OWN_NAMES: u16 = MAX_BYTES as u16;
const MAX_NUMBER_DIGITS: usize = 18;
const MAX_VARINT_BYTES: usize = 10;

/// The names and values of an entry, in pairs.
pub trait Fields<'a>: Iterator<Item = (&'a [u8], &'a [u8])> + Clone {}

impl<'a, T: Iterator<Item = (&'a [u8], &'a [u8])> + Clone> Fields<'a> for T {}

#[derive(Clone)]
pub struct Node {
    base: Id,
    bytes: Vec<u8>,
    /// Where each entry that is left starts, counted from the end of the names.
    starts: Vec<u16>,
    names_end: u32,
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
        let mut bytes = Vec::with_capacity(size_class(expected_bytes.max(most)));
        put_varint(&mut bytes, names.clone().count() as u64);
        names.for_each(|name| put_word(&mut bytes, name));
        let names_end = bytes.len() as u32;
        let mut node =
            Self { base: id, bytes, starts: Vec::new(), names_end, added: 0, dead_bytes: 0 };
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
        let (len, needed) = (self.bytes.len(), self.bytes.len() + most);
        if needed > self.bytes.capacity().clamp(GROWN_BYTES, MAX_BYTES) {
            return false;
        }
        if needed > self.bytes.capacity() {
            self.bytes.reserve_exact(size_class(needed.max(GROWN_BYTES.min(2 * len))) - len);
        }
        self.put_entry(id, fields, shares_names);
        true
    }

    #[inline]
    fn has_names<'a>(&self, mut names: impl Iterator<Item = &'a [u8]>) -> bool {
        let mut own = &self.bytes[..];
        let mut digits = itoa::Buffer::new();
        (0..take_varint(&mut own)).all(|_| names.next() == Some(take_word(&mut own, &mut digits)))
            && names.next().is_none()
    }

    #[inline]
    fn put_entry<'a>(&mut self, id: Id, fields: impl Fields<'a>, shares_names: bool) {
        let start = (self.bytes.len() - self.names_end as usize) as u16;
        self.starts.push(if shares_names { start } else { start | OWN_NAMES });
        self.added += 1;
        put_varint(&mut self.bytes, id.ms - self.base.ms);
        put_varint(&mut self.bytes, id.seq - if id.ms == self.base.ms { self.base.seq } else { 0 });
        if !shares_names {
            put_varint(&mut self.bytes, fields.clone().count() as u64);
        }
        for (name, value) in fields {
            if !shares_names {
                put_word(&mut self.bytes, name);
            }
            put_word(&mut self.bytes, value);
        }
    }

    /// The room to give the next node, within `budget_bytes`: what entries of this one's average
    /// size fill best, once the allocator has rounded it up.
    pub(super) fn successor_bytes(&self, budget_bytes: usize, max_entries: usize) -> usize {
        let (each, budget_bytes) =
            (self.bytes.len().div_ceil(self.added.into()), budget_bytes.min(MAX_BYTES));
        let room = |entries: usize| entries * each + 2 * MAX_VARINT_BYTES;
        let most = (budget_bytes / each).min(max_entries);
        if room(most) <= GROWN_BYTES {
            return room(most);
        }
        let cost = |&entries: &usize| (size_class(room(entries)) + size_of::<Self>()) / entries;
        (most.div_ceil(2)..=most).rev().min_by_key(cost).map_or(0, room)
    }

    /// Gives back the room that was kept for more entries.
    pub(super) fn shrink(&mut self) {
        self.bytes.shrink_to(size_class(self.bytes.len()));
        self.starts.shrink_to_fit();
    }

    /// Removes some of the entries, never all.
    pub(super) fn remove(&mut self, places: std::ops::Range<usize>) {
        let freed: usize = places.clone().map(|place| self.encoded(self.starts[place]).len()).sum();
        self.starts.drain(places);
        self.dead_bytes += freed as u16;
        if usize::from(self.dead_bytes) > self.bytes.len() / 2 {
            self.compact();
        }
    }

    fn compact(&mut self) {
        let mut bytes =
            Vec::with_capacity(size_class(self.bytes.len() - usize::from(self.dead_bytes)));
        bytes.extend_from_slice(&self.bytes[..self.names_end as usize]);
        for place in 0..self.len() {
            let (old, new) = (self.starts[place], (bytes.len() - self.names_end as usize) as u16);
            bytes.extend_from_slice(self.encoded(old));
            self.starts[place] = new | old & OWN_NAMES;
        }
        (self.bytes, self.dead_bytes) = (bytes, 0);
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.starts.len()
    }

    #[inline]
    pub(super) fn memory_bytes(&self) -> usize {
        size_of::<(usize, Self)>()
            + self.bytes.capacity()
            + self.starts.capacity() * size_of::<u16>()
    }

    #[inline]
    pub fn entry(&self, place: usize) -> StreamEntry<'_> {
        self.entry_at(self.starts[place])
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = StreamEntry<'_>> {
        self.starts.iter().map(|&start| self.entry_at(start))
    }

    /// How many entries have an id that `is_low`, which must hold up to some id and not after.
    #[inline]
    pub(super) fn count_low(&self, is_low: impl Fn(Id) -> bool) -> usize {
        // Most readers are close to the end, and what they want may be all that is in the cache.
        let (mut high, mut stride) = (self.len(), 1);
        while stride <= high && !is_low(self.entry(high - stride).id) {
            (high, stride) = (high - stride, stride * 4);
        }
        let low = (high + 1).saturating_sub(stride);
        low + self.starts[low..high].partition_point(|&start| is_low(self.entry_at(start).id))
    }

    #[inline]
    fn bytes_from(&self, start: u16) -> &[u8] {
        &self.bytes[self.names_end as usize + usize::from(start & !OWN_NAMES)..]
    }

    #[inline]
    fn entry_at(&self, start: u16) -> StreamEntry<'_> {
        let mut words = self.bytes_from(start);
        let (later_ms, seq) = (take_varint(&mut words), take_varint(&mut words));
        let id =
            Id::new(self.base.ms + later_ms, seq + if later_ms == 0 { self.base.seq } else { 0 });
        StreamEntry { id, shared_names: (start & OWN_NAMES == 0).then_some(&self.bytes), words }
    }

    fn encoded(&self, start: u16) -> &[u8] {
        let bytes = self.bytes_from(start);
        &bytes[..bytes.len() - self.entry_at(start).walk(|_, _| {}).len()]
    }

    pub(super) fn relocate(&mut self, mover: &mut Mover) {
        mover.vec(&mut self.bytes);
        mover.vec(&mut self.starts);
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

/// No less than these words take, with an id or a count before them.
#[inline]
fn most_bytes<'a>(words: impl Iterator<Item = &'a [u8]>) -> usize {
    words.map(|word| word.len() + 5).sum::<usize>() + 2 * MAX_VARINT_BYTES
}

#[inline]
fn put_varint(out: &mut Vec<u8>, number: u64) {
    match u8::try_from(number) {
        Ok(byte @ ..0x80) => out.push(byte),
        _ => out.extend_from_slice(&Varint::new(number)),
    }
}

#[inline]
fn put_word(out: &mut Vec<u8>, word: &[u8]) {
    if let Some(number) = as_number(word) {
        return put_varint(out, number << 1 | 1);
    }
    put_varint(out, (word.len() as u64) << 1);
    out.extend_from_slice(word);
}

/// The number that prints as `word`, if it is not negative.
#[inline]
fn as_number(word: &[u8]) -> Option<u64> {
    if word.len() > MAX_NUMBER_DIGITS || matches!(word, [] | [b'0', _, ..]) {
        return None;
    }
    word.iter().try_fold(0, |sum, digit| {
        digit.is_ascii_digit().then(|| sum * 10 + u64::from(digit - b'0'))
    })
}

#[inline]
fn take_word<'a: 'b, 'b>(bytes: &mut &'a [u8], digits: &'b mut itoa::Buffer) -> &'b [u8] {
    let head = take_varint(bytes);
    if head & 1 == 1 {
        return digits.format(head >> 1).as_bytes();
    }
    let word;
    (word, *bytes) = bytes.split_at((head >> 1) as usize);
    word
}
