//! Visiting keys a few at a time, in order of slot and then of hash.

use mortise_slot_map::SLOT_COUNT;

use crate::entry::Entry;
use crate::hash::KeyHash;
use crate::keyspace::{Keyspace, SlotGuard};
use crate::table::MAX_DEPTH;

/// With the slot's 14 bits this makes 53, so a cursor survives clients that read it as a double.
const HASH_BITS: u32 = MAX_DEPTH as u32 + 16;

/// A place in the keyspace. It names no cell, so it stays valid as tables grow, shrink and split.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor(u64);

impl Cursor {
    /// Any number is a cursor.
    pub fn from_number(number: u64) -> Self {
        Self(number % ((SLOT_COUNT as u64) << HASH_BITS))
    }

    pub fn number(self) -> u64 {
        self.0
    }

    pub fn start_of(slot: u16) -> Self {
        Self(u64::from(slot) << HASH_BITS)
    }

    pub fn slot(self) -> u16 {
        (self.0 >> HASH_BITS) as u16
    }

    fn hash(self) -> KeyHash {
        KeyHash(self.0 << (64 - HASH_BITS))
    }
}

impl SlotGuard<'_> {
    /// Visits about `count` of this slot's keys from `cursor` on, expired ones included, and fewer
    /// at the end of a segment. Returns where to go on from, or `None` at the end of the slot.
    pub fn scan(
        &mut self,
        cursor: Cursor,
        count: usize,
        mut visit: impl FnMut(&Entry),
    ) -> Option<Cursor> {
        let next = self.slot.table.walk(cursor.hash(), count, |entry| visit(entry))?;
        Some(Cursor(Cursor::start_of(self.number).0 | next.0 >> (64 - HASH_BITS)))
    }

    /// Any key of this slot, even an expired one.
    pub fn random_entry(&mut self, rng: &mut fastrand::Rng) -> Option<&Entry> {
        let segments = self.slot.table.segments_mut();
        let (before, after) = segments.split_at(rng.usize(..segments.len()));
        let segment = after.iter().chain(before).find(|segment| segment.len() > 0)?;
        segment.entries().nth(rng.usize(..segment.len()))
    }
}

impl Keyspace {
    /// `cursor` itself if its slot has keys, or else the start of the next slot that does.
    pub fn skip_empty_slots(&self, cursor: Cursor) -> Option<Cursor> {
        let (slot, _) = self.census.keys.from(cursor.slot()).find(|&(_, keys)| keys > 0)?;
        Some(cursor.max(Cursor::start_of(slot)))
    }

    /// The start of the first slot after `slot` that has keys.
    pub fn next_occupied_slot(&self, slot: u16) -> Option<Cursor> {
        self.skip_empty_slots(Cursor::start_of(slot + 1))
    }

    /// A slot, chosen in proportion to its keys.
    pub fn random_slot(&self, rng: &mut fastrand::Rng) -> Option<u16> {
        // Other threads may remove keys between the two passes; then the last slot with keys wins.
        let mut rank = rng.u64(..self.key_count().max(1));
        let mut chosen = None;
        for (slot, keys) in self.census.keys.from(0).filter(|&(_, keys)| keys > 0) {
            chosen = Some(slot);
            let Some(rest) = rank.checked_sub(keys) else { break };
            rank = rest;
        }
        chosen
    }
}
