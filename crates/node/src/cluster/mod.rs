//! The control plane: gossip, Raft and the slot map, on a thread of their own.
//!
//! ```text
//! Control   lives as long as the node: takes commands (admin, meeting) and bus requests (server)
//! Session   one stay in one cluster: the stored map, Raft, gossip (detector), and a Bus to peers
//! World     sockets, files, randomness and the wall clock; a simulation supplies its own
//! ```
//!
//! A lone node is a cluster of one. Joining and resetting both replace the session, and take effect
//! with one atomic write of the node file.

mod admin;
mod bus;
mod chronicle;
mod control;
mod detector;
mod gathering;
mod handover;
mod leader;
mod libraries;
mod lobby;
mod locks;
mod meeting;
mod moves;
mod peers;
mod recovery;
mod seeker;
mod server;
mod session;
mod single_shard;
mod stored;
mod stranding;
mod transfers;
mod upkeep;
mod users;
pub mod wire;
mod world;

#[cfg(all(test, feature = "simulation"))]
mod embedded;
#[cfg(any(test, feature = "fuzzing"))]
pub mod simulation;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, thread};

use arc_swap::ArcSwap;
use futures_util::FutureExt;
use mortise_commands::acl::{PendingEdits, UserEditor};
use mortise_commands::cluster::{ClusterControl, ClusterView, Failure, LocalMap, Pending, Request};
use mortise_commands::lock::{Departure, LockFailure, LockReply};
use mortise_locks::{Op, Outcome, Query, Report};
use mortise_slot_map::{BUS_PORT_OFFSET, MoveId, Routes};
use parking_lot::Mutex;
use tokio::runtime::{self, Handle};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use self::control::{Control, Settings};
pub use self::moves::Offer;
pub use self::peers::{Caller, Peers, Post};
pub use self::world::Connection;
use self::world::RealWorld;
#[cfg(all(test, feature = "simulation"))]
pub use self::world::World;
use crate::config::Config;
use crate::net::{Certificates, Guard, Listeners, Locator};

const DIRECTORY: &str = "cluster";

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error(
        "port {} is already in use on {}; the cluster bus needs it, by default {BUS_PORT_OFFSET} \
         above the client port, so choose another with --port or --cluster-port",
        .0.port(),
        .0.ip()
    )]
    PortInUse(SocketAddr),
    #[error("cannot listen on {address} for the cluster bus: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("cannot use the cluster state in {path:?}: {cause}")]
    State { path: PathBuf, cause: io::Error },
    #[error("Raft has stopped, so the node stops too: {0}")]
    Raft(String),
    #[error("this master has been replaced, and stops because its disk does not let it store that")]
    Stranded,
    #[error("cannot start the control thread")]
    Thread(#[from] io::Error),
}

/// The handle through which other threads reach the control plane.
pub struct Cluster {
    control: Arc<Control>,
    runtime: Handle,
    thread: Mutex<Option<(oneshot::Sender<()>, thread::JoinHandle<()>)>>,
}

impl Settings {
    fn new(config: &Config, routes: Arc<ArcSwap<Routes>>) -> Self {
        Self {
            address: watch::Sender::new(config.announced(config.bind[0].local_ip())),
            listing: config.listing(),
            seeds: config.cluster_seeds.clone(),
            bootstrap: config.bootstrap,
            single_shard: config.single_shard,
            node_timeout: config.cluster_node_timeout.into(),
            routes,
            map_changes: Default::default(),
            copying: Mutex::default(),
            enforcer: Default::default(),
        }
    }
}

/// Returns once the bus listens and `routes` holds the stored slot map.
pub fn start(
    config: &Config,
    routes: Arc<ArcSwap<Routes>>,
    certificates: Option<Arc<Certificates>>,
) -> Result<Arc<Cluster>, ClusterError> {
    let settings = Settings::new(config, routes);
    let (guard, config) = (Guard::new(config, certificates)?, config.clone());
    let runtime =
        runtime::Builder::new_current_thread().enable_all().thread_name("control-disk").build()?;
    let handle = runtime.handle().clone();
    let ((started, starting), (stop, stopping)) = (mpsc::channel(), oneshot::channel());
    let thread = thread::Builder::new().name("control".into()).spawn(move || {
        runtime.block_on(async {
            let opened = open(settings, config, guard).await;
            let control = opened.as_ref().ok().cloned();
            if let (Ok(()), Some(control)) = (started.send(opened), control) {
                // A dropped handle is a request to stop too.
                stopping.await.ok();
                control.stop().await;
            }
        });
    })?;
    let control = starting.recv().map_err(io::Error::other)??;
    Ok(Arc::new(Cluster { control, runtime: handle, thread: Mutex::new(Some((stop, thread))) }))
}

