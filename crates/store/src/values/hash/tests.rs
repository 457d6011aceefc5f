use fastrand::Rng;

use super::*;
use crate::Entry;

/// Fields in the order in which they were added.
type Model = Vec<(Vec<u8>, Vec<u8>, Option<u64>)>;

fn check(view: View<Hash>, model: &Model) {
    let own = |field: Field| {
        field.with_item(|item| (item.key.to_vec(), item.value.to_vec(), item.expiry))
    };
    let (mut found, mut model): (Model, _) = (view.iter().map(own).collect(), model.clone());
    if view.large_form().is_some() {
        found.sort();
        model.sort();
    }
    assert_eq!((view.len(), &found), (model.len(), &model));
    let first_expiry = model.iter().filter_map(|&(_, _, expiry)| expiry).min();
    assert!(view.has_expiries() == first_expiry.is_some() && view.due() <= first_expiry);
    let picked = view.random(&mut Rng::with_seed(model.len() as u64));
    assert!(picked.map_or(model.is_empty(), |item| model.contains(&own(item))));
}

#[test]
fn it_agrees_with_a_list_of_fields_in_both_forms() {
    // How many names there are, and the longest name and value.
    let shapes = [(3, 9, 9), (60, 64, 64), (900, 4, 9), (40, 250, 9), (40, 9, 250), (800, 60, 184)];
    for (seed, (names, name_bytes, value_bytes)) in shapes.into_iter().enumerate() {
        let mut rng = Rng::with_seed(seed as u64);
        let (mut entry, mut model) = (Entry::empty::<Hash>(b"key", None), Model::new());
        for step in 0..3000 {
            let number = rng.usize(..names);
            let width = if number == 1 { name_bytes } else { number % name_bytes };
            let field = format!("{number:width$}").into_bytes();
            let place = model.iter().position(|(name, ..)| *name == field);
            let mut hash = entry.editor::<Hash>().unwrap();
            match rng.u8(..100) {
                ..75 => {
                    let value = match rng.u8(..4) {
                        0 => (rng.i64(..) >> rng.u8(..64)).to_string().into_bytes(),
                        _ => vec![rng.u8(..); rng.usize(..=value_bytes)],
                    };
                    let expiry = (rng.u8(..4) == 0).then(|| step + rng.u64(..900));
                    let is_new = hash.put(&field, value[..].into(), expiry);
                    assert_eq!(is_new, place.is_none());
                    match place {
                        Some(place) => model[place] = (field.clone(), value, expiry),
                        None => model.push((field.clone(), value, expiry)),
                    }
                }
                75..80 => {
                    let expiry = rng.bool().then(|| step + rng.u64(..900));
                    let known = place.map(|place| model[place].2 = expiry);
                    assert_eq!(hash.set_expiry(&field, expiry), known.is_some());
                }
                80..99 => {
                    assert_eq!(hash.remove(&field), place.map(|at| model.remove(at)).is_some());
                    assert_eq!(hash.has_changed(), place.is_some());
                }
                _ => {
                    let (before, mut removed) = (model.len(), 0);
                    while hash.view().due().is_some_and(|due| due < step) {
                        hash.remove_some_expired(step, |_| removed += 1);
                    }
                    model.retain(|&(_, _, expiry)| expiry.is_none_or(|expiry| expiry >= step));
                    assert_eq!(removed, before - model.len());
                }
            }
            let value = model.iter().find(|(name, ..)| *name == field).map(|(_, value, _)| value);
            let found = hash.view().get(&field).map(|field| field.value.with_bytes(<[u8]>::to_vec));
            assert_eq!(found.as_ref(), value);
            assert_eq!(hash.has_vanished(), model.is_empty());
            if step % 100 == 0 {
                check(hash.view(), &model);
            }
        }
        assert_eq!(entry.is_large(), seed >= 2, "shape {seed}");
    }
}

#[test]
fn it_stays_packed_up_to_its_limits() {
    let encoding = |fields: usize, name_bytes: usize, value_bytes: usize| {
        let entry = Entry::build::<Hash>(b"key", None, |hash| {
            for number in 0..fields {
                hash.insert(format!("{number:name_bytes$}").as_bytes(), &vec![0; value_bytes]);
            }
        });
        entry.view::<Hash>().unwrap().encoding()
    };
    for (fields, name_bytes, value_bytes) in
        [(512, 54, 64), (496, 64, 64), (1, 127, 126), (1, 2, 252)]
    {
        assert_eq!(encoding(fields, name_bytes, value_bytes), "listpack");
    }
    for (fields, name_bytes, value_bytes) in [(513, 3, 0), (497, 64, 64), (1, 256, 0), (1, 2, 253)]
    {
        assert_eq!(encoding(fields, name_bytes, value_bytes), "hashtable");
    }
}

#[test]
fn integers_take_no_more_bytes_than_they_need() {
    let edges = (1..=8).flat_map(|width| {
        let most = i64::MAX >> (64 - 8 * width);
        [(most, width), (!most, width), (most / 256 + 1, width)]
    });
    for (number, width) in edges.chain([(0, 1), (-1, 1)]) {
        let text = number.to_string().into_bytes();
        let entry = Entry::build::<Hash>(b"key", None, |hash| assert!(hash.insert(&text, &text)));
        let view = entry.view::<Hash>().unwrap();
        let field = view.get(&text).unwrap();
        assert_eq!([field.name, field.value], [Text::Integer(number); 2]);
        assert_eq!(view.packed_form().unwrap().len(), 7 + 2 * width, "{number}");
    }
}
