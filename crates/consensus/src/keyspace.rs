//! This node's copy of the locks, and its reading of the lock clock.
//!
//! A lease is never cut short because the clock never gains on real time. Each node counts on from
//! the last stamp that it applied, starting when it applied it, which is after the stamp was made.
//! A leader first commits the start of its reign, so it has applied every earlier stamp, and no
//! other node's count afterwards. From then on it keeps one starting point, and so loses no time.
//! Elections do not reset the count, so leases end however often the leader changes.

use std::collections::BTreeSet;
use std::mem;

use mortise_locks::{Entry, Locks, Rejected, Stamp};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::Instant;

#[derive(Default)]
pub(crate) struct Keyspace {
    state: Mutex<State>,
    /// Wakes all who wait, after each change.
    pub changed: Notify,
    /// Tells whoever ends leases that one ends before [`State::alarm_us`].
    pub alarm: Notify,
}

pub(crate) struct State {
    pub locks: Locks,
    /// The last reign that this process began.
    pub own_reign: Option<u64>,
    pub alarm_us: u64,
    /// A stamp, and a moment that was not before it was made.
    start: (u64, Instant),
}

impl From<Locks> for State {
    fn from(locks: Locks) -> Self {
        let start = (locks.stamp().now_us, Instant::now());
        Self { locks, own_reign: None, alarm_us: 0, start }
    }
}

impl Default for State {
    fn default() -> Self {
        Locks::default().into()
    }
}

impl State {
    pub fn now_us(&self) -> u64 {
        self.start.0.saturating_add(self.start.1.elapsed().as_micros() as u64)
    }

    /// The time, if this node reigns.
    pub fn stamp(&self) -> Option<Stamp> {
        let reign = self.own_reign.filter(|&own| own == self.locks.stamp().reign)?;
        Some(Stamp { reign, now_us: self.now_us() })
    }
}

impl Keyspace {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn apply(
        &self,
        entry: &Entry,
        seats: impl FnOnce() -> BTreeSet<u64>,
    ) -> Result<u64, Rejected> {
        let mut state = self.state();
        let applied = state.locks.apply(entry, seats);
        let Stamp { reign, now_us } = state.locks.stamp();
        if matches!(entry, Entry::Timed(stamp, _) if stamp.reign == reign)
            && state.own_reign != Some(reign)
        {
            state.start = (now_us, Instant::now());
        }
        if state.locks.leases().next().is_some_and(|first| first.ends_us < state.alarm_us) {
            self.alarm.notify_one();
        }
        self.changed.notify_waiters();
        applied
    }

    pub fn succeed_lost_group(&self, token_floor: u64) {
        self.state().locks.succeed_lost_group(token_floor);
        self.changed.notify_waiters();
    }

    /// Returns the old locks, which may take long to free.
    pub fn replace(&self, locks: Locks) -> Locks {
        let old = mem::replace(&mut *self.state(), locks.into());
        self.changed.notify_waiters();
        old.locks
    }
}
