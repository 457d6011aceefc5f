//! Elements side by side in one piece of memory, which can be walked from either end.
//!
//! ```text
//! link  payload  link  payload  ...  link
//! ```
//!
//! An element's header gives its form and its length. A link is the XOR of the headers on its two
//! sides, with zero beyond the ends, so whoever comes from one side can work out the other. It is one
//! byte, or two that both have their top bit set.

use std::ops::Range;

use super::{Element, End};
use crate::values::packed::{read_signed, signed_width};

/// With the count that shares it, the longest run fills an allocation of 8 KB.
pub const MAX_RUN_BYTES: usize = 8192 - size_of::<usize>();
const MAX_LINK_BYTES: usize = 2;
pub const MAX_ELEMENT_BYTES: usize = MAX_RUN_BYTES - 2 * MAX_LINK_BYTES;

/// A lower header is the width of an integer. From this one on they count bytes of text.
const TEXT: usize = 9;
const WIDE: u8 = 0x80;

/// A few bytes that are about to be written.
#[derive(Clone, Copy, Default)]
struct Short {
    bytes: [u8; 8],
    len: usize,
}

impl Short {
    #[inline(always)]
    fn link(before: usize, after: usize) -> Self {
        match before ^ after {
            link @ ..0x80 => Self { bytes: (link as u64).to_le_bytes(), len: 1 },
            link => Self {
                bytes: [(link >> 7) as u8 | WIDE, link as u8 | WIDE, 0, 0, 0, 0, 0, 0],
                len: 2,
            },
        }
    }

    #[inline(always)]
    fn as_slice(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

/// The link that starts at `at`, and where it ends.
#[inline(always)]
fn link_from(bytes: &[u8], at: usize) -> (usize, usize) {
    match bytes[at] {
        link @ ..WIDE => (link.into(), at + 1),
        high => (wide_link(high, bytes[at + 1]), at + 2),
    }
}

/// The link that ends at `end`, and where it starts.
#[inline(always)]
fn link_until(bytes: &[u8], end: usize) -> (usize, usize) {
    match bytes[end - 1] {
        link @ ..WIDE => (link.into(), end - 1),
        low => (wide_link(bytes[end - 2], low), end - 2),
    }
}

#[inline(always)]
fn wide_link(high: u8, low: u8) -> usize {
    usize::from(high & !WIDE) << 7 | usize::from(low & !WIDE)
}

#[inline(always)]
fn payload_len(header: usize) -> usize {
    header.checked_sub(TEXT).unwrap_or(header)
}

/// An element in a run.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    header: usize,
    payload: &'a [u8],
}

impl<'a> Stored<'a> {
    #[inline(always)]
    pub fn element(self) -> Element<'a> {
        if self.header >= TEXT {
            return Element::Bytes(self.payload);
        }
        Element::Integer(read_signed(self.payload))
    }
}

/// An element that is to be written or looked for, in the form that a run gives it.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub text: &'a [u8],
    header: usize,
    integer: [u8; 8],
}

impl<'a> Item<'a> {
    #[inline]
    pub fn new(text: &'a [u8]) -> Self {
        let Some(number) = mortise_resp::parse_integer(text) else {
            return Self { text, header: TEXT + text.len(), integer: [0; 8] };
        };
        Self { text, header: signed_width(number), integer: number.to_le_bytes() }
    }

    #[inline]
    pub fn fits_in_a_run(&self) -> bool {
        self.text.len() <= MAX_ELEMENT_BYTES
    }

    #[inline(always)]
    fn payload(&self) -> &[u8] {
        if self.header < TEXT { &self.integer[..self.header] } else { self.text }
    }

    #[inline(always)]
    pub fn is(&self, stored: Stored<'_>) -> bool {
        let payload = self.payload();
        // Most elements differ at one end or the other, which saves a call to `memcmp`.
        self.header == stored.header
            && payload.last() == stored.payload.last()
            && payload.first() == stored.payload.first()
            && payload == stored.payload
    }
}

/// A place between two elements: where its link lies, and the headers on its two sides.
#[derive(Clone, Copy)]
pub struct Gap {
    start: usize,
    end: usize,
    before: usize,
    after: usize,
}

#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub bytes: &'a [u8],
    pub count: usize,
}

impl<'a> Run<'a> {
    pub const EMPTY: Self = Self { bytes: &[0], count: 0 };

    #[inline(always)]
    pub fn edge(self, end: End) -> Gap {
        match end {
            End::Head => {
                let (after, end) = link_from(self.bytes, 0);
                Gap { start: 0, end, before: 0, after }
            }
            End::Tail => {
                let end = self.bytes.len();
                let (before, start) = link_until(self.bytes, end);
                Gap { start, end, before, after: 0 }
            }
        }
    }

