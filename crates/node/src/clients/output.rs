//! A connection's replies, each held back until what it tells of is committed and the node has a lease.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;

use mortise_commands::pubsub::Condition;
use mortise_commands::{Gate, Verdict};
use mortise_resp::Replies;

use super::socket::Socket;
use crate::machine::monotonic;

const MAX_WRITE_SLICES: usize = 16;

/// The replies from position `start` on must wait for `offset` to pass `gate`.
struct Hold {
    start: u64,
    gate: Arc<Gate>,
    offset: u64,
    /// It is for a push of this length, which is left out if it is never committed.
    push_bytes: Option<usize>,
    /// The gate will wake this connection at the commit.
    is_registered: bool,
}

#[derive(Default)]
pub struct Output {
    pub replies: Replies,
    /// Positions count the bytes of all replies on this connection.
    sent: u64,
    holds: VecDeque<Hold>,
}

impl Output {
    /// The position of the next reply.
    #[inline]
    pub fn end(&self) -> u64 {
        self.sent + self.replies.len() as u64
    }

    /// Makes the replies from position `start` on wait. Call it after their commands have run.
    #[inline]
    pub fn hold(&mut self, start: u64, gate: &Arc<Gate>, offset: u64) {
        self.add_hold(start, None, gate, offset);
    }

    /// Makes pushes wait, each given by its place among the unsent bytes.
    #[inline(never)]
    pub fn hold_pushes(&mut self, pushes: impl Iterator<Item = (Range<usize>, Condition)>) {
        for (place, Condition { gate, offset }) in pushes {
            self.add_hold(self.sent + place.start as u64, Some(place.len()), &gate, offset);
        }
    }

    #[inline(always)]
    fn add_hold(&mut self, start: u64, push_bytes: Option<usize>, gate: &Arc<Gate>, offset: u64) {
        let covers = |last: &Hold| {
            last.offset >= offset && Arc::ptr_eq(&last.gate, gate) && last.push_bytes.is_none()
        };
        if !self.holds.back().is_some_and(covers)
            && gate.judge(offset, monotonic) != Verdict::Release
        {
            let gate = gate.clone();
            self.holds.push_back(Hold { start, gate, offset, push_bytes, is_registered: false });
        }
    }

    pub fn is_held(&self) -> bool {
        !self.holds.is_empty()
    }

    /// Makes one write of what may leave, and returns its size. Fails once the next reply never can
    /// leave: any error in its place might make the client apply a write twice.
    #[inline]
    pub fn send(&mut self, socket: &mut Socket, waker: &Waker) -> io::Result<usize> {
        let mut allowed = self.released_bytes(waker)?;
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
    fn released_bytes(&mut self, waker: &Waker) -> io::Result<usize> {
        let mut just_registered = false;
        while let Some(hold) = self.holds.front_mut() {
            let before = (hold.start - self.sent) as usize;
            match hold.gate.judge(hold.offset, monotonic) {
                Verdict::Release => {
                    self.holds.pop_front();
                    just_registered = false;
                }
                Verdict::Never if before == 0 => {
                    let lost = || io::Error::other("a reply can no longer be confirmed");
                    let push_bytes = hold.push_bytes.ok_or_else(lost)?;
                    // A lease is not to be had any more, but a write that was committed stands.
                    if hold.gate.committed() < hold.offset {
                        self.replies.advance(push_bytes);
                        self.sent += push_bytes as u64;
                    }
                    self.holds.pop_front();
                    just_registered = false;
                }
                Verdict::Never => return Ok(before),
                Verdict::AwaitCommit if hold.is_registered => return Ok(before),
                // The commit may have used up a registration made just before it.
                Verdict::AwaitLease if just_registered => return Ok(before),
                verdict => {
                    hold.gate.wake_at(hold.offset, waker);
                    (hold.is_registered, just_registered) = (true, verdict == Verdict::AwaitLease);
                }
            }
        }
        Ok(self.replies.len())
    }
}
