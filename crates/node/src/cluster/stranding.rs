//! A master is stranded if it has been replaced, but its disk does not let it store that.
//!
//! It acts only on a stored map, so it would tell clients for good that it is the master. It stops
//! instead, which costs no service: another node has its shard.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use mortise_gossip::Health;
use mortise_slot_map::NodeId;
use tokio::task::JoinSet;

use super::control::Settings;
use super::peers::Peers;
use super::session::Session;
use crate::clock::sleep_awake;

impl Settings {
    /// A disk that gets nothing done for this long is taken to hang.
    fn disk_patience(&self) -> Duration {
        self.node_timeout.lock().max(Duration::from_secs(1)).saturating_mul(10)
    }
}

impl Session {
    /// Completes once this node is stranded.
    pub async fn stranding(&self) {
        let mut is_saving = self.is_saving.subscribe();
        let by_node_file = async {
            loop {
                is_saving.wait_for(|&it| it).await.expect("the session holds the sender");
                let hang = async {
                    sleep_awake(self.settings.disk_patience()).await;
                    self.await_unstored_replacement().await;
                };
                tokio::select! {
                    biased;
                    _ = is_saving.changed() => {}
                    () = hang => return,
                }
            }
        };
        tokio::select! {
            biased;
            () = by_node_file => {}
            () = self.stranded.notified() => {}
        }
    }

    async fn await_unstored_replacement(&self) {
        let me = self.seat.node;
        loop {
            let replacing = self.committed_map().await.filter(|map| !map.is_master(me));
            let time_to_store = *self.settings.node_timeout.lock();
            sleep_awake(time_to_store).await;
            let stored = self.map();
            if stored.is_master(me) && replacing.is_some_and(|map| map.supersedes(&stored)) {
                return;
            }
        }
    }
}

impl Peers {
    pub fn disk_patience(&self) -> Duration {
        self.control.settings.disk_patience()
    }

    /// The in-sync replicas of this node's shard as Raft has them, or none unless it has a quorum
    /// without this node. A read needs no disk, so its success alone does not show that.
    pub async fn committed_in_sync(&self) -> BTreeSet<NodeId> {
        let session = self.control.session();
        let reading = self.runtime.spawn(async move {
            let (map, me) = (session.committed_map().await?, session.seat.node);
            let voters = &map.council().voters;
            let can_vote =
                |&&it: &&NodeId| it != me && session.detector.health(it) == Health::Healthy;
            let has_quorum = voters.iter().filter(can_vote).count() > voters.len() / 2;
            map.shard_of(me).filter(|_| has_quorum).map(|shard| shard.in_sync.clone())
        });
        reading.await.ok().flatten().unwrap_or_default()
    }

    /// For a master that knows already that its disk hangs, so the node file gets no more patience.
    pub async fn stop_if_stranded(&self) -> Infallible {
        let (session, mut watching) = (self.control.session(), JoinSet::new());
        let watch = async move {
            session.await_unstored_replacement().await;
            session.stranded.notify_one();
        };
        watching.spawn_on(watch, &self.runtime);
        std::future::pending().await
    }
}
