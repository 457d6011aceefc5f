use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

const START: Position = Position { last_id: Id::ZERO, entries_read: None };

fn contents(entry: StreamEntry) -> (Id, Pairs) {
    let mut pairs = Pairs::new();
    entry.for_each_field(|name, value| pairs.push((name.into(), value.into())));
    assert_eq!(pairs.len(), entry.field_count());
    (entry.id, pairs)
}

fn append(entries: &mut Entries, id: Id, pairs: &Pairs, node_entries: usize) {
    entries.append(id, pairs.iter().map(|(name, value)| (&name[..], &value[..])), node_entries);
}

fn filled(count: u64, value: &[u8]) -> Stream {
    let mut stream = Stream::EMPTY;
    for n in 0..count {
        let id = Id::new(1_700_000_000_000 + n / 10, n % 10);
        stream.entries.append(id, [(&b"field"[..], value)].into_iter(), 100);
    }
    stream
}

fn word(rng: &mut Rng) -> Vec<u8> {
    let odd = ["", "0", "00", "-1", "01", "1x", "999999999999999999", "9999999999999999999"];
    match rng.u8(..100) {
        0 => vec![b'w'; rng.usize(..70_000) >> rng.u8(..4)],
        1..20 => rng.choice(odd).unwrap().into(),
        20..50 => (rng.u64(..) >> rng.u8(..64)).to_string().into(),
        _ => vec![rng.u8(..); rng.usize(..150)],
    }
}

fn pairs(rng: &mut Rng) -> Pairs {
    let usual: [&[u8]; 3] = [b"a", b"17", b"c"];
    let count = if rng.u8(..5) == 0 { rng.usize(1..=3) } else { 2 };
    let pair =
        |name: &&[u8]| (if rng.u8(..20) == 0 { word(rng) } else { name.to_vec() }, word(rng));
    usual[..count].iter().map(pair).collect()
}

fn later_id(last: Id, rng: &mut Rng) -> Id {
    match rng.u8(..4) {
        0 => {
            Id::new(last.ms + 1 + (rng.u64(..1 << 50) >> rng.u8(..50)), rng.u64(..) >> rng.u8(..64))
        }
        _ => last.next().unwrap(),
    }
}

#[test]
fn entries_agree_with_a_plain_list_and_leave_their_copies_alone() {
    for (seed, node_entries) in [(1, 1), (2, 5), (3, 100), (4, usize::MAX)] {
        let rng = &mut Rng::with_seed(seed);
        let (mut stream, mut model, mut copies) =
            (Stream::EMPTY, Vec::<(Id, Pairs)>::new(), vec![]);
        let entries = &mut stream.entries;
        let mut used = vec![Id::ZERO, Id::MAX];
        for step in 0..2500 {
            let [a, b] =
                [(); 2].map(|()| used[used.len() - 1 - (rng.usize(..used.len()) >> rng.u8(..6))]);
            match rng.u8(..100) {
                0..55 => {
                    let (id, pairs) = (later_id(entries.last_id, rng), pairs(rng));
                    append(entries, id, &pairs, node_entries);
                    model.push((id, pairs));
                    used.push(id);
                }
                55..80 => {
                    let place = model.iter().position(|(id, _)| *id == a);
                    assert_eq!(entries.get(a).map(contents), place.map(|at| model.remove(at)));
                    assert_eq!(entries.delete(a), place.is_some());
                }
                80 => {
                    let kept = model.len().saturating_sub(rng.usize(..20));
                    let below = model.partition_point(|(id, _)| *id < a);
                    assert_eq!(entries.excess(Keep::From(a)), below);
                    assert!(entries.excess_in_nodes(Keep::From(a), usize::MAX) <= below);
                    entries.remove_oldest(entries.excess(Keep::Newest(kept)));
                    model.drain(..model.len() - kept);
                }
                81 if step % 4 == 0 => copies.push((entries.clone(), model.clone())),
                _ => {
                    let limit = rng.usize(1..60);
                    let within = || model.iter().filter(|(id, _)| (a..=b).contains(id)).cloned();
                    assert_eq!(entries.range(a, b, limit).len(), within().take(limit).count());
                    assert!(entries.range(a, b, limit).map(contents).eq(within().take(limit)));
                    assert!(
                        entries
                            .range_back(a, b)
                            .map(contents)
                            .take(limit)
                            .eq(within().rev().take(limit))
                    );
                }
            }
            assert_eq!(entries.len(), model.len());
            assert_eq!(entries.first_id(), model.first().map_or(Id::ZERO, |(id, _)| *id));
            assert_eq!(entries.last().map(|entry| entry.id), model.last().map(|(id, _)| *id));
        }
        entries.remove_oldest(usize::MAX);
        assert_eq!(stream.memory_bytes(), 0);
        assert!(!copies.is_empty());
        for (entries, model) in copies {
            assert!(entries.nodes().flat_map(Node::entries).map(contents).eq(model), "seed {seed}");
        }
    }
}

