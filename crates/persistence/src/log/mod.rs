//! The write log. This file is the side that I/O threads see; `flush` is the side that does I/O.

mod flush;
mod queue;
pub(crate) mod record;
pub(crate) mod scan;
pub(crate) mod segment;
mod writer;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use parking_lot::{Condvar, Mutex};

use crate::disk::File;
use crate::error::{Error, Result};
use crate::options::{Fsync, Limits};
use queue::Queue;
use writer::Writer;

/// Whether a batch of writes may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Go,
    /// Ask again after the next [`Event`].
    Wait,
    /// Refuse the writes. Later ones are admitted once there is room.
    DiskFull,
    /// The log has failed or been closed, for good.
    Stopped,
}

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// An offset or the answer of [`Log::admit`] may have changed.
    Progress { committed: u64 },
    /// The log is poisoned, and will commit nothing more. Reported once.
    Failed(&'a Error),
}

pub(crate) type Listener = Box<dyn Fn(Event) + Send + Sync>;

const ON: u8 = 0;
const OFF: u8 = 1;
const STOPPED: u8 = 2;

/// The stream of writes, numbered by byte offset. Only [`sync`](Self::sync) waits for the disk.
///
/// Locks are taken in the order `writer`, `syncing`, `unsynced_files`, `queue`.
pub struct Log {
    intake: CachePadded<Intake>,
    state: CachePadded<State>,
    limits: Limits,
    work: Condvar,
    /// `None` while the log is off.
    writer: Mutex<Option<Writer>>,
    /// Linux reports a write-back error to one caller only, so syncs must not overlap.
    syncing: Mutex<()>,
    /// The segments that the next sync must cover. The last is being written.
    unsynced_files: Mutex<Vec<File>>,
    sync_times: Mutex<SyncTimes>,
    has_chores: Mutex<bool>,
    chores: Condvar,
    failure: OnceLock<Error>,
    listener: Listener,
}

#[derive(Default)]
struct SyncTimes {
    count: u64,
    total: Duration,
    slowest: Duration,
}

struct Intake {
    queue: Mutex<Queue>,
    /// Changes only under `queue`.
    appended: AtomicU64,
}

#[derive(Default)]
struct State {
    /// Changes only under `queue`.
    mode: AtomicU8,
    fsync: AtomicU8,
    written: AtomicU64,
    synced: AtomicU64,
    committed: AtomicU64,
    /// The offset up to which space is reserved, not counting the headroom.
    room: AtomicU64,
    /// The largest batch that is waiting for a reservation.
    wanted: AtomicU64,
    /// The smallest batch for which a reservation has lately failed.
    refused: AtomicU64,
    disk_full: AtomicBool,
    sync_wanted: AtomicU64,
    segment_full: AtomicBool,
}

impl Log {
    /// A log that is off.
    pub(crate) fn new(offset: u64, fsync: Fsync, limits: Limits, listener: Listener) -> Self {
        let state = State { mode: OFF.into(), fsync: (fsync as u8).into(), ..State::default() };
        let queue = Mutex::new(Queue::new(limits.record));
        let log = Self {
            intake: Intake { queue, appended: AtomicU64::new(0) }.into(),
            state: state.into(),
            limits,
            work: Condvar::new(),
            writer: Mutex::new(None),
            syncing: Mutex::new(()),
            unsynced_files: Mutex::new(Vec::new()),
            sync_times: Mutex::default(),
            has_chores: Mutex::new(false),
            chores: Condvar::new(),
            failure: OnceLock::new(),
            listener,
        };
        log.reset_offsets(offset);
        log
    }

    /// Says whether writes that will append about `bytes` bytes may run now.
    #[inline]
    pub fn admit(&self, bytes: usize) -> Admission {
        match self.state.mode.load(Acquire) {
            ON => {}
            OFF => return Admission::Go,
            _ => return Admission::Stopped,
        }
        let (bytes, appended, written) = ((bytes as u64).max(1), self.appended(), self.written());
        if appended.saturating_add(bytes) > self.state.room.load(Acquire) {
            return self.ask_for_room(bytes);
        }
        if appended.saturating_sub(written) > self.limits.backlog {
            self.flush();
            return Admission::Wait;
        }
        if written.saturating_sub(self.synced()) > self.limits.unsynced {
            self.request_sync();
            return Admission::Wait;
        }
        Admission::Go
    }

    #[cold]
    fn ask_for_room(&self, bytes: u64) -> Admission {
        if bytes >= self.state.refused.load(Acquire) {
            return Admission::DiskFull;
        }
        self.state.wanted.fetch_max(bytes, SeqCst);
        self.nudge();
        Admission::Wait
    }

