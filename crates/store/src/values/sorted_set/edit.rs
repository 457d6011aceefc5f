//! Changing a sorted set of either form. No score may be NaN.

use std::ops::Range;

use super::large::{Hashed, SortedSet};
use super::order::{Cut, Scored, stored};
use super::small::{self, Frame, MAX_ELEMENTS, MAX_MEMBER_BYTES, Small};
use crate::{Editor, View};

impl Editor<'_, SortedSet> {
    /// Gives a member a score, and returns whether it is new. Rising or falling order is quickest.
    pub fn insert(&mut self, member: &[u8], score: f64) -> bool {
        self.update(member, |_| Some(score)).is_none()
    }

    /// Gives a member the score, if any, that `decide` makes of its old one. Returns the old one.
    #[inline]
    pub fn update(
        &mut self,
        member: &[u8],
        decide: impl FnOnce(Option<f64>) -> Option<f64>,
    ) -> Option<f64> {
        let change = |old| decide(old).filter(|&new| Some(new) != old).map(stored);
        match self.view() {
            View::Packed(bytes) => {
                let found = Small(bytes).find(member);
                let old = found.as_ref().map(|found| found.score);
                if let Some(score) = change(old) {
                    self.put_packed((member, score), found.map(|found| found.span));
                }
                old
            }
            View::Large(set) => {
                let member = Hashed::new(member);
                let found = set.find(member);
                let old = found.map(|found| found.score);
                match (change(old), found) {
                    (None, _) => {}
                    (Some(score), None) => self.large().insert(member, score),
                    (Some(score), Some(found)) => self.large().rescore(member, found, score),
                }
                old
            }
        }
    }

    /// Returns whether the member was there.
    pub fn remove(&mut self, member: &[u8]) -> bool {
        match self.view() {
            View::Packed(bytes) => {
                Small(bytes).find(member).map(|found| self.remove_packed(found.span, 1)).is_some()
            }
            View::Large(set) => {
                set.find(Hashed::new(member)).map(|found| self.large().remove(found)).is_some()
            }
        }
    }

    /// The ranks lie within the set.
    pub fn remove_range(&mut self, ranks: Range<usize>) {
        match self.view() {
            _ if ranks.is_empty() => {}
            view if ranks.len() == view.len() => self.set_packed(&[]),
            View::Packed(bytes) => {
                self.remove_packed(Small(bytes).span(ranks.clone()), ranks.len())
            }
            View::Large(_) => self.large().remove_range(ranks),
        }
    }

    /// Replaces the contents. The elements are in order, and no member comes twice.
    pub fn fill_sorted(&mut self, elements: &[Scored<'_>]) {
        let is_short = |(member, _): &Scored<'_>| member.len() <= MAX_MEMBER_BYTES;
        if elements.len() <= MAX_ELEMENTS && elements.iter().all(is_short) {
            self.set_packed(&small::pack(elements));
        } else {
            self.set_large(SortedSet::from_sorted(elements.iter().copied()));
        }
    }

    #[inline]
    fn large(&mut self) -> &mut SortedSet {
        self.large_mut().expect("the set was just seen to be large")
    }

    /// `old` is where the member is now.
    fn put_packed(&mut self, (member, score): Scored<'_>, old: Option<Range<usize>>) {
        let view @ View::Packed(bytes) = self.view() else { unreachable!("the set is packed") };
        let len = view.len();
        if old.is_none() && (len == MAX_ELEMENTS || member.len() > MAX_MEMBER_BYTES) {
            let mut set = SortedSet::from_sorted(view.iter());
            set.insert(Hashed::new(member), score);
            return self.set_large(set);
        }
        let (_, at) = Small(bytes).seek(Cut::Below((member, score)));
        let frame = Frame::new((member, score));
        let parts @ [head, _, tail] = frame.around(member);
        match old {
            None if len == 0 => self.splice(0..0, &[&[1], head, member, tail]),
            None => {
                self.splice(at..at, &parts);
                self.packed_mut()[0] += 1;
            }
            Some(old) => {
                // Rotating it into place leaves the length, and so the allocation, alone.
                let (bytes, width) = (self.packed_mut(), old.len());
                let start = if at <= old.start {
                    bytes[at..old.end].rotate_right(width);
                    at
                } else {
                    bytes[old.start..at].rotate_left(width);
                    at - width
                };
                self.splice(start..start + width, &parts);
            }
        }
    }

    fn remove_packed(&mut self, span: Range<usize>, count: usize) {
        let len = &mut self.packed_mut()[0];
        *len -= count as u8;
        let start = if *len == 0 { 0 } else { span.start };
        self.splice(start..span.end, &[]);
    }
}
