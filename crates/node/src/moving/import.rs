//! The target's side of a move.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use mortise_commands::moving::{Direction, Importer, Job, Reception, Stage};
use mortise_commands::replication::Wanted;
use mortise_commands::{Gate, Journal};
use mortise_slot_map::{Change, MoveId, NodeId, Topology};
use tokio::io::{copy, sink};
use tokio::time::{sleep, timeout};

use super::{Mover, PATIENCE, Pause, Receipt, Shipment, TICK, failure};
use crate::cluster::{Connection, Offer, wire};
use crate::replication::frames;

/// A replica that takes longer to show the keys is not waited for.
const REPLICA_TIME: Duration = Duration::from_secs(2);

impl Mover {
    pub(super) async fn import(self: Arc<Self>, offer: Offer) {
        let Offer { source, id, map, connection: mut link } = offer;
        let (link, Some(job)) = (&mut link, self.accept(source, id, map).await) else { return };
        let trouble = self.attempt_import(&job, link).await.err();
        let receipt = match &trouble {
            Some(why) => Receipt::Refused(why.to_string().into()),
            None => Receipt::Ended(self.peers.local_map().topology),
        };
        let parting = async {
            wire::send(link, &receipt).await?;
            // Closing with input unread could take the receipt with it.
            copy(link, &mut sink()).await
        };
        timeout(self.peers.node_timeout(), parting).await.ok();
        let end = self.conclude(&job, trouble).await;
        self.record(&job, end);
    }

    async fn accept(&self, source: NodeId, id: MoveId, map: Arc<Topology>) -> Option<Arc<Job>> {
        let is_repeat = || self.server.moves.unfinished().iter().any(|job| job.id == id);
        let planned = map.move_named(id).filter(|_| !is_repeat())?;
        if (planned.source, planned.target) != (source, self.peers.local_map().me) {
            return None;
        }
        let job = self.server.moves.add(id, Direction::Import, planned.clone());
        self.peers.set_copying(job.id, true).await;
        // If it cannot be stored, the move is found not to be under way.
        self.peers.adopt(map).await.ok();
        Some(job)
    }

    /// Succeeds if the slots have become this shard's.
    async fn attempt_import(&self, job: &Job, link: &mut Connection) -> io::Result<()> {
        wire::send(link, &wire::Response::Listening).await?;
        let gate = self.term()?;
        let _pause = tokio::select! {
            biased;
            error = self.hindrance(job, &gate) => return Err(error),
            sealed = self.receive(job, &gate, link) => sealed?,
        };
        while self.is_under_way(job.id) && !gate.is_closed() {
            if !self.peers.propose(Change::FinishMove(job.id)).await {
                sleep(TICK).await;
            }
        }
        let post = self.peers.local_map();
        let own = post.topology.shard_of(post.me);
        let has_them = own.is_some_and(|own| job.planned.slots.without(&own.slots).is_empty());
        has_them.then_some(()).ok_or_else(|| failure("it was ended before the hand-over"))
    }

    /// Returns once the source has sealed the slots, and all of their keys are committed here.
    async fn receive<'a>(
        &self,
        job: &'a Job,
        gate: &Arc<Gate>,
        link: &mut Connection,
    ) -> io::Result<Pause<'a>> {
        *job.stage.lock() = Stage::Snapshot;
        let mut importer = Importer::new(self.server.clone(), gate.clone());
        let clearing = importer.clearing(&job.planned.slots);
        self.take(job, &mut importer, &clearing).await?;
        loop {
            match frames::receive(link, PATIENCE).await? {
                Shipment::Effects { length } => {
                    let effects = frames::receive_payload(link, length, PATIENCE).await?;
                    self.take(job, &mut importer, &effects).await?;
                    continue;
                }
                Shipment::Settle => {
                    *job.stage.lock() = Stage::Streaming;
                    self.settle().await;
                }
                Shipment::Probe => self.await_commit(gate).await,
                Shipment::Seal => {
                    // The source may hear of the hand-over first, and send its clients here.
                    let pause = Pause::begin(job);
                    self.peers.set_copying(job.id, false).await;
                    self.await_commit(gate).await;
                    importer.check_intact().map_err(io::Error::other)?;
                    // What was written since a last snapshot began is about to be lost.
                    if self.data.stream.frozen.load(SeqCst) {
                        return Err(failure("the target is shutting down"));
                    }
                    return Ok(pause);
                }
            }
            timeout(PATIENCE, wire::send(link, &Receipt::Committed)).await??;
        }
    }

    async fn take(&self, job: &Job, importer: &mut Importer, effects: &[u8]) -> io::Result<()> {
        // A later move of the same slots starts on this thread, and only once this one has ended.
        while self.is_under_way(job.id) {
            let reception = importer.take(effects, self.data.machine.unix_ms());
            match reception.map_err(io::Error::other)? {
                Reception::Taken => return Ok(()),
                Reception::Later => self.data.stream.next_change().await,
            }
        }
        Err(failure("the other side or a failover ended it"))
    }

    async fn await_commit(&self, gate: &Gate) {
        let (end, mut progress) = (self.data.stream.end(), self.data.stream.progress.subscribe());
        self.data.stream.flush();
        while gate.committed() < end {
            timeout(TICK, progress.changed()).await.ok();
        }
    }

    /// Old keys must not be as easy to lose as the last second's writes, whatever the settings.
    async fn settle(&self) {
        let (end, replicas) =
            (self.data.stream.end(), self.peers.post().map(|post| post.in_sync.len()));
        self.data.stream.settled().await;
        let wanted = Wanted::Applied { replicas: replicas.unwrap_or(0) };
        self.server.replication.wait(end, wanted, Some(REPLICA_TIME)).await.ok();
    }
}
