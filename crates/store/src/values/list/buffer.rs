//! A run with room to grow at both ends, which copies of a list share until one of them changes it.

use std::ops::Range;

use triomphe::Arc;

use super::End;
use super::run::{MAX_RUN_BYTES, Patch, Run};
use crate::compaction::Mover;
use crate::prefetch::{CACHE_LINE_BYTES, Intent, prefetch};
use crate::values::shared_block::{self, COUNT_BYTES, unshared};

#[derive(Clone)]
pub struct Buffer {
    bytes: Arc<[u8]>,
    start: u16,
    end: u16,
    count: u16,
}

fn rounded(len: usize) -> usize {
    shared_block::rounded(len.min(MAX_RUN_BYTES))
}

impl Buffer {
    /// What room there is to spare lies at `open`.
    pub fn new(run: Run<'_>, open: End) -> Self {
        let size = rounded(run.bytes.len());
        Self::placed(run, size, open, size - run.bytes.len())
    }

    /// A buffer of `size` bytes, with `room` of them free at `side`.
    fn placed(run: Run<'_>, size: usize, side: End, room: usize) -> Self {
        let start = if side == End::Head { room } else { size - room - run.bytes.len() };
        let end = start + run.bytes.len();
        let bytes = shared_block::zeroed(size);
        let mut buffer =
            Self { bytes, start: start as u16, end: end as u16, count: run.count as u16 };
        unshared(&mut buffer.bytes)[start..end].copy_from_slice(run.bytes);
        buffer
    }

    #[inline(always)]
    pub fn run(&self) -> Run<'_> {
        Run { bytes: &self.bytes[self.start.into()..self.end.into()], count: self.count.into() }
    }

    /// What a push or a pop at `end` touches.
    #[inline]
    pub fn prefetch(&self, end: End) {
        let at = if end == End::Head { self.start } else { self.end };
        prefetch(self.bytes.heap_ptr(), Intent::Read);
        prefetch(self.bytes[..].as_ptr().wrapping_add(at.into()), Intent::Read);
    }

    /// Where the links lie if its elements are alike. A walk finds each only from the one before, so
    /// among long elements it would wait for memory at every step.
    #[inline]
    pub fn prefetch_links(&self) {
        if self.len() > self.count() * CACHE_LINE_BYTES {
            let links = self.run().bytes.iter().step_by((self.len() - 1) / self.count());
            links.for_each(|link| prefetch(link, Intent::Read));
        }
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.count.into()
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        (self.end - self.start).into()
    }

    #[inline(always)]
    pub fn memory_bytes(&self) -> usize {
        COUNT_BYTES + self.bytes.len()
    }

    #[inline(always)]
    fn room(&self, side: End) -> usize {
        match side {
            End::Head => self.start.into(),
            End::Tail => self.bytes.len() - usize::from(self.end),
        }
    }

    /// Moves whichever side of the patch is shorter. Returns false, with nothing changed, if the
    /// buffer is too full. One that has to grow takes `least_size` bytes at least.
    #[inline(always)]
    #[must_use]
    pub fn try_patch(&mut self, patch: &Patch<'_>, least_size: usize) -> bool {
        let (Range { start: from, end: to }, old_len) = (patch.range.clone(), self.len());
        let len = patch.new_len(old_len);
        let side = if from < old_len - to { End::Head } else { End::Tail };
        if len > old_len + self.room(side) && !self.try_grow(side, len, least_size) {
            return false;
        }
        let (old_start, old_end) = (usize::from(self.start), usize::from(self.end));
        let start = if side == End::Head { old_end - len } else { old_start };
        let bytes = unshared(&mut self.bytes);
        if side == End::Head && from > 0 {
            bytes.copy_within(old_start..old_start + from, start);
        } else if side == End::Tail && to < old_len {
            bytes.copy_within(old_start + to..old_end, start + len - (old_len - to));
        }
        let mut at = start + from;
        for part in patch.parts() {
            match *part {
                [] => {}
                [byte] => bytes[at] = byte,
                _ => bytes[at..at + part.len()].copy_from_slice(part),
            }
            at += part.len();
        }
        (self.start, self.end, self.count) =
            (start as u16, (start + len) as u16, patch.count as u16);
        true
    }

    /// Makes room at `side` for the run to reach `len` bytes.
    #[cold]
    fn try_grow(&mut self, side: End, len: usize, least_size: usize) -> bool {
        // Room at the other end means that both are in use, as in a queue. The run will then have to
        // move again and again, so each move must buy room in proportion to its cost.
        let other_room = self.room(side.opposite());
        let wanted = if other_room > 0 { len + len / 8 } else { len };
        if wanted > MAX_RUN_BYTES {
            return false;
        }
        let size = rounded(wanted.max(least_size));
        let kept = other_room.min((size - len) / 4);
        *self = Self::placed(self.run(), size, side.opposite(), kept);
        true
    }

    /// Takes out the elements at `indexes`, which must leave some.
    #[inline(always)]
    pub fn remove(&mut self, indexes: Range<usize>) {
        let patch = self.run().replace(indexes, None);
        assert!(self.try_patch(&patch, 0), "a removal needs no room");
    }

    /// Gives up all the room that the allocator would take back.
    pub fn shrink(&mut self, open: End) {
        if rounded(self.len()) < self.bytes.len() {
            *self = Self::new(self.run(), open);
        }
    }

    /// `run` after `patch`, which must leave it no longer than a run may be.
    pub fn patched(run: Run<'_>, patch: &Patch<'_>, open: End) -> Self {
        let [left, middle, right] = patch.parts();
        let (before, after) = (&run.bytes[..patch.range.start], &run.bytes[patch.range.end..]);
        let bytes = [before, left, middle, right, after].concat();
        Self::new(Run { bytes: &bytes, count: patch.count }, open)
    }

    pub fn relocate(&mut self, mover: &mut Mover) {
        mover.slice(&mut self.bytes);
    }
}
