//! What a node does on its timer.

use mortise_slot_map::NodeId;

use super::{Gossip, RING_WATCHED};
use crate::message::{Body, Finding, MAX_NOTICE_NODES};
use crate::peers::Health;
use crate::time::{Micros, Now};

// These bound the traffic when many nodes fail at once.
const EAGER_RETRIES_PER_ROUND: usize = 16;
const SLOW_RETRIES_PER_ROUND: usize = 1;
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

    /// The peers to try again in this round. Those that have waited longest go first.
    fn due_retries(&self) -> Vec<NodeId> {
        let mut waiting: Vec<_> = self.inquiries.iter().collect();
        waiting.sort_by_key(|(_, inquiry)| inquiry.retried_at);
        let (mut due, mut eager, mut slow) = (Vec::new(), Vec::new(), Vec::new());
        for (&peer, inquiry) in waiting {
            let unsettled = !self.is(peer, Health::Failed);
            if unsettled && self.close.contains(&peer) {
                due.push(peer);
            } else if unsettled && inquiry.is_eager() {
                eager.push(peer);
            } else if self.clock.awake >= inquiry.retried_at + self.timing.timeout {
                slow.push(peer);
            }
        }
        due.extend(eager.into_iter().take(EAGER_RETRIES_PER_ROUND));
        due.extend(slow.into_iter().take(SLOW_RETRIES_PER_ROUND));
        due
    }

    /// Brings in witnesses well before the timeout, so that the verdict need not wait for them.
    fn pursue(&mut self, peer: NodeId) {
        let Some(inquiry) = self.inquiries.get_mut(&peer) else { return };
        inquiry.retried_at = self.clock.awake;
        if inquiry.finding(self.clock.awake, self.timing) != Finding::Undecided {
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