#[test]
fn one_node_holds_the_lowest_and_the_highest_id() {
    let (mut entries, ids) = (Entries::new(), [Id::new(0, 1), Id::new(0, u64::MAX), Id::MAX]);
    ids.iter().for_each(|&id| append(&mut entries, id, &vec![Default::default()], 100));
    assert_eq!(entries.node_count(), 1);
    assert!(entries.range(Id::ZERO, Id::MAX, 9).map(|entry| entry.id).eq(ids));
}

#[test]
fn a_node_without_a_limit_outlasts_its_counters() {
    let mut entries = Entries::new();
    for seq in 1..70_000 {
        entries.append(Id::new(0, seq), [(&b"f"[..], &b"v"[..])].into_iter(), usize::MAX);
        entries.remove_oldest(entries.excess(Keep::Newest(1)));
    }
    assert_eq!(entries.first().map(|entry| entry.id), Some(Id::new(0, 69_999)));
    assert!(entries.memory_bytes() < 300);
}

#[test]
fn entries_take_little_more_than_their_values() {
    let cases: [(&[u8], usize); 4] =
        [(&[b'v'; 16], 24), (b"1234567890", 12), (&[b'v'; 1000], 1050), (&[b'v'; 4096], 4800)];
    for (value, most) in cases {
        let each = filled(3000, value).memory_bytes() / 3000;
        assert!(each <= most, "{each} bytes for a value of {}", value.len());
    }
}

#[test]
fn deleted_entries_give_their_memory_back() {
    let mut stream = filled(3000, &[b'v'; 200]);
    let before = stream.memory_bytes();
    let ids: Vec<_> =
        stream.entries.nodes().flat_map(Node::entries).map(|entry| entry.id).collect();
    ids.iter().filter(|id| id.seq > 0).for_each(|&id| assert!(stream.entries.delete(id)));
    assert!(stream.memory_bytes() < before / 4);
}

#[test]
fn pending_lists_agree_with_a_plain_map_and_leave_their_copies_alone() {
    let rng = &mut Rng::with_seed(1);
    let (mut stream, mut model, mut copies) = (Stream::EMPTY, BTreeMap::new(), Vec::new());
    stream.insert_group(b"g", Group::new(START));
    for step in 0..10_000 {
        let (name, id) = (vec![rng.u8(..50)], Id::new(rng.u64(..1500), 0));
        let mut edit = |group: &mut Group, _: &Entries| match rng.u8(..100) {
            0 => {
                let before = model.len();
                model.retain(|_, (owner, _)| *owner != name);
                let held = group.remove_consumer(&name).map_or(0, |gone| gone.pending_count());
                assert_eq!(held, before - model.len());
            }
            1..60 => assert_eq!(group.acknowledge(id), model.remove(&id).is_some()),
            _ => {
                let delivery = Delivery { at_ms: step, count: rng.i64(0..) };
                let ids: Vec<_> = (0..3).map(|_| Id::new(id.ms + rng.u64(..3), 0)).collect();
                group.see_consumer(&name, step);
                group.assign(&name, ids.iter().map(|&id| (id, delivery)));
                model.extend(ids.iter().map(|&id| (id, (name.clone(), delivery))));
            }
        };
        stream.edit_group(b"g", &mut edit).unwrap();
        if step % 500 == 499 {
            copies.push((stream.clone(), model.clone()));
        }
    }
    stream.remove_group(b"g");
    assert_eq!(stream.memory_bytes(), 0);
    for (stream, model) in copies {
        let group = stream.group(b"g").unwrap();
        let plain =
            |(id, pending): (Id, &Pending)| (id, (pending.owner().to_vec(), pending.delivery));
        assert!(group.pending_from(Id::ZERO).map(plain).eq(model.clone()));
        let held = group.consumers().flat_map(|(name, consumer)| {
            let own = group.pending_of(consumer, Id::ZERO);
            own.inspect(move |(_, pending)| assert_eq!(pending.owner(), name))
        });
        assert_eq!(held.map(plain).collect::<BTreeMap<_, _>>(), model);
    }
}

#[test]
fn a_lag_that_is_known_is_the_number_of_unread_entries() {
    let (mut rng, mut known) = (Rng::with_seed(1), 0);
    for _ in 0..2000 {
        let (mut entries, mut position) = (Entries::new(), START);
        for ms in 1..20 {
            match rng.u8(..8) {
                0 => _ = entries.delete(Id::new(rng.u64(..ms), 0)),
                1 => entries.remove_oldest(rng.usize(..3)),
                2..5 => append(&mut entries, Id::new(ms, 0), &vec![Default::default()], 3),
                _ => {
                    let next = entries.after(position.last_id, 1).into_iter().flatten();
                    next.for_each(|entry| position.advance(&entries, entry.id));
                }
            }
            let unread = entries.after(position.last_id, usize::MAX).map_or(0, |range| range.len());
            let lag = position.lag(&entries);
            assert!(lag.is_none_or(|lag| lag == unread as i64), "{lag:?} for {unread}");
            known += usize::from(lag.is_some());
        }
    }
    assert!(known > 35_000, "{known}");
}
