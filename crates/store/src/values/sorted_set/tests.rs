//! Compares sorted sets with a sorted vector.

use std::collections::HashSet;
use std::ops::Range;

use fastrand::Rng;

use super::{Cut, Direction, Scored, SortedSet, compare};
use crate::{Editor, Entry, View};

type Model = Vec<(Vec<u8>, f64)>;

fn empty() -> Entry {
    Entry::build::<SortedSet>(b"key", None, |_| {})
}

fn view(entry: &Entry) -> View<'_, SortedSet> {
    entry.view().unwrap()
}

fn editor(entry: &mut Entry) -> Editor<'_, SortedSet> {
    entry.editor().unwrap()
}

fn borrowed(model: &[(Vec<u8>, f64)]) -> Vec<Scored<'_>> {
    model.iter().map(|(member, score)| (&member[..], *score)).collect()
}

fn ranks(rng: &mut Rng, len: usize, most: usize) -> Range<usize> {
    let start = rng.usize(..=len);
    start..len.min(start + rng.usize(..=most))
}

fn assert_same(entry: &Entry, model: &Model) {
    let set = view(entry);
    if let View::Large(large) = set {
        large.check();
    }
    assert!(set.iter().eq(borrowed(model)));
    for (rank, (member, score)) in model.iter().enumerate() {
        assert_eq!(set.rank(member), Some((rank, *score)));
    }
}

/// What one run draws its members and scores from.
struct Mix {
    members: u32,
    long_members: bool,
    score: fn(&mut Rng, u32) -> f64,
}

impl Mix {
    fn member(&self, rng: &mut Rng) -> Vec<u8> {
        let number = rng.u32(..self.members);
        let padding = match number % 23 {
            0 if self.long_members => [3000, 9000, 16_362, 70_000][number as usize / 23 % 4],
            remainder => remainder as usize,
        };
        if number == 1 { Vec::new() } else { (".".repeat(padding) + &number.to_string()).into() }
    }
}

const SCORES: [fn(&mut Rng, u32) -> f64; 5] = [
    |_, _| 0.0,
    |rng, _| *rng.choice(&[f64::NEG_INFINITY, -1.5, -0.0, 0.0, 7.0, f64::INFINITY]).unwrap(),
    |rng, _| f64::from(rng.i32(-3000..3000)) / 7.0,
    |_, step| step.into(),
    |_, step| -f64::from(step),
];

fn change(rng: &mut Rng, mix: &Mix, step: u32, entry: &mut Entry, model: &mut Model) {
    let (member, mut set) = (mix.member(rng), editor(entry));
    let rank = model.iter().position(|(known, _)| *known == member);
    let is_growing = step % 1500 < 1000;
    let has_changed = match rng.u8(..100) {
        0 => {
            let ranks = ranks(rng, model.len(), if is_growing { 10 } else { 200 });
            set.remove_range(ranks.clone());
            model.drain(ranks).count() > 0
        }
        roll if roll < if is_growing { 15 } else { 85 } => {
            assert_eq!(set.remove(&member), rank.is_some());
            rank.map(|rank| model.remove(rank)).is_some()
        }
        roll => {
            let old = rank.map(|rank| model.remove(rank).1);
            let nudged = old.filter(|_| roll % 4 == 0 && (mix.score)(rng, 1) != 0.0);
            let score = nudged.map_or_else(|| (mix.score)(rng, step), |old| old + 0.25);
            assert_eq!(set.insert(&member, score), old.is_none());
            let at = model.partition_point(|(m, s)| compare(&(m, *s), &(&member, score)).is_lt());
            model.insert(at, (member, score));
            old != Some(score)
        }
    };
    assert_eq!(set.has_changed(), has_changed);
    assert_eq!(set.has_vanished(), model.is_empty());
}

fn query(rng: &mut Rng, mix: &Mix, step: u32, set: View<'_, SortedSet>, model: &Model) {
    let (member, score) = (mix.member(rng), (mix.score)(rng, step / 2));
    assert_eq!(set.score(&member), model.iter().find(|(m, _)| *m == member).map(|found| found.1));
    assert_eq!(set.score_again(&member), set.score(&member));
    let below = model.partition_point(|(_, s)| *s < score);
    let through = model.partition_point(|(_, s)| *s <= score);
    assert_eq!(set.between(Cut::BelowScore(score), Cut::AboveScore(score)), below..through);
    assert_eq!(set.between(Cut::START, Cut::END), 0..model.len());
    assert_eq!(set.between(Cut::END, Cut::START).len(), 0);
    let rest = set.iter_from(Cut::AboveScore(score)).take(20);
    assert!(rest.eq(borrowed(&model[through..model.len().min(through + 20)])));
    if model.first().map(|first| first.1) == model.last().map(|last| last.1) {
        let expected = model.partition_point(|(m, _)| *m < member)
            ..model.partition_point(|(m, _)| *m <= member);
        assert_eq!(set.between(Cut::BelowMember(&member), Cut::AboveMember(&member)), expected);
    }
    let (ranks, mut backwards) = (ranks(rng, model.len(), 30), Vec::new());
    set.visit(ranks.clone(), Direction::Descending, |element| backwards.insert(0, element));
    assert!(backwards == borrowed(&model[ranks.clone()]));
    assert!(set.range(ranks).eq(backwards));
}

