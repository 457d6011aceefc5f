use std::sync::Arc;

use mortise_resp::OwnedRequest;

use super::functions::library;
use crate::{Catalog, Conflict, Library, Policy, Revision, Stamp};

const CLUSTER: [u8; 16] = [7; 16];

fn declaring(name: &str, function: &str) -> Arc<Library> {
    library(name, &format!("redis.register_function('{function}', function() end)")).unwrap()
}

fn by(author: u8, unix_ms: u64) -> Stamp {
    Stamp { unix_ms, author: [author; 20], cluster: CLUSTER }
}

fn loaded(catalog: &Catalog, name: &str, function: &str, now: Stamp) -> Catalog {
    catalog.with(&catalog.add(&[declaring(name, function)], Policy::Replace, now).unwrap())
}

fn merged(into: &Catalog, from: &Catalog) -> Catalog {
    into.with(&into.news(&from.shared(CLUSTER, "").cloned().collect::<Vec<_>>(), CLUSTER))
}

fn functions(catalog: &Catalog) -> Vec<&str> {
    catalog.libraries().map(|library| &*library.functions[0].name).collect()
}

#[test]
fn names_are_unique() {
    let all = loaded(&Catalog::default(), "a", "f", by(1, 0));
    assert!(all.function(b"F").is_some());
    let add = |added: &[_], policy| all.add(added, policy, by(1, 0)).map(|new| all.with(&new));
    let refusal = |added: &[_], policy| add(added, policy).err().unwrap();
    assert_eq!(refusal(&[declaring("a", "f")], Policy::Append), Conflict::Library("a".into()));
    assert_eq!(refusal(&[declaring("b", "F")], Policy::Replace), Conflict::Function("F".into()));
    let moved = add(&[declaring("b", "f"), declaring("a", "g")], Policy::Replace).unwrap();
    assert_eq!(functions(&moved), ["g", "f"]);
    assert_eq!(functions(&add(&[declaring("b", "F")], Policy::Flush).unwrap()), ["F"]);
}

#[test]
fn a_change_that_another_node_made_may_be_asked_for_again() {
    let all = loaded(&Catalog::default(), "a", "f", by(1, 0));
    assert!(all.add(&[declaring("a", "f")], Policy::Append, by(2, 0)).unwrap().is_empty());
    assert!(all.add(&[declaring("a", "g")], Policy::Append, by(2, 0)).is_err());
    let all = all.with(&all.delete(b"a", by(1, 0)).unwrap());
    assert!(all.delete(b"a", by(2, 0)).unwrap().is_empty());
    assert!(all.delete(b"a", by(1, 0)).is_none() && all.delete(b"b", by(2, 0)).is_none());
}

#[test]
fn a_newcomer_adds_libraries_but_replaces_and_deletes_none() {
    let mut cluster = Catalog::default();
    for name in ["a", "b"] {
        cluster = loaded(&cluster, name, name, by(1, 5));
    }
    let (mut newcomer, elsewhere) = (Catalog::default(), Stamp { cluster: [9; 16], ..by(2, 99) });
    for (name, function) in [("a", "x"), ("b", "y"), ("c", "z")] {
        newcomer = loaded(&newcomer, name, function, elsewhere);
    }
    let newcomer = newcomer.with(&newcomer.delete(b"b", elsewhere).unwrap());
    for all in [merged(&cluster, &newcomer), merged(&newcomer, &cluster)] {
        assert_eq!(functions(&all), ["a", "b", "z"]);
    }
}

#[test]
fn nodes_agree_whatever_their_clocks_and_the_order_of_their_exchanges() {
    let libraries: Vec<_> =
        (0..12).map(|n| declaring(&format!("l{}", n % 3), &format!("f{}", n % 4))).collect();
    for seed in 0..200 {
        let (mut rng, mut nodes) =
            (fastrand::Rng::with_seed(seed), [(); 3].map(|()| Catalog::default()));
        for _ in 0..30 {
            let (at, library) = (rng.usize(..3), rng.choice(&libraries).unwrap().clone());
            let (own, now) = (&nodes[at], by(at as u8, rng.u64(..20)));
            let revisions = match rng.u8(..4) {
                0 => own.delete(library.name.as_bytes(), now).unwrap_or_default(),
                1 => own.add(&[library], Policy::Replace, now).unwrap_or_default(),
                _ => own.news(&Vec::from_iter(nodes[rng.usize(..3)].revisions().cloned()), CLUSTER),
            };
            assert_eq!(own.news(&revisions, CLUSTER).len(), revisions.len(), "seed {seed}");
            nodes[at] = own.with(&revisions);
        }
        let [a, b, c] = &nodes;
        let (one, other) = (merged(&merged(a, b), c), merged(c, &merged(b, a)));
        assert!(one.codes().eq(other.codes()), "seed {seed}");
        assert_eq!(one.digest(CLUSTER), other.digest(CLUSTER), "seed {seed}");
        let is_behind = !a.news(&Vec::from_iter(one.revisions().cloned()), CLUSTER).is_empty();
        assert_eq!(a.digest(CLUSTER) != one.digest(CLUSTER), is_behind, "seed {seed}");
    }
}

#[test]
fn stored_forms_keep_their_bytes() {
    let (stamp, code) = (format!("5:{}:{}", "01".repeat(20), "07".repeat(16)), "#!lua name=a\nx");
    let effect = OwnedRequest::of(&["MORTISE.LIBRARY", "a", &stamp, code]);
    let (revision, mut written) = (Revision::from_effect(effect.args()).unwrap(), Vec::new());
    revision.write_effect(&mut written);
    assert_eq!((revision.stamp, &written[..]), (by(1, 5), effect.args().encoded()));
    assert!(revision.library().is_none());

    let notes = ["a", "gone"].map(|name| format!("{name} {stamp}").into_bytes());
    let all = Catalog::from_snapshot(&[code.into()], &notes).unwrap();
    assert!(all.revisions().map(|revision| revision.note()).eq(notes));
    assert!(all.codes().eq([code.as_bytes()]));
}
