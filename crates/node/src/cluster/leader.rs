//! Getting a question to the Raft leader, wherever it is.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use mortise_commands::cluster::Failure;
use mortise_consensus::Unavailable;
use mortise_gossip::Health;
use mortise_slot_map::{Change, NodeId, Topology};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::bus::Bus;
use super::session::Session;
use super::stored::Intent;
use super::wire::{Body, Decision, Question, Response};

/// How long one node gets to answer.
pub const ANSWER_TIME: Duration = Duration::from_secs(2);
/// Short, as the relaying node may be about to lead, and is not asked again until it has answered.
const RELAY_TIME: Duration = Duration::from_millis(250);
pub const RETRY_PAUSE: Duration = Duration::from_millis(25);
/// Besides the voters, in case the map is so old that all of those have changed.
const OTHERS_ASKED: usize = 5;

/// Why there is no decision. A proposed change may have been made all the same.
#[derive(Debug)]
pub enum Undecided {
    NoLeader,
    /// Every other node has left the cluster, so there will never be one.
    Deserted,
    /// The decision could not be stored.
    Disk(io::Error),
}

impl From<Undecided> for Failure {
    fn from(undecided: Undecided) -> Self {
        match undecided {
            Undecided::NoLeader | Undecided::Deserted => Self::Unconfirmed,
            Undecided::Disk(error) => error.into(),
        }
    }
}

/// The likely leaders, in the order given by `rank`.
fn candidates(map: &Topology, rank: impl Fn(NodeId) -> u8) -> VecDeque<NodeId> {
    let council = map.council();
    let mut others: Vec<_> = map.nodes().keys().filter(|id| !council.voters.contains(id)).collect();
    others.sort_by_cached_key(|&&node| rank(node));
    let likely = [&council.leader].into_iter().chain(&council.voters);
    let mut queue: VecDeque<_> =
        likely.chain(others.into_iter().take(OTHERS_ASKED)).copied().collect();
    queue.make_contiguous().sort_by_key(|&node| rank(node));
    queue
}

/// Asks the likely leaders round after round, and follows their hints. A node that is slow to
/// answer keeps its question while the others are asked, so a frozen one holds nothing up.
async fn search<F: Future<Output = io::Result<Response>>>(
    bus: &Bus,
    me: NodeId,
    rank: impl Fn(NodeId) -> u8,
    ask: impl Fn(NodeId) -> F,
) -> Result<Decision, Undecided> {
    let (mut answers, mut awaited) = (FuturesUnordered::new(), BTreeSet::new());
    let mut queue = candidates(&bus.map(), &rank);
    let (mut asked, mut strangers) = (BTreeSet::new(), BTreeSet::new());
    loop {
        if let Some(node) = queue.pop_front() {
            if !asked.insert(node) || !awaited.insert(node) {
                continue;
            }
            answers.push(timeout(ANSWER_TIME, ask(node)).map(move |answer| (node, answer)));
        } else {
            let is_away = |node: &NodeId| *node == me || strangers.contains(node);
            if !strangers.is_empty() && bus.map().nodes().keys().all(is_away) {
                return Err(Undecided::Deserted);
            }
            (queue, asked) = (candidates(&bus.map(), &rank), BTreeSet::new());
        }
        let (node, answer) = tokio::select! {
            biased;
            Some(answered) = answers.next() => answered,
            () = sleep(RETRY_PAUSE) => continue,
        };
        awaited.remove(&node);
        strangers.remove(&node);
        match answer {
            // The word of a Raft group that a recovery has replaced counts for nothing.
            Ok(Ok(Response::Decided(decision)))
                if decision.map.founded_at() >= bus.map().founded_at() =>
            {
                return Ok(decision);
            }
            Ok(Ok(Response::NotLeader { leader, map, moved })) => {
                bus.learn_second_hand(&map, moved);
                leader.into_iter().for_each(|leader| queue.push_front(leader));
            }
            Ok(Ok(Response::Stranger)) => drop(strangers.insert(node)),
            Ok(Ok(Response::Departed(map))) => {
                bus.learn(&map);
                strangers.insert(node);
            }
            _ => {}
        }
    }
}

