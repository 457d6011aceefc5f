//! A set of slots, kept as ranges because that is how clusters hand them out.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::SLOT_COUNT;

const LAST_SLOT: u16 = SLOT_COUNT as u16 - 1;

/// Inclusive ranges that are sorted, and neither overlap nor touch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<(u16, u16)>")]
pub struct SlotSet(Vec<(u16, u16)>);

impl SlotSet {
    pub fn all() -> Self {
        Self(vec![(0, LAST_SLOT)])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.ranges().map(|range| range.len()).sum()
    }

    pub fn first(&self) -> Option<u16> {
        self.iter().next()
    }

    pub fn contains(&self, slot: u16) -> bool {
        let index = self.0.partition_point(|&(_, last)| last < slot);
        self.0.get(index).is_some_and(|&(first, _)| first <= slot)
    }

    pub fn ranges(&self) -> impl ExactSizeIterator<Item = RangeInclusive<u16>> {
        self.0.iter().map(|&(first, last)| first..=last)
    }

    /// Each range as `first-last`, even if it has one slot.
    pub fn range_texts(&self) -> Vec<String> {
        self.0.iter().map(|(first, last)| format!("{first}-{last}")).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = u16> {
        self.ranges().flatten()
    }

    pub fn union(&self, other: &Self) -> Self {
        self.ranges().chain(other.ranges()).collect()
    }

    pub fn without(&self, other: &Self) -> Self {
        self.complement().union(other).complement()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.without(&other.complement())
    }

    pub fn complement(&self) -> Self {
        let starts = [0].into_iter().chain(self.0.iter().map(|&(_, last)| last + 1));
        let ends = self.0.iter().map(|&(first, _)| first).chain([LAST_SLOT + 1]);
        let gaps = starts.zip(ends).filter(|(start, end)| start < end);
        Self(gaps.map(|(start, end)| (start, end - 1)).collect())
    }
}

/// Accepts inclusive ranges in any order, and leaves out numbers that are not slots.
impl From<Vec<(u16, u16)>> for SlotSet {
    fn from(mut ranges: Vec<(u16, u16)>) -> Self {
        ranges.retain_mut(|(first, last)| {
            *last = LAST_SLOT.min(*last);
            first <= last
        });
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1 + 1;
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        ranges.shrink_to_fit();
        Self(ranges)
    }
}

impl FromIterator<RangeInclusive<u16>> for SlotSet {
    fn from_iter<I: IntoIterator<Item = RangeInclusive<u16>>>(ranges: I) -> Self {
        ranges.into_iter().map(RangeInclusive::into_inner).collect::<Vec<_>>().into()
    }
}

impl From<RangeInclusive<u16>> for SlotSet {
    fn from(range: RangeInclusive<u16>) -> Self {
        [range].into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Ranges near both ends of the slots, some of them backwards or past the end.
    fn random_set(rng: &mut fastrand::Rng) -> (SlotSet, BTreeSet<u16>) {
        let ranges: Vec<_> = (0..rng.usize(..6))
            .map(|_| {
                let base = if rng.bool() { 0 } else { LAST_SLOT - 15 };
                base + rng.u16(..20)..=base + rng.u16(..20)
            })
            .collect();
        let model = ranges.iter().cloned().flatten().filter(|&slot| slot <= LAST_SLOT).collect();
        (ranges.into_iter().collect(), model)
    }

    #[test]
    fn operations_agree_with_a_plain_set() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let ((a, model_a), (b, model_b)) = (random_set(&mut rng), random_set(&mut rng));
            for (set, model) in [
                (a.union(&b), &model_a | &model_b),
                (a.without(&b), &model_a - &model_b),
                (a.intersection(&b), &model_a & &model_b),
            ] {
                assert!(set.iter().eq(model.iter().copied()), "seed {seed}");
                assert_eq!(set, model.iter().map(|&slot| slot..=slot).collect(), "seed {seed}");
                assert_eq!(set.complement().len(), SLOT_COUNT - model.len(), "seed {seed}");
                for slot in (0..22).chain(LAST_SLOT - 17..=LAST_SLOT) {
                    assert_eq!(set.contains(slot), model.contains(&slot), "seed {seed}");
                }
            }
        }
    }
}
