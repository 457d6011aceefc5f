//! Key tables, values and expiry.
//!
//! A [`Keyspace`] is 16384 slots, each a table behind its own lock. Commands see a locked slot as a
//! [`Db`]. No step costs time in proportion to a slot's size, and nothing here reads a clock,
//! starts a thread or does I/O.

mod activity;
mod census;
mod compaction;
mod db;
mod disposal;
mod entry;
mod field_expiry;
mod hash;
mod keyspace;
mod memos;
mod prefetch;
mod scan;
mod segment;
mod size_class;
mod snapshot;
mod sweep;
mod table;
mod trail;
mod usage;
pub mod values;
mod victims;

#[cfg(test)]
mod model_tests;

pub use activity::{Activity, Change};
pub use compaction::{Allocation, Compaction, Mover};
pub use db::{Db, ExpiryMode, Now, Place, Ttl, WrongType};
pub use disposal::{Garbage, dispose_with};
pub use entry::{
    Collection, Editor, Entry, Kind, MAX_INLINE_BYTES, MAX_PACKED_BYTES, SharedString, View,
};
pub use field_expiry::ExpiredFields;
pub use hash::KeyHash;
pub use keyspace::{AllSlots, Flushed, Keyspace, SlotGuard, SpanTurn};
pub use memos::{Memo, Memos};
pub use prefetch::Intent;
pub use scan::Cursor;
pub use snapshot::{Snapshot, SnapshotSink};
pub use trail::{Probe, Trail};
pub use usage::{Counting, Order, Usage};
pub use victims::{Policy, Run, Victims};
