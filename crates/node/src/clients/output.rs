//! A connection's replies, each held back until the log offset that it depends on is committed.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::task::Waker;

use mortise_resp::Replies;

use super::socket::Socket;
use crate::commit::CommitGate;

const MAX_WRITE_SLICES: usize = 16;

/// The replies from position `start` on must wait for `offset`.
struct Hold {
    start: u64,
    offset: u64,
}

#[derive(Default)]
pub struct Output {
    pub replies: Replies,
    /// Positions count the bytes of all replies on this connection.
    sent: u64,
    /// Where the replies end that [`Self::hold_until`] has been told about.
    classified: u64,
    holds: VecDeque<Hold>,
    /// The last offset that the gate was asked to wake this connection at.
    awaited: u64,
}

impl Output {
    /// Makes the replies added since the last call wait for `offset`.
    #[inline]
    pub fn hold_until(&mut self, offset: u64, gate: &CommitGate) {
        let start = std::mem::replace(&mut self.classified, self.sent + self.replies.len() as u64);
        if offset > gate.committed() && self.holds.back().is_none_or(|hold| hold.offset < offset) {
            self.holds.push_back(Hold { start, offset });
        }
    }

    /// Makes one write of what may leave, and returns its size.
    #[inline]
    pub fn send(
        &mut self,
        socket: &mut Socket,
        gate: &CommitGate,
        waker: &Waker,
    ) -> io::Result<usize> {
        let mut allowed = self.released_bytes(gate, waker);
        if allowed == 0 || socket.is_full() {
            return Ok(0);
        }
        let (mut slices, mut count) = ([IoSlice::new(&[]); MAX_WRITE_SLICES], 0);
        for chunk in self.replies.chunks().take(MAX_WRITE_SLICES) {
            let part = &chunk[..chunk.len().min(allowed)];
            (slices[count], count, allowed) = (IoSlice::new(part), count + 1, allowed - part.len());
        }
        let written = socket.write(&slices[..count])?;
        self.replies.advance(written);
        self.sent += written as u64;
        Ok(written)
    }

    #[inline]
    fn released_bytes(&mut self, gate: &CommitGate, waker: &Waker) -> usize {
        while let Some(hold) = self.holds.front() {
            if hold.offset > gate.committed() {
                if std::mem::replace(&mut self.awaited, hold.offset) != hold.offset {
                    gate.wake_at(hold.offset, waker);
                }
                return (hold.start - self.sent) as usize;
            }
            self.holds.pop_front();
        }
        self.replies.len()
    }
}
