//! One Mortise node: sockets, timers, files and configuration.
//!
//! ```text
//! main thread      signals, accepting clients, active expiry, idle timeouts
//! I/O threads      each runs its own connections from read to write; nothing hops between them
//! control thread   gossip and Raft, so a slow command never looks like a dead node
//! ```

mod allocator;
mod clients;
mod clock;
mod cluster;
mod commit;
pub mod config;
mod data_dir;
mod error;
mod host;
mod housekeeping;
mod serve;

pub use error::NodeError;
pub use serve::serve;
