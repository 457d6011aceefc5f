//! A small open-addressed table: the piece of a slot that is resized at one time.
//!
//! Invariant: entries lie in order of tag, each at or after its home cell, with no empty cell
//! between the two. So a lookup stops at the first larger tag, a resize reads no keys, and a scan
//! can resume from a hash however the table has changed.

use std::mem;

use crate::compaction::Mover;
use crate::entry::Entry;
use crate::hash::{KeyHash, KeyHasher};
use crate::prefetch::{CACHE_LINE_BYTES, Intent, prefetch};
use crate::size_class::capacity;

/// Cells after the last home, for entries that were pushed past it.
const TAIL_CELLS: usize = 3;
/// Ordered cells stay quick when this full. Rounding up to the allocator's next size class leaves a
/// resized segment about 80% full.
const MAX_LOAD_PERCENT: u32 = 93;
const RESIZED_LOAD_PERCENT: usize = 90;
/// This many cells from a home hold most keys, and lie in two cache lines.
const NEAR_CELLS: usize = 7;
const CELL_BYTES: usize = size_of::<Option<Entry>>();

/// No expiry is due.
pub(crate) const NEVER: u64 = u64::MAX;

pub(crate) struct Segment {
    cells: Box<[Option<Entry>]>,
    /// When to look for expired keys here.
    pub sweep_at: u64,
    homes: u32,
    len: u16,
    /// How many leading hash bits all its keys share. Tags are the 16 bits after those.
    depth: u8,
}

impl Segment {
    pub fn new(depth: u8) -> Self {
        Self { cells: Box::default(), sweep_at: NEVER, homes: 0, len: 0, depth }
    }

    pub fn with_room(depth: u8, room_for: usize) -> Self {
        let mut segment = Self::new(depth);
        segment.resize(room_for);
        segment
    }

    pub fn len(&self) -> usize {
        self.len.into()
    }

    pub fn depth(&self) -> u8 {
        self.depth
    }

    #[inline]
    pub fn tag(&self, hash: KeyHash) -> u16 {
        (hash.0 << self.depth >> 48) as u16
    }

    #[inline]
    fn home(&self, tag: u16) -> usize {
        (usize::from(tag) * self.homes as usize) >> 16
    }

    /// The first cell that is empty or whose tag is at least `tag`, starting from that tag's home.
    #[inline]
    fn seek(&self, tag: u16) -> usize {
        let mut cell = self.home(tag);
        while matches!(self.cells.get(cell), Some(Some(entry)) if entry.tag() < tag) {
            cell += 1;
        }
        cell
    }

    #[inline]
    pub fn find(&self, hash: KeyHash, key: &[u8]) -> Option<usize> {
        self.find_by(hash, |entry| entry.has_key(key))
    }

    #[inline(always)]
    pub fn find_by(&self, hash: KeyHash, is_it: impl Fn(&Entry) -> bool) -> Option<usize> {
        let tag = self.tag(hash);
        let mut cell = self.seek(tag);
        while let Some(Some(entry)) = self.cells.get(cell)
            && entry.tag() == tag
        {
            if is_it(entry) {
                return Some(cell);
            }
            cell += 1;
        }
        None
    }

    #[inline]
    pub fn holds_at(&self, cell: usize, key: &[u8]) -> bool {
        matches!(self.cells.get(cell), Some(Some(entry)) if entry.has_key(key))
    }

    pub fn entry(&self, cell: usize) -> &Entry {
        self.cells[cell].as_ref().expect("the cell was just found")
    }

    #[inline]
    pub fn entry_mut(&mut self, cell: usize) -> &mut Entry {
        self.cells[cell].as_mut().expect("the cell was just found")
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.cells.iter().flatten()
    }

    /// The entries whose tags are at least `tag`, in order.
    pub fn entries_from(&mut self, tag: u16) -> impl Iterator<Item = &mut Entry> {
        let first = self.seek(tag);
        self.cells[first..].iter_mut().flatten()
    }

    /// Visits the entries with these tags, in order.
    #[inline(always)]
    pub fn visit_between(&self, first: u16, last: u16, visit: &mut impl FnMut(&Entry)) {
        for cell in self.cells.get(self.seek(first)..).unwrap_or_default() {
            match cell {
                Some(entry) if entry.tag() > last => return,
                Some(entry) => visit(entry),
                None => {}
            }
        }
    }

    /// Prefetches about `count` cells from the home of `hash` on.
    #[inline]
    pub fn prefetch_cells_from(&self, hash: KeyHash, count: usize) {
        let cells = self.cells.get(self.home(self.tag(hash))..).unwrap_or_default();
        let lines = cells.iter().take(count).step_by(CACHE_LINE_BYTES / CELL_BYTES);
        lines.for_each(|cell| prefetch(cell, Intent::Read));
    }

    pub fn relocate(&mut self, mover: &mut Mover) {
        let mut cells = mem::take(&mut self.cells).into_vec();
        mover.vec(&mut cells);
        self.cells = cells.into_boxed_slice();
    }

