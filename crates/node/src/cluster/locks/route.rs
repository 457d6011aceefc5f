//! Getting one call about locks to the leader: directly, or through another node if the link is
//! broken. Any call may be delivered twice or late, so the relaying node keeps nothing.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::FutureExt;
use mortise_consensus::{LockAnswer, LockAsk};
use mortise_gossip::Health;
use mortise_slot_map::NodeId;
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::leader::{ANSWER_TIME, RETRY_PAUSE};
use crate::cluster::session::Session;
use crate::cluster::stored::Stored;
use crate::cluster::wire::{Body, Question, Response};

/// How often a call that has no answer yet looks whether its link has broken.
const LINK_ROUND: Duration = Duration::from_millis(50);

impl Session {
    /// This node's own answer, as the leader.
    pub async fn answer_for_locks(&self, ask: LockAsk) -> Option<LockAnswer> {
        let locks = self.consensus.locks();
        locks.take_clock(|| self.world.unix_ms()).await?;
        // Nothing is awaited between this and the proposal, so the barrier of a join follows it.
        if self.is_dissolving() {
            return None;
        }
        locks.answer(ask).await
    }

    /// Asks `leader` on behalf of a node that cannot reach it. A call is relayed only once.
    pub async fn relay_for_locks(&self, leader: NodeId, ask: LockAsk) -> Option<LockAnswer> {
        if !self.can_reach(leader) {
            return None;
        }
        self.call_for_locks(leader, Body::Lock(ask)).await
    }

    /// For a question that changes nothing. The caller sets the deadline.
    pub(super) async fn ask_any_leader(&self, ask: LockAsk) -> LockAnswer {
        loop {
            let leader = self.map().council().leader;
            if let Some(answer) = self.ask_for_locks(leader, ask.clone()).await {
                return answer;
            }
            sleep(RETRY_PAUSE).await;
            self.find_leader().await;
        }
    }

    /// A node that has just shown that it leads a quorum.
    pub(super) async fn find_leader(&self) -> Option<NodeId> {
        let decision = self.decide(Question::Read, Instant::now() + ANSWER_TIME).await.ok()?;
        Some(decision.map.council().leader)
    }

    /// Gives up as soon as another leader is known.
    pub(super) async fn ask_for_locks(&self, leader: NodeId, ask: LockAsk) -> Option<LockAnswer> {
        let answer = async {
            if leader == self.seat.node {
                // Boxed, or every caller's future would nest all of openraft's.
                return self.answer_for_locks(ask).boxed().await;
            }
            let Some(relay) = self.relay_to(leader) else {
                return self.call_for_locks(leader, Body::Lock(ask)).await;
            };
            let answer = self.call_for_locks(relay, Body::RelayLock { leader, ask }).await;
            self.desk.failed_relays.fetch_add(answer.is_none().into(), Relaxed);
            answer
        };
        let mut stored = self.stored.subscribe();
        let is_deposed = |now: &Stored| now.map.council().leader != leader;
        tokio::select! {
            biased;
            answer = timeout(ANSWER_TIME, answer) => answer.ok().flatten(),
            _ = stored.wait_for(is_deposed) => None,
        }
    }

    /// `None` if the leader is best asked directly. After a relay fails, the next has its turn.
    fn relay_to(&self, leader: NodeId) -> Option<NodeId> {
        if self.can_reach(leader) {
            return None;
        }
        let map = self.map();
        let others = map.nodes().keys().copied().filter(|&node| node != self.seat.node);
        let relays: Vec<_> = others.filter(|&node| self.can_reach(node)).collect();
        Some(relays[self.desk.failed_relays.load(Relaxed).checked_rem(relays.len())?])
    }

    /// Gives up if the link breaks meanwhile.
    async fn call_for_locks(&self, to: NodeId, body: Body) -> Option<LockAnswer> {
        let was_whole = self.can_reach(to);
        let broken = async {
            while !was_whole || self.can_reach(to) {
                sleep(LINK_ROUND).await;
            }
        };
        tokio::select! {
            biased;
            response = self.bus.call(to, body) => match response {
                Ok(Response::Lock(answer)) => Some(answer),
                _ => None,
            },
            () = broken => None,
        }
    }

    fn can_reach(&self, node: NodeId) -> bool {
        self.detector.health(node) == Health::Healthy
    }
}
