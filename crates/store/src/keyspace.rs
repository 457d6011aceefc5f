//! The slots and their locks.
//!
//! Lock order: a thread that holds a slot may only *try* for another, unless it has the one
//! [`SpanTurn`], which it took while holding none.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, Ordering::Relaxed};
use std::time::Duration;

use mortise_slot_map::{SLOT_COUNT, key_slot};
use parking_lot::{Mutex, MutexGuard};

use crate::census::Census;
use crate::db::Place;
use crate::entry::Entry;
use crate::hash::{KeyHash, KeyHasher};
use crate::memos::Memos;
use crate::prefetch::{CACHE_LINE_BYTES, Intent, prefetch};
use crate::segment::NEVER;
use crate::snapshot::Capture;
use crate::table::Table;
use crate::usage::Usage;

#[derive(Default)]
pub(crate) struct Slot {
    pub table: Table,
    last_write: u64,
    /// Flipped when a snapshot starts; see [`crate::snapshot`].
    pub mark: bool,
    pub is_observed: bool,
    pub capture: Option<Arc<Capture>>,
}

#[derive(Default)]
#[repr(align(64))]
struct SlotLock(Mutex<Slot>);

const _: () = assert!(size_of::<SlotLock>() == CACHE_LINE_BYTES);

/// The right to wait for a slot while holding others.
pub struct SpanTurn<'a> {
    _turn: MutexGuard<'a, ()>,
}

/// All the keys of one node.
pub struct Keyspace {
    slots: Box<[SlotLock]>,
    span_turn: Mutex<()>,
    pub(crate) census: Census,
    pub(crate) hasher: KeyHasher,
    /// Zero if every key is stored in the first slot.
    slot_mask: AtomicU16,
    pub usage: Usage,
    pub memos: Memos,
    /// A snapshot has yet to finish with some slot.
    pub(crate) is_captured: AtomicBool,
}

impl Keyspace {
    /// `seed` keys the hash, so it must be random and secret outside tests.
    pub fn new(seed: u128) -> Self {
        let slots = (0..SLOT_COUNT).map(|_| SlotLock::default()).collect();
        Self {
            slots,
            span_turn: Mutex::new(()),
            census: Census::default(),
            hasher: KeyHasher::new(seed),
            slot_mask: u16::MAX.into(),
            usage: Usage::default(),
            memos: Memos::default(),
            is_captured: false.into(),
        }
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> KeyHash {
        self.hasher.hash(key)
    }

    /// The slot in which `key` is stored and locked.
    #[inline(always)]
    pub fn slot_of(&self, key: &[u8]) -> u16 {
        key_slot(key) & self.slot_mask.load(Relaxed)
    }

    /// Whether all keys share a slot, so that any may be used together.
    #[inline]
    pub fn is_one_slot(&self) -> bool {
        self.slot_mask.load(Relaxed) == 0
    }

    /// Moves no key, so call it before any command can run.
    pub fn set_one_slot(&self, is_one_slot: bool) {
        self.slot_mask.store(if is_one_slot { 0 } else { u16::MAX }, Relaxed);
    }

    /// Waits for a slot. The caller must hold no other, or have the [`SpanTurn`].
    #[inline]
    pub fn lock(&self, number: u16) -> SlotGuard<'_> {
        SlotGuard { keyspace: self, number, slot: self.slots[usize::from(number)].0.lock() }
    }

    #[inline]
    pub fn try_lock(&self, number: u16) -> Option<SlotGuard<'_>> {
        Some(SlotGuard {
            keyspace: self,
            number,
            slot: self.slots[usize::from(number)].0.try_lock()?,
        })
    }

    /// As [`Self::lock`], but gives up after `patience`.
    pub fn lock_within(&self, number: u16, patience: Duration) -> Option<SlotGuard<'_>> {
        let slot = self.slots[usize::from(number)].0.try_lock_for(patience)?;
        Some(SlotGuard { keyspace: self, number, slot })
    }

    /// The caller must hold no slot.
    pub fn span_turn_within(&self, patience: Duration) -> Option<SpanTurn<'_>> {
        Some(SpanTurn { _turn: self.span_turn.try_lock_for(patience)? })
    }

    /// Stops every command on the node, for the rare work that spans slots. The caller must hold none.
    ///
    /// It holds nothing while it waits out a slow command, which may be an endless script.
    pub fn lock_all(&self) -> AllSlots<'_> {
        let mut patience = Duration::from_millis(10);
        loop {
            let turn = self.span_turn.lock();
            let slots = (0..SLOT_COUNT as u16).map(|at| self.lock_within(at, patience).ok_or(at));
            match slots.collect() {
                Ok(slots) => return AllSlots(slots),
                Err(slow) => {
                    drop(turn);
                    drop(self.lock(slow));
                }
            }
            // Or a stream of slow commands could keep it out for ever.
            patience = patience.saturating_mul(2);
        }
    }

    #[inline]
    pub fn prefetch_slot(&self, number: u16) {
        prefetch(self.slots.as_ptr().wrapping_add(number.into()), Intent::Write);
    }

    /// Counts keys that have expired and are not yet removed, as Redis does.
    pub fn key_count(&self) -> u64 {
        self.census.keys.sum()
    }

    pub fn key_count_in(&self, slot: u16) -> u64 {
        self.census.keys.get(slot)
    }

    /// How many keys have an expiry.
    pub fn volatile_count(&self) -> u64 {
        self.census.volatile.sum()
    }

    /// Whether a field of any hash has an expiry.
    pub fn has_field_expiries(&self) -> bool {
        self.census.volatile_hashes.sum() > 0
    }
}

