//! The two ends of a range of ranks, scores or members.

use std::ops::Range;

use mortise_store::View;
use mortise_store::values::sorted_set::{Cut, Direction, SortedSet};

use crate::Error;
use crate::args::{float, integer, span};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Rank,
    Score,
    Member,
}

#[derive(Clone, Copy)]
pub enum Bounds<'a> {
    /// Both are included. Negative ones count from the far end.
    Ranks(i64, i64, Direction),
    Cuts(Cut<'a>, Cut<'a>),
}

impl<'a> Bounds<'a> {
    /// `from` comes first when going in `direction`.
    #[inline]
    pub fn parse(
        by: By,
        direction: Direction,
        from: &'a [u8],
        to: &'a [u8],
    ) -> Result<Self, Error> {
        let (min, max) = if direction == Direction::Ascending { (from, to) } else { (to, from) };
        let (cuts, error) = match by {
            By::Rank => return Ok(Self::Ranks(integer(from)?, integer(to)?, direction)),
            By::Score => {
                (score_cut(min, false).zip(score_cut(max, true)), "ERR min or max is not a float")
            }
            By::Member => (
                member_cut(min, false).zip(member_cut(max, true)),
                "ERR min or max not valid string range item",
            ),
        };
        cuts.map(|(start, end)| Self::Cuts(start, end)).ok_or(Error::fixed(error))
    }

    /// Counted from the lowest score.
    #[inline]
    pub fn ranks(self, set: View<SortedSet>) -> Range<usize> {
        match self {
            Self::Cuts(start, end) => set.between(start, end),
            Self::Ranks(first, last, direction) => {
                let span = span(first, last, set.len());
                part(0..set.len(), direction, span.start, span.len())
            }
        }
    }
}

/// Up to `count` of `ranks`, after passing over `skipped` in `direction`.
#[inline]
pub fn part(
    ranks: Range<usize>,
    direction: Direction,
    skipped: usize,
    count: usize,
) -> Range<usize> {
    let skipped = skipped.min(ranks.len());
    let count = count.min(ranks.len() - skipped);
    match direction {
        Direction::Ascending => ranks.start + skipped..ranks.start + skipped + count,
        Direction::Descending => ranks.end - skipped - count..ranks.end - skipped,
    }
}

fn score_cut(word: &[u8], is_max: bool) -> Option<Cut<'static>> {
    let number = word.strip_prefix(b"(");
    let score = lenient_float(number.unwrap_or(word))?;
    Some(if number.is_some() == is_max { Cut::BelowScore(score) } else { Cut::AboveScore(score) })
}

/// Redis lets a bound be empty, start with spaces, end at a NUL or be out of range.
fn lenient_float(word: &[u8]) -> Option<f64> {
    if let Some(whole) = mortise_resp::parse_integer(word) {
        return Some(whole as f64);
    }
    let text = word.split(|&byte| byte == 0).next()?;
    if text.is_empty() {
        return Some(0.0);
    }
    let text = text.trim_ascii_start();
    let decimal = str::from_utf8(text).ok()?.parse::<f64>().ok();
    decimal.or_else(|| float(text).ok()).filter(|number| !number.is_nan())
}

fn member_cut(word: &[u8], is_max: bool) -> Option<Cut<'_>> {
    match (word, is_max) {
        ([b'-'] | [b'-', 0, ..], _) => Some(Cut::START),
        ([b'+'] | [b'+', 0, ..], _) => Some(Cut::END),
        ([b'[', member @ ..], false) | ([b'(', member @ ..], true) => {
            Some(Cut::BelowMember(member))
        }
        ([b'(', member @ ..], false) | ([b'[', member @ ..], true) => {
            Some(Cut::AboveMember(member))
        }
        _ => None,
    }
}
