//! The large form: a tree that holds each element once, and an index from a member's hash to its leaf.

use std::iter;
use std::ops::Range;
use std::sync::LazyLock;

use super::index::Index;
use super::leaf::{Columns, Element, Leaf, Load};
use super::order::{Cut, Direction, Scored, stored};
use super::tree::{Place, Tree};
use crate::compaction::Mover;
use crate::hash::{KeyHasher, secret_seed};
use crate::{Collection, Kind, Probe};

/// About as many as a second-level cache holds.
const CACHED_ELEMENTS: usize = 8192;
/// How many leaves a scan loads at once.
const SCAN_BATCH: usize = 16;

static HASHER: LazyLock<KeyHasher> =
    LazyLock::new(|| KeyHasher::new(u128::from(secret_seed()) << 64 | u128::from(secret_seed())));

#[derive(Clone)]
pub struct SortedSet {
    tree: Tree,
    index: Index,
}

impl Collection for SortedSet {
    const KIND: Kind = Kind::SortedSet;

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn memory_bytes(&self) -> usize {
        self.tree.memory_bytes() + self.index.memory_bytes()
    }

    fn relocate(&mut self, position: u128, mover: &mut Mover) -> Option<u128> {
        let number = position as u32;
        (self.tree.relocate(number, mover) | self.index.relocate(number, mover))
            .then_some(position + 1)
    }

    fn prefetch(&self, probe: &mut Probe) -> bool {
        let hash = probe.member.map(|_| probe.hash as u32);
        match probe.depth {
            0 => {
                self.tree.prefetch_first_leaves();
                probe.hash = probe.member.map_or(0, |member| Hashed::new(member).hash.into());
                self.index.prefetch_first_segments();
                return true;
            }
            1 => {
                hash.inspect(|&hash| self.index.prefetch(hash));
                if self.tree.leaf_count() > 1 {
                    return hash.is_some();
                }
                self.tree.leaf(0).prefetch();
            }
            _ => {
                let id = hash.and_then(|hash| self.index.leaves(hash).next());
                id.inspect(|&id| self.tree.leaf(id).prefetch_numbers());
            }
        }
        false
    }
}

/// A member that is in the set. It is good until the set changes.
#[derive(Clone, Copy)]
pub(super) struct Found {
    place: Place,
    pub score: f64,
}

/// A member and its hash.
#[derive(Clone, Copy)]
pub(super) struct Hashed<'a> {
    member: &'a [u8],
    hash: u32,
}

impl<'a> Hashed<'a> {
    #[inline]
    pub fn new(member: &'a [u8]) -> Self {
        let hash = (HASHER.hash(member).0 >> 32) as u32;
        // Tests see members that collide.
        Self { member, hash: if cfg!(test) { hash | 0x000f_ffff } else { hash } }
    }

    #[inline]
    fn with(self, score: f64) -> Element<'a> {
        Element { member: self.member, score, hash: self.hash }
    }
}

