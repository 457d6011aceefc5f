//! The commands about replication.

mod control;

pub use control::*;
