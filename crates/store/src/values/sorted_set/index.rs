//! Says which leaves hold a member with a given hash. It keeps no members, only 8 bytes for each.
//!
//! Segments divide the hashes by their leading bits. They split in turn as the index grows, and
//! merge in turn as it shrinks (linear hashing), so no step touches more than two.

use std::iter;

use triomphe::Arc;

use super::pages::Pages;
use crate::compaction::Mover;
use crate::prefetch::{Intent, prefetch};
use crate::size_class::capacity;
use crate::values::shared_block::unshared;

/// A segment splits when they hold this many on average. Tests get many segments from few elements.
const SEGMENT_ENTRIES: usize = if cfg!(test) { 12 } else { 256 };
const MAX_LOAD_PERCENT: usize = 85;
const RESIZED_LOAD_PERCENT: usize = 66;
const MIN_LOAD_PERCENT: usize = 30;
/// Cells after the last home, for entries that were pushed past it.
const TAIL_CELLS: usize = 4;

/// A hash above a leaf's number.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Cell(u64);

impl Cell {
    /// No leaf has the highest number, and no hash is above this one.
    const EMPTY: Self = Self(u64::MAX);

    #[inline]
    fn new(hash: u32, leaf: u32) -> Self {
        Self(u64::from(hash) << 32 | u64::from(leaf))
    }

    #[inline]
    fn hash(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline]
    fn leaf(self) -> u32 {
        self.0 as u32
    }
}

/// Invariant: entries lie in order of hash, each at or after its home, with no empty cell between
/// the two. The last cell is empty.
#[derive(Clone)]
struct Segment {
    cells: Arc<[Cell]>,
    homes: u32,
    len: u32,
    /// How many leading bits its hashes share.
    depth: u8,
}

impl Segment {
    /// `entries` are in order.
    fn new(depth: u8, room_for: usize, entries: impl Iterator<Item = Cell>) -> Self {
        // The reference count takes as much as one cell.
        let wanted = room_for * 100 / RESIZED_LOAD_PERCENT + TAIL_CELLS + 2;
        let cell_count = capacity(wanted * size_of::<Cell>()) / size_of::<Cell>() - 1;
        let homes = (cell_count - TAIL_CELLS) as u32;
        let (mut cells, mut next, mut len) = (vec![Cell::EMPTY; cell_count], 0, 0);
        for entry in entries {
            next = next.max(home(entry.hash(), depth, homes));
            cells[next] = entry;
            (next, len) = (next + 1, len + 1);
            if next == cells.len() {
                cells.push(Cell::EMPTY);
            }
        }
        Self { cells: Arc::from(&cells[..]), homes, len, depth }
    }

    fn entries(&self) -> impl Iterator<Item = Cell> + Clone {
        self.cells.iter().copied().filter(|&cell| cell != Cell::EMPTY)
    }

    /// The first cell from the home of `hash` on that is empty, or has at least that hash.
    #[inline]
    fn seek(&self, hash: u32) -> usize {
        let mut at = home(hash, self.depth, self.homes);
        while self.cells[at].hash() < hash {
            at += 1;
        }
        at
    }

    #[inline]
    fn position(&self, entry: Cell) -> usize {
        let mut at = home(entry.hash(), self.depth, self.homes);
        while self.cells[at] != entry {
            at += 1;
        }
        at
    }

    #[inline]
    fn insert(&mut self, mut entry: Cell) {
        let mut at = self.seek(entry.hash());
        let cells = unshared(&mut self.cells);
        while entry != Cell::EMPTY {
            entry = std::mem::replace(&mut cells[at], entry);
            at += 1;
        }
        self.len += 1;
        if at == self.cells.len()
            || self.len as usize * 100 > self.homes as usize * MAX_LOAD_PERCENT
        {
            self.resize();
        }
    }

    #[inline]
    fn remove(&mut self, entry: Cell) {
        let (mut at, depth, homes) = (self.position(entry), self.depth, self.homes);
        let cells = unshared(&mut self.cells);
        while cells[at + 1] != Cell::EMPTY && home(cells[at + 1].hash(), depth, homes) <= at {
            cells[at] = cells[at + 1];
            at += 1;
        }
        cells[at] = Cell::EMPTY;
        self.len -= 1;
        if (self.len as usize + TAIL_CELLS) * 100 < homes as usize * MIN_LOAD_PERCENT {
            self.resize();
        }
    }

    #[cold]
    fn resize(&mut self) {
        *self = Self::new(self.depth, self.len as usize, self.entries());
    }

    #[inline]
    fn memory_bytes(&self) -> usize {
        (self.cells.len() + 1) * size_of::<Cell>()
    }
}

#[inline]
fn home(hash: u32, depth: u8, homes: u32) -> usize {
    ((u64::from(hash << depth) * u64::from(homes)) >> 32) as usize
}

#[derive(Clone)]
pub struct Index {
    segments: Pages<Segment>,
    len: usize,
    cell_bytes: usize,
}

