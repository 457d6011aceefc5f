//! What a node does on its timer.

use mortise_slot_map::NodeId;

use super::{Gossip, RING_WATCHED};
use crate::message::{Body, Finding, MAX_NOTICE_NODES};
use crate::peers::Health;
use crate::time::{Micros, Now};

/// Bounds the traffic when many nodes fail at once. Close peers do not count against it.
const MAX_RETRIES_PER_ROUND: usize = 16;
const ROUNDS_PER_SWEEP: u64 = 10;

impl Gossip {
    /// Sends heartbeats and weighs silence. Calling it early is harmless.
    pub fn tick(&mut self, now: Now) {
        self.advance(now);
        let now = self.clock.awake;
        self.notice_cut_off();
        for peer in self.inquiries.keys().copied().collect::<Vec<_>>() {
            self.judge(peer);
        }
        if now >= self.next_round_at {
            self.next_round_at = now + self.timing.round();
            self.rounds += 1;
            self.run_round();
        }
        let verdicts = self.inquiries.values().map(|inquiry| inquiry.overdue_at(self.timing));
        self.next_tick_at = verdicts.filter(|at| *at > now).fold(self.next_round_at, Micros::min);
    }

    fn notice_cut_off(&mut self) {
        let silent = || {
            self.inquiries.iter().filter(|(_, inquiry)| {
                let finding = inquiry.finding(self.clock.awake, self.timing);
                matches!(finding, Finding::Silent | Finding::Overdue)
            })
        };
        let cut_off = 2 * silent().count() > self.peers.cluster_size();
        if cut_off && !self.cut_off {
            for peer in silent().map(|(peer, _)| *peer).collect::<Vec<_>>() {
                self.withdraw_verdict(peer);
            }
        } else if self.cut_off && !cut_off {
            self.start_afresh();
        }
        self.cut_off = cut_off;
    }

    fn run_round(&mut self) {
        let mut targets = self.due_retries();
        for &peer in &targets {
            self.pursue(peer);
        }
        targets.extend(&self.close);
        let successor = self.peers.successors().nth((self.rounds % RING_WATCHED as u64) as usize);
        targets.extend(successor);
        if self.rounds.is_multiple_of(ROUNDS_PER_SWEEP) {
            // A random peer keeps skew and pong times moving, and hears what it may have missed.
            let stranger = self.peers.sample(&mut self.rng).next();
            targets.extend(stranger);
            self.repeat_verdicts(stranger.into_iter().chain(successor));
        }
        targets.sort_unstable();
        targets.dedup();
        for peer in targets {
            self.ping(peer);
        }
    }

    fn due_retries(&self) -> Vec<NodeId> {
        let waiting = self.inquiries.iter().map(|(peer, inquiry)| (inquiry.retry_at, *peer));
        let mut due: Vec<_> = waiting.filter(|(at, _)| *at <= self.clock.awake).collect();
        due.sort_unstable();
        let (mut close, distant): (Vec<_>, Vec<_>) =
            due.into_iter().map(|(_, peer)| peer).partition(|peer| self.close.contains(peer));
        close.extend(distant.into_iter().take(MAX_RETRIES_PER_ROUND));
        close
    }

    /// Schedules the next try, and brings in witnesses well before the timeout.
    fn pursue(&mut self, peer: NodeId) {
        let (now, timing) = (self.clock.awake, self.timing);
        let failed = self.is(peer, Health::Failed);
        // However many peers are down, their slow retries add up to about one a round.
        let slow = timing.timeout.max(self.inquiries.len() as u64 * timing.round());
        let Some(inquiry) = self.inquiries.get_mut(&peer) else { return };
        let urgent = !failed && (inquiry.is_eager() || self.close.contains(&peer));
        inquiry.retry_at = if urgent { now } else { now + slow };
        if inquiry.finding(now, timing) != Finding::Undecided {
            self.poll_witnesses(peer);
        }
    }

    fn repeat_verdicts(&mut self, listeners: impl Iterator<Item = NodeId>) {
        let mut nodes: Vec<_> = self.inquiries.keys().copied().collect();
        nodes.retain(|peer| self.is(*peer, Health::Failed));
        if nodes.is_empty() {
            return;
        }
        let start = self.rng.u32(..nodes.len() as u32);
        nodes.rotate_left(start as usize);
        nodes.truncate(MAX_NOTICE_NODES);
        for listener in listeners {
            self.send(listener, Body::Notice { failed: true, nodes: nodes.clone() });
        }
    }
}
