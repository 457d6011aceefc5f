//! The one stream of write effects: into the log and the backlog, and out as the commit offset.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use mortise_commands::{Admission, Error, Gate, Journal, Wait};
use mortise_persistence::{self as persistence, Fsync, Log};
use mortise_replication::Backlog;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::config::{AppendFsync, Config};

/// Writers wait while a replica is this much further behind than the backlog's size, so that a full
/// sync ends however heavy the writes are.
const MAX_REPLICA_LAG_BYTES: u64 = 256 << 20;
/// Writers wait while a snapshot has this much of what they overwrote still to write out.
pub(super) const MAX_PRESERVED_BYTES: usize = 16 << 20;
/// Not everything that a request may be waiting for announces itself.
const RETRY_PERIOD: Duration = Duration::from_millis(20);

const DISK_FULL: Error = Error::fixed(
    "MISCONF Errors writing to the AOF file: No space left on device. Writes are refused until there is room",
);
const STOPPED: Error =
    Error::fixed("MISCONF The write log has stopped, and the node is shutting down");

/// What it takes for a write to be committed, besides being in this node's log.
#[derive(Clone)]
pub struct CommitRule {
    /// `None` unless the node is a master.
    pub gate: Option<Arc<Gate>>,
    /// What every awaited replica has logged.
    pub replica_floor: u64,
    /// No replica is in sync.
    pub is_alone: bool,
}

impl CommitRule {
    pub const REPLICA: Self = Self { gate: None, replica_floor: u64::MAX, is_alone: false };
}

pub struct Stream {
    /// Set once the data is loaded.
    log: OnceLock<Arc<Log>>,
    /// Changes only while every slot is locked.
    is_logged: AtomicBool,
    /// Changes only under `backlog`, and while nothing appends.
    has_backlog: AtomicBool,
    /// Appends take the log's lock inside this one, so both see one order.
    backlog: Mutex<Option<Backlog>>,
    backlog_size: AtomicUsize,
    /// The backlog keeps everything from here on.
    needed_from: AtomicU64,
    /// The position of each [`super::Tap`], and the lowest of them.
    taps: Mutex<Vec<Arc<AtomicU64>>>,
    tapped_from: AtomicU64,
    rule: Mutex<(CommitRule, AppendFsync)>,
    flushed: AtomicU64,
    /// Set while a snapshot for shutting down is written.
    pub frozen: AtomicBool,
    pub preserved_bytes: AtomicUsize,
    /// The most that the running snapshot may be keeping of large values that commands have let go of.
    pub(super) pinned_bytes: AtomicUsize,
    /// Signals new bytes in the backlog, or anything else that links should pass on.
    pub news: watch::Sender<()>,
    /// Signals the log's progress, acknowledgements and changes of role.
    pub progress: watch::Sender<()>,
}

impl Stream {
    pub fn new(config: &Config) -> Self {
        Self {
            log: OnceLock::new(),
            is_logged: false.into(),
            has_backlog: false.into(),
            backlog: Mutex::new(None),
            backlog_size: config.repl_backlog_size.into(),
            needed_from: u64::MAX.into(),
            taps: Mutex::default(),
            tapped_from: u64::MAX.into(),
            rule: Mutex::new((CommitRule::REPLICA, config.appendfsync)),
            flushed: 0.into(),
            frozen: false.into(),
            preserved_bytes: 0.into(),
            pinned_bytes: 0.into(),
            news: watch::Sender::new(()),
            progress: watch::Sender::new(()),
        }
    }

    pub(super) fn attach(&self, log: Arc<Log>) {
        self.log.get_or_init(|| log);
    }

    pub fn log(&self) -> &Log {
        self.log.get().expect("nothing uses the log before the data is loaded")
    }

    pub fn is_logged(&self) -> bool {
        self.is_logged.load(SeqCst)
    }

    pub(super) fn set_logged(&self, is_logged: bool) {
        self.is_logged.store(is_logged, SeqCst);
    }

