//! A point-in-time view of the keyspace, without a fork or a pause.
//!
//! Every entry carries a mark, normally equal to its slot's. Starting a snapshot flips the slots'
//! marks, so the entries that differ are exactly those that the snapshot has yet to see. Whoever
//! reaches such an entry first, the snapshot's walk or a command about to change it, hands it to the
//! sink and flips its mark. New entries are born marked.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use crate::entry::Entry;
use crate::hash::KeyHash;
use crate::keyspace::{AllSlots, Keyspace, SlotGuard};
use crate::table::Table;

/// Entries visited under one hold of a slot's lock.
const STEP_ENTRIES: usize = 128;

/// Takes the entries that commands are about to change or remove before the walk has reached them.
pub trait SnapshotSink: Send + Sync {
    /// Called under a slot's lock, on the thread that runs the command.
    fn preserve(&self, entry: &Entry);
}

/// What a slot knows of the snapshot that has yet to finish with it.
pub(crate) struct Capture {
    sink: Arc<dyn SnapshotSink>,
    abandoned: AtomicBool,
    /// Tables that were flushed before the walk finished with them, each with its slot's mark.
    orphans: Mutex<Vec<(Table, bool)>>,
}

impl Capture {
    /// Call before changing or dropping `entry`.
    #[inline]
    pub fn preserve(capture: &Option<Arc<Self>>, mark: bool, entry: &mut Entry) {
        if entry.mark() != mark {
            entry.set_mark(mark);
            let capture = capture.as_ref().expect("marks differ only during a snapshot");
            if !capture.abandoned.load(Relaxed) {
                capture.sink.preserve(entry);
            }
        }
    }

    pub fn adopt(&self, table: Table, mark: bool) {
        self.orphans.lock().push((table, mark));
    }
}

/// Each entry that existed when it began reaches either [`Snapshot::step`] or the sink, once.
pub struct Snapshot<'a> {
    keyspace: &'a Keyspace,
    capture: Arc<Capture>,
    /// Those that the walk has yet to finish with.
    slots: Range<u16>,
    /// The flushed table being walked, once the slots are done.
    orphan: Option<(Table, bool)>,
    next_hash: KeyHash,
}

impl<'a> AllSlots<'a> {
    /// Starts a snapshot of this instant, or returns `None` while another is running.
    pub fn begin_snapshot(&mut self, sink: Arc<dyn SnapshotSink>) -> Option<Snapshot<'a>> {
        self.begin_snapshot_of(|_| true, sink)
    }

    /// The same, for the slots that are `chosen`. The others cost it nothing.
    pub fn begin_snapshot_of(
        &mut self,
        chosen: impl Fn(u16) -> bool,
        sink: Arc<dyn SnapshotSink>,
    ) -> Option<Snapshot<'a>> {
        Snapshot::begin(self.slots(), chosen, sink)
    }
}

impl<'a> SlotGuard<'a> {
    /// As [`AllSlots::begin_snapshot`], for this slot alone.
    pub fn begin_snapshot(&mut self, sink: Arc<dyn SnapshotSink>) -> Option<Snapshot<'a>> {
        Snapshot::begin(std::slice::from_mut(self), |_| true, sink)
    }
}

