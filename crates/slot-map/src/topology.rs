//! The slot map: which nodes form a cluster, how they group into shards, and who owns each slot.

mod format;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::{
    Listing, Move, MoveId, NodeId, OpenSlot, Opening, Route, Routes, SLOT_COUNT, SlotSet, Users,
};

/// Where a node's bus listens, counted from its client port.
pub const BUS_PORT_OFFSET: u16 = 10000;

/// Chosen at random by the node that founds a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterId(pub [u8; 16]);

/// Names a shard whichever node is its master.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ShardId(pub [u8; 20]);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub client: SocketAddr,
    pub bus: SocketAddr,
}

/// One stay of a node in a cluster. Raft knows a node by its seat, whose number is never given
/// out again, so a node that returns with an empty log is not taken for the voter that it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Seat {
    pub number: u64,
    pub node: NodeId,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub address: Address,
    pub shard: ShardId,
    pub seat_number: u64,
    /// Forgotten, but kept reachable until Raft has no more need of it.
    pub leaving: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// Rises with each change to this shard, once the cluster has a second node.
    pub epoch: u64,
    pub master: NodeId,
    pub slots: SlotSet,
    /// Slots that it gave up and nobody has owned since, so that its keys in them are current.
    pub released: SlotSet,
    /// The replicas that hold every write that the master has acknowledged.
    pub in_sync: BTreeSet<NodeId>,
}

impl Shard {
    pub(crate) fn new(epoch: u64, master: NodeId, slots: SlotSet) -> Self {
        Self { epoch, master, slots, released: SlotSet::default(), in_sync: BTreeSet::new() }
    }
}

/// The Raft group, as of the last committed entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Council {
    pub leader: NodeId,
    /// While the voters change, both the old and the new ones.
    pub voters: BTreeSet<NodeId>,
    pub learners: BTreeSet<NodeId>,
    /// The group is between two sets of voters.
    pub joint: bool,
}

/// One version of the slot map. Of two maps of a cluster, the one with the higher epoch is newer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "format::Written", into = "format::Written")]
pub struct Topology {
    pub(crate) cluster: ClusterId,
    pub(crate) epoch: u64,
    /// The last epoch at which a slot or a node id became free.
    pub(crate) freed_at: u64,
    pub(crate) founded_at: u64,
    pub(crate) nodes: BTreeMap<NodeId, Node>,
    pub(crate) shards: BTreeMap<ShardId, Shard>,
    pub(crate) council: Council,
    /// The latest nodes to be forgotten, oldest first.
    pub(crate) forgotten: VecDeque<NodeId>,
    pub(crate) moves: BTreeMap<MoveId, Move>,
    pub(crate) open_slots: BTreeMap<u16, OpenSlot>,
    pub(crate) listings: BTreeMap<NodeId, Listing>,
    pub(crate) users: Users,
    pub(crate) is_single_shard: bool,
}

impl Topology {
    /// A cluster of one, at epoch 0.
    pub fn found(
        cluster: ClusterId,
        founder: NodeId,
        address: Address,
        shard: ShardId,
        slots: SlotSet,
    ) -> Self {
        let node = Node { address, shard, seat_number: 0, leaving: false };
        Self {
            nodes: [(founder, node)].into(),
            shards: [(shard, Shard::new(0, founder, slots))].into(),
            council: Council { leader: founder, voters: [founder].into(), ..Council::default() },
            ..Self::empty(cluster)
        }
    }

    fn empty(cluster: ClusterId) -> Self {
        Self {
            cluster,
            epoch: 0,
            freed_at: 0,
            founded_at: 0,
            nodes: BTreeMap::new(),
            shards: BTreeMap::new(),
            council: Council::default(),
            forgotten: VecDeque::new(),
            moves: BTreeMap::new(),
            is_single_shard: false,
            open_slots: BTreeMap::new(),
            listings: BTreeMap::new(),
            users: Users::default(),
        }
    }

