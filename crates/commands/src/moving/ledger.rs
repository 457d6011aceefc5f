//! The moves that this node has been asked for or has taken part in since it started.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Poll, Waker};

use mortise_slot_map::{Move, MoveId, SlotSet};
use parking_lot::Mutex;

const ENDED_JOBS_KEPT: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Export,
    Import,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stage {
    Waiting,
    Snapshot,
    Streaming,
    Handover,
    Success,
    Cancelled,
    Failed(String),
}

impl Stage {
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Success | Self::Cancelled | Self::Failed(_))
    }
}

pub struct Job {
    pub id: MoveId,
    pub direction: Direction,
    pub planned: Move,
    pub stage: Mutex<Stage>,
    pub keys_total: AtomicU64,
    pub keys_sent: AtomicU64,
    /// How long requests for its slots were held on this node.
    pub paused_us: AtomicU64,
    pub is_cancelled: AtomicBool,
}

#[derive(Default)]
pub struct Moves {
    /// Oldest first.
    jobs: Mutex<VecDeque<Arc<Job>>>,
    exporter: Mutex<Option<Waker>>,
    /// How often the node has been emptied, which takes what it was importing too.
    pub(crate) flushes: AtomicU64,
}

impl Moves {
    pub fn add(&self, id: MoveId, direction: Direction, planned: Move) -> Arc<Job> {
        let (keys_total, keys_sent, paused_us, is_cancelled) = Default::default();
        let stage = Stage::Waiting.into();
        let job =
            Job { id, direction, planned, stage, keys_total, keys_sent, paused_us, is_cancelled };
        let (job, mut jobs) = (Arc::new(job), self.jobs.lock());
        let ended = jobs.iter().filter(|job| job.stage.lock().is_final()).count();
        let mut surplus = ended.saturating_sub(ENDED_JOBS_KEPT);
        jobs.retain(|job| {
            let goes = surplus > 0 && job.stage.lock().is_final();
            surplus -= usize::from(goes);
            !goes
        });
        jobs.push_back(job.clone());
        drop(jobs);
        self.exporter.lock().take().into_iter().for_each(Waker::wake);
        job
    }

    pub(super) fn all(&self) -> Vec<Arc<Job>> {
        self.jobs.lock().iter().cloned().collect()
    }

    pub fn unfinished(&self) -> Vec<Arc<Job>> {
        self.all().into_iter().filter(|job| !job.stage.lock().is_final()).collect()
    }

    /// The slots that unfinished exports are to take away.
    pub fn outgoing_slots(&self) -> SlotSet {
        let jobs = self.unfinished();
        let exports = jobs.iter().filter(|job| job.direction == Direction::Export);
        exports.flat_map(|job| job.planned.slots.ranges()).collect()
    }

    /// The oldest export that has not ended. One task takes them, in turn.
    pub async fn next_export(&self) -> Arc<Job> {
        poll_fn(|context| {
            *self.exporter.lock() = Some(context.waker().clone());
            let next = self.unfinished().into_iter().find(|job| job.direction == Direction::Export);
            next.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Returns whether there was any move to cancel.
    pub fn cancel_all(&self) -> bool {
        let jobs = self.unfinished();
        jobs.iter().for_each(|job| job.is_cancelled.store(true, SeqCst));
        !jobs.is_empty()
    }
}