    /// Adds one atomic batch, wakes the writer, and returns the offset at which the batch ends.
    #[inline]
    pub fn append(&self, batch: &[u8]) -> u64 {
        let end = self.stage(&[batch]);
        self.flush();
        end
    }

    /// Like [`append`](Self::append), for one batch given in parts, but makes no system call:
    /// call [`flush`](Self::flush) once the slot locks are released.
    #[inline]
    pub fn stage(&self, parts: &[&[u8]]) -> u64 {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        // A large batch is copied before the lock is taken, to keep the other threads moving.
        let is_large = length > self.limits.record / 4;
        let mut record = None;
        if is_large && self.is_on() {
            record = Some(queue::new_record(length, parts));
        }
        let mut queue = self.intake.queue.lock();
        let end = self.intake.appended.load(Relaxed) + length as u64;
        self.intake.appended.store(end, Release);
        match self.state.mode.load(Relaxed) {
            ON if is_large => {
                queue.push_record(record.unwrap_or_else(|| queue::new_record(length, parts)));
            }
            ON if length > 0 => queue.push(parts, length),
            OFF => self.state.committed.store(end, Release),
            _ => {}
        }
        end
    }

    /// Wakes the writer if it is asleep.
    #[inline]
    pub fn flush(&self) {
        self.work.notify_one();
    }

    /// Where the stream ends.
    #[inline]
    pub fn appended(&self) -> u64 {
        self.intake.appended.load(Acquire)
    }

    /// How far the stream would survive the death of this process.
    #[inline]
    pub fn written(&self) -> u64 {
        self.state.written.load(Acquire)
    }

    /// How far the stream would survive a loss of power.
    #[inline]
    pub fn synced(&self) -> u64 {
        self.state.synced.load(Acquire)
    }

    /// How far the stream may be acknowledged under the policy. A change of policy never takes
    /// it back. While the log is off it follows `appended`, without events.
    #[inline]
    pub fn committed(&self) -> u64 {
        self.state.committed.load(Acquire)
    }

    /// Whether batches go to disk.
    #[inline]
    pub fn is_on(&self) -> bool {
        self.state.mode.load(Acquire) == ON
    }

    /// Whether the last attempt to reserve needed space failed.
    pub fn is_disk_full(&self) -> bool {
        self.state.disk_full.load(Relaxed)
    }

    /// How many fsyncs there have been, and how long they took.
    pub fn sync_totals(&self) -> (u64, Duration) {
        let times = self.sync_times.lock();
        (times.count, times.total)
    }

    /// The longest fsync since the last call.
    pub fn take_slowest_sync(&self) -> Duration {
        std::mem::take(&mut self.sync_times.lock().slowest)
    }

    pub fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    pub fn fsync(&self) -> Fsync {
        [Fsync::Always, Fsync::EverySecond, Fsync::No][usize::from(self.state.fsync.load(SeqCst))]
    }

    /// Governs every batch that is appended after it returns. Earlier ones may still commit
    /// under the old policy: wait until `synced` has passed them, if that matters.
    pub fn set_fsync(&self, fsync: Fsync) {
        self.state.fsync.store(fsync as u8, SeqCst);
        if fsync == Fsync::Always {
            self.request_sync();
        }
    }

    /// Asks for everything appended so far to be synced soon, and returns that offset.
    pub fn request_sync(&self) -> u64 {
        let offset = self.appended();
        if self.state.sync_wanted.fetch_max(offset, SeqCst) < offset {
            self.call_for_chores();
        }
        offset
    }

    /// Blocks until everything appended so far is synced.
    pub fn sync(&self) -> Result<()> {
        self.sync_through(self.appended())
    }

    fn nudge(&self) {
        self.intake.queue.lock().nudged = true;
        self.flush();
    }

    fn call_for_chores(&self) {
        *self.has_chores.lock() = true;
        self.chores.notify_one();
    }

    fn announce(&self) {
        (self.listener)(Event::Progress { committed: self.committed() });
    }

    fn reset_offsets(&self, offset: u64) {
        let State { written, synced, committed, room, sync_wanted, refused, .. } = &*self.state;
        for counter in [&self.intake.appended, written, synced, committed, room, sync_wanted] {
            counter.store(offset, SeqCst);
        }
        refused.store(u64::MAX, SeqCst);
        self.state.disk_full.store(false, Relaxed);
        self.state.segment_full.store(false, Relaxed);
    }
}
