//! Joins a node's data, replication and commands to each other.

use std::sync::Arc;
use std::time::Instant;

use arc_swap::ArcSwap;
use mortise_commands::acl::Acl;
use mortise_commands::{Clients, Counter, Limits, Server};
use mortise_persistence::disk::Disk;
use mortise_slot_map::Routes;
use mortise_store::Keyspace;
use tokio::sync::mpsc;

use crate::cluster::Cluster;
use crate::config::Config;
use crate::data::{Dataset, Saver};
use crate::host::NodeHost;
use crate::machine::Machine;
use crate::memory;
use crate::replication::{Replicator, Requests};
use crate::shutdown::Shutdown;

/// All of a node but its control plane, threads and client sockets. A simulation runs the same parts.
pub struct Parts {
    pub config: Arc<ArcSwap<Config>>,
    pub data: Arc<Dataset>,
    pub replicator: Arc<Replicator>,
    pub saver: Arc<Saver>,
    pub server: Arc<Server>,
}

impl Parts {
    pub fn assemble(
        config: Config,
        keyspace: Keyspace,
        machine: Arc<dyn Machine>,
        spool_disk: Arc<dyn Disk>,
        cluster: &Arc<Cluster>,
        routes: Arc<ArcSwap<Routes>>,
        shutdown: mpsc::UnboundedSender<Shutdown>,
    ) -> Self {
        let data = Arc::new(Dataset::new(keyspace, machine, &config));
        let config = Arc::new(ArcSwap::from_pointee(config));
        let replicator =
            Arc::new(Replicator::new(data.clone(), cluster.peers(), config.clone(), spool_disk));
        let clients = Arc::new(Clients::default());
        let counted = clients.clone();
        let saver = Arc::new(Saver::new(data.clone(), config.clone(), move || {
            counted.total(Counter::Writes)
        }));
        let host = NodeHost {
            config: config.clone(),
            acl: Arc::new(Acl::new(config.load().acl_options())),
            limits: Arc::new(Limits::default()),
            cluster: cluster.clone(),
            data: data.clone(),
            saver: saver.clone(),
            changed: Default::default(),
            statistics: clients.statistics.clone(),
            shutdown,
            started: Instant::now(),
            empty_bytes: *memory::measure(&data.stream).end(),
        };
        host.put_into_effect(&config.load());
        let server = Arc::new(Server {
            keyspace: data.keyspace.clone(),
            routes,
            duty: data.duty.clone(),
            observers: Arc::default(),
            long_work: Default::default(),
            moves: Default::default(),
            transfers: Default::default(),
            replication: Arc::new(Requests(replicator.clone())),
            journal: data.stream.clone(),
            cluster: cluster.clone(),
            clients,
            acl: host.acl.clone(),
            limits: host.limits.clone(),
            libraries: data.libraries.clone(),
            scripts: Default::default(),
            host: Arc::new(host),
            hub: data.hub.clone(),
            loading: data.loading.clone(),
        });
        cluster.enforce_users(&server);
        data.set_server(&server);
        Self { config, data, replicator, saver, server }
    }
}