async fn until(
    deadline: Instant,
    search: impl Future<Output = Result<Decision, Undecided>>,
) -> Result<Decision, Undecided> {
    timeout_at(deadline, search).await.unwrap_or(Err(Undecided::NoLeader))
}

/// Proposes `change` to a cluster that `me` is not part of.
pub async fn propose_abroad(
    bus: &Bus,
    me: NodeId,
    change: Change,
    deadline: Instant,
) -> Result<Decision, Undecided> {
    let ask = |node| bus.call(node, Body::Ask(Question::Propose(change.clone())));
    until(deadline, search(bus, me, |_| 0, ask)).await
}

impl Session {
    /// Has the leader decide `question`. By the time this returns, the node routes by the result.
    pub async fn decide(
        &self,
        question: Question,
        deadline: Instant,
    ) -> Result<Decision, Undecided> {
        // Boxed, or every caller's future would nest all of openraft's.
        let decided = until(deadline, self.search(&question).boxed()).await;
        // Even a search that fails may turn up a newer map.
        let newest = decided.as_ref().map_or(self.bus.map(), |decision| decision.map.clone());
        self.adopt(newest).await.map_err(Undecided::Disk)?;
        decided
    }

    /// The leader's map, which this neither stores nor acts on.
    pub async fn committed_map(&self) -> Option<Arc<Topology>> {
        let deadline = Instant::now() + ANSWER_TIME;
        Some(until(deadline, self.search(&Question::Read).boxed()).await.ok()?.map)
    }

    async fn search(&self, question: &Question) -> Result<Decision, Undecided> {
        let me = self.seat.node;
        let rank = |node| match self.detector.health(node) {
            Health::Healthy if Some(node) == self.consensus.leader() => 0,
            Health::Healthy => 1,
            _ => 2,
        };
        let ask = |node| async move {
            if node == me {
                return Ok(self.answer(question.clone()).await);
            }
            let leader = self.map().council().leader;
            let is_cut_off = node != leader && self.detector.health(leader) != Health::Healthy;
            let body = if is_cut_off { Body::Relay } else { Body::Ask };
            self.bus.call(node, body(question.clone())).await
        };
        search(&self.bus, me, rank, ask).await
    }

    /// Asks the leader on behalf of a node whose own link to it is broken. The leader is often that
    /// node's replica, which it must be able to drop.
    pub async fn relay(&self, question: Question) -> Response {
        let own = self.answer(question.clone()).await;
        if let Response::NotLeader { leader: Some(leader), .. } = own
            && leader != self.seat.node
            && self.detector.health(leader) == Health::Healthy
            && let Ok(Ok(decided @ Response::Decided(_))) =
                timeout(RELAY_TIME, self.bus.call(leader, Body::Ask(question))).await
        {
            return decided;
        }
        own
    }

    /// This node's own answer to a question for the leader.
    pub async fn answer(&self, question: Question) -> Response {
        let decided = match question {
            Question::Read => self.consensus.read().await.map(|map| (Ok(()), map)),
            Question::Propose(Change::Join { .. }) if self.is_dissolving() => {
                return Response::Busy;
            }
            Question::Propose(change) => self.consensus.propose(change).await,
        };
        match decided {
            Ok((outcome, map)) => Response::Decided(Decision { outcome, map }),
            Err(Unavailable::Unknown) => Response::Busy,
            Err(Unavailable::NotLeader(leader)) => {
                let (map, moved) = (self.map(), self.bus.moved());
                Response::NotLeader { leader: leader.or(Some(map.council().leader)), map, moved }
            }
        }
    }

    /// Whether this is a cluster of one that is about to be given up.
    pub fn is_dissolving(&self) -> bool {
        let stored = self.stored.borrow();
        stored.map.is_lone()
            && matches!(stored.intent, Some(Intent::Join(_) | Intent::Leave { .. }))
    }
}
