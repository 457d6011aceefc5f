//! How a slot map is written, in files and on the bus.
//!
//! The encoding does not describe itself, so later features travel as a list of [`Addition`]s. A
//! map that uses none has the same bytes as before there were any.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};

use crate::{
    ClusterId, Council, Listing, Move, MoveId, Node, NodeId, OpenSlot, Shard, ShardId, Topology,
    Users,
};

#[derive(Serialize, Deserialize)]
pub(super) struct Written {
    cluster: ClusterId,
    epoch: u64,
    freed_at: u64,
    founded_at: u64,
    nodes: BTreeMap<NodeId, Node>,
    shards: BTreeMap<ShardId, Shard>,
    leader: NodeId,
    voters: BTreeSet<NodeId>,
    learners: BTreeSet<NodeId>,
    tail: Tail,
}

/// The first two variants encode as a `bool` followed by the list.
#[derive(Serialize, Deserialize)]
enum Tail {
    Settled(VecDeque<NodeId>),
    Joint(VecDeque<NodeId>),
    Extended { joint: bool, forgotten: VecDeque<NodeId>, additions: Vec<Addition> },
}

/// A field of [`Topology`] that is written only if it is in use. Add variants at the end.
#[derive(Serialize, Deserialize)]
enum Addition {
    Moves(BTreeMap<MoveId, Move>),
    Listings(BTreeMap<NodeId, Listing>),
    OpenSlots(BTreeMap<u16, OpenSlot>),
    Users(Users),
    SingleShard,
}

impl From<Topology> for Written {
    fn from(map: Topology) -> Self {
        let mut additions = Vec::new();
        if !map.moves.is_empty() {
            additions.push(Addition::Moves(map.moves));
        }
        if !map.listings.is_empty() {
            additions.push(Addition::Listings(map.listings));
        }
        if !map.open_slots.is_empty() {
            additions.push(Addition::OpenSlots(map.open_slots));
        }
        if map.users.revision() > 0 {
            additions.push(Addition::Users(map.users));
        }
        if map.is_single_shard {
            additions.push(Addition::SingleShard);
        }
        let Topology { cluster, epoch, freed_at, founded_at, nodes, shards, forgotten, .. } = map;
        let Council { leader, voters, learners, joint } = map.council;
        let tail = match joint {
            _ if !additions.is_empty() => Tail::Extended { joint, forgotten, additions },
            true => Tail::Joint(forgotten),
            false => Tail::Settled(forgotten),
        };
        Self { cluster, epoch, freed_at, founded_at, nodes, shards, leader, voters, learners, tail }
    }
}

impl From<Written> for Topology {
    fn from(written: Written) -> Self {
        let (joint, forgotten, additions) = match written.tail {
            Tail::Settled(forgotten) => (false, forgotten, Vec::new()),
            Tail::Joint(forgotten) => (true, forgotten, Vec::new()),
            Tail::Extended { joint, forgotten, additions } => (joint, forgotten, additions),
        };
        let Written { leader, voters, learners, .. } = written;
        let mut map = Self {
            epoch: written.epoch,
            freed_at: written.freed_at,
            founded_at: written.founded_at,
            nodes: written.nodes,
            shards: written.shards,
            council: Council { leader, voters, learners, joint },
            forgotten,
            ..Self::empty(written.cluster)
        };
        for addition in additions {
            match addition {
                Addition::OpenSlots(mut open) => {
                    open.retain(|&slot, _| usize::from(slot) < crate::SLOT_COUNT);
                    map.open_slots = open;
                }
                Addition::SingleShard => map.is_single_shard = true,
                Addition::Moves(moves) => map.moves = moves,
                Addition::Listings(listings) => map.listings = listings,
                Addition::Users(users) => map.users = users,
            }
        }
        map
    }
}
