//! Moves slots to and from other shards. `docs/slot-moves.md` has the protocol and its argument.
//!
//! ```text
//! export   the source's side, with `copy` for its keys and its part of the stream
//! import   the target's side
//! ```
//!
//! All of it runs on the `moves` thread, so that it never delays replication.

mod copy;
mod export;
mod import;
mod parcel;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use mortise_commands::cluster::LocalMap;
use mortise_commands::moving::{Direction, Job, Stage};
use mortise_commands::{Gate, Role, Server};
use mortise_slot_map::{Change, MoveId, Topology};
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::Peers;
use crate::data::Dataset;

/// How often a move looks whether it should go on.
const TICK: Duration = Duration::from_millis(25);
const TIDY_PERIOD: Duration = Duration::from_millis(100);
/// A command that holds a slot for longer is not waited for with other slots paused, or other moves stopped.
const COMMAND_TIME: Duration = Duration::from_millis(10);
/// A link that makes no progress for this long is given up.
const PATIENCE: Duration = Duration::from_secs(10);

/// From the source. Add variants at the end.
#[derive(Debug, Serialize, Deserialize)]
enum Shipment {
    /// Whole effects follow.
    Effects { length: u64 },
    /// Asks for a receipt once everything so far is fsynced, and shown by the in-sync replicas.
    Settle,
    /// Asks for a receipt once everything so far is committed.
    Probe,
    /// The source has stopped serving the slots, and has sent every write to them.
    Seal,
}

/// From the target. Add variants at the end.
#[derive(Debug, Serialize, Deserialize)]
enum Receipt {
    Committed,
    /// The first map in which the move has ended.
    Ended(Arc<Topology>),
    /// Text, as bytes: see `mortise_consensus::codec::decode`.
    Refused(Vec<u8>),
}

pub struct Mover {
    data: Arc<Dataset>,
    server: Arc<Server>,
    peers: Peers,
}

fn failure(why: &str) -> io::Error {
    io::Error::other(why)
}

impl Mover {
    pub fn new(data: Arc<Dataset>, server: Arc<Server>, peers: Peers) -> Self {
        Self { data, server, peers }
    }

    pub async fn run(self: Arc<Self>) -> Infallible {
        let exports = async {
            loop {
                self.export(&*self.server.moves.next_export().await).await;
            }
        };
        let imports = async {
            let mut imports = JoinSet::new();
            loop {
                let offer = self.peers.next_offer().await;
                while imports.try_join_next().is_some() {}
                imports.spawn(self.clone().import(offer));
            }
        };
        tokio::select! {
            biased;
            never = self.wake_held_requests() => never,
            never = imports => never,
            never = exports => never,
            never = self.tidy() => never,
        }
    }

    async fn wake_held_requests(&self) -> Infallible {
        let mut changes = self.peers.map_changes();
        loop {
            changes.changed().await.expect("the control plane outlives its handles");
            self.data.stream.progress.send_replace(());
        }
    }

    /// Ends the moves that a restart has left without a job, and deletes the keys of others' slots.
    async fn tidy(&self) -> Infallible {
        let (mut orphaned_at, mut changes) = (BTreeMap::new(), self.peers.map_changes());
        loop {
            sleep(TIDY_PERIOD).await;
            changes.mark_unchanged();
            let (LocalMap { me, topology }, jobs) =
                (self.peers.local_map(), self.server.moves.unfinished());
            let is_clean = self.server.drop_stale_keys(&self.server.moves.outgoing_slots());
            orphaned_at.retain(|&id, _| topology.move_named(id).is_some());
            for (id, planned) in
                topology.moves().filter(|(id, _)| jobs.iter().all(|job| job.id != *id))
            {
                // A target may hear of a move before its source has called.
                let has_waited =
                    orphaned_at.entry(id).or_insert(Instant::now()).elapsed() > PATIENCE;
                if planned.source == me || planned.target == me && has_waited {
                    self.peers.propose(Change::AbortMove(id)).await;
                }
            }
            if is_clean && jobs.is_empty() && orphaned_at.is_empty() {
                changes.changed().await.expect("the control plane outlives its handles");
            }
        }
    }

    /// The gate of the term in which this node serves as a master.
    fn term(&self) -> io::Result<Arc<Gate>> {
        let duty = self.data.duty.load();
        let gate = (duty.role == Role::Master).then(|| duty.gate.clone());
        gate.ok_or_else(|| failure("one side is not serving as a master"))
    }

    fn is_under_way(&self, id: MoveId) -> bool {
        self.peers.local_map().topology.move_named(id).is_some()
    }

    /// Completes once there is no point in going on with a move that has begun.
    async fn hindrance(&self, job: &Job, gate: &Gate) -> io::Error {
        let other = if job.direction == Direction::Export {
            job.planned.target
        } else {
            job.planned.source
        };
        let mut changes = self.peers.map_changes();
        loop {
            return failure(if !self.is_under_way(job.id) {
                "the other side or a failover ended it"
            } else if job.is_cancelled.load(SeqCst) {
                "it was cancelled"
            } else if gate.is_closed() || self.data.stream.frozen.load(SeqCst) {
                "one side is no longer serving as a master"
            } else if self.peers.has_failed(other) {
                "the other side has failed"
            } else {
                timeout(TICK, changes.changed()).await.ok();
                continue;
            });
        }
    }

    /// Waits until Raft has ended the move, which it asks to abort, and returns how it ended.
    async fn conclude(&self, job: &Job, trouble: Option<io::Error>) -> Stage {
        while self.is_under_way(job.id) {
            if !self.peers.propose(Change::AbortMove(job.id)).await {
                sleep(TICK).await;
            }
        }
        self.peers.set_copying(job.id, false).await;
        let map = self.peers.local_map().topology;
        let kept = map.shard_of(job.planned.source).map(|shard| &shard.slots);
        let has_left = kept.is_none_or(|kept| kept.intersection(&job.planned.slots).is_empty());
        let has_arrived = (map.shard_of(job.planned.target))
            .is_some_and(|shard| job.planned.slots.without(&shard.slots).is_empty());
        match trouble {
            _ if *job.stage.lock() == Stage::Handover && has_left && has_arrived => Stage::Success,
            None => Stage::Success,
            Some(_) if job.is_cancelled.load(SeqCst) => Stage::Cancelled,
            Some(why) => Stage::Failed(why.to_string()),
        }
    }

    /// Deletes what the move has made stale on this node, and only then shows that it has ended.
    fn record(&self, job: &Job, end: Stage) {
        self.server
            .drop_stale_keys(&self.server.moves.outgoing_slots().without(&job.planned.slots));
        let (id, slots, keys) = (job.id, job.planned.slots.len(), job.keys_sent.load(Relaxed));
        tracing::info!(%id, direction = ?job.direction, slots, keys, ?end, "a slot move has ended");
        *job.stage.lock() = end;
    }
}

/// Times how long a job's slots are held.
struct Pause<'a>(&'a Job, Instant);

impl<'a> Pause<'a> {
    fn begin(job: &'a Job) -> Self {
        *job.stage.lock() = Stage::Handover;
        Self(job, Instant::now())
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.paused_us.fetch_max(self.1.elapsed().as_micros() as u64, Relaxed);
    }
}