/// A locked slot.
pub struct SlotGuard<'a> {
    pub(crate) keyspace: &'a Keyspace,
    pub(crate) number: u16,
    pub(crate) slot: MutexGuard<'a, Slot>,
}

impl<'a> SlotGuard<'a> {
    pub fn keyspace(&self) -> &'a Keyspace {
        self.keyspace
    }

    #[inline]
    pub fn number(&self) -> u16 {
        self.number
    }

    /// The log offset that a reply about this slot must wait for.
    #[inline]
    pub fn last_write(&self) -> u64 {
        self.slot.last_write
    }

    #[inline]
    pub fn set_last_write(&mut self, offset: u64) {
        self.slot.last_write = offset;
    }

    /// Whether what happens to its keys is reported in [`crate::Activity::changes`].
    #[inline]
    pub fn is_observed(&self) -> bool {
        self.slot.is_observed
    }

    pub fn set_observed(&mut self, is_observed: bool) {
        self.slot.is_observed = is_observed;
    }

    /// The first step towards a lookup that will not wait for memory.
    #[inline]
    pub fn prefetch_cells(&self, hash: KeyHash) {
        self.slot.table.segment(hash).prefetch_cells(hash);
    }

    /// The second step, once the cells have had time to arrive. Its result is for [`crate::Db::expect`].
    #[inline(always)]
    pub fn prefetch_entry(&self, hash: KeyHash, intent: Intent) -> Option<Place> {
        let cell = self.slot.table.segment(hash).prefetch_entry(hash, intent)?;
        Some(Place { hash, cell })
    }

    /// Sizes an empty slot for the keys that are about to be loaded into it.
    pub fn reserve(&mut self, keys: usize) {
        if self.keyspace.key_count_in(self.number) == 0 {
            self.slot.table = Table::with_room(keys);
        }
    }

    /// Empties the slot at once, leaving the work of freeing its keys to whoever drops `flushed`.
    pub fn flush_into(&mut self, flushed: &mut Flushed) {
        let census = &self.keyspace.census;
        flushed.key_count += census.keys.get(self.number);
        census.keys.set(self.number, 0);
        census.volatile.set(self.number, 0);
        census.volatile_hashes.set(self.number, 0);
        census.sweep_at.set(self.number, NEVER);
        let table = mem::take(&mut self.slot.table);
        // Whatever the slot holds from now on is newer than the snapshot.
        match self.slot.capture.take() {
            Some(capture) => capture.adopt(table, self.slot.mark),
            None => flushed.tables.push(table),
        }
    }

    /// Accounts for an entry that has left the table.
    #[inline]
    pub(crate) fn retire(&mut self, entry: &mut Entry) {
        let slot = &*self.slot;
        Capture::preserve(&slot.capture, slot.mark, entry);
        let census = &self.keyspace.census;
        census.keys.add(self.number, -1);
        census.volatile.add(self.number, -i64::from(entry.is_volatile()));
        census.volatile_hashes.add(self.number, -i64::from(entry.has_field_expiries()));
    }

    /// Frees the segments of a slot that was once large.
    #[inline]
    pub(crate) fn release_if_empty(&mut self) {
        if matches!(self.slot.table, Table::Many(_)) && self.keyspace.key_count_in(self.number) == 0
        {
            self.slot.table = Table::default();
        }
    }
}

/// Every slot, locked.
pub struct AllSlots<'a>(Vec<SlotGuard<'a>>);

impl<'a> AllSlots<'a> {
    /// The slots in order of number.
    pub fn slots(&mut self) -> &mut [SlotGuard<'a>] {
        &mut self.0
    }

    pub fn flush(&mut self) -> Flushed {
        let mut flushed = Flushed::default();
        self.0.iter_mut().for_each(|slot| slot.flush_into(&mut flushed));
        flushed
    }
}

/// Keys that are no longer in the keyspace. Dropping this frees them, which can take seconds.
#[derive(Default)]
pub struct Flushed {
    tables: Vec<Table>,
    entries: Vec<Entry>,
    key_count: u64,
}

impl Extend<Entry> for Flushed {
    fn extend<I: IntoIterator<Item = Entry>>(&mut self, entries: I) {
        self.entries.extend(entries.into_iter().inspect(|_| self.key_count += 1));
    }
}

impl Flushed {
    pub fn key_count(&self) -> u64 {
        self.key_count
    }
}
