//! What a replica and its master say to each other. Add enum variants at the end.

use std::ops::Range;
use std::time::Duration;

use mortise_slot_map::ShardId;
use serde::{Deserialize, Serialize};

use crate::{Lineage, Position};

/// What a node holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    pub lineage: Lineage,
    pub end: u64,
    /// Its keys show the stream up to here, so it cannot be cut back any further.
    pub applied: u64,
    /// It still has everything that it ever acknowledged.
    pub intact: bool,
}

impl Standing {
    pub fn position(&self, shard: ShardId) -> Option<Position> {
        self.lineage.position(shard, self.end)
    }

    /// Where this replica can go on from, if a master with that `lineage` and `backlog` need not
    /// send a full copy.
    pub fn resume_point(&self, lineage: &Lineage, backlog: Range<u64>) -> Option<u64> {
        let common = lineage.common_prefix(backlog.end, &self.lineage, self.end)?;
        (common >= self.applied && common >= backlog.start).then_some(common)
    }
}

/// Opens a link.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Psync {
    pub shard: ShardId,
    pub standing: Standing,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {
    /// Drop whatever follows `offset`; the stream goes on from there. `end` is where it ends now.
    Continue { offset: u64, end: u64, lineage: Lineage },
    /// A snapshot will come.
    FullSync,
    /// Ask again.
    Busy,
    /// The master has yet to load its data, or its disk hangs, so a replica may as well take over.
    Loading,
    /// The asker has the most advanced stream, and may take over from the shard's `epoch`.
    Yield { epoch: u64 },
    /// The node that was asked is a replica too.
    Sibling(Standing),
}

/// From the master, on an open link. A `length` counts raw bytes that follow the message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Order {
    /// Whole batches, in order.
    Stream {
        length: u64,
        committed: u64,
    },
    /// Asks for a lease, and for an fsync if the replica's log is not synced through `sync_through`.
    Ping {
        sent_at: Duration,
        committed: u64,
        sync_through: u64,
    },
    /// The snapshot's pieces and the stream from `offset` on will come interleaved.
    SnapshotStart {
        offset: u64,
        /// Only keeps the message's bytes: the snapshot's header has it too.
        lineage: Lineage,
    },
    Snapshot {
        length: u64,
    },
    SnapshotEnd,
    /// The master has stopped, with everything acknowledged, and gives up its lease.
    Yield {
        epoch: u64,
    },
}

/// From the replica. Its offsets are zero until it has a copy of the master's data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ack {
    /// Handed to its log, or fsynced if its settings ask for that.
    pub logged: u64,
    pub fsynced: u64,
    pub applied: u64,
    /// The `sent_at` of the last ping, from which the lease that it grants runs.
    pub leased_from: Option<Duration>,
    pub intact: bool,
    pub wants_handover: bool,
}
