//! Reading a sorted set of either form. Ranks count from 0, and ranges of them lie within the set.

use std::ops::Range;

use super::large::{Hashed, SortedSet};
use super::leaf::Columns;
use super::order::{Cut, Direction, Scored};
use super::small::{Items, Small};
use crate::View;

impl<'a> View<'a, SortedSet> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Packed(bytes) => Small(bytes).len(),
            Self::Large(set) => set.len(),
        }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn encoding(self) -> &'static str {
        match self {
            Self::Packed(_) => "listpack",
            Self::Large(_) => "skiplist",
        }
    }

    #[inline]
    pub fn score(self, member: &[u8]) -> Option<f64> {
        match self {
            Self::Packed(bytes) => Some(Small(bytes).find(member)?.score),
            Self::Large(set) => Some(set.find(Hashed::new(member))?.score),
        }
    }

    /// The same, for one of many lookups in a row.
    #[inline]
    pub fn score_again(self, member: &[u8]) -> Option<f64> {
        match self {
            Self::Packed(_) => self.score(member),
            Self::Large(set) => Some(set.find_again(Hashed::new(member))?.score),
        }
    }

    /// A member's rank and score.
    #[inline]
    pub fn rank(self, member: &[u8]) -> Option<(usize, f64)> {
        match self {
            Self::Packed(bytes) => Small(bytes).find(member).map(|found| (found.rank, found.score)),
            Self::Large(set) => {
                set.find(Hashed::new(member)).map(|found| (set.rank(found), found.score))
            }
        }
    }

    /// The ranks of the elements between two cuts.
    pub fn between(self, start: Cut<'_>, end: Cut<'_>) -> Range<usize> {
        let [start, end] = [start, end].map(|cut| match (self, cut) {
            (_, Cut::START) => 0,
            (_, Cut::END) => self.len(),
            (Self::Packed(bytes), _) => Small(bytes).seek(cut).0,
            (Self::Large(set), _) => set.seek(cut).1,
        });
        start..end.max(start)
    }

    #[inline]
    pub fn at(self, rank: usize) -> Scored<'a> {
        self.range(rank..rank + 1).next().expect("the rank is within the set")
    }

    /// The elements in order.
    pub fn iter(self) -> Iter<'a> {
        self.range(0..self.len())
    }

    #[inline]
    pub fn range(self, ranks: Range<usize>) -> Iter<'a> {
        let source = match self {
            Self::Packed(bytes) => Source::Packed(Small(bytes).items_from(ranks.start)),
            Self::Large(set) => Source::Large { set, leaf: Columns::default(), at: 0 },
        };
        Iter { source, ranks }
    }

    /// The elements from `cut` on.
    #[inline]
    pub fn iter_from(self, cut: Cut<'_>) -> Iter<'a> {
        let (source, rank) = match self {
            Self::Packed(bytes) => {
                let (rank, offset) = Small(bytes).seek(cut);
                (Source::Packed(Small(bytes).items_at(offset)), rank)
            }
            Self::Large(set) => {
                let ((leaf, at), rank) = set.seek(cut);
                (Source::Large { set, leaf, at }, rank)
            }
        };
        Iter { source, ranks: rank..self.len() }
    }

    /// Hands `visit` the elements at `ranks`, from either end.
    #[inline]
    pub fn visit(
        self,
        mut ranks: Range<usize>,
        direction: Direction,
        mut visit: impl FnMut(Scored<'a>),
    ) {
        match (self, direction) {
            (_, Direction::Ascending) => self.range(ranks).for_each(visit),
            (Self::Packed(bytes), Direction::Descending) => {
                Small(bytes).visit_backwards(ranks, |item| visit(item.scored()));
            }
            (Self::Large(set), Direction::Descending) => {
                while !ranks.is_empty() {
                    let (leaf, last) = set.select(ranks.end - 1);
                    let count = ranks.len().min(last + 1);
                    (0..count).for_each(|back| visit(leaf.scored(last - back)));
                    ranks.end -= count;
                }
            }
        }
    }

    /// Returns about `count` elements, and the cursor to go on from, which is 0 at the end. An
    /// element that stays in the set from the first call to the last is returned by one of them.
    pub fn scan(self, cursor: u64, count: usize) -> (Vec<Scored<'a>>, u64) {
        match self {
            Self::Packed(_) => (self.iter().collect(), 0),
            Self::Large(set) => set.scan(cursor, count),
        }
    }
}

#[derive(Clone)]
pub struct Iter<'a> {
    source: Source<'a>,
    ranks: Range<usize>,
}

#[derive(Clone)]
enum Source<'a> {
    Packed(Items<'a>),
    Large { set: &'a SortedSet, leaf: Columns<'a>, at: usize },
}

impl<'a> Iterator for Iter<'a> {
    type Item = Scored<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Scored<'a>> {
        let rank = self.ranks.next()?;
        match &mut self.source {
            Source::Packed(items) => Some(items.next()?.scored()),
            Source::Large { set, leaf, at } => {
                if *at == leaf.len() {
                    (*leaf, *at) = set.select(rank);
                }
                *at += 1;
                Some(leaf.scored(*at - 1))
            }
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.ranks.size_hint()
    }
}

impl ExactSizeIterator for Iter<'_> {}
