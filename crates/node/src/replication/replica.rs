//! Following a master, and deciding to take over from it.

use std::convert::Infallible;
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::future::join_all;
use mortise_commands::replication::{FailoverMode, LinkState};
use mortise_commands::{Duty, Journal, Role};
use mortise_replication::{Answer, Psync};
use mortise_slot_map::{Change, NodeId};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::{Replicator, TICK};
use crate::cluster::{Connection, Post};
use crate::data::CommitRule;

const RECONNECT_PAUSE: Duration = Duration::from_millis(50);
/// The pause after a full sync fails, which is likely to be for a reason that lasts, such as a full disk.
const FULL_SYNC_PAUSE: Duration = Duration::from_millis(500);

impl Replicator {
    pub(super) async fn follow(&self, post: &Post) -> Infallible {
        tracing::info!(master = %post.master, "following a master");
        self.show_readable();
        *self.candidacy.lock().await = None;
        let loading_since = Mutex::new(None);
        tokio::select! {
            biased;
            never = self.stay_linked(post, &loading_since) => never,
            never = self.watch_master(post, &loading_since) => never,
            never = self.dismiss_callers(|| Answer::Sibling(self.data.standing())) => never,
        }
    }

    fn show_readable(&self) {
        self.data.set_duty(Duty::ungated(Role::Replica { readable: self.readable.load(SeqCst) }));
    }

    async fn call(
        &self,
        post: &Post,
        node: NodeId,
        patience: Duration,
    ) -> io::Result<(Answer, Connection)> {
        let psync = Psync { shard: post.shard, standing: self.data.standing() };
        timeout(patience, self.peers.call(node, psync)).await?
    }

