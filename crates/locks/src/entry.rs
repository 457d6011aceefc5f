//! What the Raft log holds. These types are part of its format: add variants at the end.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::whole;

pub type Bytes = Arc<[u8]>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Entry {
    /// Starts a reign, in which only the proposer's stamps count. A keyspace that has never granted
    /// a lock starts its tokens above `token_floor`.
    TakeClock {
        token_floor: u64,
    },
    Timed(Stamp, Action),
}

/// A reading of the lock clock.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stamp {
    pub reign: u64,
    pub now_us: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// Gives an origin a new life, and forgets the waiters and mail of its last.
    Open {
        origin: u64,
    },
    Run(Arc<Batch>),
    /// Ends the grants that have not been renewed since, and drops the waiters of silent origins.
    /// With neither, it only records the time.
    Lapse {
        renewals: Vec<Renewal>,
        silent: Vec<u64>,
    },
}

/// One life of an origin, and how many of its notices it has received.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub origin: u64,
    pub life: u64,
    pub heard: u64,
}

/// Requests with their tickets, which rise. One below the origin's highest so far is skipped.
#[derive(Debug, Serialize, Deserialize)]
pub struct Batch {
    pub caller: Caller,
    pub ops: Vec<(u64, Op)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Op {
    Acquire {
        #[serde(with = "whole")]
        name: Bytes,
        claim: Claim,
        wait_ms: u32,
    },
    Extend {
        #[serde(with = "whole")]
        name: Bytes,
        #[serde(with = "whole")]
        owner: Bytes,
        token: u64,
        ttl_ms: u32,
    },
    Release {
        #[serde(with = "whole")]
        name: Bytes,
        #[serde(with = "whole")]
        owner: Bytes,
        token: u64,
        #[serde(with = "whole")]
        hold: Bytes,
    },
    Break {
        #[serde(with = "whole")]
        name: Bytes,
        token: u64,
    },
    /// Takes a waiter out of its queue, if it is still there. It has no outcome of its own.
    Withdraw { ticket: u64 },
    /// Makes later tokens higher than `token`. With `waits`, nothing is granted for the longest
    /// lease, since the locks of another cluster may still be held.
    Advance { token: u64, waits: bool },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    #[serde(with = "whole")]
    pub owner: Bytes,
    #[serde(with = "whole")]
    pub hold: Bytes,
    pub mode: Mode,
    pub ttl_ms: u32,
}

/// Only claims of one mode hold a lock together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    #[default]
    Exclusive,
    Shared,
    Permits(u32),
}

/// A grant's lease as one renewal left it. Any renewal that lengthens it gives another end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Renewal {
    #[serde(with = "whole")]
    pub name: Bytes,
    pub token: u64,
    pub ends_us: u64,
}

/// About what a request or an entry takes in memory, besides its words.
const OVERHEAD_BYTES: usize = 128;

impl Op {
    /// About how much memory it takes.
    pub fn weight(&self) -> usize {
        OVERHEAD_BYTES
            + match self {
                Self::Acquire { name, claim, .. } => claim.bytes(name),
                Self::Extend { name, owner, .. } => name.len() + owner.len(),
                Self::Release { name, owner, hold, .. } => name.len() + owner.len() + hold.len(),
                Self::Break { name, .. } => name.len(),
                Self::Withdraw { .. } | Self::Advance { .. } => 0,
            }
    }
}

impl Entry {
    /// About how much memory it takes.
    pub fn weight(&self) -> usize {
        OVERHEAD_BYTES
            + match self {
                Self::Timed(_, Action::Run(batch)) => {
                    batch.ops.iter().map(|(_, op)| op.weight()).sum()
                }
                Self::Timed(_, Action::Lapse { renewals, .. }) => {
                    renewals.iter().map(|renewal| OVERHEAD_BYTES + renewal.name.len()).sum()
                }
                Self::Timed(_, Action::Open { .. }) | Self::TakeClock { .. } => 0,
            }
    }
}

impl Claim {
    pub(crate) fn bytes(&self, name: &[u8]) -> usize {
        name.len() + self.owner.len() + self.hold.len()
    }
}
