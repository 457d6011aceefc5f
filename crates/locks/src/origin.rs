//! What the keyspace remembers of each node that brings it requests.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::{Bytes, limits};

/// Part of the snapshot's format: add variants at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Granted(u64),
    NotGranted,
    Done,
    /// There is no such grant or hold.
    Gone,
    Denied(Denial),
}

/// Why an acquisition changed nothing. Part of the snapshot's format: add variants at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Denial {
    #[error("LOCKMODE The owner already holds this lock in another mode")]
    OtherMode,
    #[error("CLUSTERDOWN No lock is granted for {0} ms more after a recovery; nothing was changed")]
    Recovering(u64),
    #[error(
        "LOCKLIMIT A cluster has room for {} holds and waiters, with {} MiB of names",
        limits::CLAIMS,
        limits::CLAIM_BYTES >> 20
    )]
    Full,
    #[error(
        "LOCKLIMIT A lock has at most {} waiters, and a cluster {}",
        limits::WAITERS_PER_LOCK,
        limits::WAITERS
    )]
    TooManyWaiters,
    #[error("LOCKLIMIT A grant has at most {} holds", limits::HOLDS_PER_GRANT)]
    TooManyHolds,
}

/// A run of an origin's notices: tickets with their outcomes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mail {
    /// How many came before these.
    pub first: u64,
    pub notices: Vec<(u64, Outcome)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub life: u64,
    pub next_ticket: u64,
    /// The lock that each of its waiters is queued for, by ticket.
    pub waiting: BTreeMap<u64, Bytes>,
    /// How many notices it has confirmed.
    heard: u64,
    unconfirmed: VecDeque<(u64, Outcome)>,
}

impl Origin {
    pub fn new(life: u64) -> Self {
        Self { life, ..Self::default() }
    }

    pub fn notify(&mut self, ticket: u64, outcome: Outcome) {
        self.waiting.remove(&ticket);
        self.unconfirmed.push_back((ticket, outcome));
    }

    pub fn confirm(&mut self, heard: u64) {
        let count = self.known_to(heard);
        self.unconfirmed.drain(..count);
        self.heard += count as u64;
    }

    pub fn mail(&self, heard: u64) -> Mail {
        let known = self.known_to(heard);
        let notices = self.unconfirmed.range(known..).copied().collect();
        Mail { first: self.heard + known as u64, notices }
    }

    /// How many of the unconfirmed notices are among the first `heard`.
    fn known_to(&self, heard: u64) -> usize {
        heard.saturating_sub(self.heard).min(self.unconfirmed.len() as u64) as usize
    }
}
