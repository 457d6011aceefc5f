use std::collections::VecDeque;

use fastrand::Rng;

use super::run::MAX_ELEMENT_BYTES;
use super::*;
use crate::{Activity, Collection, Db, ExpiryMode, Keyspace, Now};

type Model = VecDeque<Vec<u8>>;

const KEY: &[u8] = b"list";

fn with_db(test: impl FnOnce(&mut Db<'_, '_>)) {
    let (keyspace, mut activity) = (Keyspace::new(1), Activity::default());
    let mut guard = keyspace.lock(mortise_slot_map::key_slot(KEY));
    test(&mut guard.db(Now { unix_ms: 0, expiry_mode: ExpiryMode::Remove }, &mut activity));
}

fn edit<R>(db: &mut Db<'_, '_>, edit: impl FnOnce(&mut Editor<'_, List>) -> R) -> R {
    db.edit_or_create(KEY, edit).unwrap()
}

fn view<'a>(db: &'a mut Db<'_, '_>) -> View<'a, List> {
    db.view(KEY).unwrap().unwrap_or_default()
}

fn memory_bytes(db: &mut Db<'_, '_>) -> usize {
    match view(db) {
        View::Packed(packed) => packed.len(),
        View::Large(list) => list.memory_bytes(),
    }
}

/// Few enough kinds that many are equal, with lengths around every limit up to `longest`.
fn element(rng: &mut Rng, longest: usize) -> Vec<u8> {
    let lens = [0, 3, 30, 117, 245, 600, 3000, MAX_ELEMENT_BYTES - 1];
    match rng.u8(..4) {
        0 => ((1i128 << (8 * rng.u8(..8) + 7)) * [1, -1][rng.usize(..2)] + rng.i128(-1..=0))
            .to_string()
            .into(),
        1 => (*rng.choice(["0", "-0", "00", "7", "+7", "-1"].iter()).unwrap()).into(),
        _ => vec![rng.u8(0x7f..=0x80); lens[rng.usize(..=longest)] + rng.usize(..3)],
    }
}

fn ordered(model: &Model, from: End) -> Vec<(usize, &Vec<u8>)> {
    let all = model.iter().enumerate();
    if from == End::Head { all.collect() } else { all.rev().collect() }
}

/// Makes one change to both, and returns whether it changed anything.
fn change(
    rng: &mut Rng,
    list: &mut Editor<'_, List>,
    model: &mut Model,
    longest: usize,
    grows: bool,
) -> bool {
    let (end, element) = ([End::Head, End::Tail][rng.usize(..2)], element(rng, longest));
    let most = if grows { rng.usize(..3) } else { rng.usize(..=model.len() / 3 + 2) };
    let old_len = model.len();
    match rng.u8(..10) {
        0 => {
            list.trim(end, most);
            let kept = old_len.saturating_sub(most);
            model.drain(if end == End::Head { 0..old_len - kept } else { kept..old_len });
        }
        1 => {
            let equal = ordered(model, end).into_iter().filter(|(_, held)| **held == element);
            let mut indexes: Vec<_> = equal.map(|(index, _)| index).take(most).collect();
            assert_eq!(list.remove(&element, end, most), indexes.len());
            indexes.sort_unstable();
            indexes.into_iter().rev().for_each(|index| drop(model.remove(index)));
        }
        2 | 3 if old_len > 0 => {
            let index = rng.usize(..old_len);
            list.replace(index, &element);
            model[index] = element;
            return true;
        }
        4 | 5 => {
            let index = rng.usize(..=old_len);
            list.insert(index, &element);
            model.insert(index, element);
        }
        _ => {
            list.push(end, &element);
            model.insert(if end == End::Head { 0 } else { old_len }, element);
        }
    }
    model.len() != old_len
}

