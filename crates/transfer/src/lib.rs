//! Imports, backups and restores. Everything here is a client: it sends only commands.
//!
//! ```text
//! layout         which master serves which slots
//! wire, router   deep pipelines to one node, and to the masters of a cluster
//! target         writes that are safe to repeat: whole values and removals
//! libraries      function libraries, as a whole set
//! scan, reading  the names of a cluster's keys, and their values
//! psync, keys    a master's snapshot, and the keys of any RDB data
//! snapshot       what makes the snapshot of a Mortise shard whole
//! files, live    the two kinds of import
//! compare        what ends an import or a restore
//! backup         a directory of RDB files under a manifest
//! ```
//!
//! The futures are not `Send`. They need a tokio runtime. RDB is decoded on threads of its own.

mod backup;
mod compare;
mod files;
mod keys;
mod layout;
mod libraries;
mod live;
mod psync;
mod reading;
mod requests;
mod router;
mod scan;
mod snapshot;
mod target;
mod wire;

use std::time::{SystemTime, UNIX_EPOCH};

use mortise_client::{Address, Options};
use mortise_persistence::rdb::quote;

pub use backup::{Tokens, back_up, restore};
pub use files::import_files;
pub use live::import_live;

/// Any one node of a cluster, or a server that is in none.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub address: Address,
    pub options: Options,
}

/// Where an import or a restore writes, and how.
#[derive(Clone, Debug)]
pub struct Destination {
    pub endpoint: Endpoint,
    /// The cluster may hold keys already. Those that the source has too are replaced.
    pub merges: bool,
    pub compares: bool,
}

/// Tells the operator what is going on. Text from servers and files is quoted.
pub trait Progress {
    /// Replaces the last status.
    fn status(&self, line: String);
    fn note(&self, line: String);
}

fn unix_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}
