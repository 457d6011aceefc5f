mod moves;
mod open;

use std::net::SocketAddr;

use super::*;
use crate::{ClusterId, Route};

fn id(n: u8) -> NodeId {
    NodeId([n; 20])
}

fn address(n: u8) -> Address {
    let at = |base: u16| SocketAddr::from(([127, 0, 0, 1], base + u16::from(n)));
    Address { client: at(7000), bus: at(17000) }
}

fn lone(n: u8, slots: impl Into<SlotSet>) -> Topology {
    Topology::found(ClusterId([n; 16]), id(n), address(n), ShardId([n; 20]), slots.into())
}

fn join(map: &Topology, n: u8, slots: impl Into<SlotSet>) -> Change {
    Change::Join { newcomer: lone(n, slots).newcomer(id(n)).unwrap(), seen_epoch: map.epoch() }
}

fn add(map: &Topology, n: u8, slots: impl Into<SlotSet>) -> Change {
    Change::AddSlots { node: id(n), slots: slots.into(), seen_epoch: map.epoch() }
}

fn remove(map: &Topology, n: u8, slots: impl Into<SlotSet>) -> Change {
    Change::RemoveSlots { node: id(n), slots: slots.into(), seen_epoch: map.epoch() }
}

fn forget(map: &Topology, n: u8) -> Change {
    Change::Forget { seat: map.seat(id(n)).unwrap_or(Seat { number: 0, node: id(n) }) }
}

/// Node 0 owns slots 0-9, and node 1 owns 10-19.
fn pair() -> Topology {
    let mut map = lone(0, 0..=9);
    map.apply(&join(&map, 1, 10..=19)).unwrap();
    map
}

#[test]
fn a_newcomer_brings_its_slots_unless_one_is_taken() {
    let mut map = pair();
    assert_eq!(map.apply(&join(&map, 2, 19..=29)), Err(Refusal::SlotBusy(19)));
    assert_eq!(map, pair());
    map.apply(&join(&map, 2, 20..=29)).unwrap();

    let routes = map.routes(id(0), &(9..=10).into(), |node| node == id(2));
    assert_eq!(routes.route(8), &Route::Here);
    assert_eq!(routes.route(9), &Route::Down);
    assert_eq!(routes.route(10), &Route::Moved("127.0.0.1:7001".into()));
    assert_eq!(routes.route(20), &Route::Down);
    assert_eq!(routes.route(30), &Route::Unassigned);
}

#[test]
fn keys_in_a_released_slot_stay_current_until_another_shard_owns_it() {
    let mut map = pair();
    map.apply(&remove(&map, 0, 0..=1)).unwrap();
    assert_eq!(map.current_slots(id(0)), (0..=9).into());
    map.apply(&add(&map, 1, 0..=0)).unwrap();
    map.apply(&remove(&map, 1, 0..=0)).unwrap();
    assert_eq!(map.current_slots(id(0)), (1..=9).into());
}

#[test]
fn a_voter_stays_reachable_until_it_has_left_raft() {
    let mut map = pair();
    map.apply(&forget(&map, 0)).unwrap();
    assert!(map.nodes()[&id(0)].leaving && map.was_forgotten(id(0)));
    assert_eq!(map.assigned(), (10..=19).into());
    assert_eq!(map.apply(&forget(&map, 1)), Err(Refusal::LastNode));

    map.set_council(Council { leader: id(1), voters: [id(1)].into(), ..Council::default() });
    assert!(map.is_lone());
}

#[test]
fn a_node_that_returns_gets_a_new_seat() {
    let mut map = pair();
    let (old_seat, first_forget) = (map.seat(id(1)), forget(&map, 1));
    map.apply(&first_forget).unwrap();
    map.apply(&join(&map, 1, 10..=19)).unwrap();
    map.apply(&first_forget).unwrap();
    assert!(map.seat(id(1)) > old_seat && !map.was_forgotten(id(1)));
}

#[test]
fn only_a_lone_node_takes_a_config_epoch_and_only_once() {
    let set = |epoch| Change::SetConfigEpoch { node: id(0), epoch };
    let mut map = lone(0, 0..=9);
    map.apply(&add(&map, 0, 10..=10)).unwrap();
    assert_eq!(map.apply(&set(u64::MAX)), Err(Refusal::EpochTooLarge(u64::MAX)));
    map.apply(&set(7)).unwrap();
    assert_eq!((map.epoch(), map.shard_of(id(0)).unwrap().epoch), (7, 7));
    assert_eq!(map.apply(&set(8)), Err(Refusal::EpochAlreadySet));
    assert_eq!(pair().apply(&set(8)), Err(Refusal::NotLone));
}

