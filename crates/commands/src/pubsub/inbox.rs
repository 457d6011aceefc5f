//! What any thread may leave for a connection to send unasked.

use std::mem;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use bytes::Bytes;
use parking_lot::Mutex;

use super::listener::Confirmation;
use super::parcel::{Parcel, PatternHead};
use crate::tracking::Invalidation;

pub(crate) enum Push {
    /// With the pattern that they matched, if that is how they came.
    Messages(Arc<Parcel>, Option<PatternHead>),
    /// It goes through the inbox to keep its place among the messages.
    Confirmation(Box<Confirmation>),
    /// Some shard channel may now belong elsewhere.
    SlotsLost,
    /// The connection has another user, or its user has changed.
    RightsChanged,
    /// Of keys that this connection tracks.
    Invalidation(Arc<Invalidation>),
    /// Of keys that another connection tracks.
    Redirected(Arc<Invalidation>),
    /// Whole replies that tell a monitor of commands.
    Monitored(Bytes),
}

#[derive(Default)]
struct Queue {
    pushes: Vec<Push>,
    bytes: usize,
    /// It takes nothing more.
    is_closed: bool,
}

/// Its connection empties it whether or not the client is reading.
#[derive(Default)]
pub struct Inbox {
    has_mail: AtomicBool,
    overflowed: AtomicBool,
    queue: Mutex<Queue>,
    waker: OnceLock<Waker>,
}

impl Inbox {
    /// Says how to tell the connection that it has mail.
    pub fn on_mail(&self, waker: Waker) {
        self.waker.get_or_init(|| waker);
    }

    #[inline]
    pub(crate) fn has_mail(&self) -> bool {
        self.has_mail.load(Acquire)
    }

    /// Whether pushes were lost, so that the connection must close.
    pub(super) fn overflowed(&self) -> bool {
        self.overflowed.load(Relaxed)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.queue.lock().is_closed
    }

    /// For a push that takes next to no room.
    pub(crate) fn post(&self, push: Push) {
        self.post_within(push, 0, usize::MAX);
    }

    #[inline]
    pub(crate) fn post_within(&self, push: Push, bytes: usize, limit_bytes: usize) {
        let mut queue = self.queue.lock();
        if queue.is_closed {
            return;
        }
        let was_empty = queue.pushes.is_empty();
        queue.bytes += bytes;
        if queue.bytes > limit_bytes {
            *queue = Queue { is_closed: true, ..Queue::default() };
            self.overflowed.store(true, Relaxed);
        } else {
            queue.pushes.push(push);
        }
        if was_empty {
            self.has_mail.store(true, Release);
            drop(queue);
            self.waker.get().inspect(|waker| waker.wake_by_ref());
        }
    }

    /// Swaps the waiting pushes into `pushes`, which is empty.
    pub(super) fn collect(&self, pushes: &mut Vec<Push>) {
        let mut queue = self.queue.lock();
        self.has_mail.store(false, Relaxed);
        queue.bytes = 0;
        mem::swap(&mut queue.pushes, pushes);
    }

    pub(super) fn close(&self) {
        *self.queue.lock() = Queue { is_closed: true, ..Queue::default() };
    }
}
