//! The state that every connection of a node shares.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwap;
use mortise_scripting::{DEFAULT_MEMORY_LIMIT, Scripts};
use mortise_slot_map::Routes;
use mortise_store::{ExpiryMode, Keyspace};

use crate::acl::Acl;
use crate::cluster::ClusterControl;
use crate::cluster::open::Transfers;
use crate::long_work::LongWork;
use crate::moving::Moves;
use crate::observers::Observers;
use crate::pubsub::Hub;
use crate::replication::Replication;
use crate::{Admission, Clients, Duty, Error, Host, Journal, Memory, Role, Shelf};

pub(crate) const READ_ONLY: Error =
    Error::fixed("READONLY You can't write against a read only replica.");

pub struct Server {
    pub keyspace: Arc<Keyspace>,
    /// Read after a slot is locked, so whoever changes a route and then locks the slot knows that no
    /// command is still running under the old one.
    pub routes: Arc<ArcSwap<Routes>>,
    /// Read after a slot is locked, too.
    pub duty: Arc<ArcSwap<Duty>>,
    pub replication: Arc<dyn Replication>,
    pub journal: Arc<dyn Journal>,
    pub cluster: Arc<dyn ClusterControl>,
    pub host: Arc<dyn Host>,
    pub acl: Arc<Acl>,
    pub clients: Arc<Clients>,
    pub limits: Arc<Limits>,
    pub hub: Arc<Hub>,
    pub observers: Arc<Observers>,
    pub long_work: LongWork,
    pub moves: Moves,
    pub transfers: Transfers,
    pub libraries: Arc<Shelf>,
    pub scripts: Scripts,
    /// Set until the stored data is in memory.
    pub loading: Arc<AtomicBool>,
}

impl Server {
    /// Whether its cluster keeps all slots on one master, and passes for one Redis.
    pub fn is_single_shard(&self) -> bool {
        self.routes.load().is_single_shard()
    }

    /// As `HELLO` and `INFO` name it.
    pub(crate) fn mode(&self) -> &'static str {
        if self.is_single_shard() { "standalone" } else { "cluster" }
    }

    /// Whether a write of about `bytes` may run now. Ask while holding its slot.
    pub(crate) fn admit(&self, bytes: usize) -> Admission {
        self.admit_as(&self.duty.load(), bytes)
    }

    /// A key that expires is a write too, but so small a one that it does not wait for a backlog.
    #[inline]
    pub(crate) fn expiry_mode(&self, admission: &Admission) -> ExpiryMode {
        match admission {
            Admission::Refused(_) => ExpiryMode::Hide,
            Admission::Backlogged if self.clients.pause.is_on() => ExpiryMode::Hide,
            _ => ExpiryMode::Remove,
        }
    }

    #[inline]
    pub(crate) fn admit_as(&self, duty: &Duty, bytes: usize) -> Admission {
        let refused = |message| Admission::Refused(Error::fixed(message));
        match duty.role {
            Role::Master if self.clients.pause.is_on() => Admission::Backlogged,
            Role::Master => self.journal.admit(bytes),
            Role::Replica { .. } => Admission::Refused(READ_ONLY),
            Role::Changing => refused("TRYAGAIN The node is changing its role"),
        }
    }
}

/// Limits that `CONFIG SET` may change under a running connection.
pub struct Limits {
    pub memory: Memory,
    bulk_bytes: AtomicUsize,
    hold_ms: AtomicU64,
    expiry_held_until_ms: AtomicU64,
    sparse_hll_bytes: AtomicUsize,
    stream_node_entries: AtomicUsize,
    busy_threshold_ms: AtomicU64,
    script_bytes: AtomicUsize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: Memory::default(),
            bulk_bytes: mortise_resp::Limits::default().bulk_bytes.into(),
            hold_ms: 0.into(),
            expiry_held_until_ms: 0.into(),
            sparse_hll_bytes: 3000.into(),
            stream_node_entries: 100.into(),
            busy_threshold_ms: 5000.into(),
            script_bytes: DEFAULT_MEMORY_LIMIT.into(),
        }
    }
}

impl Limits {
    /// The longest argument, and the longest string that a command may build.
    #[inline]
    pub fn bulk_bytes(&self) -> usize {
        self.bulk_bytes.load(Relaxed)
    }

    /// How long a request may wait for a failover.
    pub fn hold_ms(&self) -> u64 {
        self.hold_ms.load(Relaxed)
    }

    /// Whether an import's source decides when keys expire: a renewal may still be on its way.
    #[inline]
    pub(crate) fn is_expiry_held(&self, now_ms: u64) -> bool {
        now_ms < self.expiry_held_until_ms.load(Relaxed)
    }

    pub(crate) fn hold_expiry_until(&self, unix_ms: u64) {
        self.expiry_held_until_ms.store(unix_ms, Relaxed);
    }

    /// The most entries in one node of a stream; 0 is no limit.
    #[inline]
    pub fn stream_node_entries(&self) -> usize {
        self.stream_node_entries.load(Relaxed)
    }

    pub fn set_stream_node_entries(&self, entries: usize) {
        self.stream_node_entries.store(entries, Relaxed);
    }

    /// How long a script runs before those who wait for it get `BUSY`, if they ever do.
    pub fn busy_threshold(&self) -> Option<Duration> {
        Some(Duration::from_millis(self.busy_threshold_ms.load(Relaxed)))
            .filter(|after| !after.is_zero())
    }

    pub fn set_busy_threshold_ms(&self, milliseconds: u64) {
        self.busy_threshold_ms.store(milliseconds, Relaxed);
    }

    /// How long a HyperLogLog may grow before it takes the dense encoding.
    #[inline]
    pub fn sparse_hll_bytes(&self) -> usize {
        self.sparse_hll_bytes.load(Relaxed)
    }

    pub fn set_sparse_hll_bytes(&self, bytes: usize) {
        self.sparse_hll_bytes.store(bytes, Relaxed);
    }

    /// The most memory that one Lua VM may hold.
    #[inline]
    pub fn script_bytes(&self) -> usize {
        self.script_bytes.load(Relaxed)
    }

    pub fn set_script_bytes(&self, bytes: usize) {
        self.script_bytes.store(bytes, Relaxed);
    }

    pub fn set_hold_ms(&self, milliseconds: u64) {
        self.hold_ms.store(milliseconds, Relaxed);
    }

    pub fn set_bulk_bytes(&self, bytes: usize) {
        self.bulk_bytes.store(bytes, Relaxed);
    }
}
