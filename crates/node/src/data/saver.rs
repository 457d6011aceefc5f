//! Writes snapshots: on request, on the `save` schedule, and when the log is due for compaction.

#[cfg(test)]
mod power_loss;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use arc_swap::ArcSwap;
use mortise_persistence::Error;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::sleep;

use super::Dataset;
use crate::config::Config;

const CHECK_PERIOD: Duration = Duration::from_millis(100);
const RETRY_AFTER: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    #[error("Background save already in progress")]
    InProgress,
    #[error("the snapshot was given up for a more urgent one")]
    Cancelled,
    #[error("a script that has written is still running")]
    ScriptRunning,
    #[error(transparent)]
    Files(#[from] Error),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SaveHistory {
    /// When the snapshot that is under way began, on the monotonic clock.
    pub running_since: Option<Duration>,
    /// Another is to follow as soon as it can.
    pub is_scheduled: bool,
    pub count: u64,
    /// When the last snapshot was finished, or the node was started.
    pub saved_at_ms: u64,
    pub last_duration: Option<Duration>,
    pub last_failed: bool,
    failed_at: Duration,
    /// The count of all writes when the last snapshot was cut.
    saved_writes: u64,
}

pub struct Saver {
    data: Arc<Dataset>,
    config: Arc<ArcSwap<Config>>,
    /// Counts the changes that clients have made.
    client_writes: Box<dyn Fn() -> u64 + Send + Sync>,
    history: Mutex<SaveHistory>,
}

impl Saver {
    pub fn new(
        data: Arc<Dataset>,
        config: Arc<ArcSwap<Config>>,
        client_writes: impl Fn() -> u64 + Send + Sync + 'static,
    ) -> Self {
        let history = SaveHistory { saved_at_ms: data.machine.unix_ms(), ..SaveHistory::default() };
        Self { data, config, client_writes: Box::new(client_writes), history: history.into() }
    }

    pub fn history(&self) -> SaveHistory {
        *self.history.lock()
    }

    fn writes(&self) -> u64 {
        (self.client_writes)() + self.data.replayed_writes.load(Relaxed)
    }

    pub fn unsaved_writes(&self) -> u64 {
        self.writes().saturating_sub(self.history().saved_writes)
    }

    /// Starts a snapshot, which goes on whether or not anyone waits for it.
    pub fn start(
        self: &Arc<Self>,
    ) -> Result<impl Future<Output = Result<(), SaveError>> + use<>, SaveError> {
        let turn =
            self.data.snapshot_turn.clone().try_lock_owned().map_err(|_| SaveError::InProgress)?;
        Ok(self.save_in(turn))
    }

    /// Asks for a snapshot as soon as none is under way.
    pub fn schedule(&self) {
        self.history.lock().is_scheduled = true;
    }

    /// Writes a snapshot after any that is under way.
    pub async fn save(self: &Arc<Self>) -> Result<(), SaveError> {
        let turn = self.data.snapshot_turn.clone().lock_owned().await;
        self.save_in(turn).await
    }

    /// Stops taking writes and, with `save`, writes a last snapshot. If that fails, writes resume.
    pub async fn finish(self: &Arc<Self>, save: bool) -> Result<(), SaveError> {
        self.data.stream.frozen.store(true, SeqCst);
        if !save {
            return Ok(());
        }
        let turn = self.data.claim_snapshot_turn().await;
        let outcome = self.save_in(turn).await;
        self.data.stream.frozen.store(outcome.is_ok(), SeqCst);
        outcome
    }

    fn save_in(
        self: &Arc<Self>,
        turn: OwnedMutexGuard<()>,
    ) -> impl Future<Output = Result<(), SaveError>> + use<> {
        let (this, started_at) = (self.clone(), self.data.machine.monotonic());
        let mut history = self.history.lock();
        (history.running_since, history.is_scheduled) = (Some(started_at), false);
        drop(history);
        self.data.machine.blocking(move || {
            let (machine, writes) = (&this.data.machine, this.writes());
            let outcome = this.write();
            let (now, mut history) = (machine.monotonic(), this.history.lock());
            (history.running_since, history.last_duration) = (None, Some(now - started_at));
            match &outcome {
                Ok(()) => {
                    (history.saved_at_ms, history.saved_writes) = (machine.unix_ms(), writes);
                    (history.count, history.last_failed) = (history.count + 1, false);
                    tracing::info!(took = ?(now - started_at), "saved a snapshot");
                }
                // Nothing is wrong with the disk, and whoever asked for it still wants one.
                Err(SaveError::Cancelled | SaveError::Files(Error::SnapshotSuperseded)) => {
                    history.is_scheduled = true;
                }
                Err(error) => {
                    (history.last_failed, history.failed_at) = (true, now);
                    tracing::warn!("no snapshot was saved: {error}");
                }
            }
            drop(turn);
            outcome
        })
    }

    fn write(&self) -> Result<(), SaveError> {
        let file = self.data.storage().begin_snapshot()?;
        let dump = self.data.dump(|_| {});
        let mut snapshot = file.start(dump.offset, dump.header(self.data.machine.unix_ms()))?;
        for piece in dump {
            if self.data.is_turn_wanted() {
                return Err(SaveError::Cancelled);
            }
            snapshot.write(&piece)?;
        }
        Ok(snapshot.commit()?)
    }

    /// Starts each snapshot that falls due.
    pub async fn keep(self: &Arc<Self>) -> Infallible {
        loop {
            sleep(CHECK_PERIOD).await;
            if self.is_due()
                && let Ok(saving) = self.start()
            {
                // It has logged any error, and the next check tries again.
                saving.await.ok();
            }
        }
    }

    fn is_due(&self) -> bool {
        let (config, history, machine) = (self.config.load(), self.history(), &self.data.machine);
        let is_resting = history.last_failed
            && !history.is_scheduled
            && machine.monotonic() < history.failed_at + RETRY_AFTER;
        let Some(storage) = self.data.try_storage().filter(|_| !is_resting) else { return false };
        let (percentage, least) =
            (config.auto_aof_rewrite_percentage, config.auto_aof_rewrite_min_size);
        let seconds = machine.unix_ms().saturating_sub(history.saved_at_ms) / 1000;
        let has_come = |&(after, writes): &(u64, u64)| {
            seconds >= after && self.unsaved_writes() >= writes.max(1)
        };
        let status = storage.status();
        // Compacting is also what frees the log's space.
        let needs_room =
            storage.log().is_disk_full() && status.log_bytes > status.snapshot_bytes.max(1 << 20);
        history.is_scheduled
            || needs_room
            || status.is_compaction_due(percentage, least as u64)
            || config.save.iter().any(has_come)
    }
}
