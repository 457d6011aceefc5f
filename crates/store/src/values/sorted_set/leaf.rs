//! A run of neighbouring elements in one allocation.
//!
//! The block holds four columns, one after another: the members' bytes, where each member starts,
//! the scores, and the members' hashes. A member too long to share a leaf has one to itself, so it
//! is never moved to make room for another.

use std::iter;
use std::num::NonZero;
use std::ops::{BitOr, Range};

use triomphe::Arc;

use super::order::{Cut, Scored, count_before};
use super::tree::NO_NODE;
use crate::compaction::Mover;
use crate::prefetch::{Intent, prefetch, prefetch_span};
use crate::values::shared_block::{COUNT_BYTES, zeroed};

/// Tests get deep trees from few elements.
const MAX_ELEMENTS: usize = if cfg!(test) { 8 } else { 64 };
const MAX_BYTES: usize = 16 * 1024 - COUNT_BYTES;
/// Up to this many bytes of members are fetched along with the other columns.
const PREFETCHED_BYTES: usize = 1536;
const START_BYTES: usize = size_of::<u16>();
const SCORE_BYTES: usize = size_of::<f64>();
const HASH_BYTES: usize = size_of::<u32>();
const FIXED_BYTES: usize = START_BYTES + SCORE_BYTES + HASH_BYTES;

#[derive(Clone, Copy)]
pub struct Element<'a> {
    pub member: &'a [u8],
    pub score: f64,
    pub hash: u32,
}

/// How much of a leaf some elements take.
#[derive(Clone, Copy, Default)]
pub struct Load {
    len: usize,
    bytes: usize,
}

impl Load {
    #[inline]
    pub fn of(member: &[u8]) -> Self {
        Self { len: 1, bytes: member.len() + FIXED_BYTES }
    }

    #[inline]
    pub fn plus(self, other: Self) -> Self {
        Self { len: self.len + other.len, bytes: self.bytes + other.bytes }
    }

    #[inline]
    pub fn is_within_quarters(self, quarters: usize) -> bool {
        self.len * 4 <= MAX_ELEMENTS * quarters && self.bytes * 4 <= MAX_BYTES * quarters
    }

    #[inline]
    pub fn fits(self) -> bool {
        self.len == 1 || self.is_within_quarters(4)
    }
}

#[derive(Clone)]
pub struct Leaf {
    block: Arc<[u8]>,
    member_bytes: usize,
    len: u32,
    pub parent: u32,
}

