//! The evidence about a peer that owes this node an answer, and the rule that weighs it.

use std::time::Duration;

use mortise_slot_map::NodeId;

use crate::message::Finding;
use crate::peers::Health;
use crate::time::{Micros, Timing};

pub(crate) const WITNESSES: usize = 3;
/// Time alone proves nothing when a busy node has had no turn to try again.
const MIN_ATTEMPTS: u32 = 3;
/// An inquiry that this many pings have not settled goes on at a slow rate.
const EAGER_PINGS: u32 = 30;

struct Testimony {
    witness: NodeId,
    asked_at: Micros,
    finding: Finding,
}

/// What is held against a peer, for people to read.
pub struct Evidence {
    pub silent_for: Duration,
    pub is_refusing: bool,
    /// What each said of it last.
    pub witnesses: Vec<(NodeId, &'static str)>,
}

/// Opens with the first request to a peer and closes with its answer.
pub(crate) struct Inquiry {
    pub opened_at: Micros,
    pub retried_at: Micros,
    pub pinged_at: Micros,
    pub refused: bool,
    pings: u32,
    /// When a witness last reached the peer.
    vouched_at: Option<Micros>,
    polls_since_vouched: u32,
    polled_at: Micros,
    testimonies: Vec<Testimony>,
}

impl Inquiry {
    pub fn new(now: Micros) -> Self {
        Self {
            opened_at: now,
            retried_at: now,
            pinged_at: now,
            refused: false,
            pings: 0,
            vouched_at: None,
            polls_since_vouched: 0,
            polled_at: now,
            testimonies: Vec::new(),
        }
    }

    pub fn note_ping(&mut self, now: Micros) {
        self.pinged_at = now;
        self.pings = self.pings.saturating_add(1);
    }

    pub fn is_eager(&self) -> bool {
        self.pings < EAGER_PINGS
    }

    /// Starts a poll of witnesses, and returns those who answered the previous one.
    pub fn begin_poll(&mut self, now: Micros) -> Vec<NodeId> {
        let previous = std::mem::replace(&mut self.polled_at, now);
        self.polls_since_vouched = self.polls_since_vouched.saturating_add(1);
        let answered = self.testimonies.iter().filter(|given| given.asked_at >= previous);
        answered.map(|given| given.witness).collect()
    }

    pub fn record(&mut self, witness: NodeId, asked_at: Micros, finding: Finding) {
        if finding == Finding::Reached {
            self.vouched_at = self.vouched_at.max(Some(asked_at));
            self.polls_since_vouched = 0;
        }
        // The report that says "undecided" can be overtaken by the one that follows it.
        let superseded = |given: &Testimony| {
            given.witness == witness
                && (given.asked_at > asked_at
                    || given.asked_at == asked_at && finding == Finding::Undecided)
        };
        if self.testimonies.iter().any(superseded) {
            return;
        }
        self.testimonies.retain(|given| given.witness != witness);
        if self.testimonies.len() == WITNESSES {
            self.testimonies.remove(0);
        }
        self.testimonies.push(Testimony { witness, asked_at, finding });
    }

    pub fn evidence(&self, now: Micros) -> Evidence {
        let describe = |given: &Testimony| match given.finding {
            Finding::Reached => (given.witness, "reached"),
            Finding::Undecided => (given.witness, "undecided"),
            Finding::Silent | Finding::Overdue => (given.witness, "silent"),
            Finding::Refused => (given.witness, "refused"),
        };
        Evidence {
            silent_for: Duration::from_micros(now.saturating_sub(self.opened_at)),
            is_refusing: self.refused,
            witnesses: self.testimonies.iter().map(describe).collect(),
        }
    }

    pub fn forget_testimonies(&mut self) {
        self.testimonies.clear();
    }

    /// When the peer will have gone a whole timeout with nobody reaching it.
    pub fn overdue_at(&self, timing: Timing) -> Micros {
        self.vouched_at.unwrap_or(self.opened_at) + timing.timeout
    }

    pub fn finding(&self, now: Micros, timing: Timing) -> Finding {
        if self.refused {
            Finding::Refused
        } else if self.pings < MIN_ATTEMPTS || now < self.opened_at + timing.doubt() {
            Finding::Undecided
        } else if self.is_overdue(now, timing) {
            Finding::Overdue
        } else {
            Finding::Silent
        }
    }

    fn is_overdue(&self, now: Micros, timing: Timing) -> bool {
        now >= self.overdue_at(timing) && self.polls_since_vouched >= MIN_ATTEMPTS
    }

    /// `cut_off` says that most of the cluster is silent, so that silence proves nothing.
    pub fn verdict(&self, now: Micros, timing: Timing, cut_off: bool) -> Health {
        let own = self.finding(now, timing);
        if own == Finding::Undecided {
            return Health::Healthy;
        }
        let vouched_within = |span| self.vouched_at.is_some_and(|at| now < at + span);
        let silence_counts = !cut_off && !vouched_within(timing.timeout);
        let corroborates = |given: &Testimony| match given.finding {
            _ if now >= given.asked_at + timing.testimony_life() => false,
            Finding::Reached | Finding::Undecided => false,
            Finding::Refused if self.refused => !vouched_within(timing.doubt()),
            Finding::Overdue => silence_counts,
            Finding::Silent | Finding::Refused => silence_counts && self.is_overdue(now, timing),
        };
        if self.testimonies.iter().any(corroborates) {
            Health::Failed
        } else if self.refused || now >= self.opened_at + timing.timeout {
            Health::Suspected
        } else {
            Health::Healthy
        }
    }
}
