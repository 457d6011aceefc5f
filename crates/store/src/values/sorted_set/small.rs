//! The packed form: a count, and then the elements in order.
//!
//! An element is its member's length, its score's tag, the member, and the rest of the score.

use std::ops::Range;

use super::order::{Cut, Scored};
use crate::values::packed::signed_width;

pub const MAX_ELEMENTS: usize = 128;
pub const MAX_MEMBER_BYTES: usize = 64;

/// A tag below this is the score. Any other has a form, and the number of bytes that follow.
const TAGGED: u8 = 0x80;
const WHOLE: u8 = TAGGED;
const THOUSANDTHS: u8 = TAGGED | 0x10;
const DOUBLE: u8 = TAGGED | 0x20;
const WIDTH_MASK: u8 = 0x0f;

/// The bytes that go before and after a member.
pub struct Frame {
    head: [u8; 2],
    score: [u8; 8],
}

impl Frame {
    #[inline]
    pub fn new((member, score): Scored<'_>) -> Self {
        let narrowed =
            |form: u8, number: i64| (form | signed_width(number) as u8, number.to_le_bytes());
        let (whole, thousandths) = (score as i64, (score * 1000.0 + 0.5f64.copysign(score)) as i64);
        let (tag, score) = match whole {
            0..128 if whole as f64 == score => (whole as u8, [0; 8]),
            _ if whole as f64 == score => narrowed(WHOLE, whole),
            _ if thousandths as f64 / 1000.0 == score => narrowed(THOUSANDTHS, thousandths),
            _ => (DOUBLE | 8, score.to_le_bytes()),
        };
        Self { head: [member.len() as u8, tag], score }
    }

    #[inline]
    pub fn around<'a>(&'a self, member: &'a [u8]) -> [&'a [u8]; 3] {
        [&self.head, member, &self.score[..width(self.head[1])]]
    }
}

#[inline(always)]
fn width(tag: u8) -> usize {
    if tag < TAGGED { 0 } else { (tag & WIDTH_MASK).into() }
}

/// The elements are in order, and within the limits.
pub fn pack(elements: &[Scored<'_>]) -> Vec<u8> {
    let most = elements.iter().map(|(member, _)| member.len() + size_of::<Frame>()).sum::<usize>();
    let mut bytes = Vec::with_capacity(1 + most);
    bytes.extend(Some(elements.len() as u8).filter(|&len| len > 0));
    for &element in elements {
        for part in Frame::new(element).around(element.0) {
            bytes.extend_from_slice(part);
        }
    }
    bytes
}

/// One element, not yet decoded.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub member: &'a [u8],
    tag: u8,
    /// All of it, which ends with the score.
    bytes: &'a [u8],
}

impl<'a> Item<'a> {
    #[inline(always)]
    pub fn score(self) -> f64 {
        if self.tag < TAGGED {
            return self.tag.into();
        }
        let last_bytes = match self.bytes.last_chunk() {
            Some(&bytes) => u64::from_le_bytes(bytes),
            None => self.bytes.iter().fold(0, |bits, &byte| bits >> 8 | u64::from(byte) << 56),
        };
        let number = last_bytes as i64 >> (64 - 8 * width(self.tag));
        match self.tag & !WIDTH_MASK {
            WHOLE => number as f64,
            THOUSANDTHS => number as f64 / 1000.0,
            _ => f64::from_bits(last_bytes),
        }
    }

    #[inline(always)]
    pub fn scored(self) -> Scored<'a> {
        (self.member, self.score())
    }

    #[inline]
    fn len(self) -> usize {
        self.bytes.len()
    }
}

#[derive(Clone)]
pub struct Items<'a>(&'a [u8]);

impl<'a> Iterator for Items<'a> {
    type Item = Item<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Item<'a>> {
        let &[member_len, tag] = self.0.first_chunk()?;
        let member = 2..2 + usize::from(member_len);
        let bytes;
        (bytes, self.0) = self.0.split_at(member.end + width(tag));
        Some(Item { member: &bytes[member], tag, bytes })
    }
}

/// A member that is in the set.
pub struct Found {
    pub rank: usize,
    pub score: f64,
    pub span: Range<usize>,
}

/// A packed set. No bytes at all are an empty one.
#[derive(Clone, Copy)]
pub struct Small<'a>(pub &'a [u8]);

impl<'a> Small<'a> {
    #[inline]
    pub fn len(self) -> usize {
        self.0.first().map_or(0, |&len| len.into())
    }

    #[inline]
    pub fn items_from(self, rank: usize) -> Items<'a> {
        let mut items = self.items_at(1);
        items.by_ref().take(rank).for_each(drop);
        items
    }

    #[inline]
    pub fn items_at(self, offset: usize) -> Items<'a> {
        Items(self.0.get(offset..).unwrap_or_default())
    }

    #[inline]
    pub fn visit_backwards(self, ranks: Range<usize>, visit: impl FnMut(Item<'a>)) {
        let (mut items, mut offsets) = (self.items_from(ranks.start), [0; MAX_ELEMENTS]);
        let offsets = &mut offsets[..ranks.len()];
        for offset in offsets.iter_mut() {
            *offset = self.offset(&items) as u16;
            items.next();
        }
        offsets.iter().rev().filter_map(|&at| self.items_at(at.into()).next()).for_each(visit);
    }

    #[inline]
    pub fn find(self, member: &[u8]) -> Option<Found> {
        let mut items = self.items_from(0);
        // Members tend to share their starts, so the last byte rules most out without a call.
        let is_it = |item: &Item<'_>| item.member.last() == member.last() && item.member == member;
        let (rank, item) = items.by_ref().enumerate().find(|(_, item)| is_it(item))?;
        let end = self.offset(&items);
        Some(Found { rank, score: item.score(), span: end - item.len()..end })
    }

    /// The rank and the offset at which `cut` falls.
    #[inline]
    pub fn seek(self, cut: Cut<'_>) -> (usize, usize) {
        let before =
            self.items_from(0).take_while(|item| cut.is_past(item.score(), || item.member));
        before.fold((0, 1), |(rank, offset), item| (rank + 1, offset + item.len()))
    }

    pub fn span(self, ranks: Range<usize>) -> Range<usize> {
        let items = self.items_from(ranks.start);
        let start = self.offset(&items);
        start..start + items.take(ranks.len()).map(Item::len).sum::<usize>()
    }

    #[inline]
    fn offset(self, items: &Items<'_>) -> usize {
        self.0.len() - items.0.len()
    }
}
