//! The items of one range of hashes: the part of a dict that is copied, split or swept at one time.

use super::Item;
use super::cells::{Cell, Cells};
use super::records::{Records, Spot};
use crate::compaction::Mover;
use crate::segment::NEVER;

/// Splitting this many items takes some microseconds.
const MAX_LEN: usize = if cfg!(test) { 24 } else { 512 };
/// With its dead records a piece stays below 16 KB, from where jemalloc adds a page to each block.
const MAX_LIVE_BYTES: usize = if cfg!(test) { 1500 } else { 11_500 };
/// Records are compacted rather than given more room if one byte in this many is dead...
const WASTE_BEFORE_GROWING: usize = 8;
/// ...and at once if one in this many is.
const MAX_WASTE: usize = 3;

#[derive(Clone)]
pub(super) struct Piece {
    cells: Cells,
    /// How many leading hash bits all its keys share. Tags are the 16 bits after those.
    pub depth: u8,
    records: Records,
    /// The least hash that belongs here.
    pub start: u64,
    /// No item expires before this, which is [`NEVER`] exactly when none has an expiry.
    pub due: u64,
    expiring: u16,
}

impl Piece {
    pub fn with_room(start: u64, depth: u8, len: usize, bytes: usize) -> Self {
        let (cells, records) = (Cells::with_room(len), Records::with_room(bytes));
        Self { cells, depth, records, start, due: NEVER, expiring: 0 }
    }

    /// How many pieces hold so much without splitting, though it does not spread quite evenly.
    pub fn count_for(len: usize, bytes: usize) -> usize {
        len.div_ceil(MAX_LEN * 7 / 8).max(bytes.div_ceil(MAX_LIVE_BYTES * 7 / 8))
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// With the count in front of it.
    #[inline]
    pub fn memory_bytes(&self) -> usize {
        size_of::<(usize, Self)>() + self.cells.memory_bytes() + self.records.memory_bytes()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.len() >= MAX_LEN || self.records.live_bytes() >= MAX_LIVE_BYTES
    }

    /// Whether it is less than a quarter full.
    #[inline]
    pub fn is_light(&self) -> bool {
        self.len() < MAX_LEN / 4 && self.records.live_bytes() < MAX_LIVE_BYTES / 4
    }

    #[inline]
    fn tag(&self, hash: u64) -> u16 {
        (hash << self.depth >> 48) as u16
    }

    #[inline(always)]
    pub fn find(&self, hash: u64, key: &[u8]) -> Option<usize> {
        self.cells.find(self.tag(hash), |spot| self.records.key(spot) == key)
    }

    #[inline]
    pub fn prefetch_cells(&self, hash: u64) {
        self.cells.prefetch(self.tag(hash));
    }

    #[inline]
    pub fn prefetch_record(&self, hash: u64) {
        if let Some(place) = self.cells.find(self.tag(hash), |_| true) {
            self.records.prefetch(self.cells.spot(place));
        }
    }

    #[inline(always)]
    pub fn item(&self, place: usize) -> Item<'_> {
        self.records.item(self.cells.spot(place))
    }

