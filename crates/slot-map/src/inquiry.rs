//! What the masters of an open slot ask each other. Part of the bus's format: add variants at the end.

use serde::{Deserialize, Serialize};

use crate::ShardId;

/// It may be delivered late, or twice.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inquiry {
    pub slot: u16,
    /// The receiver first gets a map that is at least this new. For a slot that is open, this is
    /// when it was last turned.
    pub epoch: u64,
    pub topic: Topic,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Topic {
    /// Asks for nothing more.
    CatchUp,
    /// To the target to be: drop any stale keys, and open the slot.
    Open { source: ShardId },
    /// To the owner: have the slot opened, if it is empty.
    OpenIfEmpty { target: ShardId },
    /// To the source: close the slot in the target's favour, if you hold nothing in it.
    HandOver,
    /// To the target: close the slot in the source's favour, if you hold nothing in it.
    GiveUp,
    /// To the source: do you lack all of these keys, for good?
    Lacks(Vec<Vec<u8>>),
    /// To the target: the source holds nothing. Yes means that none of your keys is in doubt.
    Drained,
    /// To the target: issue the one ticket under which keys may come.
    Ticket,
    /// Revoke this ticket. Did keys come under it?
    Revoke { opened_at: u64, ticket: u64 },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Finding {
    Yes,
    No,
    /// Nothing is known. Ask again, by the latest map.
    Unknown,
    Ticket(u64),
    /// An error for the client.
    Failed(Vec<u8>),
}

impl From<bool> for Finding {
    fn from(is_so: bool) -> Self {
        if is_so { Self::Yes } else { Self::No }
    }
}
