//! A point-in-time view of the keyspace, without a fork or a pause.
//!
//! Every entry carries a mark, normally equal to its slot's. Starting a snapshot flips the slots'
//! marks, so the entries that differ are exactly those that the snapshot has yet to see. Whoever
//! reaches such an entry first, the snapshot's walk or a command about to change it, hands it to the
//! sink and flips its mark. New entries are born marked.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use mortise_slot_map::SLOT_COUNT;
use parking_lot::Mutex;

use crate::entry::Entry;
use crate::hash::KeyHash;
use crate::keyspace::{AllSlots, Keyspace};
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
    next_slot: u16,
    /// The flushed table being walked, once the slots are done.
    orphan: Option<(Table, bool)>,
    next_hash: KeyHash,
}

impl<'a> AllSlots<'a> {
    /// Starts a snapshot of this instant, or returns `None` while another is running.
    pub fn begin_snapshot(&mut self, sink: Arc<dyn SnapshotSink>) -> Option<Snapshot<'a>> {
        // The walk lets go of the slots in order.
        let last = self.slots().last().filter(|last| last.slot.capture.is_none())?;
        let keyspace = last.keyspace;
        let capture =
            Arc::new(Capture { sink, abandoned: false.into(), orphans: Mutex::default() });
        for guard in self.slots() {
            guard.slot.mark ^= true;
            guard.slot.capture = Some(capture.clone());
        }
        Some(Snapshot { keyspace, capture, next_slot: 0, orphan: None, next_hash: KeyHash(0) })
    }
}

impl Snapshot<'_> {
    /// Visits a few entries under a slot's lock. Returns false once every entry has been seen, after
    /// which the sink is not called again. The caller must hold no slot.
    pub fn step(&mut self, mut visit: impl FnMut(&Entry)) -> bool {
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
        if usize::from(self.next_slot) < SLOT_COUNT {
            let slot = &mut *self.keyspace.lock(self.next_slot).slot;
            if finishes(&mut slot.table, slot.mark) {
                slot.capture = None;
                self.next_slot += 1;
            }
            return true;
        }
        self.orphan = self.orphan.take().or_else(|| self.capture.orphans.lock().pop());
        let Some((table, mark)) = &mut self.orphan else { return false };
        if finishes(table, *mark) {
            self.orphan = None;
        }
        true
    }
}

impl Drop for Snapshot<'_> {
    /// An abandoned snapshot still has to restore the marks. The caller must hold no slot.
    fn drop(&mut self) {
        self.capture.abandoned.store(true, Relaxed);
        while self.step(|_| {}) {}
    }
}
