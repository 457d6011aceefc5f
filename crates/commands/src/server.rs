//! The state that every connection of a node shares.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arc_swap::ArcSwap;
use mortise_scripting::Scripts;
use mortise_slot_map::{Route, Routes};
use mortise_store::{ExpiryMode, Keyspace};

use crate::acl::Acl;
use crate::cluster::ClusterControl;
use crate::cluster::open::Transfers;
use crate::long_work::LongWork;
use crate::moving::Moves;
use crate::observers::Observers;
use crate::pubsub::Hub;
use crate::replication::{Replication, ReplicationStatus};
use crate::{Admission, Clients, Duty, Error, Host, Journal, Limits, Role, Shelf};

pub(crate) const READ_ONLY: Error =
    Error::fixed("READONLY You can't write against a read only replica.");
const CHANGING_ROLE: Error = Error::fixed("TRYAGAIN The node is changing its role");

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
    /// A lone master of every slot, for unit tests and benchmarks.
    #[doc(hidden)]
    pub fn standalone(keyspace: Keyspace, journal: Arc<dyn Journal>, host: Arc<dyn Host>) -> Self {
        Self {
            keyspace: keyspace.into(),
            routes: Arc::new(ArcSwap::from_pointee(Routes::from_fn(|_| Route::Here))),
            duty: Arc::new(ArcSwap::from_pointee(Duty::ungated(Role::Master))),
            replication: Arc::new(ReplicationStatus::default()),
            journal,
            cluster: crate::cluster::standalone(),
            host,
            acl: Arc::default(),
            clients: Arc::default(),
            limits: Arc::default(),
            hub: Arc::default(),
            observers: Arc::default(),
            long_work: LongWork::default(),
            moves: Moves::default(),
            transfers: Transfers::default(),
            libraries: Arc::default(),
            scripts: Scripts::default(),
            loading: Arc::default(),
        }
    }

    /// Whether its cluster keeps all slots on one master, and passes for one Redis.
    pub fn is_single_shard(&self) -> bool {
        self.routes.load().is_single_shard()
    }

    /// As `HELLO` and `INFO` name it.
    pub(crate) fn mode(&self) -> &'static str {
        if self.is_single_shard() { "standalone" } else { "cluster" }
    }

    /// The slot that all of `keys` must share, if there are any.
    #[inline]
    pub(crate) fn shared_slot<'a>(
        &self,
        keys: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Option<u16>, Error> {
        let mut slots = keys.map(|key| self.keyspace.slot_of(key));
        let first = slots.next();
        if slots.all(|other| Some(other) == first) { Ok(first) } else { Err(Error::CROSS_SLOT) }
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
        match duty.role {
            Role::Master if self.clients.pause.is_on() => Admission::Backlogged,
            Role::Master => self.journal.admit(bytes),
            Role::Replica { .. } => Admission::Refused(READ_ONLY),
            Role::Changing => Admission::Refused(CHANGING_ROLE),
        }
    }
}
