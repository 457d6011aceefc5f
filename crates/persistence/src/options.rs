//! How the log is run.

/// When an appended batch counts as committed. `appendfsync auto` is `Always` while the node has
/// no in-sync replica, and `EverySecond` while it has one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fsync {
    /// Once it is synced.
    #[default]
    Always,
    /// Once it is written. The log is synced every second.
    EverySecond,
    /// Once it is written. The log is synced when a segment fills, and on request.
    No,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub appendonly: bool,
    pub fsync: Fsync,
    /// Without threads, the caller drives the log with [`Storage::step`](crate::Storage::step)
    /// and [`Storage::tick`](crate::Storage::tick), and a run on a simulated disk is repeatable.
    pub threads: bool,
    pub limits: Limits,
}

impl Default for Options {
    fn default() -> Self {
        Self { appendonly: true, fsync: Fsync::Always, threads: true, limits: Limits::default() }
    }
}

/// Sizes in bytes. Tests shrink them to reach every path with little data.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// A new segment is started after this much.
    pub segment: u64,
    /// Writers wait while this much is appended but not written.
    pub backlog: u64,
    /// Writers wait while this much is written but not synced.
    pub unsynced: u64,
    /// Batches share a record up to this size.
    pub record: usize,
    /// Reserved space that admission does not count, for writes that outgrow their estimate.
    pub headroom: u64,
    /// The space reserved ahead grows from the first to the second as the log is used.
    pub reserve_min: u64,
    pub reserve_max: u64,
    /// A snapshot is synced each time this much has been written to it.
    pub snapshot_step: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            segment: 64 << 20,
            backlog: 16 << 20,
            unsynced: 256 << 20,
            record: 1 << 20,
            headroom: 256 << 10,
            reserve_min: 1 << 20,
            reserve_max: 16 << 20,
            snapshot_step: 2 << 20,
        }
    }
}
