//! Going along a list from either end.

use std::collections::vec_deque;

use super::large::{Chunk, Contents};
use super::run::{Gap, Item, Run};
use super::{Element, End, List};

/// The elements of a list, from some element on, in one direction.
pub struct Walk<'a> {
    from: End,
    run: Run<'a>,
    gap: Gap,
    /// Those that come after `run`.
    chunks: vec_deque::Iter<'a, Chunk>,
}

impl<'a> Walk<'a> {
    /// Leaves out the first `skipped` elements, of which there must be as many.
    #[inline(always)]
    pub(super) fn of_run(run: Run<'a>, from: End, skipped: usize) -> Self {
        let gap = run.gap(if from == End::Head { skipped } else { run.count - skipped });
        Self { from, run, gap, chunks: Default::default() }
    }

    /// Leaves out the first `skipped` elements, of which there must be more.
    #[inline(always)]
    pub(super) fn of_list(list: &'a List, from: End, skipped: usize) -> Self {
        let (at, offset) =
            list.locate(if from == End::Head { skipped } else { list.len - 1 - skipped });
        let (run, index, entered) = match &list.chunks[at].contents {
            Contents::Many(buffer) => (buffer.run(), offset + usize::from(from == End::Tail), 1),
            Contents::One(_) => (Run::EMPTY, 0, 0),
        };
        let rest =
            if from == End::Head { at + entered..list.chunks.len() } else { 0..at + 1 - entered };
        Self { from, run, gap: run.gap(index), chunks: list.chunks.range(rest) }
    }

    #[inline]
    fn next_chunk(&mut self) -> Option<&'a Contents> {
        let chunk =
            if self.from == End::Head { self.chunks.next() } else { self.chunks.next_back() }?;
        if let Contents::Many(buffer) = &chunk.contents {
            self.run = buffer.run();
            self.gap = self.run.edge(self.from);
        }
        Some(&chunk.contents)
    }

    #[inline]
    fn prefetch_ahead(&self) {
        const CHUNKS_AHEAD: usize = 2;
        let mut chunks = self.chunks.clone();
        let ahead = match self.from {
            End::Head => chunks.nth(CHUNKS_AHEAD),
            End::Tail => chunks.nth_back(CHUNKS_AHEAD),
        };
        if let Some(Chunk { contents: Contents::Many(buffer), .. }) = ahead {
            buffer.prefetch_links();
        }
    }

    /// Goes past the next element that equals `item`, looking at `most` at most. Returns how many
    /// others came before it.
    pub(super) fn seek(&mut self, item: &Item<'_>, most: usize) -> Option<usize> {
        let mut passed = 0;
        loop {
            // Copies, which the compiler can keep in registers.
            let (run, from, mut gap) = (self.run, self.from, self.gap);
            while passed < most
                && let Some(stored) = run.step(&mut gap, from)
            {
                if item.is(stored) {
                    self.gap = gap;
                    return Some(passed);
                }
                passed += 1;
            }
            self.gap = gap;
            if passed == most {
                return None;
            }
            self.prefetch_ahead();
            if let Contents::One(shared) = self.next_chunk()? {
                if shared.as_ref() == item.text {
                    return Some(passed);
                }
                passed += 1;
            }
        }
    }
}

impl<'a> Iterator for Walk<'a> {
    type Item = Element<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Element<'a>> {
        loop {
            if let Some(stored) = self.run.step(&mut self.gap, self.from) {
                return Some(stored.element());
            }
            if let Contents::One(shared) = self.next_chunk()? {
                return Some(Element::Shared(shared));
            }
        }
    }
}
