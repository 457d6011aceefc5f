//! What commands ask of the process that they run in.

use std::ops::RangeInclusive;

use mortise_store::Flushed;

use crate::{Deferred, Error, InfoFields};

pub trait Host: Send + Sync {
    /// Every setting with its value, as `CONFIG GET` shows it.
    fn settings(&self) -> Vec<(&'static str, String)>;

    /// Makes all of the changes or none.
    fn configure(&self, changes: &[(String, String)]) -> Result<(), String>;

    /// Writes the changes so far to the file that the node was started with.
    fn rewrite_settings(&self) -> Result<(), Error> {
        Err(Error::NO_SETTINGS_FILE)
    }

    /// Adds to the section of `INFO` whose name in lower case is `section`.
    fn info(&self, section: &str, fields: &mut InfoFields);

    /// Asks the node to stop. `save` overrides whether it writes a snapshot first.
    /// The result comes only if the node cannot stop.
    fn shut_down(&self, save: Option<bool>) -> Deferred;

    /// Writes a snapshot, after any that is under way, and replies once it is on disk.
    fn save(&self) -> Deferred;

    /// Starts a snapshot and returns true, unless one is under way. With `or_later`, another
    /// follows that one.
    fn start_save(&self, or_later: bool) -> bool;

    /// When the last snapshot was finished, or the node was started.
    fn last_save_ms(&self) -> u64;

    /// The calling thread will be busy for long: lets another serve its other connections, if it has any.
    fn hand_over_connections(&self) {}

    /// Returns the allocator's unused pages to the system, if it keeps any.
    fn purge_memory(&self) {}

    /// The least and the most that the memory which counts against the limit can be.
    fn measure_memory(&self) -> RangeInclusive<usize> {
        0..=usize::MAX
    }

    /// A count of the bytes that the calling thread has allocated, less those that it has let go of.
    fn thread_memory(&self) -> i64 {
        0
    }

    /// Frees the keys of emptied slots on a thread that serves no client.
    fn free(&self, flushed: Flushed);
}
