//! A master whose log hangs makes way for a replica, as it would if it were loading its data.
//!
//! Only the master can tell its own disk from the other things that it waits for. It goes on
//! waiting unless a replica can do better, since it still answers reads.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use mortise_commands::{Journal, Role};
use mortise_replication::Answer;
use tokio::time::sleep;

use super::Replicator;
use super::master::Term;
use crate::clock::sleep_awake;

const CHECK_PERIOD: Duration = Duration::from_millis(100);

impl Replicator {
    /// Returns where the log is stuck, once the term should end for it.
    pub(super) async fn await_hung_log(&self, term: &Term) -> u64 {
        loop {
            self.peers.wait_for(|post| post.is_some_and(|post| !post.replicas.is_empty())).await;
            sleep(CHECK_PERIOD).await;
            let Some(offset) = self.data.stream.unfinished_at() else { continue };
            tokio::select! {
                biased;
                () = self.await_log_progress(offset) => continue,
                () = self.await_better_replica(term) => {}
            }
            // It may have moved since it was last checked.
            if self.data.stream.unfinished_at() == Some(offset) {
                return offset;
            }
        }
    }

    async fn await_log_progress(&self, offset: u64) {
        while self.data.stream.unfinished_at() == Some(offset) {
            sleep(CHECK_PERIOD).await;
        }
    }

    /// Half of the wait comes after a replica has fsynced all that this node could not, so disks
    /// that stall together, or are equally slow, cause no failover.
    async fn await_better_replica(&self, term: &Term) {
        let half = self.peers.disk_patience() / 2;
        sleep_awake(half).await;
        let end = self.data.stream.end();
        term.sync_through.fetch_max(end, SeqCst);
        let has_fsynced =
            |node| term.links.lock().get(&node).is_some_and(|it| it.ack.fsynced >= end);
        while !self.peers.post().is_some_and(|post| post.replicas.into_iter().any(has_fsynced)) {
            sleep(CHECK_PERIOD).await;
        }
        sleep_awake(half).await;
        // The stored map may be stuck too, and without a quorum nobody could take over.
        while !self.peers.committed_in_sync().await.into_iter().any(has_fsynced) {
            sleep(self.peers.node_timeout()).await;
        }
    }

    /// Returns if the log gets past `offset` before a replica has taken over.
    pub(super) async fn make_way(&self, term: &Term, offset: u64) {
        tracing::error!(offset, "the log's disk hangs, so this master makes way for a replica");
        // Nothing watches the lease from here on, and a script may delay standing down.
        self.set_stalled(term, true);
        let standing_down = async {
            self.data.outlast_scripts().await;
            self.data.stand_down(Role::Changing);
            self.await_log_progress(offset).await;
        };
        tokio::select! {
            biased;
            () = standing_down => tracing::warn!("the log's disk works again"),
            never = self.dismiss_callers(|| Answer::Loading) => match never {},
            never = self.peers.stop_if_stranded() => match never {},
        }
    }
}
