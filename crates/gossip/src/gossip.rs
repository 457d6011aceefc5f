//! The state machine: its inputs, its outputs and the steps that they share.

mod receive;
mod round;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use mortise_slot_map::NodeId;

use crate::inquiry::{Evidence, Inquiry, WITNESSES};
use crate::message::{Body, Finding, Message};
use crate::peers::{Health, PeerStatus, Peers};
use crate::time::{AwakeClock, DEFAULT_NODE_TIMEOUT, Micros, Now, Timing};

/// Each node watches this many successors on the ring, so that every node has watchers.
const RING_WATCHED: usize = 3;
/// News goes to the watched successors, which misses nobody, and this many others, which is fast.
const RANDOM_FANOUT: usize = 3;

/// Work for the driver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Send this, connecting if need be. Drop it rather than wait or queue without bound.
    Send { to: NodeId, message: Message },
    /// A member's health changed. Members start healthy.
    HealthChanged { node: NodeId, health: Health },
    /// `holder`, which may not be a member yet, has a newer slot map. This repeats with each of
    /// its messages until [`Gossip::set_epoch`] catches up, so a failed fetch needs no timer.
    NewerEpoch { epoch: u64, holder: NodeId },
}

/// One node's failure detector. The same seed and inputs give the same actions.
pub struct Gossip {
    peers: Peers,
    close: Vec<NodeId>,
    epoch: u64,
    timing: Timing,
    clock: AwakeClock,
    rng: fastrand::Rng,
    /// Has an entry for every peer that is not healthy, and only for members.
    inquiries: BTreeMap<NodeId, Inquiry>,
    /// Probes that await their subject's answer, oldest first.
    probes: Vec<receive::PendingProbe>,
    /// Most of the cluster is silent.
    cut_off: bool,
    last_answer_at: Micros,
    rounds: u64,
    next_round_at: Micros,
    next_tick_at: Micros,
    actions: Vec<Action>,
}

impl Gossip {
    /// A node with no peers, at epoch 0, with the default timeout.
    pub fn new(me: NodeId, seed: u64, now: Now) -> Self {
        Self {
            peers: Peers::new(me),
            close: Vec::new(),
            epoch: 0,
            timing: Timing::new(DEFAULT_NODE_TIMEOUT),
            clock: AwakeClock::new(now),
            rng: fastrand::Rng::with_seed(seed),
            inquiries: BTreeMap::new(),
            probes: Vec::new(),
            cut_off: false,
            last_answer_at: 0,
            rounds: 0,
            next_round_at: 0,
            next_tick_at: 0,
            actions: Vec::new(),
        }
    }

    /// Replaces the members, and the few `close` ones that get a heartbeat every round.
    /// Either list may include this node.
    pub fn set_members(
        &mut self,
        members: impl IntoIterator<Item = NodeId>,
        close: impl IntoIterator<Item = NodeId>,
    ) {
        self.peers.replace(members);
        let is_member = |id: &NodeId| self.peers.get(*id).is_some();
        self.close = close.into_iter().filter(is_member).collect();
        self.close.sort_unstable();
        self.close.dedup();
        self.inquiries.retain(|id, _| is_member(id));
    }

    /// Records the epoch of the slot map that this node can now serve, and spreads it if newer.
    /// Call it after [`set_members`](Self::set_members), so that new members hear too.
    pub fn set_epoch(&mut self, epoch: u64) {
        if std::mem::replace(&mut self.epoch, epoch) < epoch {
            self.spread(&Body::NewEpoch);
        }
    }

    /// Takes effect at once. The value is held to between 10 ms and a day.
    pub fn set_node_timeout(&mut self, now: Now, timeout: Duration) {
        // The sleep that ends now was planned under the old timeout, and is no pause.
        self.advance(now);
        let old = std::mem::replace(&mut self.timing, Timing::new(timeout));
        // Nor is the wait for the next of the old, rarer heartbeats a sign of having been cut off.
        let excused = old.round().saturating_sub(self.timing.round());
        self.last_answer_at = self.clock.awake.min(self.last_answer_at + excused);
        let soon = self.clock.awake + self.timing.round();
        self.next_round_at = self.next_round_at.min(soon);
        self.next_tick_at = self.next_tick_at.min(soon);
    }

    /// Reports that nothing listens at `peer`'s address, or that another node does.
    /// Timeouts, resets and local errors are not refusals.
    pub fn connection_refused(&mut self, now: Now, peer: NodeId) {
        self.advance(now);
        let Some(inquiry) = self.open_inquiry(peer) else { return };
        if !std::mem::replace(&mut inquiry.refused, true) {
            self.judge(peer);
            self.answer_probes(peer, self.clock.awake, Finding::Refused);
            self.poll_witnesses(peer);
        }
    }

    /// Pings `peer` now. Call it when an established connection breaks: if the process died,
    /// the refusal comes without waiting for the next heartbeat.
    pub fn check(&mut self, now: Now, peer: NodeId) {
        self.advance(now);
        self.ping(peer);
    }

