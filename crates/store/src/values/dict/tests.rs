use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;

type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<u64>)>;

/// Some are stored apart, and some are empty.
fn key(number: usize) -> Vec<u8> {
    let repeats = [1, 1, 1, 2, 5, 85, 1, 300][number % 8];
    if number == 0 { Vec::new() } else { format!("{number}:").repeat(repeats).into_bytes() }
}

fn value(rng: &mut Rng) -> Vec<u8> {
    vec![rng.u8(..); [0, 1, 8, 8, 8, 40, 254, 255, 256, 900][rng.usize(..10)]]
}

fn filled(len: usize) -> Dict {
    let mut dict = Dict::with_seed(len as u64, 0, 0);
    (0..len).for_each(|number| assert!(dict.insert(&key(number), b"value")));
    dict
}

fn check(dict: &Dict, model: &Model) {
    let own = |item: Item| (item.key.to_vec(), (item.value.to_vec(), item.expiry));
    assert_eq!(&dict.iter().map(own).collect::<Model>(), model);
    assert_eq!((dict.len(), dict.iter().count()), (model.len(), model.len()));
    let first_expiry = model.values().filter_map(|&(_, expiry)| expiry).min();
    assert!(dict.due().is_some() == first_expiry.is_some() && dict.due() <= first_expiry);
    let pieces = dict.pieces.iter();
    assert_eq!(dict.piece_bytes, pieces.clone().map(|piece| piece.memory_bytes()).sum::<usize>());
    assert_eq!(dict.deepest as usize, pieces.filter(|piece| piece.depth == dict.depth).count());
}

#[test]
fn it_agrees_with_a_map_and_its_clones_keep_what_they_had() {
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        let (mut dict, mut model) = (Dict::with_seed(seed, seed as usize * 40, 0), Model::new());
        let mut earlier = (dict.clone(), model.clone());
        for step in 0..8000 {
            let key = key(rng.usize(..700));
            let put_percent = if step / 2000 % 2 == 0 { 85 } else { 5 };
            match rng.u8(..100) {
                ..20 if seed % 2 == 1 => {
                    let expiry = rng.bool().then(|| step + rng.u64(..2000));
                    let known = model.get_mut(&key).map(|(_, old)| *old = expiry);
                    assert_eq!(dict.set_expiry(&key, expiry), known.is_some());
                }
                roll if roll < put_percent => {
                    let value = value(&mut rng);
                    let expiry = (seed % 2 == 1 && rng.bool()).then(|| step + rng.u64(..2000));
                    let is_new = dict.put(Item { key: &key, value: &value, expiry });
                    assert_eq!(is_new, model.insert(key.clone(), (value, expiry)).is_none());
                }
                ..90 => assert_eq!(dict.remove(&key), model.remove(&key).is_some()),
                90..99 => dict.remove_random(&mut rng, |item| {
                    assert_eq!(model.remove(item.key).unwrap().0, item.value);
                }),
                _ => {
                    while dict.due().is_some_and(|due| due < step) {
                        dict.remove_some_expired(step, |key| {
                            assert!(model.remove(key).unwrap().1.unwrap() < step);
                        });
                    }
                    assert!(model.values().all(|&(_, expiry)| expiry.is_none_or(|at| at >= step)));
                }
            }
            let found = dict.item(&key).map(|item| item.value);
            assert_eq!(found, model.get(&key).map(|(value, _)| &value[..]), "seed {seed}");
            if step % 400 == 0 {
                check(&dict, &model);
                check(&earlier.0, &earlier.1);
                earlier = (dict.clone(), model.clone());
            }
        }
    }
}

#[test]
fn a_scan_sees_what_stays_while_the_dict_grows_and_shrinks() {
    const STAYING: usize = 150;
    for seed in 0..8 {
        let mut rng = Rng::with_seed(seed);
        let mut dict = filled(STAYING);
        let (mut seen, mut cursor) = (BTreeSet::new(), 0);
        for step in 0.. {
            let count = rng.usize(1..150);
            cursor = dict.scan(cursor, count, |item| _ = seen.insert(item.key.to_vec()));
            assert!(cursor < 1 << 53);
            if cursor == 0 {
                break;
            }
            for key in (STAYING..1200).map(key) {
                assert!(if step % 2 == 0 { dict.insert(&key, b"") } else { dict.remove(&key) });
            }
        }
        assert!((0..STAYING).all(|number| seen.contains(&key(number))), "seed {seed}");
    }
}

#[test]
fn a_scan_of_a_dict_at_rest_repeats_nothing_and_keeps_to_its_count() {
    let dict = filled(2000);
    let (mut visits, mut cursor) = (0, 0);
    loop {
        let before = visits;
        cursor = dict.scan(cursor, 10, |_| visits += 1);
        assert!(visits - before < 15);
        if cursor == 0 {
            break;
        }
    }
    assert_eq!(visits, 2000);
}

#[test]
fn random_picks_are_fair() {
    const LEN: usize = 200;
    const EACH: usize = 400;
    let (dict, mut rng) = (filled(LEN), Rng::with_seed(1));
    let mut counts = BTreeMap::new();
    for _ in 0..LEN * EACH {
        *counts.entry(dict.random(&mut rng).unwrap().key).or_insert(0usize) += 1;
    }
    let chi_square = counts.values().map(|count| count.abs_diff(EACH).pow(2)).sum::<usize>() / EACH;
    // Fair picks give 199, with a standard deviation of 20.
    assert!(counts.len() == LEN && chi_square < 360, "{chi_square}");
    assert_eq!(Dict::default().random(&mut rng), None);
}

#[test]
fn memory_comes_back_as_it_shrinks() {
    let mut dict = filled(5000);
    let full = dict.memory_bytes();
    (500..5000).for_each(|number| assert!(dict.remove(&key(number))));
    assert!(dict.memory_bytes() < full / 4);
    (0..500).for_each(|number| assert!(dict.remove(&key(number))));
    assert_eq!((dict.pieces.len(), dict.directory.len()), (1, 1));
    assert!(dict.memory_bytes() < 300);

    let mut dict = filled(300);
    (1..300).rev().for_each(|number| assert!(dict.remove(&key(number))));
    assert!(dict.memory_bytes() < 1000);
}
