//! The packed layout that small hashes and sets share: short records in the order they were added.
//!
//! `[len: u16][note: u16][a tag for each][a size for each][records]`. Tags and sizes arrive with the
//! key's prefetch, so a lookup reads just the record that it wants, where a list would walk them all.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use foldhash::fast::FixedState;

use crate::entry::{Collection, Editor, MAX_PACKED_BYTES};

pub(crate) const HEADER_BYTES: usize = 4;
/// A tag and a size.
const INDEX_BYTES: usize = 2;
pub(crate) const MAX_RECORD_BYTES: usize = u8::MAX as usize;

/// The number of records, and a number that is the owner's to use.
#[inline(always)]
pub(crate) fn header(bytes: &[u8]) -> (usize, usize) {
    let [a, b, c, d] = bytes.first_chunk().copied().unwrap_or_default();
    (u16::from_le_bytes([a, b]).into(), u16::from_le_bytes([c, d]).into())
}

#[inline(always)]
pub(crate) fn header_of(len: usize, note: usize) -> [u8; HEADER_BYTES] {
    (len as u32 | (note as u32) << 16).to_le_bytes()
}

#[inline(always)]
pub(crate) fn set_header(bytes: &mut [u8], len: usize, note: usize) {
    bytes[..HEADER_BYTES].copy_from_slice(&header_of(len, note));
}

/// It needs no secret: at worst a lookup compares every one of a few hundred keys.
#[inline(always)]
pub(crate) fn tag(key: &[u8]) -> u8 {
    let mut hasher = FixedState::default().build_hasher();
    hasher.write(key);
    (hasher.finish() >> 24) as u8
}

/// Where a record is.
#[derive(Clone, Copy)]
pub(crate) struct Found {
    index: usize,
    start: usize,
    size: usize,
}

impl Found {
    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start..self.start + self.size
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Tagged<'a>(pub &'a [u8]);

impl<'a> Tagged<'a> {
    #[inline(always)]
    pub fn len(self) -> usize {
        header(self.0).0
    }

    #[inline]
    pub fn has_room_for(self, record_bytes: usize) -> bool {
        self.0.len() + INDEX_BYTES + record_bytes <= MAX_PACKED_BYTES
    }

    /// The tags, the sizes and the records.
    #[inline(always)]
    fn parts(self) -> [&'a [u8]; 3] {
        let (tags, rest) = self.0.get(HEADER_BYTES..).unwrap_or_default().split_at(self.len());
        let (sizes, records) = rest.split_at(self.len());
        [tags, sizes, records]
    }

    #[inline(always)]
    pub fn at(self, index: usize) -> Found {
        let [_, sizes, _] = self.parts();
        let before: u16 = sizes[..index].iter().map(|&size| u16::from(size)).sum();
        let start = HEADER_BYTES + INDEX_BYTES * sizes.len() + usize::from(before);
        Found { index, start, size: sizes[index].into() }
    }

    #[inline(always)]
    pub fn record(self, found: Found) -> &'a [u8] {
        &self.0[found.range()]
    }

    #[inline(always)]
    pub fn find(self, tag: u8, is_wanted: impl Fn(&[u8]) -> bool) -> Option<Found> {
        let candidates = memchr::memchr_iter(tag, self.parts()[0]);
        candidates.map(|index| self.at(index)).find(|&found| is_wanted(self.record(found)))
    }

    #[inline]
    pub fn records(self) -> impl Iterator<Item = &'a [u8]> + Clone {
        let [_, sizes, mut records] = self.parts();
        sizes.iter().map(move |&size| records.split_off(..size.into()).expect("a record is whole"))
    }
}

/// Lays out a known number of records.
pub(crate) struct Builder {
    bytes: Vec<u8>,
    len: usize,
    pushed: usize,
}

impl Builder {
    pub fn new(len: usize) -> Self {
        const USUAL_RECORD_BYTES: usize = 32;
        let mut bytes = Vec::with_capacity(HEADER_BYTES + len * USUAL_RECORD_BYTES);
        bytes.resize(HEADER_BYTES + len * INDEX_BYTES, 0);
        Self { bytes, len, pushed: 0 }
    }

    #[inline]
    pub fn push(&mut self, tag: u8, record: &[u8]) {
        self.bytes[HEADER_BYTES + self.pushed] = tag;
        self.bytes[HEADER_BYTES + self.len + self.pushed] = record.len() as u8;
        self.bytes.extend_from_slice(record);
        self.pushed += 1;
    }

    pub fn finish(mut self, note: usize) -> Vec<u8> {
        assert_eq!(self.pushed, self.len);
        set_header(&mut self.bytes, self.len, note);
        if self.len == 0 { Vec::new() } else { self.bytes }
    }
}

/// Changes to a value in this layout. Each leaves `note` in its header.
impl<T: Collection> Editor<'_, T> {
    #[inline]
    pub(crate) fn push_record(&mut self, tag: u8, record: &[u8], note: usize) {
        if self.packed_mut().is_empty() {
            self.splice(0..0, &[&header_of(0, 0)]);
        }
        let bytes = self.packed_mut();
        let (len, end) = (header(bytes).0, bytes.len());
        let (sizes_at, records_at) = (HEADER_BYTES + len, HEADER_BYTES + INDEX_BYTES * len);
        self.splice(end..end, &[&[0; INDEX_BYTES], record]);
        let bytes = self.packed_mut();
        bytes.copy_within(records_at..end, records_at + INDEX_BYTES);
        bytes.copy_within(sizes_at..records_at, sizes_at + 1);
        (bytes[sizes_at], bytes[records_at + 1]) = (tag, record.len() as u8);
        set_header(bytes, len + 1, note);
    }

    #[inline]
    pub(crate) fn replace_record(&mut self, found: Found, record: &[u8], note: usize) {
        if record.len() != found.size {
            self.splice(found.range(), &[record]);
        } else {
            self.packed_mut()[found.range()].copy_from_slice(record);
        }
        let bytes = self.packed_mut();
        let len = header(bytes).0;
        bytes[HEADER_BYTES + len + found.index] = record.len() as u8;
        set_header(bytes, len, note);
    }

    #[inline]
    pub(crate) fn remove_record(&mut self, found: Found, note: usize) {
        let bytes = self.packed_mut();
        let len = header(bytes).0;
        if len == 1 {
            return self.set_packed(&[]);
        }
        let (tag_at, size_at) = (HEADER_BYTES + found.index, HEADER_BYTES + len + found.index);
        bytes.copy_within(tag_at + 1..size_at, tag_at);
        bytes.copy_within(size_at + 1..found.start, size_at - 1);
        set_header(bytes, len - 1, note);
        self.splice(found.start - INDEX_BYTES..found.range().end, &[]);
    }
}