    pub fn backlog(&self) -> MutexGuard<'_, Option<Backlog>> {
        self.backlog.lock()
    }

    /// As [`Backlog::read`].
    pub fn read(&self, offset: u64) -> Option<Bytes> {
        self.backlog().as_mut()?.read(offset)
    }

    pub fn has_backlog(&self) -> bool {
        self.has_backlog.load(SeqCst)
    }

    pub(super) fn set_backlog(&self, backlog: Option<Backlog>) {
        let mut current = self.backlog.lock();
        self.has_backlog.store(backlog.is_some(), SeqCst);
        *current = backlog;
    }

    pub fn backlog_size(&self) -> usize {
        self.backlog_size.load(Relaxed)
    }

    /// The memory of writes on their way to replicas and files. Evicting would only add to it.
    pub fn buffer_bytes(&self) -> usize {
        let backlog = self.backlog.lock().as_ref().map_or(0, Backlog::memory_bytes);
        let log = self.log.get().filter(|log| log.is_on());
        let unwritten = log.map_or(0, |log| log.appended().saturating_sub(log.written()));
        backlog + unwritten as usize + self.preserved_bytes.load(Relaxed)
    }

    pub fn pinned_bytes(&self) -> usize {
        self.pinned_bytes.load(Relaxed)
    }

    /// To lower it safely, hold [`Self::backlog`].
    pub fn set_needed_from(&self, offset: u64) {
        self.needed_from.store(offset, SeqCst);
    }

    pub(super) fn edit_taps(&self, edit: impl FnOnce(&mut Vec<Arc<AtomicU64>>)) {
        let mut taps = self.taps.lock();
        edit(&mut taps);
        let lowest = taps.iter().map(|tap| tap.load(SeqCst)).min();
        self.tapped_from.store(lowest.unwrap_or(u64::MAX), SeqCst);
    }

    pub(super) fn is_tapped(&self) -> bool {
        self.tapped_from.load(SeqCst) != u64::MAX
    }

    pub fn configure(&self, config: &Config) {
        self.backlog_size.store(config.repl_backlog_size, Relaxed);
        let mut rule = self.rule.lock();
        rule.1 = config.appendfsync;
        self.commit_by(&rule);
    }

    /// Once this returns, nothing is committed under the old rule.
    pub fn set_rule(&self, new: CommitRule) {
        let mut rule = self.rule.lock();
        rule.0 = new;
        self.commit_by(&rule);
    }

    /// Call when the log has got further.
    pub(super) fn note_progress(&self) {
        self.commit_by(&self.rule.lock());
    }

    fn commit_by(&self, (rule, appendfsync): &(CommitRule, AppendFsync)) {
        let Some(log) = self.log.get() else { return };
        let fsync = appendfsync.policy(rule.is_alone);
        if log.fsync() != fsync {
            log.set_fsync(fsync);
        }
        if let Some(gate) = &rule.gate {
            // The log's own figure may still count what was only written under the previous policy.
            let local =
                if fsync == Fsync::Always && log.is_on() { log.synced() } else { log.committed() };
            gate.commit(local.min(rule.replica_floor));
        }
        self.progress.send_replace(());
    }

    /// Waits until everything appended so far is on disk, if the log is on.
    pub fn sync(&self) -> impl Future<Output = ()> + use<> {
        let (log, mut progress) = (self.log.get().cloned(), self.progress.subscribe());
        async move {
            let Some(log) = log else { return };
            let offset = log.request_sync();
            log.flush();
            // The log may be cut back meanwhile.
            while log.is_on() && log.synced() < offset.min(log.appended()) {
                timeout(RETRY_PERIOD, progress.changed()).await.ok();
            }
        }
    }

    /// How far the log has got with fsyncing, or with writing if it is not to fsync, while it has
    /// more to do or keeps writers waiting.
    pub fn unfinished_at(&self) -> Option<u64> {
        let log = self.log();
        let done = if log.fsync() == Fsync::No { log.written() } else { log.synced() };
        let has_work = || done < log.appended() || log.admit(0) == persistence::Admission::Wait;
        (log.is_on() && has_work()).then_some(done)
    }

    /// As [`Journal::admit`], without regard to how far any reader of the backlog is behind.
    #[inline]
    pub fn admit_from_master(&self, bytes: usize) -> Admission {
        if self.frozen.load(SeqCst) || self.preserved_bytes.load(Relaxed) > MAX_PRESERVED_BYTES {
            return Admission::Backlogged;
        }
        if !self.is_logged() {
            return Admission::Unlogged;
        }
        match self.log().admit(bytes) {
            persistence::Admission::Go => Admission::Open,
            persistence::Admission::Wait => Admission::Backlogged,
            persistence::Admission::DiskFull => Admission::Refused(DISK_FULL),
            persistence::Admission::Stopped => Admission::Refused(STOPPED),
        }
    }

    fn is_crowded(&self) -> bool {
        let lag = self.end().saturating_sub(self.needed_from.load(Relaxed));
        lag > self.max_lag()
    }

    fn max_lag(&self) -> u64 {
        MAX_REPLICA_LAG_BYTES.saturating_add(self.backlog_size() as u64)
    }
}

impl Journal for Stream {
    #[inline]
    fn admit(&self, bytes: usize) -> Admission {
        match self.admit_from_master(bytes) {
            Admission::Open if self.is_crowded() => Admission::Backlogged,
            admission => admission,
        }
    }

    #[inline]
    fn append(&self, effects: &[u8]) -> u64 {
        let mut backlog = self.has_backlog().then(|| self.backlog.lock());
        if let Some(Some(backlog)) = backlog.as_deref_mut() {
            backlog.push(effects);
            let tapped_from =
                self.tapped_from.load(SeqCst).max(self.end().saturating_sub(self.max_lag()));
            backlog.trim(self.backlog_size(), self.needed_from.load(SeqCst).min(tapped_from));
        }
        self.log().stage(&[effects])
    }

    fn end(&self) -> u64 {
        self.log.get().map_or(0, |log| log.appended())
    }

    #[inline]
    fn flush(&self) {
        let end = self.end();
        if self.flushed.load(Relaxed) == end {
            return;
        }
        self.flushed.store(end, Relaxed);
        if self.has_backlog() {
            self.news.send_replace(());
        }
        if self.log().is_on() { self.log().flush() } else { self.note_progress() }
    }

    fn next_change(&self) -> Wait {
        let mut progress = self.progress.subscribe();
        Box::pin(async move { drop(timeout(RETRY_PERIOD, progress.changed()).await) })
    }

    fn settled(&self) -> Wait {
        self.flush();
        let (gate, end, synced) = (self.rule.lock().0.gate.clone(), self.end(), self.sync());
        let mut progress = self.progress.subscribe();
        Box::pin(async move {
            synced.await;
            while gate.as_ref().is_some_and(|gate| gate.committed() < end && !gate.is_closed()) {
                timeout(RETRY_PERIOD, progress.changed()).await.ok();
            }
        })
    }
}
