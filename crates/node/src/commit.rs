//! The commit offset, and the connections that wait for it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;

use parking_lot::Mutex;

#[derive(Default)]
pub struct CommitGate {
    committed: AtomicU64,
    waiters: Mutex<Vec<(u64, Waker)>>,
}

impl CommitGate {
    #[inline]
    pub fn committed(&self) -> u64 {
        self.committed.load(Ordering::Acquire)
    }

    /// Wakes `waker` once `offset` is committed.
    pub fn wake_at(&self, offset: u64, waker: &Waker) {
        let mut waiters = self.waiters.lock();
        if self.committed() >= offset {
            waker.wake_by_ref();
        } else {
            waiters.push((offset, waker.clone()));
        }
    }
}
