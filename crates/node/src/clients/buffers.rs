//! Buffers that a thread's connections take turns with.
//!
//! A connection that is waiting for its client holds none, so idle clients cost little, and busy
//! ones reuse memory that is still in the CPU's cache.

use std::mem;
use std::ops::Range;

use mortise_commands::Progress;
use mortise_store::{MAX_INLINE_BYTES, SharedString};

/// The most that one read brings, unless a large request is arriving.
pub const READ_BYTES: usize = 64 * 1024;
/// Enough for a connection that has never filled its buffer.
pub const SMALL_READ_BYTES: usize = 8 * 1024;
/// A larger buffer is freed after use.
const MAX_POOLED_BYTES: usize = 256 * 1024;
const MAX_POOLED_BUFFERS: usize = 64;
/// The start of a request that is no longer than this waits in a copy of its own size.
const MAX_COPIED_BYTES: usize = 4 * 1024;
/// A request with a large value may have this much before it, and this much after, and be read into
/// a buffer that the store can keep.
const MARGIN_BYTES: usize = 512;
/// That buffer reaches its size in steps that multiply it by this. Each copies what has arrived.
const GROWTH_FACTOR: usize = 16;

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
    /// Where a large value lies, or will, in a buffer that has been sized for it.
    value: Option<Box<Range<usize>>>,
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
    }

    /// The room that was made in advance and is still empty.
    #[inline]
    pub fn reserved_bytes(&self) -> usize {
        if self.value.is_some() { self.room() } else { 0 }
    }

    #[inline]
    fn room(&self) -> usize {
        self.buffer.capacity() - self.buffer.len()
    }

    /// The buffer, with room to read into. Its size is bounded by what has arrived, whatever a request claims.
    /// `awaited` finds a value that the buffer may be sized for.
    #[inline]
    pub fn with_room(
        &mut self,
        pool: &mut Pool,
        awaited: impl FnOnce(&[u8]) -> Option<Range<usize>>,
    ) -> &mut Vec<u8> {
        if self.reserved_bytes() > 0 {
            return &mut self.buffer;
        }
        self.value = None;
        let wanted = if self.sends_much { READ_BYTES } else { SMALL_READ_BYTES };
        if self.buffer.capacity() < wanted {
            let mut roomy = Vec::new();
            pool.lend(&mut roomy);
            roomy.reserve(wanted);
            self.move_to(roomy);
        } else if self.consumed >= self.bytes().len() {
            // Moving no more than was consumed keeps the copying linear.
            self.buffer.drain(..mem::take(&mut self.consumed));
        }
        if self.room() < wanted / 4 {
            self.grow(wanted / 4, pool, awaited);
        }
        &mut self.buffer
    }

    /// Returns the old buffer.
    #[inline]
    fn move_to(&mut self, mut buffer: Vec<u8>) -> Vec<u8> {
        buffer.extend_from_slice(self.bytes());
        self.consumed = 0;
        mem::replace(&mut self.buffer, buffer)
    }

    #[cold]
    fn grow(
        &mut self,
        least_room: usize,
        pool: &mut Pool,
        awaited: impl FnOnce(&[u8]) -> Option<Range<usize>>,
    ) {
        let arrived = self.bytes().len();
        let value = awaited(self.bytes()).filter(|value| {
            value.start <= MARGIN_BYTES && value.len() > MAX_INLINE_BYTES && value.end >= arrived
        });
        let Some(value) = value else { return self.buffer.reserve(least_room) };
        let mut size = value.end + MARGIN_BYTES;
        while size > arrived * GROWTH_FACTOR {
            size = size.div_ceil(GROWTH_FACTOR);
        }
        pool.reclaim(&mut self.move_to(Vec::with_capacity(size)));
        self.value = Some(value.into());
    }

    /// Whether a large value has arrived in a buffer of its own.
    #[inline]
    pub fn has_value(&self) -> bool {
        self.value.as_ref().is_some_and(|value| value.end <= self.buffer.len())
    }

    /// Lets `run` keep that value, and consumes what it has run.
    #[cold]
    pub fn offer_value(&mut self, run: impl FnOnce(&SharedString) -> Progress) -> Progress {
        let place = self.value.take().expect("the caller has checked");
        let value = SharedString::within(mem::take(&mut self.buffer), Range::clone(&place));
        let progress = run(&value);
        (self.buffer, self.consumed) = match value.into_buffer() {
            Ok(buffer) => (buffer, progress.consumed),
            Err(kept) => (kept.with_margins()[progress.consumed..].to_vec(), 0),
        };
        self.value = (progress.consumed == 0).then_some(place);
        progress
    }

    /// Gives up memory that the bytes left do not need.
    #[inline]
    pub fn rest(&mut self, pool: &mut Pool) {
        let left = self.bytes().len();
        let is_wasteful = left <= MAX_COPIED_BYTES || self.buffer.capacity() > left * 3;
        if self.buffer.capacity() >= SMALL_READ_BYTES && is_wasteful && self.value.is_none() {
            pool.reclaim(&mut self.move_to(Vec::with_capacity(left)));
        }
    }

    /// Drops all that has arrived.
    pub fn discard(&mut self) {
        (self.consumed, self.value) = (self.buffer.len(), None);
    }
}

