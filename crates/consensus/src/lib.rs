//! The one openraft adapter: a Raft group that agrees on the slot map and the locks.
//!
//! No openraft type leaves this crate. It reaches other nodes through a [`Transport`] and its files
//! through a [`Disk`], takes time from tokio and randomness from a seed, so a simulation can run
//! it unchanged.

pub mod codec;
mod disk;
mod group;
mod keyspace;
mod lock_service;
mod log;
mod machine;
mod network;
mod pacing;
mod plausible;
pub mod records;
mod snapshot;
mod steering;
mod types;

pub use disk::{Disk, FileDisk, MemoryDisk};
pub use group::{Consensus, Unavailable};
pub use lock_service::{LockAnswer, LockAsk, LockService};
pub use network::{Rpc, RpcReply, Transport};

#[cfg(test)]
mod tests;
