//! One slot's keys: a single segment, or many under a directory of leading hash bits.
//!
//! A full segment splits in two and the others stay put, so growth costs the same in a slot of ten
//! million keys as in one of a thousand.

use std::ops::RangeInclusive;
use std::{mem, slice};

use crate::entry::Entry;
use crate::hash::{KeyHash, KeyHasher};
use crate::segment::Segment;
use crate::sweep::SweepPass;

/// Splitting this many keys takes some tens of microseconds.
pub(crate) const MAX_SEGMENT_LEN: usize = if cfg!(test) { 24 } else { 900 };
/// A scan's cursor has room for this many bits and a tag. Deeper segments just grow.
pub(crate) const MAX_DEPTH: u8 = 23;

pub(crate) enum Table {
    One(Segment),
    Many(Box<Directory>),
}

pub(crate) struct Directory {
    /// The segment for each value of the leading `depth` hash bits.
    index: Vec<u32>,
    depth: u8,
    pub segments: Vec<Segment>,
    pub sweep: SweepPass,
}

impl Default for Table {
    fn default() -> Self {
        Self::One(Segment::new(0))
    }
}

impl Table {
    /// An empty table that takes `keys` entries with few resizes and splits.
    pub fn with_room(keys: usize) -> Self {
        // Keys do not spread quite evenly, so the average segment stays well short of splitting.
        let wanted = keys.div_ceil(MAX_SEGMENT_LEN * 7 / 8);
        if wanted <= 1 {
            return Self::One(Segment::with_room(0, keys));
        }
        let count = wanted.next_power_of_two().min(1 << MAX_DEPTH);
        let (depth, room_for) = (count.ilog2() as u8, (keys / count).min(MAX_SEGMENT_LEN));
        Self::Many(Box::new(Directory {
            index: (0..count as u32).collect(),
            depth,
            segments: (0..count).map(|_| Segment::with_room(depth, room_for)).collect(),
            sweep: SweepPass::default(),
        }))
    }

    #[inline]
    pub fn segment(&self, hash: KeyHash) -> &Segment {
        match self {
            Self::One(segment) => segment,
            Self::Many(directory) => &directory.segments[directory.locate(hash)],
        }
    }

    #[inline]
    pub fn segment_mut(&mut self, hash: KeyHash) -> &mut Segment {
        match self {
            Self::One(segment) => segment,
            Self::Many(directory) => {
                let number = directory.locate(hash);
                &mut directory.segments[number]
            }
        }
    }

    /// Every segment. A split adds one at the end and moves none.
    pub fn segments_mut(&mut self) -> &mut [Segment] {
        match self {
            Self::One(segment) => slice::from_mut(segment),
            Self::Many(directory) => &mut directory.segments,
        }
    }

    /// Adds an entry whose key is not here.
    #[inline]
    pub fn insert(&mut self, hash: KeyHash, entry: Entry, hasher: &KeyHasher) {
        let segment = self.segment(hash);
        if segment.len() >= MAX_SEGMENT_LEN && segment.depth() < MAX_DEPTH {
            self.split(hash, hasher);
        }
        self.segment_mut(hash).insert(hash, entry);
    }

    #[cold]
    fn split(&mut self, hash: KeyHash, hasher: &KeyHasher) {
        let mut directory = match mem::take(self) {
            Self::One(only) => Box::new(Directory {
                index: vec![0],
                depth: 0,
                segments: vec![only],
                sweep: SweepPass::default(),
            }),
            Self::Many(directory) => directory,
        };
        directory.split(hash, hasher);
        *self = Self::Many(directory);
    }

    /// Visits the entries with these hashes, and any that share a tag with either end.
    #[inline(always)]
    pub fn visit_range(&self, hashes: RangeInclusive<KeyHash>, mut visit: impl FnMut(&Entry)) {
        let (mut from, last) = hashes.into_inner();
        loop {
            let segment = self.segment(from);
            let end = KeyHash(from.0 | u64::MAX >> segment.depth()).min(last);
            segment.visit_between(segment.tag(from), segment.tag(end), &mut visit);
            if end == last {
                return;
            }
            from = KeyHash(end.0 + 1);
        }
    }

    /// Visits about `count` entries of one segment in hash order, starting at `from`, and returns
    /// where to go on from. Over such steps, a key that stays in the table is visited at least once.
    pub fn walk(
        &mut self,
        from: KeyHash,
        count: usize,
        mut visit: impl FnMut(&mut Entry),
    ) -> Option<KeyHash> {
        const PREFETCH_MOST: usize = 256;
        let segment = self.segment_mut(from);
        let (depth, first_tag) = (segment.depth(), segment.tag(from));
        let within_segment = u64::MAX >> depth;
        segment
            .entries_from(first_tag)
            .take(count.min(PREFETCH_MOST))
            .for_each(|entry| entry.prefetch());
        let mut last_tag = first_tag;
        for (visited, entry) in segment.entries_from(first_tag).enumerate() {
            // A position cannot point between two entries with one tag.
            if visited >= count && entry.tag() != last_tag {
                return Some(KeyHash(
                    from.0 & !within_segment | u64::from(entry.tag()) << 48 >> depth,
                ));
            }
            last_tag = entry.tag();
            visit(entry);
        }
        (from.0 | within_segment).checked_add(1).map(KeyHash)
    }
}

impl Directory {
    #[inline]
    fn prefix(&self, hash: KeyHash) -> usize {
        (hash.0 >> 1 >> (63 - self.depth)) as usize
    }

    #[inline]
    fn locate(&self, hash: KeyHash) -> usize {
        self.index[self.prefix(hash)] as usize
    }

    fn split(&mut self, hash: KeyHash, hasher: &KeyHasher) {
        let number = self.locate(hash);
        let upper = self.segments[number].split(hasher);
        if upper.depth() > self.depth {
            self.index = self.index.iter().flat_map(|&segment| [segment; 2]).collect();
            self.depth += 1;
        }
        let half = 1 << (self.depth - upper.depth());
        let upper_start = self.prefix(hash) & !(half - 1) | half;
        self.index[upper_start..upper_start + half].fill(self.segments.len() as u32);
        self.segments.push(upper);
    }
}
