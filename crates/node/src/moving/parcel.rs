//! Keys and effects that are waiting to be sent, in pieces that a target can log one at a time.

use std::collections::VecDeque;

use mortise_persistence::rdb::{PIECE_BYTES, encode_entry};
use mortise_store::{Entry, SnapshotSink};
use parking_lot::Mutex;

use crate::data::is_slow_to_encode;

/// A value of more memory than this goes in parts, so that no other write waits behind all of it in a log.
const WHOLE_BYTES: usize = 1 << 20;

/// Whole items, in order.
#[derive(Default)]
pub struct Pile {
    full: VecDeque<Vec<u8>>,
    full_bytes: usize,
    open: Vec<u8>,
}

impl Pile {
    pub fn len(&self) -> usize {
        self.full_bytes + self.open.len()
    }

    /// Where the next item goes.
    pub fn open(&mut self) -> &mut Vec<u8> {
        if self.open.len() >= PIECE_BYTES {
            self.close();
        }
        &mut self.open
    }

    fn close(&mut self) {
        if !self.open.is_empty() {
            self.full_bytes += self.open.len();
            self.full.push_back(std::mem::take(&mut self.open));
        }
    }

    pub fn append(&mut self, later: &mut Self) {
        while let Some(piece) = later.take(true) {
            self.open().extend(piece);
        }
    }

    /// The oldest piece, which is a full one unless `even_short`.
    pub fn take(&mut self, even_short: bool) -> Option<Vec<u8>> {
        if even_short {
            self.close();
        }
        self.full.pop_front().inspect(|piece| self.full_bytes -= piece.len())
    }
}

/// Keys of one slot.
#[derive(Default)]
pub struct Parcel {
    records: Pile,
    /// These share their memory with the keys that they were copied from.
    large: Vec<Entry>,
    huge: Vec<Entry>,
    key_count: u64,
}

impl Parcel {
    #[inline]
    pub fn push(&mut self, entry: &Entry) {
        self.key_count += 1;
        if !is_slow_to_encode(entry) {
            return encode_entry(self.records.open(), entry);
        }
        let queue =
            if entry.memory_bytes() <= WHOLE_BYTES { &mut self.large } else { &mut self.huge };
        queue.push(entry.copy_as(entry.key(), entry.expiry()));
    }

    pub fn is_full(&self) -> bool {
        self.records.len() >= PIECE_BYTES || !self.large.is_empty() || !self.huge.is_empty()
    }

    /// How many keys were pushed since the last call.
    pub fn take_key_count(&mut self) -> u64 {
        std::mem::take(&mut self.key_count)
    }

    pub fn take_records(&mut self) -> Option<Vec<u8>> {
        while self.records.len() < PIECE_BYTES
            && let Some(entry) = self.large.pop()
        {
            encode_entry(self.records.open(), &entry);
        }
        self.records.take(true)
    }

    pub fn take_huge(&mut self) -> Option<Entry> {
        self.huge.pop()
    }
}

/// What commands overwrote before the walk reached it.
#[derive(Default)]
pub struct Preserved(Mutex<Parcel>);

impl SnapshotSink for Preserved {
    fn preserve(&self, entry: &Entry) {
        self.0.lock().push(entry);
    }
}

impl Preserved {
    pub fn move_to(&self, parcel: &mut Parcel) {
        let mut own = std::mem::take(&mut *self.0.lock());
        parcel.records.append(&mut own.records);
        parcel.large.append(&mut own.large);
        parcel.huge.append(&mut own.huge);
        parcel.key_count += own.key_count;
    }
}
