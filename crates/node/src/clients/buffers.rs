//! Buffers that a thread's connections take turns with.
//!
//! A connection that is waiting for its client holds none, so idle clients cost little, and busy
//! ones reuse memory that is still in the CPU's cache.

use std::mem;

/// The most that one read brings, unless a large request is arriving.
pub const READ_BYTES: usize = 64 * 1024;
/// Enough for a connection that has never filled its buffer.
const SMALL_READ_BYTES: usize = 8 * 1024;
/// A larger buffer is freed after use.
const MAX_POOLED_BYTES: usize = 256 * 1024;
const MAX_POOLED_BUFFERS: usize = 64;
/// The start of a request that is no longer than this waits in a copy of its own size.
const MAX_COPIED_BYTES: usize = 4 * 1024;
/// The most room that is made in advance for a request as large as the last.
const MAX_EXPECTED_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Pool(Vec<Vec<u8>>);

impl Pool {
    /// Gives `buffer`, which is empty, some memory if it has none.
    #[inline]
    pub fn lend(&mut self, buffer: &mut Vec<u8>) {
        if buffer.capacity() == 0 {
            *buffer = self.0.pop().unwrap_or_default();
        }
    }

    /// Takes the memory of `buffer` and discards its contents.
    #[inline]
    pub fn reclaim(&mut self, buffer: &mut Vec<u8>) {
        let mut buffer = mem::take(buffer);
        if (1..=MAX_POOLED_BYTES).contains(&buffer.capacity()) && self.0.len() < MAX_POOLED_BUFFERS
        {
            buffer.clear();
            self.0.push(buffer);
        }
    }
}

/// Bytes received and not yet run.
#[derive(Default)]
pub struct Input {
    buffer: Vec<u8>,
    consumed: usize,
    /// A read has filled the buffer, so the client sends much at a time.
    sends_much: bool,
    /// The buffer has been given room for `last_large_bytes`.
    is_expecting: bool,
    /// What was last consumed at once, if that was more than a read. The next is probably alike.
    last_large_bytes: u32,
}

impl Input {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.consumed..]
    }

    #[inline]
    pub fn consume(&mut self, count: usize) {
        self.sends_much |= self.buffer.len() == self.buffer.capacity().max(SMALL_READ_BYTES);
        self.consumed += count;
        self.is_expecting &= count == 0;
        if count > READ_BYTES {
            self.last_large_bytes = count.min(MAX_EXPECTED_BYTES) as u32;
        }
    }

    /// The room that was made in advance and is still empty.
    #[inline]
    pub fn reserved_bytes(&self) -> usize {
        let expected = if self.is_expecting { self.last_large_bytes as usize } else { 0 };
        expected.saturating_sub(self.bytes().len())
    }

    /// The buffer, with room to read into. It grows with what has arrived, never with what a request claims.
    #[inline]
    pub fn with_room(&mut self, pool: &mut Pool) -> &mut Vec<u8> {
        let wanted = if self.sends_much { READ_BYTES } else { SMALL_READ_BYTES };
        if self.buffer.capacity() < wanted {
            let mut roomy = Vec::new();
            pool.lend(&mut roomy);
            roomy.reserve(wanted);
            roomy.extend_from_slice(self.bytes());
            (self.buffer, self.consumed) = (roomy, 0);
        } else if self.consumed >= self.bytes().len() {
            // Moving no more than was consumed keeps the copying linear.
            self.buffer.drain(..mem::take(&mut self.consumed));
        }
        if self.buffer.capacity() - self.buffer.len() < wanted / 4 {
            self.grow(wanted / 4);
        }
        &mut self.buffer
    }

    /// Doubling alone would copy a large request about once more on its way in.
    #[cold]
    fn grow(&mut self, least_room: usize) {
        let missing = (self.last_large_bytes as usize).saturating_sub(self.bytes().len());
        self.is_expecting = missing > 0;
        self.buffer.reserve(missing + least_room);
    }

    /// Gives up memory that the bytes left do not need.
    #[inline]
    pub fn rest(&mut self, pool: &mut Pool) {
        let left = self.bytes().len();
        let oversized = self.buffer.capacity() > (left + self.reserved_bytes()) * 3;
        if self.buffer.capacity() >= SMALL_READ_BYTES && (left <= MAX_COPIED_BYTES || oversized) {
            let kept = self.bytes().to_vec();
            pool.reclaim(&mut self.buffer);
            (self.buffer, self.consumed, self.is_expecting) = (kept, 0, false);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads a request of `size` bytes in small pieces, and returns the sizes that its buffer had.
    fn receive(input: &mut Input, pool: &mut Pool, size: usize) -> Vec<usize> {
        let mut capacities = Vec::new();
        while input.bytes().len() < size {
            let left = size - input.bytes().len();
            let buffer = input.with_room(pool);
            let count = left.min(buffer.capacity() - buffer.len()).min(30_000);
            buffer.resize(buffer.len() + count, 7);
            capacities.push(buffer.capacity());
            input.consume(0);
            input.rest(pool);
            let counted = input.bytes().len() + input.reserved_bytes();
            assert!(input.buffer.capacity() <= 3 * counted);
        }
        input.consume(size);
        input.rest(pool);
        assert_eq!((input.buffer.capacity(), input.reserved_bytes()), (0, 0));
        capacities.dedup();
        capacities
    }

    #[test]
    fn a_request_like_the_last_gets_its_room_at_once() {
        let (mut input, mut pool) = (Input::default(), Pool::default());
        assert!(receive(&mut input, &mut pool, 1 << 20).len() > 4);
        let capacities = receive(&mut input, &mut pool, 1 << 20);
        assert_eq!(capacities, [READ_BYTES, (1 << 20) + READ_BYTES / 4]);
    }
}
