//! An open data directory, and its threads.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::catalog::Catalog;
use crate::disk::Dir;
use crate::error::{Error, Result};
use crate::log::Log;
use crate::options::Options;
use crate::snapshot::SnapshotFile;

const TICK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub snapshot_bytes: u64,
    pub snapshot_offset: u64,
    /// The bytes of the stream after the snapshot. Zero while the log is off.
    pub log_bytes: u64,
    /// The log was switched on at run time, and protects nothing until a snapshot is committed.
    pub needs_snapshot: bool,
    /// The directory cannot prove that it holds every write that the node ever logged: there was
    /// a reboot without a clean close, or a time without a log, or the directory is new. It stays
    /// set, across restarts too, until [`Storage::confirm_tail`].
    pub tail_may_be_lost: bool,
}

impl Status {
    /// Takes `auto-aof-rewrite-percentage`, where zero means never, and `-min-size`.
    pub fn is_compaction_due(&self, percentage: u64, min_bytes: u64) -> bool {
        let threshold = (self.snapshot_bytes.saturating_mul(percentage) / 100).max(min_bytes);
        self.needs_snapshot || (percentage > 0 && self.log_bytes > threshold)
    }
}

pub(crate) struct Shared {
    pub dir: Dir,
    pub log: Arc<Log>,
    pub snapshot_step: u64,
    pub snapshot_running: AtomicBool,
    /// Held across I/O, and taken before any of the log's locks.
    catalog: Mutex<Catalog>,
    /// A copy that can be read without waiting for the disk.
    status: Mutex<Status>,
}

impl Shared {
    pub fn with_catalog<T>(&self, change: impl FnOnce(&mut Catalog) -> Result<T>) -> Result<T> {
        let mut catalog = self.catalog.lock();
        let outcome = self.log.check_running().and_then(|()| change(&mut catalog));
        *self.status.lock() = status_of(&catalog);
        outcome
    }

    /// Like all background work, this reports a fatal error to the listener, and leaves any
    /// other for the next attempt.
    fn do_chores(&self) {
        let _ = self.log.sync_if_requested();
        if self.log.is_segment_full()
            && let Err(error) = self.with_catalog(Catalog::roll)
            && !error.is_disk_full()
            && !self.log.is_stopped()
        {
            tracing::warn!("the log stays in its current segment: {error}");
        }
    }

    fn keep_until_stopped(&self) {
        let mut next_tick = Instant::now() + TICK;
        while !self.log.is_stopped() {
            self.do_chores();
            self.log.wait_for_chores(next_tick);
            if Instant::now() >= next_tick {
                next_tick = Instant::now() + TICK;
                let _ = self.log.tick();
            }
        }
    }
}

fn status_of(catalog: &Catalog) -> Status {
    let base = &catalog.manifest.current;
    Status {
        snapshot_bytes: base.snapshot.unwrap_or_default().bytes,
        snapshot_offset: base.offset,
        log_bytes: 0,
        needs_snapshot: !catalog.live.is_empty() && !catalog.is_anchored(),
        tail_may_be_lost: catalog.manifest.tail_suspect,
    }
}

/// Every method but [`log`](Self::log) and [`status`](Self::status) waits for the disk. Dropping
/// it without [`close`](Self::close) is like a crash.
pub struct Storage {
    shared: Arc<Shared>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Storage {
    pub(crate) fn start(catalog: Catalog, options: &Options) -> Result<Self> {
        let shared = Arc::new(Shared {
            dir: catalog.dir.clone(),
            log: catalog.log.clone(),
            snapshot_step: options.limits.snapshot_step,
            snapshot_running: AtomicBool::new(false),
            status: Mutex::new(status_of(&catalog)),
            catalog: Mutex::new(catalog),
        });
        let storage = Self { shared, threads: Mutex::default() };
        if options.threads {
            storage.spawn("log-writer", |shared| shared.log.write_until_stopped())?;
            storage.spawn("log-keeper", Shared::keep_until_stopped)?;
        }
        Ok(storage)
    }

    fn spawn(&self, name: &str, run: fn(&Shared)) -> Result<()> {
        let shared = self.shared.clone();
        let thread = thread::Builder::new().name(name.to_owned()).spawn(move || run(&shared));
        self.threads.lock().push(thread.map_err(|cause| Error::io("start", name, cause))?);
        Ok(())
    }

    pub fn log(&self) -> &Arc<Log> {
        &self.shared.log
    }

    pub fn status(&self) -> Status {
        let mut status = *self.shared.status.lock();
        if self.log().is_on() {
            status.log_bytes = self.log().appended().saturating_sub(status.snapshot_offset);
        }
        status
    }

    /// Call this before choosing the snapshot's offset: it starts a new segment, so that the
    /// snapshot covers all the earlier ones.
    pub fn begin_snapshot(&self) -> Result<SnapshotFile> {
        SnapshotFile::begin(self.shared.clone())
    }

    /// After switching on, take a snapshot: see [`Status::needs_snapshot`]. After switching off,
    /// the log's files stay until a snapshot covers them.
    pub fn set_appendonly(&self, on: bool) -> Result<()> {
        self.shared.with_catalog(if on { Catalog::switch_on } else { Catalog::switch_off })
    }

    /// Clears [`Status::tail_may_be_lost`], once the node knows that it lacks nothing. It has no
    /// effect while the log is off or needs a snapshot.
    pub fn confirm_tail(&self) -> Result<()> {
        self.shared.with_catalog(|catalog| {
            if catalog.is_anchored() && catalog.manifest.tail_suspect {
                catalog.manifest.tail_suspect = false;
                catalog.store_manifest()?;
            }
            Ok(())
        })
    }

    /// Cuts the log back to any offset at or after the snapshot, even one inside a batch: the
    /// caller knows where commands end. Nothing may append meanwhile.
    pub fn truncate_log(&self, offset: u64) -> Result<()> {
        self.shared.with_catalog(|catalog| catalog.truncate(offset))
    }

    /// Without threads: writes what has been appended, and does what that calls for.
    pub fn step(&self) {
        let _ = self.log().write_pending();
        self.shared.do_chores();
    }

    /// Without threads: call this once for each second that passes.
    pub fn tick(&self) {
        let _ = self.log().tick();
        self.step();
    }

    /// Writes and syncs everything appended, and marks the log as closed cleanly.
    pub fn close(&self) -> Result<()> {
        self.stop_threads();
        self.shared.catalog.lock().close()
    }

    fn stop_threads(&self) {
        self.log().stop();
        for thread in self.threads.lock().drain(..) {
            // A panic there has been printed already, and aborts a real node.
            let _ = thread.join();
        }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.stop_threads();
    }
}
