//! What a type's codec writes a value to.
//!
//! Codecs are `async` only so that they can stop between two pieces of a large value and go on
//! later, with their iterators intact. They wait for nothing else, and need no runtime.

use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::task::Poll;

use parking_lot::Mutex;

use super::encode::put_length;
use super::format::{STRING_INT8, STRING_INT16, STRING_INT32};

pub const PIECE_BYTES: usize = 256 << 10;

/// Where a task that makes [`super::Pieces`] leaves each.
#[derive(Clone, Default)]
pub struct Outlet(Arc<Mutex<Vec<u8>>>);

impl Outlet {
    /// Pauses until the piece has been taken.
    pub async fn pass(&self, piece: Vec<u8>) {
        *self.0.lock() = piece;
        let mut has_paused = false;
        poll_fn(
            |_| {
                if mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending }
            },
        )
        .await;
    }

    pub(super) fn take(&self) -> Vec<u8> {
        mem::take(&mut self.0.lock())
    }
}

pub struct Output<'a> {
    bytes: &'a mut Vec<u8>,
    /// Takes each full piece. Without it the value is written in one go.
    outlet: Option<&'a Outlet>,
}

impl<'a> Output<'a> {
    pub(super) fn new(bytes: &'a mut Vec<u8>, outlet: Option<&'a Outlet>) -> Self {
        Self { bytes, outlet }
    }

    #[inline]
    pub fn length(&mut self, length: u64) {
        put_length(self.bytes, length);
    }

    /// Bytes without a length.
    #[inline]
    pub async fn raw(&mut self, bytes: &[u8]) {
        let mut rest = bytes;
        while let Some(outlet) = self.outlet.filter(|_| self.bytes.len() + rest.len() > PIECE_BYTES)
        {
            let (head, tail) = rest.split_at(PIECE_BYTES.saturating_sub(self.bytes.len()));
            self.bytes.extend_from_slice(head);
            rest = tail;
            outlet.pass(mem::replace(self.bytes, Vec::with_capacity(PIECE_BYTES + 64))).await;
        }
        self.bytes.extend_from_slice(rest);
    }

    /// A string that spells `number`.
    pub async fn integer(&mut self, number: i64) {
        let (encoding, width) = match number {
            -0x80..0x80 => (STRING_INT8, 1),
            -0x8000..0x8000 => (STRING_INT16, 2),
            -0x8000_0000..0x8000_0000 => (STRING_INT32, 4),
            _ => return self.string(itoa::Buffer::new().format(number).as_bytes()).await,
        };
        self.bytes.push(encoding);
        self.raw(&number.to_le_bytes()[..width]).await;
    }

    #[inline]
    pub async fn string(&mut self, bytes: &[u8]) {
        self.length(bytes.len() as u64);
        self.raw(bytes).await;
    }
}