#[test]
fn a_set_and_its_copies_behave_as_sorted_vectors() {
    for seed in 0..15 {
        let mut rng = Rng::with_seed(seed);
        let members = [100, 1500, 700][seed as usize % 3];
        let mix = Mix { members, long_members: members == 700, score: SCORES[seed as usize % 5] };
        let (mut entry, mut model) = (empty(), Model::new());
        let mut copy = (empty(), Model::new());
        for step in 0..2500 {
            change(&mut rng, &mix, step, &mut entry, &mut model);
            if step % 5 == 0 {
                query(&mut rng, &mix, step, view(&entry), &model);
            }
            if step % 250 == 0 {
                assert_same(&entry, &model);
                assert_same(&copy.0, &copy.1);
                copy = (entry.copy_as(b"copy", None), model.clone());
            }
            if step == 2000 {
                editor(&mut entry).fill_sorted(&borrowed(&model));
            }
        }
        while !model.is_empty() {
            let ranks = ranks(&mut rng, model.len() - 1, 40);
            editor(&mut entry).remove_range(ranks.start..ranks.end + 1);
            model.drain(ranks.start..=ranks.end);
            assert_same(&entry, &model);
        }
    }
}

fn numbered(count: u32) -> Model {
    (0..count).map(|number| (format!("member:{number}").into(), number.into())).collect()
}

fn filled(model: &Model) -> Entry {
    Entry::build::<SortedSet>(b"key", None, |set| set.fill_sorted(&borrowed(model)))
}

#[test]
fn a_set_is_packed_within_the_limits_of_redis() {
    for count in (0..300).step_by(16) {
        let model = numbered(count);
        let mut entry = filled(&model);
        assert_same(&entry, &model);
        assert_eq!(view(&entry).encoding() == "listpack", count <= 128);
        editor(&mut entry).insert(&[0; 64], 0.5);
        assert_eq!(view(&entry).encoding() == "listpack", count < 128);
        editor(&mut entry).insert(&[0; 65], 0.5);
        assert_eq!(view(&entry).encoding(), "skiplist");
    }
}

#[test]
fn every_score_comes_back_exactly_but_negative_zero() {
    let mut rng = Rng::with_seed(1);
    let edges = (0..70).flat_map(|bit| [-1.0, 0.0, 1.0].map(|near| 2f64.powi(bit) + near));
    let mut scores: Vec<f64> = edges.flat_map(|edge| [edge, edge / 1000.0]).collect();
    scores.extend([f64::INFINITY, f64::MAX, 5e-324]);
    scores.extend((0..1000).map(|_| f64::from_bits(rng.u64(..f64::MAX.to_bits()))));
    for score in scores.into_iter().flat_map(|score| [score, -score]) {
        for member in [&[7; 1][..], &[7; 9], &[7; 65]] {
            let entry =
                Entry::build::<SortedSet>(b"key", None, |set| _ = set.insert(member, score));
            let expected = if score == 0.0 { 0 } else { score.to_bits() };
            assert_eq!(view(&entry).score(member).map(f64::to_bits), Some(expected), "{score}");
        }
    }
}

#[test]
fn a_scan_returns_once_what_stays_however_the_set_changes() {
    let (mut rng, lasting) = (Rng::with_seed(1), numbered(300));
    let mut entry = filled(&lasting);
    let (mut seen, mut cursor) = (HashSet::new(), 0);
    for round in 0.. {
        let (found, next) = view(&entry).scan(cursor, 20);
        assert!(found.len() < 40);
        assert!(found.iter().all(|(member, _)| seen.insert(member.to_vec())));
        if next == 0 {
            break;
        }
        cursor = next;
        let mut set = editor(&mut entry);
        for number in 0..200 {
            set.insert(format!("{round}:{number}").as_bytes(), -1.0);
            set.insert(&rng.choice(&lasting).unwrap().0, rng.f64());
        }
        if round % 6 == 5 {
            set.remove_range(set.view().between(Cut::START, Cut::BelowScore(0.0)));
        }
    }
    assert!(lasting.iter().all(|(member, _)| seen.contains(member)));
}

#[test]
fn memory_comes_back_as_a_set_shrinks() {
    let model = numbered(5000);
    let mut entry = filled(&model);
    let full = entry.memory_bytes();
    for (member, _) in model.iter().filter(|(_, score)| score % 50.0 != 0.0) {
        editor(&mut entry).remove(member);
    }
    assert!(entry.memory_bytes() < full / 10, "{} of {full}", entry.memory_bytes());
}
