//! The lock keyspace, as a deterministic state machine. Nothing here does I/O or reads a clock.
//!
//! **Time** is the lock clock: microseconds that Raft's leader stamps on each [`Entry`]. It may fall
//! behind real time but never gains on it, so a lease can end late but not early.
//!
//! **Requests** come through an origin, the node that the client is connected to. It numbers them
//! with tickets, and collects their outcomes as [`Mail`]. Both are part of the replicated state, so
//! a request that is sent again to a new leader runs once, and its outcome is not lost.

mod entry;
mod index;
pub mod limits;
mod lock;
mod machine;
mod origin;
mod report;
mod table;
mod whole;

#[cfg(test)]
mod tests;

pub use entry::{Action, Batch, Bytes, Caller, Claim, Entry, Mode, Op, Renewal, Stamp};
pub use machine::{Image, Locks, Rejected};
pub use origin::{Denial, Mail, Outcome};
pub use report::{Holder, Query, Report};
