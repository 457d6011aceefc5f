//! When to compact, and when to return unused pages.
//!
//! Evicting small values leaves gaps that larger ones cannot fill. A pass closes them, but a page is
//! free only once its last value has moved, which is late in the pass. So writes that would widen the
//! gaps faster than the pass advances have to wait for it.

use std::time::{Duration, Instant};

use mortise_commands::Server;
use mortise_store::{Compaction, Keyspace, Mover};

use crate::allocator::{self, Relocator, Totals};

const TURN: Duration = Duration::from_millis(1);
/// Gaps that a pass could not close are tried again after this: a snapshot may have shared their values.
const RETRY_PERIOD: Duration = Duration::from_secs(60);

/// The shares below are of the limit, but of no less than this...
const LEAST_BASE_BYTES: usize = 256 << 20;
/// ...and no more than this many times the memory in use.
const MOST_BASE_FACTOR: usize = 4;
/// Gaps of this share start a pass.
const START_SHARE: f64 = 0.04;
/// Writes wait while gaps take memory this far past the limit: at the start of a pass, and at its end.
const HOLD_SHARES: (f64, f64) = (0.06, 0.09);
/// Near the limit, unused pages of this share are returned without waiting for them to decay.
const PURGE_SHARE: f64 = 0.02;

pub struct Compactor {
    relocator: Relocator,
    pass: Option<Pass>,
    /// Gaps that the last pass could not close. They start no other, and hold up no write.
    stubborn_bytes: usize,
    retry_at: Instant,
    is_urgent: bool,
}

struct Pass {
    compaction: Compaction,
    at_start: Fill,
    is_over: bool,
}

#[derive(Clone, Copy)]
struct Fill {
    allocated: usize,
    gaps: usize,
}

/// The gaps that a pass could not close. Those that opened behind it are for the next to try.
fn stubborn_bytes(at_start: Fill, at_end: Fill, moved_bytes: usize) -> usize {
    // Under steady eviction the totals stand still, and only the work shows that the gaps are new.
    if moved_bytes > at_end.gaps {
        return 0;
    }
    let freed = at_start.allocated.saturating_sub(at_end.allocated);
    at_end.gaps.saturating_sub(freed).min(at_start.gaps)
}

impl Compactor {
    /// It is for the calling thread alone.
    pub fn new() -> Self {
        Self {
            relocator: Relocator::for_this_thread(),
            pass: None,
            stubborn_bytes: 0,
            retry_at: Instant::now(),
            is_urgent: false,
        }
    }

    pub fn is_running(&self) -> bool {
        self.pass.is_some()
    }

    /// Whether the pass should go on without rest.
    pub fn is_urgent(&self) -> bool {
        self.is_urgent
    }

    pub fn review(&mut self, server: &Server) {
        let (memory, totals) = (&server.limits.memory, Totals::read());
        let limit = memory.limit_bytes().unwrap_or(usize::MAX);
        let base = limit.min(totals.allocated * MOST_BASE_FACTOR).max(LEAST_BASE_BYTES);
        let share = |share: f64| (base as f64 * share) as usize;
        let gaps = totals.active.saturating_sub(totals.allocated);
        let fill = Fill { allocated: totals.allocated, gaps };
        if let Some(pass) = self.pass.take_if(|pass| pass.is_over) {
            self.stubborn_bytes =
                stubborn_bytes(pass.at_start, fill, self.relocator.take_moved_bytes());
            self.retry_at = Instant::now() + RETRY_PERIOD;
        } else if Instant::now() >= self.retry_at && !self.is_running() {
            self.stubborn_bytes = 0;
        }
        self.stubborn_bytes = self.stubborn_bytes.min(gaps);
        let fresh_gaps = gaps - self.stubborn_bytes;
        if self.pass.is_none() && fresh_gaps > share(START_SHARE) {
            self.pass =
                Some(Pass { compaction: Compaction::default(), at_start: fill, is_over: false });
        }
        let overrun = fresh_gaps.saturating_sub(limit.saturating_sub(totals.allocated));
        let progress = self.pass.as_ref().map(|pass| pass.compaction.progress(&server.keyspace));
        let (first, last) = HOLD_SHARES;
        memory.hold_writes(
            progress.is_some_and(|done| overrun > share(first + (last - first) * done)),
        );
        self.is_urgent = self.is_running() && overrun > share(START_SHARE);
        if totals.resident > limit && totals.unused() > share(PURGE_SHARE) {
            allocator::purge();
        }
    }

    pub fn take_turn(&mut self, keyspace: &Keyspace) {
        let Some(pass) = &mut self.pass else { return };
        let deadline = Instant::now() + TURN;
        while !pass.is_over && Instant::now() < deadline {
            let mut mover = Mover(&mut |allocation| self.relocator.prepare(allocation));
            pass.is_over = !pass.compaction.step(keyspace, &mut mover);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_gaps_that_outlast_a_pass_are_stubborn() {
        for (case, (allocated, gaps), moved, stubborn) in [
            ("nothing could move", (100, 11), 0, 11),
            ("most were closed", (100, 2), 1, 2),
            ("deletions opened more", (81, 20), 1, 1),
            ("deletions opened as many as were closed", (89, 11), 1, 0),
            ("larger values replaced small ones", (100, 30), 5, 11),
            ("eviction kept up with the pass", (100, 11), 12, 0),
        ] {
            let (at_start, at_end) = (Fill { allocated: 100, gaps: 11 }, Fill { allocated, gaps });
            assert_eq!(stubborn_bytes(at_start, at_end, moved), stubborn, "{case}");
        }
    }
}
