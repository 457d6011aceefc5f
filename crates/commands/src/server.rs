//! The state that every connection of a node shares.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use arc_swap::ArcSwap;
use mortise_slot_map::Routes;
use mortise_store::Keyspace;

use crate::cluster::ClusterControl;
use crate::{Clients, Host, Journal};

pub struct Server {
    pub keyspace: Arc<Keyspace>,
    /// Read after a slot is locked, so whoever changes a route and then locks the slot knows that no
    /// command is still running under the old one.
    pub routes: Arc<ArcSwap<Routes>>,
    pub journal: Arc<dyn Journal>,
    pub cluster: Arc<dyn ClusterControl>,
    pub host: Arc<dyn Host>,
    pub clients: Clients,
    pub limits: Arc<Limits>,
    /// Set until the stored data is in memory.
    pub loading: AtomicBool,
}

/// Limits that `CONFIG SET` may change under a running connection.
pub struct Limits {
    bulk_bytes: AtomicUsize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { bulk_bytes: mortise_resp::Limits::default().bulk_bytes.into() }
    }
}

impl Limits {
    /// The longest argument, and the longest string that a command may build.
    #[inline]
    pub fn bulk_bytes(&self) -> usize {
        self.bulk_bytes.load(Relaxed)
    }

    pub fn set_bulk_bytes(&self, bytes: usize) {
        self.bulk_bytes.store(bytes, Relaxed);
    }
}