impl Leaf {
    /// The elements are in order, and their load fits.
    pub fn new<'a>(elements: impl Iterator<Item = Element<'a>> + Clone) -> Self {
        let load = elements.clone().fold(Load::default(), |sum, e| sum.plus(Load::of(e.member)));
        let member_bytes = load.bytes - load.len * FIXED_BYTES;
        let mut block = zeroed(load.bytes);
        let bytes = Arc::get_mut(&mut block).expect("the block is new");
        let mut start = 0;
        for (at, element) in elements.enumerate() {
            write(bytes, offsets(member_bytes, load.len, at, start), element);
            start += element.member.len();
        }
        Self { block, member_bytes, len: load.len as u32, parent: NO_NODE }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    #[inline]
    pub fn load(&self) -> Load {
        Load { len: self.len(), bytes: self.member_bytes + self.len() * FIXED_BYTES }
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.block.len() + COUNT_BYTES
    }

    #[inline(always)]
    pub fn columns(&self) -> Columns<'_> {
        let (members, rest) = self.block.split_at(self.member_bytes);
        let (starts, rest) = rest.split_at(self.len() * START_BYTES);
        let (scores, rest) = rest.split_at(self.len() * SCORE_BYTES);
        Columns {
            members,
            starts: starts.as_chunks().0,
            scores: scores.as_chunks().0,
            hashes: rest[..self.len() * HASH_BYTES].as_chunks().0,
        }
    }

    /// Starts loading the leaf, so that a search waits for memory once and not at every step.
    #[inline(always)]
    pub fn prefetch(&self) {
        let skipped = if self.member_bytes > PREFETCHED_BYTES { self.member_bytes } else { 0 };
        prefetch_span(self.block[skipped..].as_ptr(), self.load().bytes - skipped);
    }

    /// The same, without the members.
    #[inline]
    pub fn prefetch_numbers(&self) {
        prefetch_span(self.block[self.member_bytes..].as_ptr(), self.len() * FIXED_BYTES);
    }

    /// Its bytes, and the start of the next, which gives its length.
    #[inline]
    pub fn prefetch_first_member(&self) {
        for at in [0, self.member_bytes + START_BYTES] {
            prefetch(self.block[..].as_ptr().wrapping_add(at), Intent::Read);
        }
    }

    #[inline]
    pub fn first_member(&self) -> &[u8] {
        // Its bytes load while its length does.
        prefetch(self.block[..].as_ptr(), Intent::Read);
        self.columns().member(0)
    }

    /// The leaf has room for it.
    pub fn insert(&mut self, at: usize, element: Element<'_>) {
        let gaps = self.offsets(at);
        let widths = [element.member.len(), START_BYTES, SCORE_BYTES, HASH_BYTES];
        let (mut end, mut shift) = (self.load().bytes, Load::of(element.member).bytes);
        let bytes = self.writable(end + shift);
        let mut places = gaps;
        for column in (0..gaps.len()).rev() {
            bytes.copy_within(gaps[column]..end, gaps[column] + shift);
            (end, shift) = (gaps[column], shift - widths[column]);
            places[column] += shift;
        }
        write(bytes, places, element);
        self.member_bytes += element.member.len();
        self.len += 1;
        self.shift_starts(at + 1, element.member.len() as u16);
    }

    pub fn remove(&mut self, range: Range<usize>) {
        let (firsts, ends, used) =
            (self.offsets(range.start), self.offsets(range.end), self.load().bytes);
        let bytes = self.writable(used);
        let mut shift = 0;
        for column in 0..firsts.len() {
            shift += ends[column] - firsts[column];
            let kept = ends[column]..firsts.get(column + 1).copied().unwrap_or(used);
            bytes.copy_within(kept, ends[column] - shift);
        }
        let removed_bytes = ends[0] - firsts[0];
        self.member_bytes -= removed_bytes;
        self.len -= range.len() as u32;
        self.shift_starts(range.start, (removed_bytes as u16).wrapping_neg());
        let left = used - shift;
        if left + left / 2 + 64 < self.block.len() {
            self.reallocate(left);
        }
    }

    /// Whether, given `score`, an element would still lie between the same two neighbours here.
    #[inline]
    pub fn keeps_order(&self, at: usize, score: f64) -> bool {
        let columns = self.columns();
        (1..self.len() - 1).contains(&at)
            && columns.score(at - 1) < score
            && score < columns.score(at + 1)
    }

    pub fn set_score(&mut self, at: usize, score: f64) {
        let [_, _, place, _] = self.offsets(at);
        let bytes = self.writable(self.load().bytes);
        bytes[place..place + SCORE_BYTES].copy_from_slice(&score.to_ne_bytes());
    }

    #[inline]
    fn offsets(&self, at: usize) -> [usize; 4] {
        offsets(self.member_bytes, self.len(), at, self.columns().start(at))
    }

    #[inline]
    fn shift_starts(&mut self, first: usize, by: u16) {
        let (column, len) = (self.member_bytes, self.len());
        let (starts, _) = self.writable(self.load().bytes)[column..].as_chunks_mut();
        for start in &mut starts[first..len] {
            *start = u16::from_ne_bytes(*start).wrapping_add(by).to_ne_bytes();
        }
    }

    #[inline]
    fn writable(&mut self, needed: usize) -> &mut [u8] {
        if needed > self.block.len() || !self.block.is_unique() {
            self.reallocate(needed);
        }
        Arc::get_mut(&mut self.block).expect("a shared block was just copied")
    }

    fn reallocate(&mut self, needed: usize) {
        let (mut block, used) = (zeroed(needed), self.load().bytes);
        let bytes = Arc::get_mut(&mut block).expect("the block is new");
        bytes[..used].copy_from_slice(&self.block[..used]);
        self.block = block;
    }

    pub fn relocate(&mut self, mover: &mut Mover) {
        mover.slice(&mut self.block);
    }
}

