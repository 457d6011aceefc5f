//! A small client for cluster administration and locks.
//!
//! A [`Connection`] talks to one node and follows no redirects. [`Locks`] talks to a whole cluster,
//! and keeps a lock for as long as its [`Guard`] lives.

mod address;
mod connection;
mod info;
mod locks;
mod members;
mod options;
mod stream;
pub mod tls;

use std::io;
use std::time::Duration;

pub use address::{Address, InvalidAddress};
pub use connection::Connection;
pub use info::Info;
pub use locks::{DEFAULT_LEASE, Guard, Locks, Lost, Request};
pub use members::{Health, Member};
pub use options::{Credentials, Options};
pub use stream::{Duplex, Stream, dial};
pub use tls::{Tls, TlsError, TlsFiles};

/// Text from the node is quoted, so these are safe to print.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The command may still run.
    #[error("no reply within {0:?}")]
    Timeout(Duration),
    #[error("the connection is closed")]
    Closed,
    /// An error reply, starting with its code.
    #[error("the node answered {0:?}")]
    Refused(String),
    #[error("unexpected reply: {0}")]
    Unexpected(String),
    #[error("no node's address was given")]
    NoAddress,
    #[error("the node at {0} is not part of the cluster")]
    Outsider(Address),
    #[error("a lease of {0:?} is too short to be renewed in time")]
    LeaseTooShort(Duration),
}
