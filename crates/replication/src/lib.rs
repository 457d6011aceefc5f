//! The rules of replication and failover, as state machines.
//!
//! Time and messages come in as arguments, and decisions come out. Nothing here opens a socket,
//! reads a clock or touches a key. `docs/replication.md` gives the reasoning.

mod backlog;
mod comparison;
mod lineage;
mod messages;
mod quorum;

use std::time::Duration;

pub use backlog::Backlog;
pub use comparison::Comparison;
pub use lineage::{Lineage, Position, Reign, ReplicationId};
pub use messages::{Ack, Answer, Order, Psync, Standing};
pub use quorum::Quorum;

/// A master may answer reads for this long after it sent a ping that its replicas answered.
pub const LEASE: Duration = Duration::from_millis(400);
/// How long such a replica waits before it serves in the master's place. The margin allows their
/// monotonic clocks to differ in rate by a tenth.
pub const LEASE_PROMISE: Duration = Duration::from_millis(445);
pub const PING_PERIOD: Duration = Duration::from_millis(100);
