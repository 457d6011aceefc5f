//! What this node is doing for its shard, and when the replies that it gives may leave.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Master,
    /// It is readable once all that it has applied is known to be committed.
    Replica {
        readable: bool,
    },
    /// Between roles: requests for the shard's slots wait.
    Changing,
}

/// Replaced only while every slot is locked.
pub struct Duty {
    pub role: Role,
    pub gate: Arc<Gate>,
}

impl Duty {
    /// A duty whose replies wait for nothing.
    pub fn ungated(role: Role) -> Self {
        let gate = Gate::default();
        gate.commit(Gate::NEVER_COMMITTED - 1);
        gate.set_lease(Duration::MAX);
        Self { role, gate: gate.into() }
    }

    /// A master, whose lease has not run out.
    #[inline]
    pub(crate) fn is_serving(&self) -> bool {
        self.role == Role::Master && !self.gate.is_stalled()
    }

    /// It has yet to learn whether it is to serve, so requests wait.
    #[inline]
    pub(crate) fn is_in_doubt(&self) -> bool {
        self.role == Role::Changing || self.gate.is_stalled()
    }
}

/// Whether a reply may leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Release,
    AwaitCommit,
    AwaitLease,
    /// It can no longer be confirmed, and may or may not have taken effect.
    Never,
}

/// The commit offset and the read lease of one term as master. Times are on the monotonic clock.
#[derive(Default)]
pub struct Gate {
    committed: AtomicU64,
    lease_until_us: AtomicU64,
    /// The lease has run out, so new requests should wait rather than run.
    stalled: AtomicBool,
    closed: AtomicBool,
    waiters: Mutex<Vec<(u64, Waker)>>,
}

impl Gate {
    /// The offset for a reply that must not leave at all.
    pub(crate) const NEVER_COMMITTED: u64 = u64::MAX;

    #[inline]
    pub fn committed(&self) -> u64 {
        self.committed.load(SeqCst)
    }

    /// Judges a reply that depends on `offset`. Ask only after its command has run: a lease that
    /// holds then shows that no other master had begun.
    #[inline]
    pub fn judge(&self, offset: u64, now: impl FnOnce() -> Duration) -> Verdict {
        let verdict = match self.committed() >= offset {
            true if self.has_lease(now) => return Verdict::Release,
            true => Verdict::AwaitLease,
            false => Verdict::AwaitCommit,
        };
        if self.closed.load(SeqCst) { Verdict::Never } else { verdict }
    }

    #[inline]
    pub fn has_lease(&self, now: impl FnOnce() -> Duration) -> bool {
        let until = self.lease_until_us.load(SeqCst);
        until == u64::MAX || microseconds(now()) < until
    }

    /// Wakes `waker` at the next change once `offset` is committed. Judge again after calling this.
    pub fn wake_at(&self, offset: u64, waker: &Waker) {
        self.waiters.lock().push((offset, waker.clone()));
    }

    pub fn commit(&self, offset: u64) {
        if self.committed.fetch_max(offset, SeqCst) < offset {
            self.wake_through(offset);
        }
    }

    /// [`Duration::MAX`] means that no other node could take over.
    pub fn set_lease(&self, until: Duration) {
        if self.lease_until_us.swap(microseconds(until), SeqCst) < microseconds(until) {
            self.wake_through(self.committed());
        }
    }

    /// Returns whether it was stalled before.
    pub fn set_stalled(&self, stalled: bool) -> bool {
        self.stalled.swap(stalled, SeqCst)
    }

    #[inline]
    pub(crate) fn is_stalled(&self) -> bool {
        self.stalled.load(SeqCst)
    }

    pub fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    /// Ends the term. Replies that cannot leave now never will.
    pub fn close(&self) {
        self.closed.store(true, SeqCst);
        self.wake_through(u64::MAX);
    }

    fn wake_through(&self, offset: u64) {
        let due: Vec<_> = self.waiters.lock().extract_if(.., |(at, _)| *at <= offset).collect();
        due.into_iter().for_each(|(_, waker)| waker.wake());
    }
}

fn microseconds(time: Duration) -> u64 {
    time.as_micros().try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_needs_both_its_commit_and_a_lease() {
        let (gate, at) = (Gate::default(), |seconds| move || Duration::from_secs(seconds));
        gate.set_lease(Duration::from_secs(2));
        assert_eq!(gate.judge(5, at(1)), Verdict::AwaitCommit);
        gate.commit(5);
        gate.commit(3);
        assert_eq!(
            [gate.judge(5, at(1)), gate.judge(5, at(2))],
            [Verdict::Release, Verdict::AwaitLease]
        );
        gate.close();
        assert_eq!([gate.judge(6, at(1)), gate.judge(5, at(2))], [Verdict::Never; 2]);
    }
}
