//! The settings that commands read.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use mortise_scripting::DEFAULT_MEMORY_LIMIT;

use crate::Memory;

/// Limits that `CONFIG SET` may change under a running connection.
pub struct Limits {
    pub memory: Memory,
    bulk_bytes: AtomicUsize,
    hold_ms: AtomicU64,
    expiry_held_until_ms: AtomicU64,
    sparse_hll_bytes: AtomicUsize,
    stream_node_entries: AtomicUsize,
    busy_threshold_ms: AtomicU64,
    script_bytes: AtomicUsize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: Memory::default(),
            bulk_bytes: mortise_resp::Limits::default().bulk_bytes.into(),
            hold_ms: 0.into(),
            expiry_held_until_ms: 0.into(),
            sparse_hll_bytes: 3000.into(),
            stream_node_entries: 100.into(),
            busy_threshold_ms: 5000.into(),
            script_bytes: DEFAULT_MEMORY_LIMIT.into(),
        }
    }
}

impl Limits {
    /// The longest argument, and the longest string that a command may build.
    #[inline]
    pub fn bulk_bytes(&self) -> usize {
        self.bulk_bytes.load(Relaxed)
    }

    pub fn set_bulk_bytes(&self, bytes: usize) {
        self.bulk_bytes.store(bytes, Relaxed);
    }

    /// How long a request may wait for a failover.
    pub fn hold_ms(&self) -> u64 {
        self.hold_ms.load(Relaxed)
    }

    pub fn set_hold_ms(&self, milliseconds: u64) {
        self.hold_ms.store(milliseconds, Relaxed);
    }

    /// Whether an import's source decides when keys expire: a renewal may still be on its way.
    #[inline]
    pub(crate) fn is_expiry_held(&self, now_ms: u64) -> bool {
        now_ms < self.expiry_held_until_ms.load(Relaxed)
    }

    pub(crate) fn hold_expiry_until(&self, unix_ms: u64) {
        self.expiry_held_until_ms.store(unix_ms, Relaxed);
    }

    /// The most entries in one node of a stream; 0 is no limit.
    #[inline]
    pub fn stream_node_entries(&self) -> usize {
        self.stream_node_entries.load(Relaxed)
    }

    pub fn set_stream_node_entries(&self, entries: usize) {
        self.stream_node_entries.store(entries, Relaxed);
    }

    /// How long a script runs before those who wait for it get `BUSY`, if they ever do.
    pub fn busy_threshold(&self) -> Option<Duration> {
        Some(Duration::from_millis(self.busy_threshold_ms.load(Relaxed)))
            .filter(|after| !after.is_zero())
    }

    pub fn set_busy_threshold_ms(&self, milliseconds: u64) {
        self.busy_threshold_ms.store(milliseconds, Relaxed);
    }

    /// How long a HyperLogLog may grow before it takes the dense encoding.
    #[inline]
    pub fn sparse_hll_bytes(&self) -> usize {
        self.sparse_hll_bytes.load(Relaxed)
    }

    pub fn set_sparse_hll_bytes(&self, bytes: usize) {
        self.sparse_hll_bytes.store(bytes, Relaxed);
    }

    /// The most memory that one Lua VM may hold.
    #[inline]
    pub fn script_bytes(&self) -> usize {
        self.script_bytes.load(Relaxed)
    }

    pub fn set_script_bytes(&self, bytes: usize) {
        self.script_bytes.store(bytes, Relaxed);
    }
}