    /// Adds an entry whose key is not here.
    pub fn insert(&mut self, hash: KeyHash, mut entry: Entry) {
        if (u32::from(self.len) + 1) * 100 > self.homes * MAX_LOAD_PERCENT {
            self.resize(self.len() + 1);
        }
        entry.set_tag(self.tag(hash));
        let first = self.seek(entry.tag());
        self.len += 1;
        let mut carried = Some(entry);
        for cell in &mut self.cells[first..] {
            carried = mem::replace(cell, carried);
            if carried.is_none() {
                return;
            }
        }
        let mut cells = mem::take(&mut self.cells).into_vec();
        cells.reserve_exact(1);
        cells.push(carried);
        self.cells = fill_allocation(cells, 0);
    }

    pub fn remove(&mut self, mut cell: usize) -> Entry {
        let removed = self.cells[cell].take().expect("the cell was just found");
        while matches!(self.cells.get(cell + 1), Some(Some(next)) if self.home(next.tag()) <= cell)
        {
            self.cells.swap(cell, cell + 1);
            cell += 1;
        }
        self.len -= 1;
        if self.homes > 16 && u32::from(self.len) * 4 < self.homes {
            self.resize(self.len() * 3 / 2);
        }
        removed
    }

    /// Removes the entries that `doomed` picks and hands them to `removed`.
    pub fn remove_where(
        &mut self,
        doomed: impl Fn(&Entry) -> bool,
        mut removed: impl FnMut(Entry),
    ) {
        for entry in self.cells.iter_mut().filter_map(|cell| cell.take_if(|entry| doomed(entry))) {
            self.len -= 1;
            removed(entry);
        }
        self.resize(self.len());
    }

    /// Keeps the keys whose next hash bit is 0, and returns those whose next bit is 1.
    pub fn split(&mut self, hasher: &KeyHasher) -> Self {
        let mut lower: Vec<Entry> = mem::take(&mut self.cells).into_iter().flatten().collect();
        lower.iter().for_each(Entry::prefetch);
        let upper = lower.split_off(lower.partition_point(|entry| entry.tag() >> 15 == 0));
        let (depth, sweep_at) = (self.depth + 1, self.sweep_at);
        let [lower, upper] = [lower, upper].map(|mut entries| {
            let mut half = Self { sweep_at, len: entries.len() as u16, ..Self::new(depth) };
            entries.iter_mut().for_each(|entry| entry.set_tag(half.tag(hasher.hash(entry.key()))));
            entries.sort_by_key(Entry::tag);
            half.lay_out(entries.len(), entries);
            half
        });
        *self = lower;
        upper
    }

    fn resize(&mut self, room_for: usize) {
        let entries = mem::take(&mut self.cells).into_iter().flatten();
        self.lay_out(room_for, entries);
    }

    /// Places `entries`, which are in order, in cells that `room_for` of them leave a little space in.
    fn lay_out(&mut self, room_for: usize, entries: impl IntoIterator<Item = Entry>) {
        let cell_count =
            cells_in_class((room_for * 100).div_ceil(RESIZED_LOAD_PERCENT) + TAIL_CELLS);
        self.homes = (cell_count - TAIL_CELLS) as u32;
        let mut cells: Vec<_> = (0..cell_count).map(|_| None).collect();
        let mut next = 0;
        for entry in entries {
            next = next.max(self.home(entry.tag()));
            match cells.get_mut(next) {
                Some(cell) => *cell = Some(entry),
                None => cells.push(Some(entry)),
            }
            next += 1;
        }
        self.cells = fill_allocation(cells, cell_count);
    }

    #[inline]
    pub fn prefetch_cells(&self, hash: KeyHash) {
        let home = self.cells.as_ptr().wrapping_add(self.home(self.tag(hash)));
        prefetch(home, Intent::Read);
        prefetch(home.wrapping_add(NEAR_CELLS - 1), Intent::Read);
    }

    /// The first cell with `tag` among those nearest its home. Nothing here branches on what the cells
    /// hold, so the CPU goes on to the next keys while this one's memory is on its way.
    #[inline(always)]
    fn near_home(&self, tag: u16) -> Option<usize> {
        let first = self.home(tag).min(self.cells.len().checked_sub(NEAR_CELLS)?);
        let near = self.cells[first..].first_chunk::<NEAR_CELLS>()?;
        let has_tag = |cell: &Option<Entry>| cell.as_ref().map_or(0, Entry::tag) == tag;
        let matches =
            (0..NEAR_CELLS).fold(0u32, |matches, at| matches | u32::from(has_tag(&near[at])) << at);
        (matches != 0).then(|| first + matches.trailing_zeros() as usize)
    }

    /// Returns the cell that the key is most likely in.
    #[inline(always)]
    pub fn prefetch_entry(&self, hash: KeyHash, intent: Intent) -> Option<usize> {
        let tag = self.tag(hash);
        let cell = self.near_home(tag).unwrap_or_else(|| self.seek(tag));
        self.cells.get(cell)?.as_ref().filter(|entry| entry.tag() == tag)?.prefetch_for(intent);
        Some(cell)
    }
}

/// As many cells as the allocation for `count` of them has room for.
fn cells_in_class(count: usize) -> usize {
    capacity(count * CELL_BYTES) / CELL_BYTES
}

fn fill_allocation(mut cells: Vec<Option<Entry>>, planned: usize) -> Box<[Option<Entry>]> {
    if cells.len() > planned {
        cells.resize_with(cells_in_class(cells.len()), || None);
    }
    cells.into_boxed_slice()
}
