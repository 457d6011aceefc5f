use std::collections::BTreeMap;

use mortise_gossip::{Health, PeerStatus};
use mortise_slot_map::{Address, Change, ClusterId, NodeId, ShardId, SlotSet, Topology};

use super::events::events;
use super::shard::Shard;
use crate::cluster::{ClusterView, LocalMap};

const FIRST: NodeId = NodeId([1; 20]);
const SECOND: NodeId = NodeId([2; 20]);
const SHARD: ShardId = ShardId(FIRST.0);

fn lone(id: NodeId, slots: SlotSet) -> Topology {
    let at = ([10, 0, 0, id.0[0]], 6379).into();
    Topology::found(ClusterId([0; 16]), id, Address { client: at, bus: at }, ShardId(id.0), slots)
}

fn seen(map: &Topology, failed: Option<NodeId>) -> Shard {
    let status = PeerStatus { health: Health::Failed, ..PeerStatus::default() };
    let peers = BTreeMap::from_iter(failed.map(|node| (node, status)));
    let map = LocalMap { me: SECOND, topology: map.clone().into() };
    let view = ClusterView { map, peers, voters_are_settled: true };
    Shard::in_view(&view, "cache".into(), false).unwrap()
}

#[test]
fn a_failover_is_told_as_a_sentinel_tells_it() {
    let mut map = lone(FIRST, SlotSet::all());
    let mut last = seen(&map, None);
    let mut news = |map: &Topology, failed| {
        let before = std::mem::replace(&mut last, seen(map, failed));
        let events = events(&before, &last).into_iter();
        events.map(|(channel, message)| format!("{channel} {message}")).collect::<Vec<_>>()
    };
    let newcomer = lone(SECOND, SlotSet::default()).newcomer(SECOND).unwrap();
    map.apply(&Change::Join { newcomer, seen_epoch: 0 }).unwrap();
    assert!(news(&map, None).is_empty());
    let (seat, seen_epoch) = (map.seat(SECOND).unwrap(), map.epoch());
    map.apply(&Change::Replicate { seat, shard: SHARD, seen_epoch }).unwrap();
    assert_eq!(
        news(&map, None),
        ["+slave slave 10.0.0.2:6379 10.0.0.2 6379 @ cache 10.0.0.1 6379"]
    );
    assert_eq!(news(&map, Some(FIRST)), ["+sdown master cache 10.0.0.1 6379"]);
    map.apply(&Change::Promote { shard: SHARD, epoch: map.epoch(), node: SECOND }).unwrap();
    let former = "slave 10.0.0.1:6379 10.0.0.1 6379 @ cache 10.0.0.2 6379";
    let switch = "+switch-master cache 10.0.0.1 6379 10.0.0.2 6379".into();
    assert_eq!(
        news(&map, Some(FIRST)),
        [switch, format!("+slave {former}"), format!("+sdown {former}")]
    );
    assert_eq!(news(&map, None), [format!("-sdown {former}")]);
}