/// Where in each column the element `at` lies, given where its member starts.
#[inline]
fn offsets(member_bytes: usize, len: usize, at: usize, start: usize) -> [usize; 4] {
    let scores = member_bytes + len * START_BYTES;
    let hashes = scores + len * SCORE_BYTES;
    [start, member_bytes + at * START_BYTES, scores + at * SCORE_BYTES, hashes + at * HASH_BYTES]
}

#[inline]
fn write(bytes: &mut [u8], [member, start, score, hash]: [usize; 4], element: Element<'_>) {
    let mut put = |at: usize, part: &[u8]| bytes[at..at + part.len()].copy_from_slice(part);
    put(member, element.member);
    put(start, &(member as u16).to_ne_bytes());
    put(score, &element.score.to_ne_bytes());
    put(hash, &element.hash.to_ne_bytes());
}

/// A leaf, for reading.
#[derive(Clone, Copy, Default)]
pub struct Columns<'a> {
    members: &'a [u8],
    starts: &'a [[u8; START_BYTES]],
    scores: &'a [[u8; SCORE_BYTES]],
    hashes: &'a [[u8; HASH_BYTES]],
}

impl<'a> Columns<'a> {
    #[inline]
    pub fn len(self) -> usize {
        self.starts.len()
    }

    #[inline]
    fn start(self, at: usize) -> usize {
        self.starts.get(at).map_or(self.members.len(), |&start| u16::from_ne_bytes(start).into())
    }

    #[inline]
    pub fn member(self, at: usize) -> &'a [u8] {
        &self.members[self.start(at)..self.start(at + 1)]
    }

    #[inline]
    pub fn score(self, at: usize) -> f64 {
        f64::from_ne_bytes(self.scores[at])
    }

    #[inline]
    pub fn scored(self, at: usize) -> Scored<'a> {
        (self.member(at), self.score(at))
    }

    #[inline]
    pub fn hashes(self, range: Range<usize>) -> impl Iterator<Item = u32> + Clone {
        self.hashes[range].iter().map(|&hash| u32::from_ne_bytes(hash))
    }

    pub fn elements(self, range: Range<usize>) -> impl Iterator<Item = Element<'a>> + Clone {
        iter::zip(range.clone(), self.hashes(range)).map(move |(at, hash)| Element {
            member: self.member(at),
            score: self.score(at),
            hash,
        })
    }

    /// The places of the elements that have `hash`.
    #[inline(always)]
    pub fn with_hash(self, hash: u32) -> impl Iterator<Item = usize> {
        const HALF: usize = MAX_ELEMENTS / 2;
        debug_assert!(self.hashes.len() <= MAX_ELEMENTS);
        let matches = |run: &[[u8; HASH_BYTES]]| {
            let bit = |(at, &other): (usize, _)| u32::from(u32::from_ne_bytes(other) == hash) << at;
            u64::from(run.iter().enumerate().map(bit).fold(0u32, BitOr::bitor))
        };
        // Two runs of a fixed length, which may overlap, compile to vector code without branches.
        let mut places = match self.hashes.len().checked_sub(HALF) {
            Some(at) => matches(&self.hashes[..HALF]) | matches(&self.hashes[at..][..HALF]) << at,
            None => matches(self.hashes),
        };
        iter::from_fn(move || {
            let at = NonZero::new(places)?.trailing_zeros();
            places &= places - 1;
            Some(at as usize)
        })
    }

    #[inline(always)]
    pub fn count_before(self, cut: Cut<'_>) -> usize {
        count_before(self.scores.len(), |at| cut.is_past(self.score(at), || self.member(at)))
    }
}
