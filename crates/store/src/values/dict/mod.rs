//! A compact table from byte strings to byte strings: the large form of hashes and sets.
//!
//! A directory of leading hash bits leads to pieces of a few KB. Each is an index of four-byte cells
//! beside the items' bytes, so a lookup reads one cell and one record. A full piece splits alone, two
//! light ones merge, and a clone shares them all until either side writes to one.

mod cells;
mod piece;
mod records;
#[cfg(test)]
mod tests;
mod text;

use std::collections::BTreeSet;
use std::hash::Hasher;
use std::sync::LazyLock;

use foldhash::SharedSeed;
use foldhash::quality::FoldHasher;
use piece::Piece;
pub use text::Text;
use triomphe::Arc;

use crate::Probe;
use crate::compaction::Mover;
use crate::hash::secret_seed;
use crate::prefetch::{Intent, prefetch, prefetch_span};
use crate::segment::NEVER;
use crate::size_class::reserve_in_class;

/// A cursor is a hash without these low bits, so that it survives being read as a double.
const CURSOR_SHIFT: u32 = 12;

static SHARED_SEED: LazyLock<SharedSeed> = LazyLock::new(|| SharedSeed::from_u64(secret_seed()));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    /// Below `u64::MAX`. The dict only keeps it: an item stays until it is removed.
    pub expiry: Option<u64>,
}

#[derive(Clone)]
pub struct Dict {
    /// Its own, or copying part of one dict to another would crowd a few of that one's pieces.
    seed: u64,
    /// The number of the piece for each value of the leading `depth` hash bits.
    directory: Vec<u32>,
    depth: u8,
    pieces: Vec<Arc<Piece>>,
    /// How many pieces are as deep as the directory.
    deepest: u32,
    /// No piece has more items than this.
    longest: u16,
    len: usize,
    piece_bytes: usize,
    /// When each piece with an expiry is due, and its start.
    schedule: BTreeSet<(u64, u64)>,
    /// The first of those times, where reading it misses no cache.
    due: u64,
}

impl Default for Dict {
    fn default() -> Self {
        Self::with_room(0, 0)
    }
}

impl Dict {
    /// One that takes `len` items, whose [`Item::stored_bytes`] come to `bytes`, with few resizes.
    pub fn with_room(len: usize, bytes: usize) -> Self {
        Self::with_seed(secret_seed(), len, bytes)
    }

    fn with_seed(seed: u64, len: usize, bytes: usize) -> Self {
        let count = Piece::count_for(len, bytes).next_power_of_two();
        let depth = count.ilog2() as u8;
        let mut dict = Self {
            seed,
            directory: vec![0; count],
            depth,
            pieces: Vec::with_capacity(count),
            deepest: 0,
            longest: 0,
            len: 0,
            piece_bytes: 0,
            schedule: BTreeSet::new(),
            due: NEVER,
        };
        for prefix in 0..count as u64 {
            let start = prefix << (63 - depth) << 1;
            dict.add(Piece::with_room(start, depth, len / count, bytes / count));
        }
        dict
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// What it has allocated, without its own size.
    pub fn memory_bytes(&self) -> usize {
        // The nodes of a B-tree are at least half full.
        self.piece_bytes
            + self.directory.capacity() * size_of::<u32>()
            + self.pieces.capacity() * size_of::<Arc<Piece>>()
            + self.schedule.len() * 2 * size_of::<(u64, u64)>()
    }

    #[inline]
    pub fn item(&self, key: &[u8]) -> Option<Item<'_>> {
        let hash = self.hash(key);
        let piece = &self.pieces[self.locate(hash)];
        piece.find(hash, key).map(|place| piece.item(place))
    }

    /// As [`crate::Collection::prefetch`].
    #[inline]
    pub(crate) fn prefetch(&self, probe: &mut Probe) -> bool {
        let Some(key) = probe.member else { return false };
        let piece = |hash| &self.pieces[self.locate(hash)];
        match probe.depth {
            0 => {
                probe.hash = self.hash(key);
                prefetch(&self.directory[self.prefix(probe.hash)], Intent::Read);
            }
            1 => prefetch_span(piece(probe.hash).heap_ptr().cast(), size_of::<(usize, Piece)>()),
            2 => piece(probe.hash).prefetch_cells(probe.hash),
            _ => piece(probe.hash).prefetch_record(probe.hash),
        }
        probe.depth < 3
    }