    #[inline]
    pub fn items(&self) -> impl Iterator<Item = Item<'_>> + Clone {
        self.cells.from(0).map(|cell| self.records.item(cell.spot()))
    }

    pub fn random_place(&self, rng: &mut fastrand::Rng) -> usize {
        self.cells.random(rng)
    }

    /// Visits items in hash order from `from` on, until `wanted` has come down to zero, and returns
    /// the hash to go on from.
    pub fn walk<'a>(
        &'a self,
        from: u64,
        wanted: &mut usize,
        visit: &mut impl FnMut(Item<'a>),
    ) -> Option<u64> {
        let mut last_tag = self.tag(from);
        for cell in self.cells.from(last_tag) {
            // A position cannot point between two items with one tag.
            if *wanted == 0 && cell.tag() != last_tag {
                return Some(self.start | u64::from(cell.tag()) << 48 >> self.depth);
            }
            last_tag = cell.tag();
            *wanted = wanted.saturating_sub(1);
            visit(self.records.item(cell.spot()));
        }
        (self.start | u64::MAX >> self.depth).checked_add(1)
    }

    /// Stores `item` in place of any with its key.
    #[inline]
    pub fn put(&mut self, hash: u64, item: Item) {
        if let Some(place) = self.find(hash, item.key) {
            if self.records.try_overwrite(self.cells.spot(place), item) {
                return self.note_expiry(item.expiry);
            }
            self.remove(place);
        }
        self.make_room(item.stored_bytes());
        let spot = self.records.append(item);
        self.index(self.tag(hash), spot, item.expiry);
    }

    pub fn set_expiry(&mut self, place: usize, expiry: Option<u64>) {
        if expiry.is_some() && !self.cells.spot(place).expires() {
            self.make_room(Item { expiry, ..self.item(place) }.stored_bytes());
        }
        let old = self.cells.spot(place);
        self.cells.move_spot(place, self.records.set_expiry(old, expiry));
        self.forget_expiry(old);
        self.expiring += u16::from(expiry.is_some());
        self.note_expiry(expiry);
    }

    #[inline]
    pub fn remove(&mut self, place: usize) {
        let spot = self.cells.spot(place);
        self.records.release(spot);
        self.cells.remove(place);
        self.forget_expiry(spot);
        self.give_back_room();
    }

    /// Removes the items that expired before `now_ms`, and hands their keys to `removed`.
    pub fn remove_expired(&mut self, now_ms: u64, mut removed: impl FnMut(&[u8])) {
        (self.due, self.expiring) = (NEVER, 0);
        self.cells.retain(self.cells.len(), |spot| {
            let item = spot.expires().then(|| self.records.item(spot));
            let Some(Item { key, expiry: Some(expiry), .. }) = item else { return true };
            if expiry < now_ms {
                removed(key);
                self.records.release(spot);
                return false;
            }
            self.due = self.due.min(expiry);
            self.expiring += 1;
            true
        });
        self.give_back_room();
    }

    /// The items whose next hash bit is 0, and those whose next bit is 1.
    pub fn split(&self, hash: impl Fn(&[u8]) -> u64) -> [Self; 2] {
        [0, 1].map(|bit| {
            let cells = self.cells.from(bit << 15).take_while(|cell| cell.tag() >> 15 == bit);
            let (len, bytes) = cells.clone().fold((0, 0), |(len, bytes), cell| {
                (len + 1, bytes + self.records.size(cell.spot()))
            });
            let start = self.start | u64::from(bit) << 63 >> self.depth;
            let mut half = Self::with_room(start, self.depth + 1, len, bytes);
            for cell in cells {
                half.adopt(self, cell.spot(), half.tag(hash(self.records.key(cell.spot()))));
            }
            half
        })
    }

    /// Undoes [`Self::split`].
    pub fn merge(lower: &Self, upper: &Self) -> Self {
        let bytes = lower.records.live_bytes() + upper.records.live_bytes();
        let mut whole =
            Self::with_room(lower.start, lower.depth - 1, lower.len() + upper.len(), bytes);
        for (bit, half) in [(0, lower), (1, upper)] {
            for cell in half.cells.from(0) {
                whole.adopt(half, cell.spot(), bit << 15 | cell.tag() >> 1);
            }
        }
        whole
    }

    #[inline]
    fn adopt(&mut self, source: &Self, from: Spot, tag: u16) {
        let spot = self.records.adopt(&source.records, from);
        let expiry = if spot.expires() { self.records.item(spot).expiry } else { None };
        self.index(tag, spot, expiry);
    }

    #[inline]
    fn index(&mut self, tag: u16, spot: Spot, expiry: Option<u64>) {
        self.cells.insert(Cell::new(tag, spot));
        self.expiring += u16::from(spot.expires());
        self.note_expiry(expiry);
    }

    #[inline]
    fn note_expiry(&mut self, expiry: Option<u64>) {
        self.due = self.due.min(expiry.unwrap_or(NEVER));
    }

    #[inline]
    fn forget_expiry(&mut self, spot: Spot) {
        self.expiring -= u16::from(spot.expires());
        if self.expiring == 0 {
            self.due = NEVER;
        }
    }

    #[inline]
    fn make_room(&mut self, bytes: usize) {
        if self.records.spare_bytes() < bytes && self.records.wastes_one_in(WASTE_BEFORE_GROWING) {
            self.compact(bytes);
        }
    }

    #[inline]
    fn give_back_room(&mut self) {
        if self.cells.is_sparse() {
            self.cells.resize();
        }
        if self.records.wastes_one_in(MAX_WASTE) || self.records.is_mostly_spare() {
            self.compact(0);
        }
    }

    fn compact(&mut self, spare_bytes: usize) {
        let mut compacted = Records::with_room(self.records.live_bytes() + spare_bytes);
        self.cells.move_spots(|spot| compacted.take_over(&mut self.records, spot));
        self.records = compacted;
    }

    pub fn relocate(&mut self, mover: &mut Mover) {
        self.cells.relocate(mover);
        self.records.relocate(mover);
    }
}