/// Reading.
impl SortedSet {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.tree.len()
    }

    #[inline]
    pub(super) fn find(&self, member: Hashed<'_>) -> Option<Found> {
        self.search(member, Leaf::prefetch)
    }

    /// One of many lookups in a row, which soon leave a set of modest size in the cache.
    #[inline]
    pub(super) fn find_again(&self, member: Hashed<'_>) -> Option<Found> {
        if self.len() <= CACHED_ELEMENTS { self.search(member, |_| {}) } else { self.find(member) }
    }

    #[inline(always)]
    fn search(
        &self,
        Hashed { member, hash }: Hashed<'_>,
        prepare: impl Fn(&Leaf),
    ) -> Option<Found> {
        for id in self.index.leaves(hash) {
            let leaf = self.tree.leaf(id);
            prepare(leaf);
            let columns = leaf.columns();
            for at in columns.with_hash(hash) {
                if columns.member(at) == member {
                    return Some(Found { place: Place { leaf: id, at }, score: columns.score(at) });
                }
            }
        }
        None
    }

    #[inline]
    pub(super) fn rank(&self, found: Found) -> usize {
        self.tree.prefetch_branch(self.tree.leaf(found.place.leaf).parent);
        self.tree.rank(found.place)
    }

    /// The leaf that `cut` falls in and where in it, and its rank.
    pub(super) fn seek(&self, cut: Cut<'_>) -> ((Columns<'_>, usize), usize) {
        let (Place { leaf, at }, rank) = self.tree.seek(cut);
        ((self.tree.leaf(leaf).columns(), at), rank)
    }

    /// The leaf that holds `rank`, and where in it.
    #[inline]
    pub(super) fn select(&self, rank: usize) -> (Columns<'_>, usize) {
        let Place { leaf, at } = self.tree.select(rank);
        let leaf = self.tree.leaf(leaf);
        leaf.prefetch();
        (leaf.columns(), at)
    }

    /// Goes by hash, which no change to the set alters. Returns the hash to go on from, or 0.
    pub(super) fn scan(&self, cursor: u64, count: usize) -> (Vec<Scored<'_>>, u64) {
        let Ok(first) = u32::try_from(cursor) else { return (Vec::new(), 0) };
        let (mut places, mut next) = (Vec::<(u32, u32)>::new(), 0);
        for (hash, leaf) in self.index.entries_from(first) {
            if places.len() >= count && places.last().is_some_and(|last| last.0 != hash) {
                next = hash.into();
                break;
            }
            places.push((hash, leaf));
        }
        places.sort_unstable();
        places.dedup();
        let mut found = Vec::with_capacity(places.len());
        for batch in places.chunks(SCAN_BATCH) {
            batch.iter().for_each(|&(_, leaf)| self.tree.leaf(leaf).prefetch_numbers());
            for &(hash, leaf) in batch {
                let columns = self.tree.leaf(leaf).columns();
                found.extend(columns.with_hash(hash).map(|at| columns.scored(at)));
            }
        }
        (found, next)
    }

    #[cfg(test)]
    pub(super) fn check(&self) {
        self.tree.check();
        assert_eq!(self.index.entries_from(0).count(), self.len());
    }
}

