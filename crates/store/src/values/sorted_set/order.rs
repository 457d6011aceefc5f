//! The order of a sorted set: by score, and then by the bytes of the member.

use std::cmp::Ordering;

/// A member and its score, which is never NaN.
pub type Scored<'a> = (&'a [u8], f64);

/// A place between two elements, whether or not the set holds what it names.
///
/// A cut by member alone has a meaning only while all scores are equal. Otherwise where it falls
/// depends on the set's history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut<'a> {
    BelowScore(f64),
    AboveScore(f64),
    BelowMember(&'a [u8]),
    AboveMember(&'a [u8]),
    Below(Scored<'a>),
}

impl Cut<'_> {
    pub const START: Self = Self::BelowScore(f64::NEG_INFINITY);
    pub const END: Self = Self::AboveScore(f64::INFINITY);

    /// Whether an element lies before the cut. Its member is fetched only if that decides.
    #[inline(always)]
    pub(super) fn is_past<'m>(self, score: f64, member: impl FnOnce() -> &'m [u8]) -> bool {
        match self {
            Self::BelowScore(limit) => score < limit,
            Self::AboveScore(limit) => score <= limit,
            Self::BelowMember(limit) => member() < limit,
            Self::AboveMember(limit) => member() <= limit,
            Self::Below((limit, tied)) if score == tied => member() < limit,
            Self::Below((_, limit)) => score < limit,
        }
    }
}

/// Which way to go through a set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Ascending,
    Descending,
}

/// How many of `0..len` pass `is_before`, given that they come first.
#[inline(always)]
pub(super) fn count_before(len: usize, is_before: impl Fn(usize) -> bool) -> usize {
    let (mut base, mut size) = (0, len);
    while size > 1 {
        let middle = base + size / 2;
        base = std::hint::select_unpredictable(is_before(middle), middle, base);
        size -= size / 2;
    }
    base + usize::from(len > 0 && is_before(base))
}

/// The order of two elements.
#[inline]
pub fn compare(a: &Scored<'_>, b: &Scored<'_>) -> Ordering {
    a.1.partial_cmp(&b.1).expect("no score is NaN").then_with(|| a.0.cmp(b.0))
}

/// Turns -0 into 0. Both forms do, so that nothing depends on which a node happens to have.
#[inline]
pub(super) fn stored(score: f64) -> f64 {
    debug_assert!(!score.is_nan());
    score + 0.0
}
