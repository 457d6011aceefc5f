//! One term as master: keeping the commit rule, the lease and the in-sync set up to date.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use mortise_commands::{Duty, Gate, Journal, Role};
use mortise_replication::{Ack, Answer, Quorum};
use mortise_slot_map::{Change, NodeId};
use parking_lot::Mutex;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::{Replicator, TICK};
use crate::cluster::Post;
use crate::config::ReplicationAck;
use crate::data::CommitRule;

/// What the term knows of one open link.
#[derive(Clone, Copy, Default)]
pub struct Link {
    /// Tells it from an earlier link of the same replica.
    pub number: u64,
    /// The backlog must keep the stream from here on.
    pub sent: Option<u64>,
    pub ack: Ack,
    pub heard_at: Duration,
}

pub struct Term {
    pub gate: Arc<Gate>,
    pub quorum: Mutex<Quorum>,
    pub links: Mutex<BTreeMap<NodeId, Link>>,
    /// The replica that may take over, and from which epoch. The term serves no more after that.
    pub heir: Mutex<Option<(NodeId, u64)>>,
    /// The links as they were at the handover, which closes them. `WAIT` still counts these.
    pub last_links: OnceLock<BTreeMap<NodeId, Link>>,
    /// Clients are waiting for replicas to apply, or to fsync, up to these offsets.
    pub apply_through: AtomicU64,
    pub sync_through: AtomicU64,
}

impl Replicator {
    pub(super) fn begin_term(&self, post: &Post) -> Arc<Term> {
        let term = Arc::new(Term {
            gate: Arc::default(),
            quorum: Mutex::new(Quorum::new(post.epoch, post.in_sync.clone(), self.now())),
            links: Mutex::default(),
            heir: Mutex::new(None),
            last_links: OnceLock::new(),
            apply_through: 0.into(),
            sync_through: 0.into(),
        });
        self.enforce(&term);
        self.data.stream.set_needed_from(u64::MAX);
        self.data.take_office(
            term.duty(Role::Master),
            post.shard,
            post.epoch,
            !post.replicas.is_empty(),
        );
        *self.term.lock() = Some(term.clone());
        tracing::info!(epoch = post.epoch, offset = self.data.stream.end(), "serving as master");
        term
    }

    pub(super) async fn serve_term(self: &Arc<Self>, term: &Arc<Term>, mut post: Post) {
        let (mut feeds, mut feed_of) = (JoinSet::new(), BTreeMap::<NodeId, AbortHandle>::new());
        let (mut proposals, mut link_count) = (JoinSet::new(), 0);
        let mut handing_to = None;
        loop {
            while feeds.try_join_next().or_else(|| proposals.try_join_next()).is_some() {}
            let plan = self.plan(term);
            let is_quiet = plan.is_none() && proposals.is_empty();
            if let Some((epoch, in_sync)) = plan.filter(|_| proposals.is_empty()) {
                proposals.spawn(self.clone().change_in_sync(post.clone(), epoch, in_sync));
            }
            let heir = self.choose_heir(term, &post).filter(|_| is_quiet);
            if heir.is_some() != std::mem::replace(&mut handing_to, heir).is_some() {
                self.data.outlast_scripts().await;
                self.data.set_duty(term.duty(if heir.is_some() {
                    Role::Changing
                } else {
                    Role::Master
                }));
                self.data.stream.flush();
            }
            if heir.is_some() {
                term.apply_through.fetch_max(self.data.stream.end(), SeqCst);
                self.data.stream.news.send_replace(());
            }
            if let Some(heir) = heir.filter(|&heir| self.is_drained(term, heir)) {
                return self.hand_over(term, &post, heir).await;
            }

            let pause = if heir.is_some() { Duration::from_millis(1) } else { TICK };
            let caller = tokio::select! {
                biased;
                _ = self.peers.wait_for(|now| now != Some(&post)) => None,
                caller = self.peers.next_caller() => Some(caller),
                () = sleep(pause), if !post.replicas.is_empty() => None,
            };
            let had_replicas = !post.replicas.is_empty();
            post = self.refresh(&post).await;
            term.quorum.lock().set_shard(post.epoch, &post.in_sync, &post.replicas);
            for (_, feed) in feed_of.extract_if(.., |node, _| !post.replicas.contains(node)) {
                feed.abort();
            }
            if had_replicas == post.replicas.is_empty() {
                self.enforce(term);
                self.data.outlast_scripts().await;
                self.data.set_has_replicas(!had_replicas, post.shard, post.epoch);
            }
            match caller {
                Some(caller)
                    if caller.psync.shard == post.shard && post.replicas.contains(&caller.node) =>
                {
                    link_count += 1;
                    let node = caller.node;
                    feed_of.remove(&node).inspect(|earlier| earlier.abort());
                    feed_of.insert(
                        node,
                        feeds.spawn(self.clone().feed(term.clone(), caller, link_count)),
                    );
                }
                Some(caller) => caller.dismiss(Answer::Busy).await,
                None => {}
            }
        }
    }