    async fn stay_linked(
        &self,
        post: &Post,
        loading_since: &Mutex<Option<Duration>>,
    ) -> Infallible {
        loop {
            self.data.settle().await;
            let called = self.call(post, post.master, self.peers.node_timeout()).await;
            let (is_loading, since) =
                (matches!(called, Ok((Answer::Loading, _))), *loading_since.lock());
            *loading_since.lock() = is_loading.then(|| since.unwrap_or(self.now()));
            let yielded = match called {
                Ok((Answer::Continue { offset, end, lineage }, link)) => {
                    match self.data.rejoin(offset, lineage).await {
                        Ok(()) => self.take_in(link, Some(end)).await.ok(),
                        Err(error) => {
                            tracing::warn!(%error, "cannot cut the log back, so a full copy is needed");
                            None
                        }
                    }
                }
                Ok((Answer::FullSync, link)) => match self.take_in(link, None).await {
                    Err(error) if *self.link_state.lock() == LinkState::Syncing => {
                        tracing::warn!(%error, "a full sync failed");
                        sleep(FULL_SYNC_PAUSE).await;
                        None
                    }
                    ended => ended.ok(),
                },
                Ok((Answer::Yield { epoch }, _)) => Some(epoch),
                _ => None,
            };
            *self.link_state.lock() = LinkState::Connecting;
            if let Some(epoch) = yielded.filter(|_| !self.retiring.load(SeqCst)) {
                // The master serves again only after a change to the shard, and on a new link.
                *self.promised_until.lock() = Duration::ZERO;
                *self.wish.lock() = None;
                self.data.set_duty(Duty::ungated(Role::Changing));
                self.stand_for_master(post, epoch, "the master has yielded").await;
                self.refresh(post).await;
                self.show_readable();
            }
            sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn watch_master(
        &self,
        post: &Post,
        loading_since: &Mutex<Option<Duration>>,
    ) -> Infallible {
        let mut deferring_since = None;
        let mut last_obstacle = None;
        loop {
            sleep(TICK).await;
            let post = self.refresh(post).await;
            let obstacle = self.obstacle_to_taking_over(&post);
            let is_eligible = obstacle.is_none();
            let obstacle = obstacle.filter(|_| self.peers.has_failed(post.master));
            if let Some(reason) = obstacle.filter(|_| obstacle != last_obstacle) {
                tracing::warn!(master = %post.master, reason, "this replica cannot replace its failed master");
            }
            last_obstacle = obstacle;
            let loading_time =
                loading_since.lock().map_or(Duration::ZERO, |since| self.now() - since);
            let (reason, is_automatic) = match self.wish() {
                Some(FailoverMode::Takeover) => ("an operator asked for a takeover", false),
                Some(FailoverMode::Force) if is_eligible => {
                    ("an operator forced a failover", false)
                }
                _ if is_eligible && self.peers.has_failed(post.master) => {
                    ("the master has failed", true)
                }
                _ if is_eligible && loading_time > self.peers.node_timeout() / 2 => {
                    ("the master is loading its data, or its disk hangs", true)
                }
                _ => {
                    deferring_since = None;
                    self.withdraw(&post).await;
                    continue;
                }
            };
            let is_first_look = deferring_since.is_none();
            // A more advanced sibling gets a head start.
            let head_start = self.peers.node_timeout() / 2;
            let may_defer = self.now() < *deferring_since.get_or_insert(self.now()) + head_start;
            if !(is_automatic && may_defer && self.has_better_sibling(&post).await) {
                self.stand_for_master(&post, post.epoch, reason).await;
            } else if is_first_look {
                tracing::info!(
                    reason,
                    "leaving the takeover to an in-sync replica with a longer log"
                );
            }
        }
    }

    fn obstacle_to_taking_over(&self, post: &Post) -> Option<&'static str> {
        match () {
            () if !post.in_sync.contains(&post.me) => Some("it is not in sync"),
            () if !self.data.is_intact() => Some("it may have lost the end of its log"),
            () => self.retiring.load(SeqCst).then_some("it is shutting down"),
        }
    }

    /// Any in-sync replica has every committed write. The most advanced also spares the others a cut,
    /// and loses least under `replication-ack async`.
    async fn has_better_sibling(&self, post: &Post) -> bool {
        let own = self.data.standing().position(post.shard);
        let siblings =
            post.in_sync.iter().filter(|&&node| node != post.me && !self.peers.has_failed(node));
        let patience = self.peers.node_timeout() / 10;
        let answers = join_all(siblings.map(|&node| self.call(post, node, patience))).await;
        answers.iter().any(|answer| matches!(answer, Ok((Answer::Sibling(theirs), _)) if theirs.intact && theirs.position(post.shard) > own))
    }

    /// The link may stay up meanwhile: what this node acknowledges is in the tail that it will apply.
    async fn stand_for_master(&self, post: &Post, epoch: u64, reason: &str) {
        tracing::warn!(
            epoch,
            reason,
            master = %post.master,
            in_sync = post.in_sync.contains(&post.me),
            other_in_sync = post.in_sync.iter().filter(|&&node| node != post.me).count(),
            offset = self.data.stream.end(),
            "proposing to take over",
        );
        let mut candidacy = self.candidacy.lock().await;
        *candidacy = Some(epoch).max(*candidacy);
        // Promotion leaves nobody in sync, so this disk must hold all that is acknowledged until then.
        self.data.stream.set_rule(CommitRule { is_alone: true, ..CommitRule::REPLICA });
        self.data.settle().await;
        self.data.stream.sync().await;
        self.peers.propose(Change::Promote { shard: post.shard, epoch, node: post.me }).await;
    }

    /// A proposal to take over that went unanswered may yet be committed, until the epoch rises.
    async fn withdraw(&self, post: &Post) {
        let mut candidacy = self.candidacy.lock().await;
        if candidacy.take_if(|epoch| *epoch < post.epoch).is_some() {
            self.data.stream.set_rule(CommitRule::REPLICA);
        } else if candidacy.is_some() {
            self.fence(post).await;
        }
    }
}
