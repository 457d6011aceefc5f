//! One Mortise node: sockets, timers, files and configuration.
//!
//! ```text
//! main thread      signals, accepting clients, active expiry, idle timeouts
//! I/O threads      each runs its own connections from read to write; nothing hops between them
//! replication      links to the master or the replicas, and applying what a master sends
//! log threads      group commit, fsyncs and new segments
//! background       loading, snapshots, and freeing flushed keys
//! control thread   gossip and Raft, so a slow command never looks like a dead node
//! ```

mod allocator;
mod clients;
mod clock;
mod cluster;
pub mod config;
mod data;
mod data_dir;
mod error;
mod host;
mod housekeeping;
pub mod logging;
mod machine;
mod memory;
mod migrate_links;
mod monitoring;
mod moving;
mod net;
mod pubsub;
mod replication;
mod serve;
#[cfg(all(test, feature = "simulation"))]
mod simulation;

pub use cluster::check_cluster_files;
#[cfg(feature = "fuzzing")]
pub use cluster::simulation::fuzzing;
pub use error::NodeError;
pub use serve::serve;
