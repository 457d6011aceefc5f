use super::*;
use crate::{Move, MoveId};

const MOVE: MoveId = MoveId([7; 20]);

fn begin(map: &Topology, name: MoveId, ends: [u8; 2], slots: impl Into<SlotSet>) -> Change {
    let planned = Move { source: id(ends[0]), target: id(ends[1]), slots: slots.into() };
    Change::BeginMove { id: name, planned, seen_epoch: map.epoch() }
}

#[test]
fn a_move_changes_the_owner_only_when_it_is_finished() {
    let mut map = replicated();
    let beginning = begin(&map, MOVE, [1, 0], 10..=12);
    map.apply(&beginning).unwrap();
    for node in [0, 2] {
        assert_eq!(map.current_slots(id(node)), (0..=12).into());
        let routes = map.routes(id(node), &SlotSet::default(), |_| false);
        assert!(routes.holds_keys_of(10) && !routes.is_in_my_shard(10));
    }
    map.apply(&Change::FinishMove(MOVE)).unwrap();
    assert_eq!(map.shards()[&FIRST].slots, (0..=12).into());
    assert_eq!(map.current_slots(id(1)), (13..=19).into());
    for late in [beginning, Change::FinishMove(MOVE)] {
        assert_eq!(map.apply(&late), Err(Refusal::Stale));
    }
}

#[test]
fn only_a_master_moves_only_its_own_resting_slots_to_another() {
    let (mut map, other) = (replicated(), MoveId([8; 20]));
    map.apply(&begin(&map, MOVE, [0, 1], 0..=1)).unwrap();
    for (ends, slots, refusal) in [
        ([0, 1], 1..=2, Refusal::SlotMoving(1)),
        ([0, 1], 9..=10, Refusal::NotOwner(10)),
        ([0, 0], 5..=5, Refusal::MoveToSelf),
        ([2, 1], 5..=5, Refusal::NotMaster),
        ([1, 2], 15..=15, Refusal::NotMaster),
        ([0, 9], 5..=5, Refusal::UnknownNode(id(9))),
    ] {
        assert_eq!(map.apply(&begin(&map, other, ends, slots)), Err(refusal));
    }
}

#[test]
fn a_move_cannot_finish_after_an_abort_or_the_loss_of_a_master_or_slot() {
    for (ends, slot) in [([0, 1], 5), ([1, 0], 15)] {
        let mut map = replicated();
        let beginning = begin(&map, MOVE, ends, slot..=slot);
        map.apply(&beginning).unwrap();
        let endings = [
            Change::AbortMove(MOVE),
            promote(&map, 2),
            forget(&map, 1),
            remove(&map, ends[0], slot..=slot),
        ];
        for ending in endings {
            let mut ended = map.clone();
            ended.apply(&ending).unwrap();
            assert!(!ended.current_slots(id(ends[1])).contains(slot), "{ending:?}");
            for late in [&beginning, &Change::FinishMove(MOVE)] {
                assert_eq!(ended.apply(late), Err(Refusal::Stale), "{ending:?}");
            }
        }
        assert_eq!(map.recovered(id(0), &[id(0)].into(), 0).moves().count(), 0);
        map.apply(&set_in_sync(&map, &[2])).unwrap();
        assert_eq!(map.apply(&Change::FinishMove(MOVE)), Ok(()));
    }
}