    /// The [`Now::monotonic`] time at which [`tick`](Self::tick) is due.
    pub fn next_deadline(&self) -> Duration {
        self.clock.to_monotonic(self.next_tick_at)
    }

    /// Takes the work that earlier calls produced.
    pub fn actions(&mut self) -> Vec<Action> {
        std::mem::take(&mut self.actions)
    }

    /// `None` for this node and for strangers.
    pub fn status(&self, peer: NodeId) -> Option<PeerStatus> {
        self.peers.get(peer)
    }

    /// `None` unless `peer` owes an answer.
    pub fn evidence(&self, peer: NodeId) -> Option<Evidence> {
        Some(self.inquiries.get(&peer)?.evidence(self.clock.awake))
    }

    /// Every other member, in order of id.
    pub fn statuses(&self) -> impl Iterator<Item = (NodeId, PeerStatus)> {
        self.peers.iter()
    }

    fn is(&self, peer: NodeId, health: Health) -> bool {
        self.peers.get(peer).is_some_and(|status| status.health == health)
    }

    fn advance(&mut self, now: Now) {
        let lost = self.clock.advance(now, self.timing);
        if lost >= self.timing.timeout {
            self.start_afresh();
        } else if lost > 0 {
            self.inquiries.values_mut().for_each(Inquiry::forget_testimonies);
        }
    }

    /// Drops all evidence, because this node was the one that was away.
    fn start_afresh(&mut self) {
        for peer in self.inquiries.keys().copied().collect::<Vec<_>>() {
            self.inquiries.insert(peer, Inquiry::new(self.clock.awake));
            self.withdraw_verdict(peer);
        }
    }

    fn withdraw_verdict(&mut self, peer: NodeId) {
        if self.is(peer, Health::Failed) {
            self.set_health(peer, Health::Suspected);
        }
    }

    fn open_inquiry(&mut self, peer: NodeId) -> Option<&mut Inquiry> {
        let status = self.peers.get_mut(peer)?;
        Some(self.inquiries.entry(peer).or_insert_with(|| {
            status.ping_sent_ms = self.clock.reading.wall_ms;
            Inquiry::new(self.clock.awake)
        }))
    }

    fn ping(&mut self, peer: NodeId) {
        let stamp = self.clock.awake;
        if let Some(inquiry) = self.open_inquiry(peer) {
            inquiry.note_ping(stamp);
            self.send(peer, Body::Ping { stamp });
        }
    }

    /// Asks again those who answered last time, and replaces those who did not.
    fn poll_witnesses(&mut self, subject: NodeId) {
        let Some(inquiry) = self.inquiries.get_mut(&subject) else { return };
        let mut witnesses = inquiry.begin_poll(self.clock.awake);
        while witnesses.len() < WITNESSES {
            let mut candidates = self.peers.sample(&mut self.rng);
            match candidates.find(|id| *id != subject && !witnesses.contains(id)) {
                Some(witness) => witnesses.push(witness),
                None => break,
            }
        }
        for witness in witnesses {
            self.probe(witness, subject);
        }
    }

    fn probe(&mut self, witness: NodeId, subject: NodeId) {
        // Witnesses owe an answer too: their silence is how a node learns that it is cut off.
        self.open_inquiry(witness);
        self.send(witness, Body::Probe { stamp: self.clock.awake, subject });
    }

    /// Only ever worsens a peer's health. It takes an answer to improve it.
    fn judge(&mut self, peer: NodeId) {
        let Some(inquiry) = self.inquiries.get(&peer) else { return };
        let verdict = inquiry.verdict(self.clock.awake, self.timing, self.cut_off);
        if verdict != Health::Healthy && !self.is(peer, Health::Failed) {
            self.set_health(peer, verdict);
        }
    }

    fn set_health(&mut self, node: NodeId, health: Health) {
        let Some(status) = self.peers.get_mut(node) else { return };
        let previous = std::mem::replace(&mut status.health, health);
        if previous == health {
            return;
        }
        self.actions.push(Action::HealthChanged { node, health });
        // A verdict can be withdrawn just before the answer comes, so every recovery is news.
        if health != Health::Suspected {
            let failed = health == Health::Failed;
            self.spread(&Body::Notice { failed, nodes: vec![node] });
        }
    }

    fn spread(&mut self, news: &Body) {
        let mut targets: Vec<_> = self.peers.successors().take(RING_WATCHED).collect();
        targets.extend((0..RANDOM_FANOUT).filter_map(|_| self.peers.sample(&mut self.rng).next()));
        targets.extend(&self.close);
        targets.sort_unstable();
        targets.dedup();
        for target in targets {
            self.send(target, news.clone());
        }
    }

    fn send(&mut self, to: NodeId, body: Body) {
        self.actions.push(Action::Send { to, message: Message { epoch: self.epoch, body } });
    }
}