impl<'a> Snapshot<'a> {
    fn begin(
        consecutive: &mut [SlotGuard<'a>],
        chosen: impl Fn(u16) -> bool,
        sink: Arc<dyn SnapshotSink>,
    ) -> Option<Self> {
        let SlotGuard { keyspace, number: first, .. } = consecutive[0];
        if keyspace.is_captured.swap(true, SeqCst) {
            return None;
        }
        let capture =
            Arc::new(Capture { sink, abandoned: false.into(), orphans: Mutex::default() });
        for guard in consecutive.iter_mut().filter(|guard| chosen(guard.number)) {
            guard.slot.mark ^= true;
            guard.slot.capture = Some(capture.clone());
        }
        let slots = first..first + consecutive.len() as u16;
        Some(Self { keyspace, capture, slots, orphan: None, next_hash: KeyHash(0) })
    }

    /// Visits a few entries under a slot's lock. Returns false once every entry has been seen, after
    /// which the sink is not called again. The caller must hold no slot.
    pub fn step(&mut self, visit: impl FnMut(&Entry)) -> bool {
        self.step_within(Duration::MAX, visit) != Some(false)
    }

    /// As [`Self::step`], but returns `None` if the slot stays busy for `patience`.
    pub fn step_within(
        &mut self,
        patience: Duration,
        mut visit: impl FnMut(&Entry),
    ) -> Option<bool> {
        let next_hash = &mut self.next_hash;
        let mut finishes = |table: &mut Table, mark: bool| {
            let next = table.walk(*next_hash, STEP_ENTRIES, |entry| {
                if entry.mark() != mark {
                    entry.set_mark(mark);
                    visit(entry);
                }
            });
            *next_hash = next.unwrap_or(KeyHash(0));
            next.is_none()
        };
        if !self.slots.is_empty() {
            let mut guard = self.keyspace.lock_within(self.slots.start, patience)?.slot;
            let slot = &mut *guard;
            if slot.capture.is_none() || finishes(&mut slot.table, slot.mark) {
                slot.capture = None;
                (self.slots.start, self.next_hash) = (self.slots.start + 1, KeyHash(0));
            }
            // The next step may want this slot again, and commands that wait for it go first.
            MutexGuard::unlock_fair(guard);
            if self.slots.is_empty() {
                self.keyspace.is_captured.store(false, SeqCst);
            }
            return Some(true);
        }
        self.orphan = self.orphan.take().or_else(|| self.capture.orphans.lock().pop());
        let Some((table, mark)) = &mut self.orphan else { return Some(false) };
        if finishes(table, *mark) {
            self.orphan = None;
        }
        Some(true)
    }

    /// Gives up without waiting for a slot. No other snapshot can begin until the rest of the work
    /// that dropping it would do, which this returns, has been run on the same keyspace.
    pub fn abandon(mut self) -> impl FnOnce(&Keyspace) + Send + use<> {
        let (capture, next_hash) = (self.capture.clone(), self.next_hash);
        let slots = std::mem::take(&mut self.slots);
        move |keyspace| drop(Snapshot { keyspace, capture, slots, orphan: None, next_hash })
    }
}

impl Drop for Snapshot<'_> {
    /// An abandoned snapshot still has to restore the marks. The caller must hold no slot.
    fn drop(&mut self) {
        self.capture.abandoned.store(true, Relaxed);
        while self.step(|_| {}) {}
    }
}

#[cfg(test)]
mod tests {
    use mortise_slot_map::SLOT_COUNT;

    use super::*;
    use crate::{Activity, ExpiryMode, Now, Ttl};

    struct Unused;

    impl SnapshotSink for Unused {
        fn preserve(&self, _: &Entry) {
            panic!("no key is overwritten");
        }
    }

    #[test]
    fn only_the_first_flush_leaves_its_keys_with_the_snapshot() {
        let keyspace = Keyspace::new(1);
        let set = |key: &[u8]| {
            let now = Now { unix_ms: 0, expiry_mode: ExpiryMode::Remove };
            keyspace.lock(7).db(now, &mut Activity::default()).set_string(key, b"", Ttl::Clear);
        };
        set(b"old");
        let mut snapshot = keyspace.lock_all().begin_snapshot(Arc::new(Unused)).unwrap();
        for _ in 0..3 {
            keyspace.lock_all().flush();
            set(b"new");
            assert_eq!(snapshot.capture.orphans.lock().len(), SLOT_COUNT);
        }
        assert!(keyspace.lock_all().begin_snapshot(Arc::new(Unused)).is_none());
        let mut seen = Vec::new();
        while snapshot.step(|entry| seen.push(entry.key().to_vec())) {}
        assert_eq!(seen, [b"old"]);
    }
}
