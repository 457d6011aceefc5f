//! The index of one piece: four bytes for each item, open-addressed.
//!
//! Invariant: cells lie in order of tag, each at or after its home, with no empty cell between the
//! two, and the last cell is empty. So a lookup stops at the first larger tag, a resize reads no
//! keys, and a scan can resume from a tag.

use std::{iter, mem};

use super::records::Spot;
use crate::compaction::Mover;
use crate::prefetch::{Intent, prefetch};
use crate::size_class::{capacity, reserve_in_class};

/// A lookup compares this many cells at once, and there are as many after the last home.
const NEAR_CELLS: usize = 8;
const MAX_LOAD_PERCENT: usize = 85;
/// Rounding up to the allocator's size class leaves resized cells about 60% full.
const RESIZED_LOAD_PERCENT: usize = 66;

/// Sixteen bits of a key's hash above the spot of its record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Cell(u32);

impl Cell {
    /// No tag is larger, so one comparison ends a search at either.
    const EMPTY: Self = Self(u32::MAX);

    #[inline]
    pub fn new(tag: u16, spot: Spot) -> Self {
        Self(u32::from(tag) << 16 | u32::from(spot.0))
    }

    #[inline]
    pub fn tag(self) -> u16 {
        (self.0 >> 16) as u16
    }

    #[inline]
    pub fn spot(self) -> Spot {
        Spot(self.0 as u16)
    }
}

#[derive(Clone)]
pub(super) struct Cells {
    cells: Vec<Cell>,
    homes: u32,
    len: u32,
}

impl Cells {
    pub fn with_room(room_for: usize) -> Self {
        let wanted = room_for * 100 / RESIZED_LOAD_PERCENT + 1 + NEAR_CELLS;
        let count = capacity(wanted * size_of::<Cell>()) / size_of::<Cell>();
        Self { cells: vec![Cell::EMPTY; count], homes: (count - NEAR_CELLS) as u32, len: 0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.cells.capacity() * size_of::<Cell>()
    }

    #[inline]
    pub fn is_sparse(&self) -> bool {
        self.homes > 16 && self.len * 4 < self.homes
    }

    #[inline]
    fn home(&self, tag: u16) -> usize {
        (usize::from(tag) * self.homes as usize) >> 16
    }

    #[inline]
    pub fn prefetch(&self, tag: u16) {
        let home = self.cells.as_ptr().wrapping_add(self.home(tag));
        prefetch(home, Intent::Read);
        prefetch(home.wrapping_add(NEAR_CELLS - 1), Intent::Read);
    }

    /// The first place that is empty or has a tag of at least `tag`, from that tag's home on.
    #[inline(always)]
    fn seek(&self, tag: u16) -> usize {
        // Counting needs no branch, and is right because no smaller tag follows an empty cell.
        let (home, least) = (self.home(tag), Cell::new(tag, Spot(0)).0);
        let near = self.cells[home..][..NEAR_CELLS].iter().map(|cell| u32::from(cell.0 < least));
        let mut place = home + near.sum::<u32>() as usize;
        while self.cells[place].tag() < tag {
            place += 1;
        }
        place
    }

    /// The place of the cell with `tag` whose record `is_wanted`.
    #[inline(always)]
    pub fn find(&self, tag: u16, is_wanted: impl Fn(Spot) -> bool) -> Option<usize> {
        let mut place = self.seek(tag);
        while let cell = self.cells[place]
            && cell.tag() == tag
            && cell != Cell::EMPTY
        {
            if is_wanted(cell.spot()) {
                return Some(place);
            }
            place += 1;
        }
        None
    }

    #[inline]
    pub fn spot(&self, place: usize) -> Spot {
        self.cells[place].spot()
    }

    /// The cells whose tags are at least `tag`, in order.
    #[inline]
    pub fn from(&self, tag: u16) -> impl Iterator<Item = Cell> + Clone {
        // Which cells are empty is chance, so a branch on each would often be mispredicted.
        self.cells[self.seek(tag)..].chunks(u32::BITS as usize).flat_map(|chunk| {
            let bit = |mask: u32, &cell: &Cell| mask << 1 | u32::from(cell != Cell::EMPTY);
            let mut filled = chunk.iter().rfold(0, bit);
            iter::from_fn(move || {
                let cell = chunk.get(filled.trailing_zeros() as usize)?;
                filled &= filled - 1;
                Some(*cell)
            })
        })
    }

    /// The place of any cell, each as likely as another. There must be one.
    pub fn random(&self, rng: &mut fastrand::Rng) -> usize {
        loop {
            let place = rng.usize(..self.cells.len());
            if self.cells[place] != Cell::EMPTY {
                return place;
            }
        }
    }

    #[inline]
    pub fn move_spot(&mut self, place: usize, spot: Spot) {
        self.cells[place] = Cell::new(self.cells[place].tag(), spot);
    }

    /// Gives each cell the spot that `moved` returns for it.
    pub fn move_spots(&mut self, mut moved: impl FnMut(Spot) -> Spot) {
        for cell in self.cells.iter_mut().filter(|cell| **cell != Cell::EMPTY) {
            *cell = Cell::new(cell.tag(), moved(cell.spot()));
        }
    }

    #[inline]
    pub fn insert(&mut self, cell: Cell) {
        if (self.len() + 1) * 100 > self.homes as usize * MAX_LOAD_PERCENT {
            self.resize();
        }
        let (mut place, mut carried) = (self.seek(cell.tag()), cell);
        while carried != Cell::EMPTY {
            carried = mem::replace(&mut self.cells[place], carried);
            place += 1;
        }
        self.len += 1;
        self.keep_last_empty(place);
    }

    #[inline]
    pub fn remove(&mut self, mut place: usize) {
        while let next = self.cells[place + 1]
            && next != Cell::EMPTY
            && self.home(next.tag()) <= place
        {
            self.cells[place] = next;
            place += 1;
        }
        self.cells[place] = Cell::EMPTY;
        self.len -= 1;
    }

    /// Fits the room to the number of cells.
    pub fn resize(&mut self) {
        self.retain(self.len(), |_| true);
    }

    pub fn retain(&mut self, room_for: usize, mut keep: impl FnMut(Spot) -> bool) {
        let old = mem::replace(self, Self::with_room(room_for + 1));
        let mut next = 0;
        for cell in old.from(0).filter(|cell| keep(cell.spot())) {
            next = next.max(self.home(cell.tag()));
            self.cells[next] = cell;
            self.len += 1;
            next += 1;
            self.keep_last_empty(next);
        }
    }

    #[inline]
    fn keep_last_empty(&mut self, filled_to: usize) {
        if filled_to == self.cells.len() {
            reserve_in_class(&mut self.cells, 1);
            self.cells.push(Cell::EMPTY);
        }
    }

    pub fn relocate(&mut self, mover: &mut Mover) {
        mover.vec(&mut self.cells);
    }
}
