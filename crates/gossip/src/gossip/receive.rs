//! One handler for each kind of message.

use std::time::Duration;

use mortise_slot_map::NodeId;

use super::{Action, Gossip};
use crate::inquiry::Inquiry;
use crate::message::{Body, Finding, MAX_NOTICE_NODES, Message};
use crate::peers::Health;
use crate::time::{Micros, Now};

/// Past this the oldest is dropped. Its sender asks again.
pub(super) const MAX_PENDING_PROBES: usize = 64;

pub(super) struct PendingProbe {
    asker: NodeId,
    subject: NodeId,
    stamp: Micros,
    received_at: Micros,
}

impl Gossip {
    /// Handles a message. `from` must be the node that the bus connection identified.
    pub fn receive(&mut self, now: Now, from: NodeId, message: Message) {
        self.advance(now);
        if message.epoch > self.epoch {
            self.actions.push(Action::NewerEpoch { epoch: message.epoch, holder: from });
        }
        let is_ping = matches!(message.body, Body::Ping { .. });
        match message.body {
            // Strangers get an answer too: they may have joined in a map that we still lack.
            Body::Ping { stamp } => self.send(from, Body::Pong { stamp, wall_ms: now.wall_ms }),
            _ if self.peers.get(from).is_none() => {}
            Body::Pong { stamp, wall_ms } => self.on_pong(from, stamp, wall_ms),
            Body::Probe { stamp, subject } => self.on_probe(from, stamp, subject),
            Body::Report { stamp, subject, finding } => {
                self.on_report(from, stamp, subject, finding);
            }
            Body::Notice { failed, nodes } => {
                for subject in nodes.into_iter().take(MAX_NOTICE_NODES) {
                    self.on_notice(from, subject, failed);
                }
            }
            Body::NewEpoch => {}
        }
        // A node that speaks may be back, but only an answer shows that it also hears.
        // One that has restarted is asked at once, or its replica could still replace it.
        let rested = |at| self.clock.awake >= at + self.timing.round();
        let is_due = |inquiry: &Inquiry| rested(inquiry.pinged_at) || is_ping && inquiry.refused;
        if self.inquiries.get(&from).is_some_and(is_due) {
            self.ping(from);
        }
    }

    /// The age of an echoed stamp, unless it is from the future or too old to prove anything.
    fn age(&self, stamp: Micros) -> Option<Micros> {
        self.clock.awake.checked_sub(stamp).filter(|age| *age < self.timing.timeout)
    }

    fn on_pong(&mut self, from: NodeId, stamp: Micros, wall_ms: u64) {
        let Some(round_trip) = self.age(stamp) else { return };
        if stamp >= self.clock.resumed_at
            && let Some(status) = self.peers.get_mut(from)
        {
            let midway_ms = self.clock.reading.wall_ms.saturating_sub(round_trip / 2000);
            status.clock_skew_ms = wall_ms.checked_signed_diff(midway_ms);
            status.round_trip = Some(Duration::from_micros(round_trip));
        }
        self.on_answer(from, stamp);
    }

    fn on_answer(&mut self, from: NodeId, stamp: Micros) {
        let Some(status) = self.peers.get_mut(from) else { return };
        status.pong_received_ms = self.clock.reading.wall_ms;
        if self.inquiries.get(&from).is_some_and(|inquiry| stamp >= inquiry.opened_at) {
            status.ping_sent_ms = 0;
            self.inquiries.remove(&from);
            self.set_health(from, Health::Healthy);
        }
        self.answer_probes(from, stamp, Finding::Reached);
        let previous = std::mem::replace(&mut self.last_answer_at, self.clock.awake);
        if self.clock.awake >= previous + self.timing.timeout {
            self.start_afresh();
        }
    }

    fn on_probe(&mut self, asker: NodeId, stamp: Micros, subject: NodeId) {
        let now = self.clock.awake;
        self.ping(subject);
        let finding = match self.inquiries.get(&subject) {
            Some(inquiry) if inquiry.refused || !self.cut_off => inquiry.finding(now, self.timing),
            _ => Finding::Undecided,
        };
        self.send(asker, Body::Report { stamp, subject, finding });
        self.probes.retain(|probe| now < probe.received_at + self.timing.timeout);
        if self.probes.len() == MAX_PENDING_PROBES {
            self.probes.remove(0);
        }
        self.probes.push(PendingProbe { asker, subject, stamp, received_at: now });
    }

    /// Passes on the outcome of an attempt to reach `subject` to those who had asked before it.
    pub(super) fn answer_probes(&mut self, subject: NodeId, tried_at: Micros, finding: Finding) {
        let settled =
            |probe: &mut PendingProbe| probe.subject == subject && probe.received_at <= tried_at;
        for probe in self.probes.extract_if(.., settled).collect::<Vec<_>>() {
            self.send(probe.asker, Body::Report { stamp: probe.stamp, subject, finding });
        }
    }

    fn on_report(&mut self, witness: NodeId, stamp: Micros, subject: NodeId, finding: Finding) {
        if self.age(stamp).is_none() {
            return;
        }
        self.on_answer(witness, stamp);
        let Some(inquiry) = self.inquiries.get_mut(&subject) else { return };
        let reached = finding == Finding::Reached;
        if stamp < inquiry.opened_at || (stamp < self.clock.resumed_at && !reached) {
            return;
        }
        inquiry.record(witness, stamp, finding);
        if reached {
            self.withdraw_verdict(subject);
        }
        self.judge(subject);
    }

    fn on_notice(&mut self, from: NodeId, subject: NodeId, failed: bool) {
        let Some(status) = self.peers.get(subject) else { return };
        let claimed = if failed { Health::Failed } else { Health::Healthy };
        if status.health != claimed && subject != from {
            self.ping(subject);
            self.probe(from, subject);
        }
    }
}