fn assert_reads_agree(rng: &mut Rng, list: View<'_, List>, model: &Model, longest: usize) {
    assert_eq!(list.len(), model.len());
    let (from, skipped) = ([End::Head, End::Tail][rng.usize(..2)], rng.usize(..model.len() + 2));
    let expected = ordered(model, from);
    let walked = list.walk(from, skipped).take(5).map(Element::to_vec);
    assert!(walked.eq(expected.iter().skip(skipped).take(5).map(|(_, held)| (*held).clone())));
    let sought = element(rng, longest);
    let equal = expected.iter().take(skipped).filter(|(_, held)| **held == sought);
    assert!(list.positions(&sought, from, skipped).eq(equal.map(|(index, _)| *index)));
}

#[test]
fn a_list_behaves_as_a_deque_and_its_copies_do_not_change() {
    let (mut packed_steps, mut chunked_steps) = (0, 0);
    for seed in 0..24 {
        println!("seed {seed}");
        let (rng, longest) = (&mut Rng::with_seed(seed), seed as usize % 8);
        let (mut model, mut copies) = (Model::new(), Vec::new());
        with_db(|db| {
            for step in 0..1000 {
                let writes = db.activity().writes;
                let changed =
                    edit(db, |list| change(rng, list, &mut model, longest, step % 500 < 350));
                assert_eq!(db.activity().writes > writes, changed);
                assert_eq!(db.peek(KEY).is_some(), !model.is_empty());
                assert_reads_agree(rng, view(db), &model, longest);
                match view(db) {
                    View::Packed(_) => packed_steps += 1,
                    View::Large(list) if step % 40 == 0 => {
                        copies.push((list.clone(), model.clone()))
                    }
                    View::Large(list) => chunked_steps += usize::from(list.chunks.len() > 3),
                }
            }
            assert!(view(db).iter().map(Element::to_vec).eq(model));
        });
        for (copy, model) in copies {
            assert!(View::Large(&copy).iter().map(Element::to_vec).eq(model));
        }
    }
    assert!(packed_steps > 3000 && chunked_steps > 3000, "{packed_steps}, {chunked_steps}");
}

#[test]
fn an_element_costs_about_one_byte_more_than_its_contents() {
    for end in [End::Head, End::Tail] {
        for (element, payload) in [(&[b'x'; 32][..], 32), (b"1234567", 3), (&[b'x'; 200], 200)] {
            with_db(|db| {
                edit(db, |list| (0..20_000).for_each(|_| _ = list.push(end, element)));
                let each = memory_bytes(db) as f64 / 20_000.0;
                assert!(each < (payload + 1) as f64 * 1.03, "{each} for {payload}");
            });
        }
    }
}

#[test]
fn memory_comes_back_however_a_list_shrinks() {
    const LEN: usize = 2000;
    let shrinkers: [fn(&mut Editor<'_, List>); 4] = [
        |list| (1..LEN).for_each(|_| list.trim(End::Head, 1)),
        |list| list.trim(End::Tail, LEN - 1),
        |list| assert_eq!(list.remove(&[b'x'; 1000], End::Tail, LEN), LEN - LEN / 8),
        |list| (0..LEN).for_each(|index| list.replace(index, b"y")),
    ];
    for shrink in shrinkers {
        with_db(|db| {
            for index in 0..LEN {
                edit(db, |list| {
                    list.push(End::Tail, &[b'x'; 1000][..if index % 8 == 7 { 1 } else { 1000 }])
                });
            }
            edit(db, shrink);
            let payload: usize =
                view(db).iter().map(|element| element.with_bytes(<[u8]>::len) + 1).sum();
            assert!(memory_bytes(db) < 4 * payload + 512, "{} for {payload}", memory_bytes(db));
        });
    }
}

#[test]
fn the_encoding_follows_the_size_both_ways() {
    with_db(|db| {
        edit(db, |list| (0..200).for_each(|_| _ = list.push(End::Head, &[b'x'; 30])));
        assert_eq!(view(db).encoding(), "listpack");
        edit(db, |list| (0..200).for_each(|_| _ = list.push(End::Head, &[b'x'; 30])));
        assert_eq!(view(db).encoding(), "quicklist");
        edit(db, |list| list.trim(End::Tail, 395));
        assert!(matches!(view(db), View::Packed(_)));
    });
}
