//! A small client for cluster administration.
//!
//! A [`Connection`] talks to one node and follows no redirects.

mod address;
mod connection;
mod info;
mod members;

use std::io;
use std::time::Duration;

pub use address::{Address, InvalidAddress};
pub use connection::Connection;
pub use info::Info;
pub use members::{Health, Member};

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
}
