//! What nodes say to each other. The encoding is positional: only append variants.

use mortise_slot_map::NodeId;
use serde::{Deserialize, Serialize};

use crate::time::Micros;

/// No message that [`Gossip`](crate::Gossip) sends is longer than this in bincode.
pub const MAX_MESSAGE_BYTES: usize = 700;
pub(crate) const MAX_NOTICE_NODES: usize = 32;

/// One datagram's worth of gossip. It may be lost, delayed, reordered or repeated.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// The epoch of the slot map that the sender holds, never one that it only heard of.
    pub(crate) epoch: u64,
    pub(crate) body: Body,
}

/// A `stamp` is the requester's clock. Its echo proves that both directions work, and when.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Body {
    Ping {
        stamp: Micros,
    },
    Pong {
        stamp: Micros,
        wall_ms: u64,
    },
    /// Asks a witness to try `subject`.
    Probe {
        stamp: Micros,
        subject: NodeId,
    },
    /// Answers a probe at once, and again if `subject` then answers or refuses.
    Report {
        stamp: Micros,
        subject: NodeId,
        finding: Finding,
    },
    /// The sender's verdict on `nodes`, for the receiver to check.
    Notice {
        failed: bool,
        nodes: Vec<NodeId>,
    },
    /// Carries only the epoch.
    NewEpoch,
}

/// What one node has seen of another at first hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Finding {
    /// It answered a ping that was sent after the probe arrived.
    Reached,
    Undecided,
    /// It has missed several pings.
    Silent,
    /// Neither this node nor its witnesses have reached it for a whole timeout.
    Overdue,
    Refused,
}
