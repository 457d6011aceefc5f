use std::collections::HashSet;

use super::*;
use crate::values::hash::Hash;
use crate::values::list::{End, List};
use crate::values::set::Set;
use crate::values::sorted_set::SortedSet;
use crate::values::stream::{Id, Stream};
use crate::{Activity, Entry, ExpiryMode, Now};

const ELEMENTS: usize = 3000;
const NOW: Now = Now { unix_ms: 50_000, expiry_mode: ExpiryMode::Remove };

fn elements() -> impl Iterator<Item = Vec<u8>> {
    (0..ELEMENTS).map(|n| format!("{n:0width$}", width = [8, 300][usize::from(n % 50 == 0)]).into())
}

/// Runs a pass that moves everything, and returns how many allocations it was offered.
fn compact(keyspace: &Keyspace) -> usize {
    let (mut pass, mut offers) = (Compaction::default(), 0);
    let mut picks = |_: Allocation<'_>| {
        offers += 1;
        true
    };
    while pass.step(keyspace, &mut Mover(&mut picks)) {}
    assert_eq!(pass.progress(keyspace), 1.0);
    offers
}

#[test]
fn keys_move_with_all_that_is_known_of_them() {
    let (keyspace, mut activity) = (Keyspace::new(1), Activity::default());
    for (n, key) in elements().enumerate() {
        let make = if n % 2 == 0 { Entry::pinned_string } else { Entry::string };
        let entry = make(&key, &key, (n % 3 == 0).then_some(60_000));
        keyspace.lock(n as u16 % 5).db(NOW, &mut activity).insert(entry);
    }
    assert!(compact(&keyspace) >= ELEMENTS);
    for (n, key) in elements().enumerate() {
        let mut slot = keyspace.lock(n as u16 % 5);
        let mut db = slot.db(NOW, &mut activity);
        let entry = db.peek(&key).unwrap();
        let idle = keyspace.usage.idle_seconds(entry, 57_000);
        assert_eq!(
            (entry.as_string(), entry.is_pinned(), entry.expiry().is_some(), idle),
            (Some(&key[..]), n % 2 == 0, n % 3 == 0, Some(7))
        );
    }
}

#[test]
fn the_pieces_of_every_type_move_unless_they_are_shared() {
    type Read = fn(&Entry) -> HashSet<Vec<u8>>;
    let values: [(Entry, Read); 5] = [
        (
            Entry::build::<List>(b"k", None, |list| {
                elements().for_each(|element| _ = list.push(End::Tail, &element))
            }),
            |entry| entry.view::<List>().unwrap().iter().map(|text| text.to_vec()).collect(),
        ),
        (
            Entry::build::<Hash>(b"k", None, |hash| {
                elements().for_each(|element| _ = hash.insert(&element, &element))
            }),
            |entry| {
                entry
                    .view::<Hash>()
                    .unwrap()
                    .iter()
                    .map(|item| item.value.with_bytes(<[u8]>::to_vec))
                    .collect()
            },
        ),
        (
            Entry::build::<Set>(b"k", None, |set| {
                elements().for_each(|element| _ = set.add(element[..].into()))
            }),
            |entry| {
                let members = entry.view::<Set>().unwrap().iter();
                members.map(|member| member.with_bytes(<[u8]>::to_vec)).collect()
            },
        ),
        (
            Entry::build::<SortedSet>(b"k", None, |set| {
                elements().for_each(|element| _ = set.insert(&element, 1.0))
            }),
            |entry| {
                let set = entry.view::<SortedSet>().unwrap();
                elements().filter(|member| set.score(member) == Some(1.0)).collect()
            },
        ),
        (
            Entry::build::<Stream>(b"k", None, |stream| {
                for (ms, element) in (1..).zip(elements()) {
                    let fields = [(&b"f"[..], &element[..])].into_iter();
                    stream.stream_mut().entries.append(Id::new(ms, 0), fields, 100);
                }
            }),
            |entry| {
                let entries = &entry.view::<Stream>().unwrap().stream().entries;
                let mut values = HashSet::new();
                for entry in entries.range(Id::ZERO, Id::MAX, usize::MAX) {
                    entry.for_each_field(|_, value| _ = values.insert(value.to_vec()));
                }
                values
            },
        ),
    ];
    for (entry, read) in values {
        let (keyspace, mut activity) = (Keyspace::new(1), Activity::default());
        let (kind, bytes, copy) = (entry.kind(), entry.memory_bytes(), entry.copy_as(b"c", None));
        keyspace.lock(0).db(NOW, &mut activity).insert(entry);
        assert_eq!(compact(&keyspace), 2, "{kind:?}: only its table and its key");
        drop(copy);
        assert!(compact(&keyspace) > 5, "{kind:?}");
        let entry = keyspace.lock(0).db(NOW, &mut activity).remove(b"k").unwrap();
        assert_eq!((entry.memory_bytes(), read(&entry)), (bytes, elements().collect()), "{kind:?}");
    }
}