    /// Moves `gap` away from the end `from`, over the element that it returns.
    #[inline(always)]
    pub fn step(self, gap: &mut Gap, from: End) -> Option<Stored<'a>> {
        match from {
            End::Head if gap.after != 0 => {
                let (header, start) = (gap.after, gap.end + payload_len(gap.after));
                let payload = &self.bytes[gap.end..start];
                let (link, end) = link_from(self.bytes, start);
                *gap = Gap { start, end, before: header, after: header ^ link };
                Some(Stored { header, payload })
            }
            End::Tail if gap.before != 0 => {
                let (header, end) = (gap.before, gap.start - payload_len(gap.before));
                let payload = &self.bytes[end..gap.start];
                let (link, start) = link_until(self.bytes, end);
                *gap = Gap { start, end, before: header ^ link, after: header };
                Some(Stored { header, payload })
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn skip(self, mut gap: Gap, from: End, count: usize) -> Gap {
        for _ in 0..count {
            self.step(&mut gap, from);
        }
        gap
    }

    /// The gap that has `index` elements before it.
    #[inline(always)]
    pub fn gap(self, index: usize) -> Gap {
        if index <= self.count / 2 {
            self.skip(self.edge(End::Head), End::Head, index)
        } else {
            self.skip(self.edge(End::Tail), End::Tail, self.count - index)
        }
    }

    /// How to put `item`, which must fit in a run, or nothing in place of the elements at `indexes`.
    #[inline(always)]
    pub fn replace<'i>(self, indexes: Range<usize>, item: Option<&'i Item<'_>>) -> Patch<'i> {
        let from = self.gap(indexes.start);
        let to = match indexes.end == self.count {
            true => self.edge(End::Tail),
            false => self.skip(from, End::Head, indexes.len()),
        };
        let (left, middle, right) = match item {
            Some(item) => (
                Short::link(from.before, item.header),
                item.payload(),
                Short::link(item.header, to.after),
            ),
            None => (Short::link(from.before, to.after), &[][..], Short::default()),
        };
        let count = self.count - indexes.len() + usize::from(item.is_some());
        Patch { range: from.start..to.end, left, middle, right, count }
    }

    /// How to add the elements of `next` at the tail.
    pub fn append(self, next: Run<'_>) -> Patch<'_> {
        let (tail, head) = (self.edge(End::Tail), next.edge(End::Head));
        Patch {
            range: tail.start..tail.end,
            left: Short::link(tail.before, head.after),
            middle: &next.bytes[head.end..],
            right: Short::default(),
            count: self.count + next.count,
        }
    }

    /// The bytes of this run without the first `most` elements from `from` that equal `item`, and
    /// how many those are, unless there is none.
    pub fn without(self, item: &Item<'_>, from: End, most: usize) -> Option<(Vec<u8>, usize)> {
        let (mut gap, mut found, mut first) = (self.edge(from), 0, self.edge(End::Tail));
        while found < most {
            let before = gap;
            let Some(stored) = self.step(&mut gap, from) else { break };
            if item.is(stored) {
                found += 1;
                first = match from {
                    End::Head if found > 1 => first,
                    End::Head => before,
                    End::Tail => gap,
                };
            }
        }
        if found == 0 {
            return None;
        }
        let mut kept = Vec::with_capacity(self.bytes.len());
        kept.extend_from_slice(&self.bytes[..first.start]);
        let (mut gap, mut last_header, mut left) = (first, first.before, found);
        while left > 0
            && let Some(stored) = self.step(&mut gap, End::Head)
        {
            if item.is(stored) {
                left -= 1;
            } else {
                kept.extend_from_slice(Short::link(last_header, stored.header).as_slice());
                kept.extend_from_slice(stored.payload);
                last_header = stored.header;
            }
        }
        kept.extend_from_slice(Short::link(last_header, gap.after).as_slice());
        kept.extend_from_slice(&self.bytes[gap.end..]);
        Some((kept, found))
    }
}

/// A change to a run: [`Self::parts`] take the place of the bytes in `range`. Removing elements
/// never makes a run longer.
pub struct Patch<'a> {
    pub range: Range<usize>,
    left: Short,
    middle: &'a [u8],
    right: Short,
    /// How many elements the run then has.
    pub count: usize,
}

impl Patch<'_> {
    #[inline(always)]
    pub fn parts(&self) -> [&[u8]; 3] {
        [self.left.as_slice(), self.middle, self.right.as_slice()]
    }

    /// The length that a run of `len` bytes comes to.
    #[inline(always)]
    pub fn new_len(&self, len: usize) -> usize {
        len - self.range.len() + self.left.len + self.middle.len() + self.right.len
    }
}