/// Changing.
impl SortedSet {
    /// The elements are in order, and no member comes twice.
    pub(super) fn from_sorted<'a>(elements: impl Iterator<Item = Scored<'a>>) -> Self {
        let mut elements =
            elements.map(|(member, score)| Hashed::new(member).with(stored(score))).peekable();
        let mut run = Vec::new();
        let mut next_leaf = || {
            let mut load = Load::default();
            run.clear();
            while let Some(next) = elements.next_if(|next| load.plus(Load::of(next.member)).fits())
            {
                load = load.plus(Load::of(next.member));
                run.push(next);
            }
            Leaf::new(run.iter().copied())
        };
        let (mut tree, mut last) = (Tree::new(next_leaf()), 0);
        for leaf in iter::repeat_with(next_leaf).take_while(|leaf| leaf.len() > 0) {
            last = tree.insert_leaf(last, Direction::Ascending, leaf);
        }
        let index = Index::new((0..=last).flat_map(|id| {
            let columns = tree.leaf(id).columns();
            columns.hashes(0..columns.len()).map(move |hash| (hash, id))
        }));
        Self { tree, index }
    }

    /// The member is not in the set.
    pub(super) fn insert(&mut self, member: Hashed<'_>, score: f64) {
        let leaf = self.place(member.with(score));
        self.index.insert(member.hash, leaf);
    }

    pub(super) fn rescore(&mut self, member: Hashed<'_>, found: Found, score: f64) {
        let Place { leaf, at } = found.place;
        if self.tree.leaf(leaf).keeps_order(at, score) {
            return self.tree.edit(leaf, |leaf| leaf.set_score(at, score));
        }
        self.remove(found);
        self.insert(member, score);
    }

    pub(super) fn remove(&mut self, found: Found) {
        let Place { leaf, at } = found.place;
        self.remove_from_leaf(leaf, at..at + 1);
    }

    pub(super) fn remove_range(&mut self, ranks: Range<usize>) {
        let mut left = ranks.len();
        while left > 0 {
            let Place { leaf, at } = self.tree.select(ranks.start);
            let count = left.min(self.tree.leaf(leaf).len() - at);
            self.remove_from_leaf(leaf, at..at + count);
            left -= count;
        }
    }

    /// Puts an element in the tree, and returns its leaf.
    #[inline]
    fn place(&mut self, element: Element<'_>) -> u32 {
        let load = Load::of(element.member);
        loop {
            let (Place { leaf: mut id, mut at }, _) =
                self.tree.seek(Cut::Below((element.member, element.score)));
            let has_room = |id| self.tree.leaf(id).load().plus(load).fits();
            let len = self.tree.leaf(id).len();
            if !has_room(id) {
                if 0 < at && at < len {
                    self.split_leaf(id, if load.is_within_quarters(2) { len / 2 } else { at });
                    continue;
                }
                // Starting a leaf, rather than splitting one, keeps them full when scores only rise or fall.
                let side = if at == 0 { Direction::Descending } else { Direction::Ascending };
                match self.tree.sibling(0, id, side) {
                    Some(next) if at == len && has_room(next) => (id, at) = (next, 0),
                    _ => return self.tree.insert_leaf(id, side, Leaf::new(iter::once(element))),
                }
            }
            self.tree.edit(id, |leaf| leaf.insert(at, element));
            return id;
        }
    }

    fn split_leaf(&mut self, id: u32, at: usize) {
        let mut upper = self.tree.leaf(id).clone();
        upper.remove(0..at);
        self.tree.edit(id, |leaf| leaf.remove(at..leaf.len()));
        let upper = self.tree.insert_leaf(id, Direction::Ascending, upper);
        self.repoint(upper, id, upper);
    }

    fn remove_from_leaf(&mut self, id: u32, range: Range<usize>) {
        let leaf = self.tree.leaf(id);
        self.tree.prefetch_branch(leaf.parent);
        let hashes = leaf.columns().hashes(range.clone());
        hashes.clone().for_each(|hash| self.index.prefetch(hash));
        hashes.for_each(|hash| self.index.remove(hash, id));
        if range.len() == leaf.len() {
            return self.remove_leaf(id);
        }
        self.tree.edit(id, |leaf| leaf.remove(range));
        let load = |id| self.tree.leaf(id).load();
        let fit = |left, right| load(left).plus(load(right)).is_within_quarters(3);
        if load(id).is_within_quarters(1)
            && let Some((left, right)) = self.tree.pair_to_merge(0, id, fit)
        {
            let [lower, upper] = [left, right].map(|id| self.tree.leaf(id).columns());
            let both =
                Leaf::new(lower.elements(0..lower.len()).chain(upper.elements(0..upper.len())));
            self.tree.edit(left, |leaf| *leaf = both);
            self.repoint(right, right, left);
            self.remove_leaf(right);
        }
    }

    /// The index no longer names the leaf.
    fn remove_leaf(&mut self, id: u32) {
        let last = self.tree.leaf_count() - 1;
        if id != last {
            self.repoint(last, last, id);
        }
        self.tree.remove_leaf(id);
    }

    /// Changes where the index has the members of `leaf`.
    fn repoint(&mut self, leaf: u32, from: u32, to: u32) {
        let columns = self.tree.leaf(leaf).columns();
        let hashes = columns.hashes(0..columns.len());
        hashes.clone().for_each(|hash| self.index.prefetch(hash));
        hashes.for_each(|hash| self.index.repoint(hash, from, to));
    }
}
