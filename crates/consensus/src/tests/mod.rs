mod group;
mod storage;

use std::collections::BTreeSet;
use std::net::SocketAddr;

use mortise_slot_map::{Address, Change, ClusterId, NodeId, Seat, ShardId, SlotSet, Topology};

const CLUSTER: ClusterId = ClusterId([0xcc; 16]);

pub(crate) fn seat(n: u8) -> Seat {
    Seat { number: n.into(), node: NodeId([n; 20]) }
}

pub(crate) fn seats(numbers: &[u8]) -> BTreeSet<Seat> {
    numbers.iter().copied().map(seat).collect()
}

fn first_map() -> Topology {
    let at = |port| SocketAddr::from(([127, 0, 0, 1], port));
    let address = Address { client: at(7000), bus: at(17000) };
    Topology::found(CLUSTER, seat(0).node, address, ShardId([0xdd; 20]), SlotSet::default())
}

fn add_slot(slot: u16) -> Change {
    Change::AddSlots { node: seat(0).node, slots: (slot..=slot).into(), seen_epoch: 0 }
}
