use super::*;

const SLOT: u16 = 5;

fn shard(n: u8) -> ShardId {
    ShardId([n; 20])
}

fn open(map: &Topology, from: u8, to: u8) -> Change {
    Change::OpenSlot { slot: SLOT, source: shard(from), target: shard(to), seen_epoch: map.epoch() }
}

/// Slot 5 is open from node 0 to node 1, and node 2 has no slots.
fn opened() -> (Topology, u64) {
    let mut map = pair();
    map.apply(&join(&map, 2, SlotSet::default())).unwrap();
    map.apply(&open(&map, 0, 1)).unwrap();
    (map.clone(), map.epoch())
}

fn begin_move(map: &Topology) -> Change {
    let planned = Move { source: id(0), target: id(2), slots: (0..=9).into() };
    Change::BeginMove { id: MoveId([1; 20]), planned, seen_epoch: map.epoch() }
}

#[test]
fn an_open_slot_is_current_on_both_sides_and_wholly_here_on_neither() {
    let (map, _) = opened();
    let [source, target, other] =
        [0, 1, 2].map(|n| map.routes(id(n), &SlotSet::default(), |_| false));
    assert!(!source.is_here(SLOT) && !target.is_here(SLOT) && source.is_here(SLOT + 1));
    assert!(source.opening(SLOT).is_some_and(|open| open.is_source && open.peer == id(1)));
    assert!(target.opening(SLOT).is_some_and(|open| !open.is_source && open.peer == id(0)));
    assert_eq!(source.opening(SLOT).unwrap().route, Route::Moved("127.0.0.1:7001".into()));
    assert!(target.holds_keys_of(SLOT) && !other.holds_keys_of(SLOT) && !other.is_divided(SLOT));
    assert_eq!([0, 1, 2].map(|n| map.current_slots(id(n)).contains(SLOT)), [true, true, false]);
    assert_eq!(map.routes(id(0), &SlotSet::all(), |_| false).opening(SLOT), None);
}

#[test]
fn a_guard_takes_only_its_slot_off_the_hot_path_and_only_while_it_lasts() {
    let routes = opened().0.routes(id(0), &SlotSet::default(), |_| false);
    let guarded = routes.guarding([1, SLOT, 15].into());
    assert!(!guarded.is_here(1) && guarded.is_here(2));
    assert_eq!(guarded.guarding([].into()), routes);
}

#[test]
fn late_copies_neither_reopen_a_slot_nor_close_one_that_was_turned() {
    let opening = open(&pair(), 0, 1);
    let (mut map, turned_at) = opened();
    map.apply(&opening).unwrap();
    assert_eq!(map, opened().0);
    map.apply(&Change::TurnSlot { slot: SLOT, turned_at }).unwrap();
    assert_eq!(map.owner(SLOT), Some(shard(1)));
    assert_eq!(map.open_slot(SLOT).unwrap().opened_at, turned_at);
    for late in
        [Change::TurnSlot { slot: SLOT, turned_at }, Change::CloseSlot { slot: SLOT, turned_at }]
    {
        assert_eq!(map.apply(&late), Err(Refusal::Stale));
    }
    map.apply(&Change::CloseSlot { slot: SLOT, turned_at: map.epoch() }).unwrap();
    assert_eq!((map.owner(SLOT), map.open_slot(SLOT)), (Some(shard(0)), None));
    assert!(!map.current_slots(id(1)).contains(SLOT));
    assert_eq!(map.apply(&opening), Err(Refusal::Stale));
}

#[test]
fn an_open_slot_changes_hands_in_no_other_way() {
    let (mut map, _) = opened();
    for change in [open(&map, 0, 2), remove(&map, 0, 0..=9), begin_move(&map)] {
        assert_eq!(map.apply(&change), Err(Refusal::SlotOpen(SLOT)));
    }
    let mut moving = pair();
    moving.apply(&join(&moving, 2, SlotSet::default())).unwrap();
    let mut importing = moving.clone();
    moving.apply(&begin_move(&moving)).unwrap();
    assert_eq!(moving.apply(&open(&moving, 0, 1)), Err(Refusal::SlotMoving(SLOT)));

    importing.apply(&open(&importing, 0, 2)).unwrap();
    let (seat, seen_epoch) = (importing.seat(id(2)).unwrap(), importing.epoch());
    let replicate = Change::Replicate { seat, shard: shard(1), seen_epoch };
    assert_eq!(importing.apply(&replicate), Err(Refusal::NotEmpty));
}

#[test]
fn a_forgotten_shard_leaves_an_open_slot_to_the_other() {
    for (gone, heir) in [(0, 1), (1, 0)] {
        let (mut map, _) = opened();
        map.apply(&forget(&map, gone)).unwrap();
        assert_eq!((map.owner(SLOT), map.open_slot(SLOT)), (Some(shard(heir)), None));
    }
}
