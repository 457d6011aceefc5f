//! What our Raft group is made of.

use std::fmt;

use mortise_slot_map::{Change, NodeId, Refusal, Topology};
use openraft::type_config::alias;
use openraft_rt::deterministic_rng::DeterministicRng;
use serde::{Deserialize, Serialize};

/// Tokio, with election timeouts drawn from a seed.
pub(crate) type Runtime = DeterministicRng<openraft::TokioRuntime>;

openraft::declare_raft_types!(
    /// Raft's id for a node is the number of its seat.
    pub(crate) Types:
        D = Command,
        R = Applied,
        NodeId = u64,
        Node = NodeId,
        AsyncRuntime = Runtime,
);

pub(crate) type Entry = alias::EntryOf<Types>;
pub(crate) type LogId = alias::LogIdOf<Types>;
pub(crate) type Vote = alias::VoteOf<Types>;
pub(crate) type StoredMembership = alias::StoredMembershipOf<Types>;
pub(crate) type SnapshotMeta = alias::SnapshotMetaOf<Types>;
pub(crate) type Snapshot = alias::SnapshotOf<Types, crate::snapshot::Contents>;
pub(crate) type Raft = openraft::Raft<Types, crate::machine::Machine>;

/// Part of the log's format: add variants at the end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Sets the first slot map.
    Found(Box<Topology>),
    Change(Change),
    Lock(mortise_locks::Entry),
}

/// What the proposer of an entry learns.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Applied {
    Change(Result<(), Refusal>),
    Lock(Result<u64, mortise_locks::Rejected>),
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