    /// Puts the quorum's floor and lease into effect.
    pub(super) fn enforce(&self, term: &Term) {
        if term.heir.lock().is_some() || term.gate.is_closed() {
            return;
        }
        let quorum = term.quorum.lock();
        let (replica_floor, lease_until) = match self.config.load().replication_ack {
            ReplicationAck::Sync => (quorum.floor(), quorum.lease_until()),
            ReplicationAck::Async => (u64::MAX, Duration::MAX),
        };
        term.gate.set_lease(lease_until);
        self.set_stalled(term, self.now() >= lease_until);
        let (gate, is_alone) = (Some(term.gate.clone()), quorum.is_alone());
        self.data.stream.set_rule(CommitRule { gate, replica_floor, is_alone });
    }

    pub(super) fn set_stalled(&self, term: &Term, is_stalled: bool) {
        if !term.gate.set_stalled(is_stalled) && is_stalled {
            // Another master may soon take writes that clients of this one would never hear of.
            self.data.hub.tracker.flush(None);
        }
    }

    fn plan(&self, term: &Term) -> Option<(u64, BTreeSet<NodeId>)> {
        // Short of the timeout, so that writes resume soon after a master's failure would be noticed.
        let patience = self.peers.node_timeout().mul_f32(0.8);
        let plan = term
            .quorum
            .lock()
            .plan(self.now(), patience, term.gate.committed(), |node| self.peers.has_failed(node));
        self.enforce(term);
        plan
    }

    async fn change_in_sync(self: Arc<Self>, post: Post, epoch: u64, in_sync: BTreeSet<NodeId>) {
        if in_sync.is_empty() && self.config.load().appendfsync.is_durable_alone() {
            self.data.stream.sync().await;
        }
        let listed = |nodes: &BTreeSet<NodeId>| {
            nodes.iter().map(NodeId::to_string).collect::<Vec<_>>().join(",")
        };
        let (replicas, before) = (listed(&in_sync), listed(&post.in_sync));
        if self.peers.propose(Change::SetInSync { shard: post.shard, epoch, in_sync }).await {
            tracing::info!(replicas, before, "changed the in-sync set");
        }
    }

    /// `CLUSTER FORGET`, `RESET` and `REPLICATE` can empty the in-sync set from another node.
    pub(super) async fn prepare_for_departures(&self, term: &Term) -> Infallible {
        loop {
            let (node, asker) = self.peers.next_departure().await;
            term.quorum.lock().expect_departure(node, self.now());
            self.enforce(term);
            self.data.stream.sync().await;
            asker.send(()).ok();
        }
    }

    /// The in-sync replica that has asked to take over or, if this node is stopping, the most advanced.
    fn choose_heir(&self, term: &Term, post: &Post) -> Option<NodeId> {
        let (links, retiring) = (term.links.lock(), self.retiring.load(SeqCst));
        let willing = links.iter().filter(|(node, link)| {
            post.in_sync.contains(node) && (retiring || link.ack.wants_handover)
        });
        willing
            .max_by_key(|(_, link)| (link.ack.wants_handover, link.ack.logged))
            .map(|(&node, _)| node)
    }

    /// Whether every command that has run may have its reply, and `heir` has applied every write.
    /// A `WAIT` that did not count it would make some clients repeat their write.
    fn is_drained(&self, term: &Term, heir: NodeId) -> bool {
        let end = self.data.stream.end();
        let is_caught_up = term.links.lock().get(&heir).is_some_and(|link| link.ack.applied == end);
        is_caught_up && term.gate.committed() >= end && term.gate.has_lease(|| self.now())
    }

    /// Returns only if the heir does not take over.
    async fn hand_over(&self, term: &Term, post: &Post, heir: NodeId) {
        let reason = if self.retiring.load(SeqCst) {
            "this node is shutting down"
        } else {
            "an operator asked for a failover"
        };
        tracing::info!(%heir, reason, offset = self.data.stream.end(), "handing over to a replica");
        // Every read so far came before the lease that has just been checked.
        term.gate.set_lease(Duration::MAX);
        term.last_links.get_or_init(|| term.links.lock().clone());
        *term.heir.lock() = Some((heir, post.epoch));
        self.data.stream.news.send_replace(());
        let outdated = self.peers.wait_for(|now| now.is_none_or(|now| now.epoch != post.epoch));
        timeout(self.peers.node_timeout(), outdated).await.ok();
    }
}

impl Term {
    fn duty(&self, role: Role) -> Duty {
        Duty { role, gate: self.gate.clone() }
    }
}
