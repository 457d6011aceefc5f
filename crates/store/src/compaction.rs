//! Moving data out of pages that are partly empty, so that the allocator can give them up.
//!
//! To move is to copy and free. The caller knows the allocator: it says what is worth moving, and
//! sees to it that the copy lands in a fuller page.

use std::marker::PhantomData;
use std::time::Duration;

use mortise_slot_map::SLOT_COUNT;
use parking_lot::MutexGuard;
use triomphe::Arc;

use crate::hash::KeyHash;
use crate::keyspace::{Keyspace, Slot};

/// What one hold of a slot's lock covers.
const STEP_ENTRIES: usize = 64;
const STEP_PIECES: usize = 8;
/// A slot that stays locked for this long is left for the next pass.
const PATIENCE: Duration = Duration::from_millis(2);

/// The start of a live allocation of the global allocator.
#[derive(Clone, Copy)]
pub struct Allocation<'a>(*const u8, PhantomData<&'a ()>);

impl Allocation<'_> {
    pub fn address(self) -> *const u8 {
        self.0
    }
}

/// Moves what its function picks. What a snapshot or a copy shares stays, as moving would double it.
pub struct Mover<'a>(pub &'a mut dyn FnMut(Allocation<'_>) -> bool);

impl Mover<'_> {
    /// `start` is that of an allocation which the caller owns.
    pub(crate) fn picks<T>(&mut self, start: *const T) -> bool {
        (self.0)(Allocation(start.cast(), PhantomData))
    }

    /// It keeps its capacity, which its owner may have counted.
    pub(crate) fn vec<T>(&mut self, items: &mut Vec<T>) {
        if items.capacity() > 0 && self.picks(items.as_ptr()) {
            let mut moved = Vec::with_capacity(items.capacity());
            moved.append(items);
            *items = moved;
        }
    }

    pub(crate) fn slice<T: Copy>(&mut self, items: &mut Arc<[T]>) {
        if items.is_unique() && self.picks(items.heap_ptr()) {
            *items = Arc::from(&items[..]);
        }
    }
}

/// One pass over the keyspace.
#[derive(Default)]
pub struct Compaction {
    slot: u16,
    next_hash: Option<KeyHash>,
    is_slot_walked: bool,
    /// Keys that the walk has met whose values are in pieces, each with the position of its next piece.
    large: Vec<(Box<[u8]>, u128)>,
}

impl Compaction {
    /// How much of it is done, from 0 to 1.
    pub fn progress(&self, keyspace: &Keyspace) -> f64 {
        let ahead: u64 = keyspace.census.keys.from(self.slot).map(|(_, keys)| keys).sum();
        let own = keyspace.census.keys.from(self.slot).next().map_or(0, |(_, keys)| keys);
        let within = self.next_hash.map_or(0.0, |hash| hash.0 as f64 / u64::MAX as f64);
        let left = ahead as f64 - own as f64 * within;
        (1.0 - left / keyspace.key_count().max(1) as f64).clamp(0.0, 1.0)
    }

    /// Takes some tens of microseconds. Returns false once the pass is over. The caller must hold no slot.
    pub fn step(&mut self, keyspace: &Keyspace, mover: &mut Mover) -> bool {
        if usize::from(self.slot) == SLOT_COUNT {
            return false;
        }
        let has_keys = keyspace.key_count_in(self.slot) > 0;
        let guard = has_keys.then(|| keyspace.lock_within(self.slot, PATIENCE)).flatten();
        let has_more = guard.is_some_and(|mut guard| {
            match self.large.is_empty() {
                true => self.move_entries(&mut guard.slot, mover),
                false => self.move_pieces(keyspace, &mut guard.slot, mover),
            }
            // The next step may want this slot again, and commands that wait for it go first.
            MutexGuard::unlock_fair(guard.slot);
            !(self.is_slot_walked && self.large.is_empty())
        });
        if !has_more {
            *self = Self { slot: self.slot + 1, ..Self::default() };
        }
        true
    }

    fn move_entries(&mut self, slot: &mut Slot, mover: &mut Mover) {
        let from = self.next_hash.unwrap_or(KeyHash(0));
        slot.table.segment_mut(from).relocate(mover);
        self.next_hash = slot.table.walk(from, STEP_ENTRIES, |entry| {
            entry.relocate(mover);
            if entry.is_large() && entry.shared_string().is_none() {
                self.large.push((entry.key().into(), 0));
            }
        });
        self.is_slot_walked = self.next_hash.is_none();
    }

    fn move_pieces(&mut self, keyspace: &Keyspace, slot: &mut Slot, mover: &mut Mover) {
        let Some((key, position)) = self.large.pop() else { return };
        let hash = keyspace.hash(&key);
        let segment = slot.table.segment_mut(hash);
        let Some(cell) = segment.find(hash, &key) else { return };
        let entry = segment.entry_mut(cell);
        let next = (0..STEP_PIECES).try_fold(position, |at, _| entry.relocate_piece(at, mover));
        self.large.extend(next.map(|next| (key, next)));
    }
}

#[cfg(test)]
mod tests;
