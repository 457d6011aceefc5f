//! The source's side of a move.

use std::io;

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use mortise_commands::moving::{Job, Stage};
use mortise_slot_map::Change;
use tokio::io::AsyncRead;
use tokio::sync::{OwnedMutexGuard, mpsc};
use tokio::time::{Instant, sleep, timeout};

use super::copy::Copier;
use super::{COMMAND_TIME, Mover, PATIENCE, Pause, Receipt, Shipment, TICK, failure};
use crate::cluster::wire;

const PROPOSALS: usize = 10;
/// Once the target is this close behind, or gets no closer, the slots can be paused.
const SHORT_LAG: Duration = Duration::from_millis(4);
const LONGEST_LAG: Duration = Duration::from_millis(500);
const MAX_PROBES: usize = 100;

type Receipts = mpsc::Receiver<()>;

impl Mover {
    pub(super) async fn export(&self, job: &Job) {
        let trouble = self.attempt_export(job).await.err();
        if trouble.is_some() && *job.stage.lock() == Stage::Handover {
            // The target may be taking writes that clients of this node would never hear of.
            self.server.hub.tracker.flush(None);
        }
        let end = self.conclude(job, trouble).await;
        if end == Stage::Success {
            // Or a replica would show its readers an empty slot before it had the news.
            self.peers.tell_shards([job.planned.source, job.planned.target]).await;
        }
        self.record(job, end);
    }

    async fn attempt_export(&self, job: &Job) -> io::Result<()> {
        let turn = self.await_snapshot_turn(job).await?;
        let gate = self.term()?;
        self.begin(job).await?;
        let link = async {
            let connection = timeout(PATIENCE, self.peers.offer(job.planned.target, job.id));
            let (reader, writer) = tokio::io::split(connection.await??);
            let copier = Copier::new(&self.data, job, self.data.tap(gate.clone()).await, writer);
            let (committed, receipts) = mpsc::channel(1);
            tokio::select! {
                biased;
                ended = self.listen(reader, committed) => ended,
                Err(error) = self.ship(job, copier, turn, receipts) => Err(error),
            }
        };
        tokio::select! {
            biased;
            ended = link => ended,
            error = self.hindrance(job, &gate) => Err(error),
        }
    }

    async fn await_snapshot_turn(&self, job: &Job) -> io::Result<OwnedMutexGuard<()>> {
        let cancellation = async {
            while !job.is_cancelled.load(SeqCst) {
                sleep(TICK).await;
            }
        };
        tokio::select! {
            biased;
            () = cancellation => Err(failure("it was cancelled")),
            turn = self.data.snapshot_turn.clone().lock_owned() => Ok(turn),
        }
    }

    async fn begin(&self, job: &Job) -> io::Result<()> {
        let (id, planned) = (job.id, &job.planned);
        self.peers.set_copying(id, true).await;
        for _ in 0..PROPOSALS {
            let map = self.peers.local_map().topology;
            if map.move_named(id).is_some() {
                break;
            }
            map.check_move(planned).map_err(io::Error::other)?;
            let (planned, seen_epoch) = (planned.clone(), map.epoch());
            self.peers.propose(Change::BeginMove { id, planned, seen_epoch }).await;
        }
        if !self.is_under_way(id) {
            return Err(failure("no Raft quorum confirmed its start"));
        }
        let keys = planned.slots.iter().map(|slot| self.data.keyspace.key_count_in(slot));
        job.keys_total.store(keys.sum(), Relaxed);
        Ok(())
    }

    /// Returns once the target has ended the move, and this node routes by the result.
    async fn listen(
        &self,
        mut reader: impl AsyncRead + Unpin,
        committed: mpsc::Sender<()>,
    ) -> io::Result<()> {
        loop {
            match wire::read(&mut reader).await? {
                Receipt::Committed => committed.try_send(()).map_err(io::Error::other)?,
                Receipt::Ended(map) => return self.peers.adopt(map).await,
                Receipt::Refused(why) => return Err(failure(&String::from_utf8_lossy(&why))),
            }
        }
    }

    /// Fails at the latest when the target has had its time to finish the move.
    async fn ship(
        &self,
        job: &Job,

        mut copier: Copier<'_>,
        turn: OwnedMutexGuard<()>,
        mut receipts: Receipts,
    ) -> io::Result<()> {
        *job.stage.lock() = Stage::Snapshot;
        copier.send_keys(turn).await?;
        *job.stage.lock() = Stage::Streaming;
        copier.round_trip(Shipment::Settle, &mut receipts).await?;
        let _pause = loop {
            catch_up(&mut copier, &mut receipts).await?;
            if let Some(pause) = self.seal(job).await {
                break pause;
            }
        };
        // This fails if the term has ended, which may have had writes that the tap did not see.
        copier.send_writes().await?;

        copier.send(&Shipment::Seal).await?;
        sleep(self.peers.node_timeout()).await;
        Err(failure("the target did not take over in time"))
    }

    /// Stops serving the slots, unless a slow command has one. No command is then running on any.
    async fn seal<'a>(&self, job: &'a Job) -> Option<Pause<'a>> {
        if self.server.long_work.is_idle() {
            let pause = Pause::begin(job);
            self.peers.set_copying(job.id, false).await;
            let is_free = |slot| self.data.keyspace.lock_within(slot, COMMAND_TIME).is_some();
            if job.planned.slots.iter().all(is_free) {
                return Some(pause);
            }
            self.peers.set_copying(job.id, true).await;
            *job.stage.lock() = Stage::Streaming;
        }
        sleep(TICK).await;
        None
    }
}

/// Returns once a pause would be about as short as it can be.
async fn catch_up(copier: &mut Copier<'_>, receipts: &mut Receipts) -> io::Result<()> {
    let mut previous = Duration::MAX;
    for _ in 0..MAX_PROBES {
        let sent_at = Instant::now();
        copier.round_trip(Shipment::Probe, receipts).await?;
        let lag = sent_at.elapsed();
        if lag <= SHORT_LAG || previous <= lag && lag <= LONGEST_LAG {
            return Ok(());
        }
        previous = lag;
    }
    Err(failure("the target cannot keep up with the writes"))
}