#[test]
fn no_sequence_gives_a_slot_two_owners_and_late_copies_change_nothing() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut map, mut effective) = (pair(), Vec::new());
        for _ in 0..60 {
            let (n, first) = (rng.u8(..5), rng.u16(..30));
            let slots = first..=first + rng.u16(..4);
            let change = match rng.u8(..7) {
                0 | 1 => join(&map, n, slots),
                2 | 3 => add(&map, n, slots),
                4 | 5 => remove(&map, n, slots),
                _ => forget(&map, n),
            };
            let before = map.clone();
            let outcome = map.apply(&change);
            if map != before {
                assert!(outcome.is_ok() && map.epoch() > before.epoch(), "seed {seed}");
                assert_eq!(map.clone().apply(&change), Ok(()), "seed {seed}");
                effective.push(change);
            }
            let held = map.shards().values().map(|shard| shard.slots.len() + shard.released.len());
            let distinct = map
                .nodes()
                .keys()
                .fold(SlotSet::default(), |all, &node| all.union(&map.current_slots(node)));
            assert_eq!(held.sum::<usize>(), distinct.len(), "seed {seed}");
            if let Some(late) = rng.choice(&effective) {
                let mut replayed = map.clone();
                let outcome = replayed.apply(late);
                assert_eq!(replayed, map, "seed {seed}: {late:?} gave {outcome:?}");
            }
        }
    }
}

const FIRST: ShardId = ShardId([0; 20]);

fn replicate(map: &Topology, n: u8, shard: ShardId) -> Change {
    Change::Replicate { seat: map.seat(id(n)).unwrap(), shard, seen_epoch: map.epoch() }
}

fn set_in_sync(map: &Topology, nodes: &[u8]) -> Change {
    let in_sync = nodes.iter().copied().map(id).collect();
    Change::SetInSync { shard: FIRST, epoch: map.shards()[&FIRST].epoch, in_sync }
}

fn promote(map: &Topology, n: u8) -> Change {
    Change::Promote { shard: FIRST, epoch: map.shards()[&FIRST].epoch, node: id(n) }
}

/// [`pair`], with nodes 2 and 3 as in-sync replicas of node 0.
fn replicated() -> Topology {
    let mut map = pair();
    for n in [2, 3] {
        map.apply(&join(&map, n, SlotSet::default())).unwrap();
        map.apply(&replicate(&map, n, FIRST)).unwrap();
    }
    map.apply(&set_in_sync(&map, &[2, 3])).unwrap();
    map
}

#[test]
fn a_replica_redirects_its_shards_slots_and_cannot_change_them() {
    let mut map = replicated();
    let routes = map.routes(id(2), &SlotSet::default(), |_| false);
    assert!(routes.is_in_my_shard(9) && !routes.is_here(9) && !routes.is_in_my_shard(10));
    assert_eq!(map.apply(&add(&map, 2, 30..=30)), Err(Refusal::NotMaster));
    assert_eq!(map.apply(&remove(&map, 2, 0..=0)), Err(Refusal::NotMaster));
}

#[test]
fn any_change_to_a_shard_fences_the_proposals_made_before_it() {
    let map = replicated();
    for first in [
        set_in_sync(&map, &[2, 3]),
        promote(&map, 3),
        forget(&map, 3),
        replicate(&map, 3, ShardId([1; 20])),
    ] {
        let mut changed = map.clone();
        changed.apply(&first).unwrap();
        for late in [promote(&map, 2), set_in_sync(&map, &[])] {
            assert_eq!(changed.apply(&late), Err(Refusal::Stale), "{first:?}");
        }
        let keeps_set = matches!(first, Change::SetInSync { .. });
        assert_eq!(changed.shards()[&FIRST].in_sync.contains(&id(3)), keeps_set, "{first:?}");
    }
}

#[test]
fn only_a_replica_is_promoted_or_in_sync() {
    let mut map = replicated();
    for n in [0, 1, 9] {
        assert_eq!(map.apply(&promote(&map, n)), Err(Refusal::NotReplica(id(n))));
        assert_eq!(map.apply(&set_in_sync(&map, &[2, n])), Err(Refusal::NotReplica(id(n))));
    }
    map.apply(&promote(&map, 2)).unwrap();
    assert!(map.replicas(FIRST).eq([id(0), id(3)]) && map.shards()[&FIRST].in_sync.is_empty());
}

#[test]
fn a_master_abandons_neither_its_slots_nor_its_replicas() {
    let mut map = replicated();
    assert_eq!(map.apply(&replicate(&map, 1, FIRST)), Err(Refusal::NotEmpty));
    map.apply(&remove(&map, 0, 0..=9)).unwrap();
    for change in [forget(&map, 0), replicate(&map, 0, ShardId([1; 20]))] {
        assert_eq!(map.apply(&change), Err(Refusal::HasReplicas(id(0))));
    }
}

#[test]
fn a_late_copy_does_not_move_a_replica_back() {
    let mut map = replicated();
    let away = replicate(&map, 2, ShardId([1; 20]));
    map.apply(&away).unwrap();
    assert_eq!(map.apply(&away), Ok(()));
    map.apply(&replicate(&map, 2, FIRST)).unwrap();
    assert_eq!(map.apply(&away), Err(Refusal::Stale));
}
