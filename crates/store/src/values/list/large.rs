//! A list as a row of chunks.

use std::collections::VecDeque;

use super::End;
use super::buffer::Buffer;
use super::run::{Item, MAX_RUN_BYTES, Run};
use crate::compaction::Mover;
use crate::prefetch::{Intent, prefetch};
use crate::size_class::capacity;
use crate::{Collection, Kind, Probe, SharedString};

/// Neighbours that together take no more than this are joined. It is less than a full run, so that
/// the next insertion does not part them again.
const JOINED_BYTES: usize = MAX_RUN_BYTES / 8 * 7;

/// A chunk at an end may hold this fraction of the list's memory unused, to save growing by steps.
const SPARE_FRACTION: usize = 64;

/// Never empty.
#[derive(Clone)]
pub(super) enum Contents {
    Many(Buffer),
    One(SharedString),
}

impl Contents {
    fn new(item: &Item<'_>, open: End) -> Self {
        if !item.fits_in_a_run() {
            return Self::One(item.text.to_vec().into());
        }
        Self::Many(Buffer::patched(Run::EMPTY, &Run::EMPTY.replace(0..0, Some(item)), open))
    }

    #[inline(always)]
    fn count(&self) -> usize {
        match self {
            Self::Many(buffer) => buffer.count(),
            Self::One(_) => 1,
        }
    }

    fn memory_bytes(&self) -> usize {
        const SHARING_BYTES: usize = 48;
        match self {
            Self::Many(buffer) => buffer.memory_bytes(),
            Self::One(shared) => SHARING_BYTES + capacity(shared.as_ref().len()),
        }
    }
}

#[derive(Clone)]
pub(super) struct Chunk {
    /// The number of its first element. Numbers are consecutive along the list, start anywhere and
    /// wrap, so a change at either end renumbers no other chunk.
    first: usize,
    pub contents: Contents,
}

const _: () = assert!(size_of::<Chunk>() == 32);

#[derive(Clone, Default)]
pub struct List {
    pub(super) chunks: VecDeque<Chunk>,
    pub(super) len: usize,
    /// The memory of the chunks' contents.
    held_bytes: usize,
}

impl Collection for List {
    const KIND: Kind = Kind::List;

    fn is_empty(&self) -> bool {
        self.len == 0
    }

    fn memory_bytes(&self) -> usize {
        self.chunks.capacity() * size_of::<Chunk>() + self.held_bytes
    }

    fn relocate(&mut self, position: u128, mover: &mut Mover) -> Option<u128> {
        match &mut self.chunks.get_mut(position as usize)?.contents {
            Contents::Many(buffer) => buffer.relocate(mover),
            Contents::One(shared) => shared.relocate(mover),
        }
        Some(position + 1)
    }

    fn prefetch(&self, probe: &mut Probe) -> bool {
        for (end, chunk) in [(End::Head, self.chunks.front()), (End::Tail, self.chunks.back())] {
            match chunk {
                Some(chunk) if probe.depth == 0 => prefetch(chunk, Intent::Read),
                Some(Chunk { contents: Contents::Many(buffer), .. }) => buffer.prefetch(end),
                _ => {}
            }
        }
        probe.depth == 0
    }
}

impl List {
    pub(super) fn from_run(run: Run<'_>, open: End) -> Self {
        let mut list = Self::default();
        if run.count > 0 {
            list.attach(open, Contents::Many(Buffer::new(run, open)));
        }
        list
    }

