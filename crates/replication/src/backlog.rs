//! The recent end of the stream, kept in memory for replicas to catch up from.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;

const CHUNK_BYTES: usize = 128 * 1024;

/// A ring of chunks: new ones join at the back as old ones leave the front. A chunk ends where a
/// batch does, so what is read from it can be logged and applied as a whole.
pub struct Backlog {
    /// Each with the offset of its first byte.
    sealed: VecDeque<(u64, Bytes)>,
    open: Vec<u8>,
    end: u64,
}

impl Backlog {
    pub fn starting_at(offset: u64) -> Self {
        Self { sealed: VecDeque::new(), open: Vec::new(), end: offset }
    }

    pub fn range(&self) -> Range<u64> {
        self.sealed.front().map_or(self.open_start(), |(start, _)| *start)..self.end
    }

    /// A chunk takes its full size even if its last batch left it short.
    pub fn memory_bytes(&self) -> usize {
        let sealed = self.sealed.iter().map(|(_, chunk)| chunk.len().max(CHUNK_BYTES));
        sealed.sum::<usize>() + self.open.capacity()
    }

    fn open_start(&self) -> u64 {
        self.end - self.open.len() as u64
    }

    /// Adds whole batches.
    #[inline]
    pub fn push(&mut self, batch: &[u8]) {
        if self.open.len() + batch.len() > CHUNK_BYTES && !self.open.is_empty() {
            let start = self.open_start();
            let next = Vec::with_capacity(CHUNK_BYTES.max(batch.len()));
            self.sealed.push_back((start, std::mem::replace(&mut self.open, next).into()));
        }
        self.open.extend_from_slice(batch);
        self.end += batch.len() as u64;
    }

    /// Lets go of what is older than the last `size` bytes, except for what is `needed_from` on.
    #[inline]
    pub fn trim(&mut self, size: usize, needed_from: u64) {
        let keep_from = self.end.saturating_sub(size as u64).min(needed_from);
        while self
            .sealed
            .front()
            .is_some_and(|(start, chunk)| start + chunk.len() as u64 <= keep_from)
        {
            self.sealed.pop_front();
        }
    }

    /// The bytes from `offset` to the end of their chunk, which are none at the end of the stream.
    /// `None` if the offset is not in the ring.
    pub fn read(&mut self, offset: u64) -> Option<Bytes> {
        if offset < self.range().start || offset > self.end {
            return None;
        }
        if self.open.len() > CHUNK_BYTES {
            // A huge batch is shared rather than copied.
            self.sealed.push_back((self.open_start(), std::mem::take(&mut self.open).into()));
        }
        if let Some(within) = offset.checked_sub(self.open_start()) {
            return Some(Bytes::copy_from_slice(&self.open[within as usize..]));
        }
        let (start, chunk) =
            &self.sealed[self.sealed.partition_point(|(start, _)| *start <= offset) - 1];
        Some(chunk.slice((offset - start) as usize..))
    }

    /// Drops everything from `end` on.
    pub fn truncate(&mut self, end: u64) {
        while end < self.open_start() {
            self.end = self.open_start();
            let Some((_, chunk)) = self.sealed.pop_back() else {
                return *self = Self::starting_at(end);
            };
            self.open = chunk.into();
        }
        self.open.truncate((end - self.open_start()) as usize);
        self.end = self.end.min(end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ring_agrees_with_a_vec_and_reads_end_at_batches() {
        const SIZE: usize = 300_000;
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut backlog, mut stream, mut ends) =
                (Backlog::starting_at(0), Vec::new(), vec![0]);
            for _ in 0..200 {
                let batch =
                    vec![rng.u8(..); *rng.choice(&[1, 900, 30_000, 30_000, 200_000]).unwrap()];
                backlog.push(&batch);
                stream.extend(batch);
                ends.push(stream.len() as u64);
                if rng.u8(..20) == 0 {
                    ends.truncate(ends.len().saturating_sub(rng.usize(..12)).max(1));
                    backlog.truncate(*ends.last().unwrap());
                    stream.truncate(*ends.last().unwrap() as usize);
                }
                let (before, needed) = (backlog.range(), *rng.choice(&ends).unwrap() * 8);
                backlog.trim(SIZE, needed);
                let (range, wanted) =
                    (backlog.range(), needed.min(before.end.saturating_sub(SIZE as u64)));
                assert_eq!(range.end, stream.len() as u64, "seed {seed}");
                assert!(
                    range.start <= wanted.max(before.start) && range.start + 200_000 >= wanted,
                    "seed {seed}"
                );
                let offset = *rng.choice(&ends).unwrap();
                let Some(bytes) = backlog.read(offset) else {
                    assert!(offset < range.start, "seed {seed}");
                    continue;
                };
                assert!(stream[offset as usize..].starts_with(&bytes), "seed {seed}");
                assert!(ends.contains(&(offset + bytes.len() as u64)), "seed {seed}");
                assert_eq!(bytes.is_empty(), offset == range.end, "seed {seed}");
            }
        }
    }
}