    pub fn cluster(&self) -> ClusterId {
        self.cluster
    }

    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Whether this is a newer map of the same cluster.
    pub fn supersedes(&self, other: &Self) -> bool {
        self.cluster == other.cluster && self.epoch > other.epoch
    }

    pub fn council(&self) -> &Council {
        &self.council
    }

    /// Every node, those that are leaving included.
    pub fn nodes(&self) -> &BTreeMap<NodeId, Node> {
        &self.nodes
    }

    /// The nodes that are not leaving.
    pub fn members(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.nodes.iter().filter(|(_, node)| !node.leaving).map(|(&id, node)| (id, node))
    }

    pub fn shards(&self) -> &BTreeMap<ShardId, Shard> {
        &self.shards
    }

    pub fn is_lone(&self) -> bool {
        self.nodes.len() == 1
    }

    pub fn seat(&self, node: NodeId) -> Option<Seat> {
        Some(Seat { number: self.nodes.get(&node)?.seat_number, node })
    }

    pub fn shard_of(&self, node: NodeId) -> Option<&Shard> {
        self.shards.get(&self.nodes.get(&node)?.shard)
    }

    pub fn is_master(&self, node: NodeId) -> bool {
        self.shard_of(node).is_some_and(|shard| shard.master == node)
    }

    /// The members of `shard` other than its master, in sync or not.
    pub fn replicas(&self, shard: ShardId) -> impl Iterator<Item = NodeId> {
        let members = self.members().filter(move |(_, node)| node.shard == shard);
        members.map(|(id, _)| id).filter(|&id| !self.is_master(id))
    }

    pub fn was_forgotten(&self, node: NodeId) -> bool {
        self.forgotten.contains(&node)
    }

    /// The slots that have an owner.
    pub fn assigned(&self) -> SlotSet {
        self.shards.values().flat_map(|shard| shard.slots.ranges()).collect()
    }

    /// The slots in which `node`'s keys are current. Any others that it holds are stale.
    pub fn current_slots(&self, node: NodeId) -> SlotSet {
        let own = self.shard_of(node).map(|shard| shard.slots.union(&shard.released));
        let open = self.open_slots_of(node).map(|(slot, _)| slot..=slot).collect();
        own.unwrap_or_default().union(&self.incoming_slots(node)).union(&open)
    }

    /// Where `me` sends each slot. It does not serve the `withheld` ones even if they are its own.
    pub fn routes(
        &self,
        me: NodeId,
        withheld: &SlotSet,
        has_failed: impl Fn(NodeId) -> bool,
    ) -> Routes {
        let route_to = |master| match self.endpoint(me, master) {
            Some(_) if master == me => Route::Here,
            Some(at) if !has_failed(master) => Route::Moved(at.host_and_port(false).into()),
            _ => Route::Down,
        };
        let opening = |slot, open: &OpenSlot| {
            let own = self.led_by(me).ok().filter(|_| !withheld.contains(slot))?;
            let peer = self.shards.get(&open.peer_of(own)?)?.master;
            let (is_source, OpenSlot { opened_at, turned_at, .. }) = (own == open.source, *open);
            Some(Opening { is_source, opened_at, turned_at, peer, route: route_to(peer) })
        };
        let mut routes = vec![Route::Unassigned; SLOT_COUNT];
        for shard in self.shards.values() {
            let route = route_to(shard.master);
            shard.slots.iter().for_each(|slot| routes[usize::from(slot)] = route.clone());
        }
        let own = self.shard_of(me).map(|shard| shard.slots.without(withheld));
        Routes::from_fn(|slot| match &routes[usize::from(slot)] {
            Route::Here if withheld.contains(slot) => Route::Down,
            route => route.clone(),
        })
        .with_single_shard(self.is_single_shard)
        .with_my_shard(&own.unwrap_or_default())
        .with_open_slots(self.open_slots_of(me).map(|(slot, open)| (slot, opening(slot, open))))
        .with_tls_ports(self.listings.keys().filter_map(|&node| self.endpoint(me, node)))
        .with_incoming(self.incoming_slots(me))
    }
}

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Display for ShardId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}