    /// All of the elements, if they lie in one run.
    #[inline]
    pub(super) fn only_run(&self) -> Option<Run<'_>> {
        self.buffer(0).filter(|_| self.chunks.len() == 1).map(Buffer::run)
    }

    /// The chunk that holds element `index`, and the element's index in it.
    #[inline(always)]
    pub(super) fn locate(&self, index: usize) -> (usize, usize) {
        let origin = self.chunks[0].first;
        let start = |chunk: &Chunk| chunk.first.wrapping_sub(origin);
        let last = self.chunks.len() - 1;
        let at = match () {
            () if index < self.chunks[0].contents.count() => 0,
            () if index >= start(&self.chunks[last]) => last,
            () => self.chunks.partition_point(|chunk| start(chunk) <= index) - 1,
        };
        (at, index - start(&self.chunks[at]))
    }

    #[inline(always)]
    pub(super) fn push(&mut self, end: End, item: &Item<'_>) {
        let least_size = self.held_bytes / SPARE_FRACTION;
        let push = |buffer: &mut Buffer| {
            let index = if end == End::Head { 0 } else { buffer.count() };
            buffer.try_patch(&buffer.run().replace(index..index, Some(item)), least_size)
        };
        if item.fits_in_a_run() && self.change(self.outermost(end), push) == Some(true) {
            self.len += 1;
            if end == End::Head {
                self.chunks[0].first = self.chunks[0].first.wrapping_sub(1);
            }
        } else {
            self.change(self.outermost(end), |buffer| buffer.shrink(end));
            self.attach(end, Contents::new(item, end));
        }
    }

    /// Removes `count` elements, of which there must be as many, from `end`.
    #[inline(always)]
    pub(super) fn trim(&mut self, end: End, mut count: usize) {
        while count > 0 {
            let at = self.outermost(end);
            let held = self.chunks[at].contents.count();
            if held <= count {
                self.take(at);
                (self.len, count) = (self.len - held, count - held);
                continue;
            }
            let spare_bytes = self.held_bytes / SPARE_FRACTION;
            self.change(at, |buffer| {
                buffer.remove(if end == End::Head { 0..count } else { held - count..held });
                if buffer.memory_bytes() > 4 * buffer.len() + 2 * spare_bytes {
                    buffer.shrink(end);
                }
            });
            self.len -= count;
            if end == End::Head {
                self.chunks[0].first = self.chunks[0].first.wrapping_add(count);
            }
            break;
        }
    }

    /// Puts `item` before element `index`, or in its place if `replaces`.
    pub(super) fn put(&mut self, index: usize, replaces: bool, item: &Item<'_>) {
        let (at, offset) = self.locate(index);
        let indexes = offset..offset + usize::from(replaces);
        let patch = |buffer: &mut Buffer| {
            buffer.try_patch(&buffer.run().replace(indexes.clone(), Some(item)), 0)
        };
        let mut last = at;
        if !item.fits_in_a_run() || self.change(at, patch) != Some(true) {
            let Chunk { first, contents } = self.take(at);
            let part = |removed: std::ops::Range<usize>| match &contents {
                _ if removed.len() == contents.count() => None,
                Contents::Many(buffer) => {
                    let patch = buffer.run().replace(removed, None);
                    Some(Contents::Many(Buffer::patched(buffer.run(), &patch, End::Tail)))
                }
                Contents::One(_) => Some(contents.clone()),
            };
            let (before, after) = (part(offset..contents.count()), part(0..indexes.end));
            let (mut next, mut first) = (at, first);
            for contents in
                [before, Some(Contents::new(item, End::Tail)), after].into_iter().flatten()
            {
                let count = contents.count();
                self.place(next, Chunk { first, contents });
                (last, next, first) = (next, next + 1, first.wrapping_add(count));
            }
        }
        if !replaces {
            self.len += 1;
            self.renumber_after(last);
        }
        for at in (at..=last + 1).rev() {
            self.tidy(at);
        }
    }

    /// Removes the first `most` elements from `from` that equal `item`, and returns how many there
    /// were. None is among the first `cleared`.
    pub(super) fn remove(
        &mut self,
        item: &Item<'_>,
        from: End,
        cleared: usize,
        most: usize,
    ) -> usize {
        // Taking chunks off the end and putting them back costs less than searching them does, and
        // both renumbers them and closes the gaps.
        let (mut searched, mut removed, uncleared) = (Vec::new(), 0, self.len - cleared);
        while removed < most && self.len > 0 {
            let contents = self.take(self.outermost(from)).contents;
            self.len -= contents.count();
            match &contents {
                _ if self.len >= uncleared => searched.push(contents),
                Contents::One(shared) if shared.as_ref() == item.text => removed += 1,
                Contents::Many(buffer)
                    if let Some((bytes, found)) =
                        buffer.run().without(item, from, most - removed) =>
                {
                    let run = Run { bytes: &bytes, count: buffer.count() - found };
                    searched
                        .extend((run.count > 0).then(|| Contents::Many(Buffer::new(run, from))));
                    removed += found;
                }
                _ => searched.push(contents),
            }
        }
        for contents in searched.into_iter().rev() {
            self.attach(from, contents);
            self.join_with_previous(if from == End::Head { 1 } else { self.chunks.len() - 1 });
        }
        removed
    }

    #[inline(always)]
    fn outermost(&self, end: End) -> usize {
        if end == End::Head { 0 } else { self.chunks.len().wrapping_sub(1) }
    }

    #[inline(always)]
    fn buffer(&self, at: usize) -> Option<&Buffer> {
        match &self.chunks.get(at)?.contents {
            Contents::Many(buffer) => Some(buffer),
            Contents::One(_) => None,
        }
    }

    /// Runs `change` on chunk `at`, if there is one and it is a buffer.
    #[inline(always)]
    fn change<R>(&mut self, at: usize, change: impl FnOnce(&mut Buffer) -> R) -> Option<R> {
        let Contents::Many(buffer) = &mut self.chunks.get_mut(at)?.contents else { return None };
        self.held_bytes -= buffer.memory_bytes();
        let outcome = change(buffer);
        self.held_bytes += buffer.memory_bytes();
        Some(outcome)
    }

    fn attach(&mut self, end: End, contents: Contents) {
        let (at, first) = match (end, self.chunks.get(self.outermost(end))) {
            (_, None) => (0, 0),
            (End::Head, Some(next)) => (0, next.first.wrapping_sub(contents.count())),
            (End::Tail, Some(last)) => {
                (self.chunks.len(), last.first.wrapping_add(last.contents.count()))
            }
        };
        self.len += contents.count();
        self.place(at, Chunk { first, contents });
    }

    fn place(&mut self, at: usize, chunk: Chunk) {
        if self.chunks.len() == self.chunks.capacity() {
            self.chunks.reserve_exact(self.chunks.len() / 4 + 1);
        }
        self.held_bytes += chunk.contents.memory_bytes();
        self.chunks.insert(at, chunk);
    }

    fn take(&mut self, at: usize) -> Chunk {
        let chunk = self.chunks.remove(at).expect("the chunk exists");
        self.held_bytes -= chunk.contents.memory_bytes();
        if self.chunks.capacity() > 4 * (self.chunks.len() + 1) {
            self.chunks.shrink_to(2 * self.chunks.len());
        }
        chunk
    }

    /// Makes up for one more element up to chunk `at`, on whichever side of it is shorter.
    fn renumber_after(&mut self, at: usize) {
        let (side, shift) = match at < self.chunks.len() / 2 {
            true => (0..at + 1, -1),
            false => (at + 1..self.chunks.len(), 1),
        };
        self.chunks
            .range_mut(side)
            .for_each(|chunk| chunk.first = chunk.first.wrapping_add_signed(shift));
    }

    /// Keeps a chunk that has changed in the middle of the list from being mostly unused.
    fn tidy(&mut self, at: usize) {
        if !self.join_with_previous(at) {
            self.change(at, |buffer| {
                if buffer.memory_bytes() > 2 * buffer.len() {
                    buffer.shrink(End::Tail);
                }
            });
        }
    }

    fn join_with_previous(&mut self, at: usize) -> bool {
        let previous = at.wrapping_sub(1);
        let Some((left, right)) = self.buffer(previous).zip(self.buffer(at)) else { return false };
        if left.len() + right.len() > JOINED_BYTES {
            return false;
        }
        let joined = Buffer::patched(left.run(), &left.run().append(right.run()), End::Tail);
        self.change(previous, |buffer| *buffer = joined);
        self.take(at);
        true
    }
}
