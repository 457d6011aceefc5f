//! The command table, its handlers by family, and the engine that runs them.
//!
//! Bytes go in through an [`Executor`] and replies come out. The crate opens no socket or file: it
//! reaches the rest of the node through [`Host`], [`Journal`] and [`cluster::ClusterControl`].

pub mod acl;
mod admin;
mod args;
mod bitmap;
mod block;
mod bloom;
mod cache;
mod call;
mod clients;
pub mod cluster;
mod command;
mod connection;
mod duty;
mod effects;
mod engine;
mod error;
mod geo;
mod glob;
mod hash;
mod host;
mod hyperloglog;
mod introspection;
mod journal;
mod key_spec;
mod keys;
mod limits;
mod list;
pub mod lock;
mod long_work;
mod memory;
pub mod moving;
mod observers;
mod outbox;
mod persistence;
pub mod pubsub;
pub mod replication;
mod sample;
mod scan;
mod script;
pub mod sentinel;
mod server;
mod session;
mod set;
mod simd;
mod sort;
mod sorted_set;
pub mod statistics;
mod stream;
mod string;
mod table;
mod texts;
mod tracking;
mod transaction;
mod types;

#[cfg(any(test, feature = "testing"))]
pub mod testing;

pub use admin::InfoFields;
pub use block::Blocked;
pub use call::Deferred;
pub use clients::{Client, Clients, Counter, Line};
pub use duty::{Duty, Gate, Role, Verdict};
pub use engine::{
    Executor, Expirer, Lookahead, NOTE_COMMAND, Progress, ReplayError, Replayed, Replayer, Status,
};
pub use error::Error;
pub use host::Host;
pub use journal::{Admission, Journal, Wait};
pub use limits::Limits;
pub use long_work::{JobKind, Kill};
pub use memory::{Eviction, Evictor, Memory};
pub use script::Shelf;
pub use server::Server;
pub use session::Session;
