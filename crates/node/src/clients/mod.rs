//! The client port: accepting connections and moving their bytes.

mod accept;
mod buffers;
mod connection;
mod descriptors;
mod io_thread;
mod mailbox;
mod memory;
mod output;
mod ports;
mod socket;
mod tls;

use std::sync::Arc;

pub use self::mailbox::HeldBells;
pub use accept::{IoThreads, accept};
use arc_swap::ArcSwap;
pub use io_thread::hand_over;
use memory::ClientMemory;
use mortise_commands::Server;
pub use ports::Ports;

use crate::config::Config;

/// What every connection needs.
pub struct Shared {
    server: Arc<Server>,
    config: Arc<ArcSwap<Config>>,
    memory: ClientMemory,
}

impl Shared {
    pub fn new(server: Arc<Server>, config: Arc<ArcSwap<Config>>) -> Self {
        Self { server, config, memory: ClientMemory::default() }
    }
}