#[cfg(test)]
mod tests {
    use mortise_commands::Status;
    use mortise_resp::{Batch, Limits, RequestParser, encode_command};

    use super::*;

    /// Reads `bytes` in small pieces, and returns the sizes that the buffer had.
    fn receive(input: &mut Input, mut bytes: &[u8]) -> Vec<usize> {
        let (mut pool, mut parser, mut capacities) =
            (Pool::default(), RequestParser::default(), Vec::new());
        while !bytes.is_empty() {
            let buffer = input.with_room(&mut pool, |input| parser.awaited_argument(input));
            let count = bytes.len().min(buffer.capacity() - buffer.len()).min(30_000);
            buffer.extend(bytes.split_off(..count).unwrap());
            capacities.push(buffer.capacity());
            parser.parse(input.bytes(), &Limits::default(), 1, &mut Batch::default()).unwrap();
            input.consume(0);
            input.rest(&mut pool);
            let arrived = input.bytes().len();
            assert!(count > 0 && input.buffer.capacity() <= GROWTH_FACTOR * arrived);
            assert!(input.buffer.capacity() <= 3 * (arrived + input.reserved_bytes()));
        }
        capacities.dedup();
        capacities
    }

    fn encoded(words: &[&[u8]]) -> Vec<u8> {
        let mut bytes = Vec::new();
        encode_command(&mut bytes, words);
        bytes
    }

    #[test]
    fn a_large_value_gets_a_buffer_of_its_size_which_may_be_kept() {
        for (len, is_kept) in [(70_000, true), (1 << 20, false), (9_000_000, true)] {
            let (mut input, mut kept) = (Input::default(), None);
            let request = encoded(&[b"SET", b"key", &vec![7; len], b"EX", b"10"]);
            let capacities = receive(&mut input, &[&request[..], b"PING"].concat());
            assert!(capacities.len() <= 5 && input.buffer.capacity() < len + 2 * MARGIN_BYTES);
            assert!(input.has_value());
            input.offer_value(|value| {
                assert_eq!(value.as_ref(), vec![7; len]);
                kept = is_kept.then(|| value.clone());
                Progress { consumed: request.len(), status: Status::Ready }
            });
            input.rest(&mut Pool::default());
            assert_eq!((input.bytes(), input.buffer.capacity()), (&b"PING"[..], 4));
        }
    }

    #[test]
    fn many_large_values_are_not_copied_once_for_each() {
        let (mut input, value) = (Input::default(), vec![7; 70_000]);
        let request = encoded(&[&value[..]; 200]);
        assert!(receive(&mut input, &request).len() < 15);
        assert!(input.bytes() == request && !input.has_value());
    }
}
