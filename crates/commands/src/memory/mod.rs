//! The memory limit, and how much of it is used.
//!
//! Asking the allocator for its total is slow, so the figure is an estimate. A thread adds what it has
//! allocated and freed while it ran writes, an eviction takes off the size of its victims, and a
//! measurement corrects the sum many times a second.

mod evictor;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};

use crossbeam_utils::CachePadded;
pub use evictor::Evictor;
pub(crate) use evictor::Room;
use mortise_store::Policy;
use parking_lot::Mutex;

use crate::effects::Effects;
use crate::{Host, Server};

const NO_LIMIT: i64 = i64::MAX;
/// A change this large, if a correction may or may not have seen it, is worth another.
const NOTABLE_BYTES: i64 = 1 << 20;

/// What to do at the limit.
#[derive(Clone, Copy, Default)]
pub struct Eviction {
    /// Without one, writes are refused.
    pub policy: Option<Policy>,
    pub samples: usize,
}

pub struct Memory {
    limit: AtomicI64,
    eviction: Mutex<Eviction>,
    /// Writes that add data are to wait, for a reason of the host's.
    is_held: AtomicBool,
    used: CachePadded<AtomicI64>,
    /// How far above the limit writes may run while eviction is catching up. It only comes down.
    ceiling: AtomicI64,
    /// Goes up when a correction begins and when it ends, so it is odd during one.
    corrections: AtomicU64,
    /// When a refusal last had the estimate checked.
    checked_at_ms: AtomicU64,
    correcting: Mutex<()>,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            limit: NO_LIMIT.into(),
            eviction: Mutex::default(),
            is_held: false.into(),
            used: CachePadded::default(),
            ceiling: NO_LIMIT.into(),
            corrections: 0.into(),
            checked_at_ms: 0.into(),
            correcting: Mutex::new(()),
        }
    }
}

impl Memory {
    /// `usize::MAX` is no limit.
    pub fn configure(&self, limit_bytes: usize, eviction: Eviction) {
        *self.eviction.lock() = eviction;
        if self.limit.swap(signed(limit_bytes), Relaxed) != signed(limit_bytes) {
            self.ceiling.store(NO_LIMIT, Relaxed);
        }
    }

    #[inline(always)]
    pub fn is_limited(&self) -> bool {
        self.limit.load(Relaxed) != NO_LIMIT
    }

    pub fn limit_bytes(&self) -> Option<usize> {
        Some(self.limit.load(Relaxed))
            .filter(|&limit| limit != NO_LIMIT)
            .map(|limit| limit as usize)
    }

    /// Brings the estimate within what [`Host::measure_memory`] finds. Returns whether it had moved
    /// or had to.
    pub fn correct(&self, host: &dyn Host) -> bool {
        let _alone = self.correcting.lock();
        self.corrections.fetch_add(1, SeqCst);
        let estimate = self.used.load(SeqCst);
        let (least, most) = RangeInclusive::into_inner(host.measure_memory());
        let error = estimate.clamp(signed(least), signed(most)) - estimate;
        let has_moved = self.used.fetch_add(error, SeqCst) != estimate;
        self.corrections.fetch_add(1, SeqCst);
        has_moved || error != 0
    }

    /// Makes writes that add data wait, or lets them go on.
    pub fn hold_writes(&self, is_held: bool) {
        self.is_held.store(is_held, Relaxed);
    }

    #[inline]
    fn excess(&self) -> i64 {
        self.used.load(Relaxed).saturating_sub(self.limit.load(Relaxed))
    }
}

fn signed(bytes: usize) -> i64 {
    bytes.try_into().unwrap_or(i64::MAX)
}

/// Measures what some writes do to the memory in use.
pub(crate) struct Meter {
    start: i64,
    corrections: u64,
}

impl Meter {
    #[inline]
    pub fn start(server: &Server, effects: &Effects) -> Self {
        let corrections = server.limits.memory.corrections.load(SeqCst) & !1;
        Self { start: Self::read(server, effects), corrections }
    }

    #[inline]
    pub fn growth(&self, server: &Server, effects: &Effects) -> i64 {
        Self::read(server, effects).wrapping_sub(self.start)
    }

    /// Call before the effects are published: the log's buffers do not count.
    #[inline]
    pub fn finish(self, server: &Server, effects: &Effects) {
        let (memory, growth) = (&server.limits.memory, self.growth(server, effects));
        // A measurement may have seen it already, and to count growth twice would evict too much.
        let is_in_doubt = memory.corrections.load(SeqCst) != self.corrections;
        if growth < 0 || growth > 0 && !is_in_doubt {
            memory.used.fetch_add(growth, SeqCst);
        }
        if is_in_doubt && growth.abs() >= NOTABLE_BYTES {
            memory.correct(&*server.host);
        }
    }

    #[inline]
    fn read(server: &Server, effects: &Effects) -> i64 {
        server.host.thread_memory().wrapping_sub(effects.memory_bytes() as i64)
    }
}