async fn open(
    settings: Settings,
    config: Config,
    guard: Option<Guard>,
) -> Result<Arc<Control>, ClusterError> {
    let mut listeners =
        Listeners::bind(&config.bind, config.bus_port()).map_err(|(address, cause)| match cause
            .kind()
        {
            io::ErrorKind::AddrInUse => ClusterError::PortInUse(address),
            _ => ClusterError::Listen { address, cause },
        })?;
    let bound = listeners.addresses().iter().map(SocketAddr::ip).collect();
    // Such a node can only be alone, and its bus would show strangers the map.
    if config.is_exposed() && config.cluster_secret.is_none() {
        listeners = Listeners::default();
    }
    let (dir, locator) = (config.dir.clone(), Locator::new(config, bound));
    settings.address.send_replace(locator.first_address().await);
    tokio::spawn(locator.follow(settings.address.clone()));
    let in_state = |cause| ClusterError::State { path: dir.join(DIRECTORY), cause };
    let disk = mortise_consensus::FileDisk::open(&dir, DIRECTORY).map_err(in_state)?;
    let world = RealWorld::new(listeners, guard, Arc::new(disk))?;
    Control::start(Arc::new(world), settings).await.map_err(in_state)
}

/// Reads the control plane's files in a data directory, if it has any, without changing them.
pub fn check_cluster_files(dir: &std::path::Path) -> Result<(), ClusterError> {
    let path = dir.join(DIRECTORY);
    let check = async {
        let disk = mortise_consensus::FileDisk::open(dir, DIRECTORY)?;
        let Some(stored) = stored::Stored::load(&disk).await? else { return Ok(()) };
        mortise_consensus::Consensus::check_files(&disk, stored.map.cluster(), stored.seat).await
    };
    let checked = || runtime::Builder::new_current_thread().build()?.block_on(check);
    path.exists()
        .then(checked)
        .unwrap_or(Ok(()))
        .map_err(|cause| ClusterError::State { path, cause })
}

impl Cluster {
    pub fn peers(&self) -> Peers {
        Peers { control: self.control.clone(), runtime: self.runtime.clone() }
    }

    /// Closes the bus, and waits for the control thread to end.
    pub fn stop(&self) {
        if let Some((stop, thread)) = self.thread.lock().take() {
            drop(stop);
            thread.join().expect("a panic ends the process");
        }
    }

    /// Completes if Raft fails, as it does with its disk, or the node is stranded. A node that went
    /// on would look healthy, and so keep a vote that it cannot use.
    pub async fn failure(&self) -> ClusterError {
        let (control, mut watching) = (self.control.clone(), JoinSet::new());
        watching.spawn_on(async move { control.failure().await }, &self.runtime);
        match watching.join_next().await {
            Some(Ok(error)) => error,
            // The control plane was told to stop.
            _ => std::future::pending().await,
        }
    }

    /// `work` runs to its end even if the client that asked for it leaves.
    fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Failure>> + Send + 'static,
    ) -> Pending<T> {
        let task = self.runtime.spawn(work);
        Box::pin(async { task.await.unwrap_or(Err(Failure::Unconfirmed)) })
    }
}

impl ClusterControl for Cluster {
    fn map(&self) -> LocalMap {
        self.control.session().local_map()
    }

    fn view(&self) -> ClusterView {
        self.control.session().view()
    }

    fn catch_up(&self) -> Pending<LocalMap> {
        let control = self.control.clone();
        self.run(async move { control.catch_up().await })
    }

    fn submit(&self, request: Request) -> Pending<()> {
        let control = self.control.clone();
        self.run(async move { control.submit(request).await })
    }

    fn edit_users(&self, editor: UserEditor) -> PendingEdits {
        let control = self.control.clone();
        let editing = self.run(async move { Ok(control.edit_users(editor).await) });
        Box::pin(async { editing.await? })
    }

    fn set_node_timeout(&self, timeout: Duration) {
        *self.control.settings.node_timeout.lock() = timeout;
        self.control.session().detector.wake();
    }

    fn new_move_id(&self) -> Result<MoveId, Failure> {
        Ok(MoveId(self.control.world.random()?))
    }

    fn announce_libraries(&self, pages: Vec<Vec<u8>>) -> Pending<()> {
        let control = self.control.clone();
        self.run(async move { control.announce_libraries(&pages).map(Ok).await })
    }

    fn change_lock(&self, op: Op, departure: Departure) -> LockReply<Outcome> {
        Box::pin(self.control.session().change_lock(op, departure))
    }

    fn read_locks(&self, query: Query) -> LockReply<Report> {
        // Bus connections belong to the control thread.
        let reading = self.runtime.spawn(self.control.session().read_locks(query));
        Box::pin(async { reading.await.unwrap_or(Err(LockFailure::NotDone)) })
    }
}
