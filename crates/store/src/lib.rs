//! Key tables, values and expiry.
//!
//! A [`Keyspace`] is 16384 slots, each a table behind its own lock. Commands see a locked slot as a
//! [`Db`]. No step costs time in proportion to a slot's size, and nothing here reads a clock,
//! starts a thread or does I/O.

mod census;
mod db;
mod entry;
mod hash;
mod keyspace;
mod prefetch;
mod scan;
mod segment;
mod snapshot;
mod sweep;
mod table;

#[cfg(test)]
mod model_tests;

pub use db::{Activity, Db, ExpiryMode, Now, Place, Ttl};
pub use entry::{Entry, SharedString, Value};
pub use hash::KeyHash;
pub use keyspace::{AllSlots, Flushed, Keyspace, SlotGuard};
pub use prefetch::Intent;
pub use scan::Cursor;
pub use snapshot::{Snapshot, SnapshotSink};