    /// In an order that differs from one dict to another.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Item<'_>> + Clone {
        self.pieces.iter().flat_map(|piece| piece.items())
    }

    /// Visits about `count` items from `cursor` on, and returns the next cursor, which is 0 at the end
    /// and always below 2^53. A walk from 0 to 0 visits every item that is there throughout.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(Item<'a>)) -> u64 {
        let (mut from, mut wanted) = (cursor << CURSOR_SHIFT, count.max(1));
        while wanted > 0 {
            match self.pieces[self.locate(from)].walk(from, &mut wanted, &mut visit) {
                Some(next) => from = next,
                None => return 0,
            }
        }
        from >> CURSOR_SHIFT
    }

    /// Any item, each exactly as likely as another.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Item<'_>> {
        let (number, place) = self.random_place(rng)?;
        Some(self.pieces[number].item(place))
    }

    /// Stores a value without an expiry. Returns whether the key is new.
    #[inline]
    pub fn insert(&mut self, key: &[u8], value: &[u8]) -> bool {
        self.put(Item { key, value, expiry: None })
    }

    /// Returns whether the key is new.
    pub fn put(&mut self, item: Item) -> bool {
        let (hash, len) = (self.hash(item.key), self.len);
        let number = self.locate_room(hash);
        self.change(number, |piece| piece.put(hash, item));
        self.len > len
    }

    /// Returns whether the key is there. A long value is not copied.
    pub fn set_expiry(&mut self, key: &[u8], expiry: Option<u64>) -> bool {
        let hash = self.hash(key);
        let number = self.locate_room(hash);
        let Some(place) = self.pieces[number].find(hash, key) else { return false };
        self.change(number, |piece| piece.set_expiry(place, expiry));
        true
    }

    /// Returns whether the key was there.
    pub fn remove(&mut self, key: &[u8]) -> bool {
        let hash = self.hash(key);
        let number = self.locate(hash);
        let Some(place) = self.pieces[number].find(hash, key) else { return false };
        self.shrink(number, |piece| piece.remove(place));
        true
    }

    /// Removes what [`Self::random`] would pick, after showing it to `taken`.
    pub fn remove_random(&mut self, rng: &mut fastrand::Rng, taken: impl FnOnce(Item)) {
        if let Some((number, place)) = self.random_place(rng) {
            taken(self.pieces[number].item(place));
            self.shrink(number, |piece| piece.remove(place));
        }
    }

    /// A time before which no item expires, if any has an expiry.
    #[inline]
    pub fn due(&self) -> Option<u64> {
        (self.due != NEVER).then_some(self.due)
    }

    /// Removes one piece's items that expired before `now_ms`, and hands their keys to `removed`.
    /// None is left once [`Self::due`] is no longer before that time.
    pub fn remove_some_expired(&mut self, now_ms: u64, removed: impl FnMut(&[u8])) {
        if let Some(&(_, start)) = self.schedule.first().filter(|&&(due, _)| due < now_ms) {
            self.shrink(self.locate(start), |piece| piece.remove_expired(now_ms, removed));
        }
    }

    /// As [`crate::Collection::relocate`].
    pub(super) fn relocate(&mut self, position: u128, mover: &mut Mover) -> Option<u128> {
        let shared = self.pieces.get_mut(position as usize)?;
        if let Some(piece) = Arc::get_mut(shared) {
            piece.relocate(mover);
        }
        Some(position + 1)
    }
}

/// The directory.
impl Dict {
    #[inline]
    fn hash(&self, key: &[u8]) -> u64 {
        // In a dict of a few pieces, this line is then fetched along with the directory's.
        prefetch(self.pieces.as_ptr(), Intent::Read);
        let mut hasher = FoldHasher::with_seed(self.seed, &SHARED_SEED);
        hasher.write(key);
        hasher.finish()
    }

    #[inline]
    fn prefix(&self, hash: u64) -> usize {
        (hash >> 1 >> (63 - self.depth)) as usize
    }

    #[inline]
    fn locate(&self, hash: u64) -> usize {
        self.directory[self.prefix(hash)] as usize
    }

