//! Scripts and transactions that have held their slots for long, as other connections see them.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use foldhash::HashSet;
use mortise_store::SlotGuard;
use parking_lot::Mutex;

use crate::{Error, Server};

/// Work that takes longer than this gives its thread's other connections to a new thread.
pub const LONG_AFTER: Duration = Duration::from_millis(10);
/// By the end of this wait, a slot's holder has either finished or become long.
pub const PATIENCE: Duration = Duration::from_millis(15);
/// Each takes a thread, so further scripts wait.
const MAX_LONG_JOBS: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum JobKind {
    #[default]
    Commands,
    Script,
    Function,
}

#[derive(Default)]
pub struct JobState {
    pub kind: JobKind,
    pub slots: HashSet<u16>,
    pub has_span_turn: bool,
    /// It is a script that declared no key, and so stands for the whole node.
    pub is_node_wide: bool,
    /// It has passed `busy-reply-threshold`.
    pub is_overdue: bool,
    pub has_written: bool,
    pub is_killed: bool,
}

pub type Job = Arc<Mutex<JobState>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kill {
    Done,
    NotBusy,
    /// Stopping it would leave half of its writes.
    Unkillable,
    /// What is running is a function where a script was meant, or the other way round.
    OtherKind,
}

#[derive(Default)]
pub struct LongWork {
    jobs: Mutex<Vec<Job>>,
    count: AtomicUsize,
    is_node_busy: AtomicBool,
}

impl JobKind {
    pub(crate) fn busy_error(self) -> Error {
        Error::fixed(match self {
            Self::Function => {
                "BUSY Redis is busy running a script. You can only call FUNCTION KILL or SHUTDOWN NOSAVE."
            }
            _ => {
                "BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE."
            }
        })
    }
}

/// Why something is not to be had now.
pub enum Obstacle {
    /// Try again later.
    Wait,
    Busy(Error),
}

impl LongWork {
    pub(crate) fn begin(&self) -> Job {
        let job = Job::default();
        self.jobs.lock().push(job.clone());
        self.count.fetch_add(1, SeqCst);
        job
    }

    pub(crate) fn end(&self, job: &Job) {
        self.jobs.lock().retain(|other| !Arc::ptr_eq(other, job));
        self.count.fetch_sub(1, SeqCst);
        self.review();
    }

    /// Call when a job has become overdue, or stopped being so.
    pub(crate) fn review(&self) {
        let jobs = self.jobs.lock();
        let stops_node = |job: &Job| {
            matches!(*job.lock(), JobState { is_node_wide: true, is_overdue: true, .. })
        };
        self.is_node_busy.store(jobs.iter().any(stops_node), SeqCst);
    }

    /// Whether a script that declared no key is overdue.
    #[inline]
    pub(crate) fn is_node_busy(&self) -> bool {
        self.is_node_busy.load(Relaxed)
    }

    pub fn is_idle(&self) -> bool {
        self.count.load(Relaxed) == 0
    }

    /// What a request gets that needs something held by a job for which `holds` is true.
    pub(crate) fn obstacle(&self, holds: impl Fn(&JobState) -> bool) -> Option<Obstacle> {
        if self.is_idle() {
            return None;
        }
        self.jobs.lock().iter().find_map(|job| {
            let job = job.lock();
            let busy = || Obstacle::Busy(job.kind.busy_error());
            holds(&job).then(|| if job.is_overdue { busy() } else { Obstacle::Wait })
        })
    }

    #[inline]
    pub(crate) fn obstacle_to_scripts(&self) -> Option<Obstacle> {
        (self.count.load(Relaxed) >= MAX_LONG_JOBS).then(|| self.obstacle(|_| true))?
    }

    /// Stops the overdue jobs of `kind` or, if no job is overdue, the long ones.
    pub fn kill(&self, kind: JobKind) -> Kill {
        let jobs = self.jobs.lock();
        let any_overdue = jobs.iter().any(|job| job.lock().is_overdue);
        let mut outcome = Kill::NotBusy;
        for mut job in jobs.iter().map(|job| job.lock()) {
            if job.kind == JobKind::Commands || any_overdue && !job.is_overdue {
                continue;
            }
            job.is_killed |= job.kind == kind && !job.has_written;
            outcome = match outcome {
                _ if job.is_killed => Kill::Done,
                Kill::Done | Kill::Unkillable => outcome,
                _ if job.has_written => Kill::Unkillable,
                _ => Kill::OtherKind,
            };
        }
        outcome
    }
}

impl Server {
    /// Locks a slot, unless that would keep this thread from other work for long. The caller must
    /// hold no other, or have the span turn.
    #[inline(always)]
    pub(crate) fn lock_soon(&self, slot: u16) -> Result<SlotGuard<'_>, Obstacle> {
        self.keyspace.try_lock(slot).map_or_else(|| self.lock_contended(slot), Ok)
    }

    #[cold]
    fn lock_contended(&self, slot: u16) -> Result<SlotGuard<'_>, Obstacle> {
        self.long_work.obstacle(|job| job.slots.contains(&slot)).map_or(Ok(()), Err)?;
        self.keyspace.lock_within(slot, PATIENCE).ok_or(Obstacle::Wait)
    }
}
