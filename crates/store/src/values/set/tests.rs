use std::collections::BTreeSet;

use fastrand::Rng;
use mortise_resp::parse_integer;

use super::*;
use crate::Entry;

fn own(member: Member) -> Vec<u8> {
    member.with_bytes(<[u8]>::to_vec)
}

fn built(members: impl IntoIterator<Item = String>) -> Entry {
    Entry::build::<Set>(b"key", None, |set| {
        members.into_iter().for_each(|member| assert!(set.add(member.as_bytes().into())));
    })
}

#[test]
fn it_agrees_with_a_tree_in_every_form() {
    type Name = fn(i64) -> String;
    let shapes: [(i64, Name, &str); 6] = [
        (2, |number| number.to_string(), "intset"),
        (60, |number| (number << number.abs().min(56)).to_string(), "intset"),
        (900, |number| number.to_string(), "hashtable"),
        (
            50,
            |number| format!("{number:0width$}", width = 3 * usize::from(number == 7)),
            "listpack",
        ),
        (200, |number| format!("m{number}"), "hashtable"),
        (20, |number| "x".repeat((number + 236) as usize), "hashtable"),
    ];
    for (seed, (reach, name, encoding)) in shapes.into_iter().enumerate() {
        let mut rng = Rng::with_seed(seed as u64);
        let (mut entry, mut model) = (Entry::empty::<Set>(b"key", None), BTreeSet::new());
        for step in 0..3000 {
            let bytes = name(rng.i64(-reach..=reach)).into_bytes();
            let as_number = parse_integer(&bytes).filter(|_| rng.bool());
            let member = as_number.map_or(Member::Bytes(&bytes), Member::Integer);
            let mut set = entry.editor::<Set>().unwrap();
            let changes = match rng.u8(..10) {
                ..7 => [set.add(member), model.insert(bytes.clone())],
                7..9 => [set.remove(member), model.remove(&bytes)],
                _ => {
                    let (mut removed, could) = (false, !model.is_empty());
                    set.remove_random(&mut rng, |member| removed = model.remove(&own(member)));
                    [removed, could]
                }
            };
            assert_eq!(changes, [set.has_changed(); 2], "shape {seed}");
            let view = set.view();
            assert_eq!((view.len(), view.contains(member)), (model.len(), model.contains(&bytes)));
            assert_eq!(set.has_vanished(), model.is_empty());
            assert!(view.random(&mut rng).is_none_or(|member| model.contains(&own(member))));
            if step % 100 == 0 {
                let members: Vec<_> = view.iter().collect();
                let rebuilt = Entry::build::<Set>(b"key", None, |set| set.fill_with(&members));
                for view in [view, rebuilt.view().unwrap()] {
                    assert_eq!(view.iter().map(own).collect::<BTreeSet<_>>(), model);
                    assert!(members.iter().all(|&member| view.contains(member)));
                }
            }
        }
        assert_eq!(entry.view::<Set>().unwrap().encoding(), encoding, "shape {seed}");
    }
}

#[test]
fn integers_are_sorted_and_take_the_width_of_the_widest() {
    for (widest, width) in [(-32_768, 2), (32_768, 4), (-2_147_483_649, 8), (i64::MAX, 8)] {
        let mut numbers: Vec<i64> = (-255..256).rev().chain([widest]).collect();
        let entry = built(numbers.iter().map(i64::to_string));
        let view = entry.view::<Set>().unwrap();
        numbers.sort();
        assert!(view.iter().eq(numbers.into_iter().map(Member::Integer)));
        assert_eq!(view.packed_form().unwrap().len(), 4 + 512 * width);
    }
}

#[test]
fn only_the_plain_spelling_of_a_number_is_an_integer() {
    for spelling in ["-0", "+1", "01", " 1", "1.0", "9223372036854775808", ""] {
        let entry = built(["1", "0", spelling].map(String::from));
        let members: Vec<_> = entry.view::<Set>().unwrap().iter().map(own).collect();
        assert_eq!(members, ["0", "1", spelling].map(str::as_bytes));
    }
}