    /// The piece for `hash`, once it has room for another record.
    #[inline]
    fn locate_room(&mut self, hash: u64) -> usize {
        while self.pieces[self.locate(hash)].is_full() {
            self.split(self.locate(hash));
        }
        self.locate(hash)
    }

    /// A piece is accepted in proportion to its length, which makes the pick fair.
    fn random_place(&self, rng: &mut fastrand::Rng) -> Option<(usize, usize)> {
        while !self.is_empty() {
            let number = rng.usize(..self.pieces.len());
            let piece = &self.pieces[number];
            if self.pieces.len() == 1 || rng.usize(..usize::from(self.longest)) < piece.len() {
                return Some((number, piece.random_place(rng)));
            }
        }
        None
    }

    #[inline(always)]
    fn change(&mut self, number: usize, change: impl FnOnce(&mut Piece)) {
        let piece = &mut self.pieces[number];
        let (len, bytes, due) = (piece.len(), piece.memory_bytes(), piece.due);
        let piece = Arc::make_mut(piece);
        change(piece);
        self.len = self.len + piece.len() - len;
        self.piece_bytes = self.piece_bytes + piece.memory_bytes() - bytes;
        self.longest = self.longest.max(piece.len() as u16);
        if piece.due != due {
            let (start, new_due) = (piece.start, piece.due);
            self.reschedule(start, due, new_due);
        }
    }

    fn reschedule(&mut self, start: u64, old_due: u64, new_due: u64) {
        self.schedule.remove(&(old_due, start));
        self.schedule.extend((new_due != NEVER).then_some((new_due, start)));
        self.due = self.schedule.first().map_or(NEVER, |&(due, _)| due);
    }

    #[inline(always)]
    fn shrink(&mut self, number: usize, change: impl FnOnce(&mut Piece)) {
        self.change(number, change);
        if self.pieces[number].is_light() && self.depth > 0 {
            self.merge_around(self.pieces[number].start);
        }
    }

    #[cold]
    fn split(&mut self, number: usize) {
        if self.pieces[number].depth == self.depth {
            self.directory = self.directory.iter().flat_map(|&number| [number; 2]).collect();
            self.depth += 1;
            self.deepest = 0;
        }
        for half in self.take(number).split(|key| self.hash(key)) {
            self.add(half);
        }
    }

    /// Merges the piece of `hash` with its other half, for as long as both are light.
    fn merge_around(&mut self, hash: u64) {
        while let piece = &self.pieces[self.locate(hash)]
            && piece.depth > 0
            && piece.is_light()
            && let bit = 1 << (64 - piece.depth)
            && let other = &self.pieces[self.locate(hash ^ bit)]
            && other.depth == piece.depth
            && other.is_light()
        {
            let [lower, upper] = [hash & !bit, hash | bit].map(|hash| self.take(self.locate(hash)));
            self.add(Piece::merge(&lower, &upper));
            if self.deepest == 0 {
                self.directory = self.directory.iter().copied().step_by(2).collect();
                self.depth -= 1;
                let is_deepest = |pair: &&[u32]| pair.first() != pair.get(1);
                let pairs = self.directory.chunks(2).filter(is_deepest);
                self.deepest = pairs.map(<[u32]>::len).sum::<usize>() as u32;
                self.pieces.shrink_to_fit();
            }
        }
    }

    /// The directory is wrong for the piece's range until others are added for it.
    fn take(&mut self, number: usize) -> Arc<Piece> {
        let piece = self.pieces.swap_remove(number);
        if number < self.pieces.len() {
            self.point_to(number);
        }
        self.deepest -= u32::from(piece.depth == self.depth);
        self.piece_bytes -= piece.memory_bytes();
        self.reschedule(piece.start, piece.due, NEVER);
        piece
    }

    fn add(&mut self, piece: Piece) {
        self.deepest += u32::from(piece.depth == self.depth);
        self.piece_bytes += piece.memory_bytes();
        self.longest = self.longest.max(piece.len() as u16);
        self.reschedule(piece.start, NEVER, piece.due);
        reserve_in_class(&mut self.pieces, 1);
        self.pieces.push(Arc::new(piece));
        self.point_to(self.pieces.len() - 1);
    }

    fn point_to(&mut self, number: usize) {
        let piece = &self.pieces[number];
        let first = self.prefix(piece.start);
        self.directory[first..][..1 << (self.depth - piece.depth)].fill(number as u32);
    }
}
