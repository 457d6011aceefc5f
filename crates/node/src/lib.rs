//! One Mortise node: sockets, timers, files and configuration.
//!
//! `ARCHITECTURE.md` lists its threads, and [`serve`] starts them.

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
mod parts;
mod pubsub;
mod replication;
mod serve;
mod shutdown;
#[cfg(all(test, feature = "simulation"))]
mod simulation;

pub use cluster::check_cluster_files;
#[cfg(feature = "fuzzing")]
pub use cluster::simulation::fuzzing;
pub use error::NodeError;
pub use serve::serve;
