//! What a node does between being named master and serving.

use std::sync::Arc;

use mortise_commands::replication::FailoverMode;
use mortise_commands::{Journal, Replayer};
use mortise_replication::{Answer, Comparison};
use tokio::time::{sleep, timeout};

use super::{Replicator, TICK};
use crate::cluster::Post;

impl Replicator {
    /// Serves one term, and returns if the node has to establish again that it is the master.
    pub(super) async fn lead(self: &Arc<Self>, post: &Post, was_promoted: bool) {
        let preparing = async {
            self.data.settle().await;
            let mut replayer = Replayer::default();
            while self.data.applied() < self.data.stream.end() {
                self.data.apply(&mut replayer, u64::MAX);
                self.data.outlast_scripts().await;
                tokio::task::yield_now().await;
            }
            if was_promoted || !post.replicas.is_empty() {
                self.wait_out_promise().await;
            }
        };
        tokio::select! {
            biased;
            () = preparing => {}
            never = self.dismiss_callers(|| Answer::Busy) => match never {},
        }
        let is_sure = was_promoted && self.data.is_intact();
        let post = if is_sure { self.refresh(post).await } else { self.reclaim(post).await };
        self.data.confirm_intact();
        let term = self.begin_term(&post);
        let stuck_at = tokio::select! {
            biased;
            () = self.serve_term(&term, post) => return,
            never = self.prepare_for_departures(&term) => match never {},
            offset = self.await_hung_log(&term) => offset,
        };
        self.make_way(&term, stuck_at).await;
    }

    /// After a restart or an abandoned handover, a replica may have a longer log, and a proposal to
    /// admit or promote one may still be on its way. Returns once neither can be so.
    async fn reclaim(&self, post: &Post) -> Post {
        loop {
            let post = self.compare_logs(post).await;
            if post.replicas.is_empty() {
                return post;
            }
            if self.fence(&post).await {
                return self.refresh(&post).await;
            }
            sleep(TICK).await;
        }
    }

    /// Returns when this node's log is the one to go on from. If another's is, that node is told to take over.
    async fn compare_logs(&self, post: &Post) -> Post {
        let is_durable =
            self.data.stream.log().is_on() && self.config.load().appendfsync.is_durable_alone();
        let start = || {
            (Comparison::new(post.shard, post.me, &self.data.standing(), is_durable), self.now())
        };
        let (mut comparison, mut started_at) = start();
        let (mut yielded, mut has_warned) = (false, false);
        loop {
            let post = self.refresh(post).await;
            let (waited, patience) = (self.now() - started_at, self.peers.node_timeout());
            let is_overdue = |node| waited >= patience || self.peers.has_failed(node);
            let winner = comparison.winner(&post.replicas, &post.in_sync, is_overdue);
            if winner == Some(post.me) || self.wish() == Some(FailoverMode::Takeover) {
                return post;
            }
            if winner.is_none() && waited >= patience && !std::mem::replace(&mut has_warned, true) {
                tracing::warn!(
                    "this master may have lost the end of its log, and waits for its \
                     replicas; CLUSTER FAILOVER TAKEOVER goes on without what only they hold"
                );
            }
            // A winner that stays away is forgotten only if it is not needed.
            if winner.is_some() && waited >= patience * 5 {
                ((comparison, started_at), yielded) = (start(), false);
            }
            let Ok(caller) = timeout(TICK, self.peers.next_caller()).await else { continue };
            if caller.psync.shard == post.shard {
                comparison.report(caller.node, &caller.psync.standing);
            }
            let is_winner =
                comparison.winner(&post.replicas, &post.in_sync, is_overdue) == Some(caller.node);
            if is_winner && !std::mem::replace(&mut yielded, true) {
                tracing::info!(replica = %caller.node, "yielding to a replica with a longer log");
            }
            caller
                .dismiss(if is_winner { Answer::Yield { epoch: post.epoch } } else { Answer::Busy })
                .await;
        }
    }
}