impl Index {
    /// Takes pairs of a hash and its leaf.
    pub fn new(entries: impl Iterator<Item = (u32, u32)>) -> Self {
        let mut cells: Vec<_> = entries.map(|(hash, leaf)| Cell::new(hash, leaf)).collect();
        cells.sort_unstable_by_key(|cell| cell.0);
        let count = cells.len().div_ceil(SEGMENT_ENTRIES).max(1) as u32;
        let mut index = Self { segments: Pages::new(), len: cells.len(), cell_bytes: 0 };
        for number in 0..count {
            let half = count.next_power_of_two() / 2;
            let is_whole = number < half && number + half >= count;
            let depth = count.next_power_of_two().ilog2() as u8 - u8::from(is_whole);
            let first = u64::from(number.reverse_bits());
            let [start, end] = [first, first + (1 << (32 - depth))]
                .map(|hash| cells.partition_point(|cell| u64::from(cell.hash()) < hash));
            index.push(Segment::new(depth, end - start, cells[start..end].iter().copied()));
        }
        index
    }

    pub fn memory_bytes(&self) -> usize {
        self.cell_bytes + self.segments.memory_bytes()
    }

    /// A segment's number is the leading bits of its hashes, backwards.
    #[inline]
    fn segment_of(&self, hash: u32) -> u32 {
        let mask = self.segments.len().next_power_of_two() - 1;
        let number = hash.reverse_bits() & mask;
        if number < self.segments.len() { number } else { number & mask >> 1 }
    }

    #[inline]
    pub fn prefetch_first_segments(&self) {
        self.segments.prefetch_start();
    }

    #[inline]
    pub fn prefetch(&self, hash: u32) {
        let segment = &self.segments[self.segment_of(hash)];
        let at = home(hash, segment.depth, segment.homes);
        prefetch(segment.cells.as_ptr().cast::<Cell>().wrapping_add(at), Intent::Read);
        // A write checks the reference count first.
        prefetch(segment.cells.heap_ptr(), Intent::Read);
    }

    /// A leaf comes once for each of its members that have `hash`.
    #[inline]
    pub fn leaves(&self, hash: u32) -> impl Iterator<Item = u32> {
        let segment = &self.segments[self.segment_of(hash)];
        let cells = segment.cells[segment.seek(hash)..].iter();
        cells.take_while(move |&&cell| cell.hash() == hash && cell != Cell::EMPTY).map(|c| c.leaf())
    }

    /// The hash and leaf of each member, in order of hash from `first` on.
    pub fn entries_from(&self, first: u32) -> impl Iterator<Item = (u32, u32)> {
        let next_segment = |&hash: &u32| {
            (hash | u32::MAX >> self.segments[self.segment_of(hash)].depth).checked_add(1)
        };
        iter::successors(Some(first), next_segment).flat_map(|hash| {
            let segment = &self.segments[self.segment_of(hash)];
            let cells = segment.cells[segment.seek(hash)..].iter();
            cells.filter(|&&cell| cell != Cell::EMPTY).map(|cell| (cell.hash(), cell.leaf()))
        })
    }

    #[inline]
    pub fn insert(&mut self, hash: u32, leaf: u32) {
        self.edit(self.segment_of(hash), |segment| segment.insert(Cell::new(hash, leaf)));
        self.len += 1;
        if self.len > self.segments.len() as usize * SEGMENT_ENTRIES {
            self.split();
        }
    }

    #[inline]
    pub fn remove(&mut self, hash: u32, leaf: u32) {
        self.edit(self.segment_of(hash), |segment| segment.remove(Cell::new(hash, leaf)));
        self.len -= 1;
        if self.len < (self.segments.len() as usize - 1) * SEGMENT_ENTRIES / 3 {
            self.merge();
        }
    }

    /// Notes that a member has moved between leaves.
    #[inline]
    pub fn repoint(&mut self, hash: u32, from: u32, to: u32) {
        let number = self.segment_of(hash);
        let segment = &mut self.segments[number];
        let at = segment.position(Cell::new(hash, from));
        unshared(&mut segment.cells)[at] = Cell::new(hash, to);
    }

    #[inline]
    fn edit(&mut self, number: u32, change: impl FnOnce(&mut Segment)) {
        let segment = &mut self.segments[number];
        self.cell_bytes -= segment.memory_bytes();
        change(segment);
        self.cell_bytes += segment.memory_bytes();
    }

    fn push(&mut self, segment: Segment) {
        self.cell_bytes += segment.memory_bytes();
        self.segments.push(segment);
    }

    #[cold]
    fn split(&mut self) {
        let number = origin(self.segments.len());
        let whole = self.segments[number].clone();
        let [lower, upper] = [0, 1].map(|bit| {
            let half = whole.entries().filter(|cell| cell.hash() << whole.depth >> 31 == bit);
            Segment::new(whole.depth + 1, half.clone().count(), half)
        });
        self.edit(number, |segment| *segment = lower);
        self.push(upper);
    }

    #[cold]
    fn merge(&mut self) {
        let last = self.segments.len() - 1;
        let upper = self.segments.swap_remove(last);
        self.cell_bytes -= upper.memory_bytes();
        self.edit(origin(last), |lower| {
            let len = (lower.len + upper.len) as usize;
            *lower = Segment::new(lower.depth - 1, len, lower.entries().chain(upper.entries()));
        });
    }

    /// Offers one segment to `mover`. Returns false past the last.
    pub fn relocate(&mut self, number: u32, mover: &mut Mover) -> bool {
        if let Some(segment) = self.segments.unshared(number) {
            mover.slice(&mut segment.cells);
        }
        number < self.segments.len()
    }
}

/// The segment that `number` splits from.
fn origin(number: u32) -> u32 {
    number - (1 << number.ilog2())
}
