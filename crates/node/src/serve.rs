//! Starts a node's parts in order, and stops them.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use mortise_commands::acl::Acl;
use mortise_commands::cluster::ClusterControl;
use mortise_commands::{Clients, Counter, JobKind, Limits, Server};
use mortise_persistence::disk::{Disk, RealDisk};
use mortise_slot_map::Routes;
use mortise_store::Keyspace;
use tokio::runtime::{self, Handle};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

use crate::clients::{self, IoThreads, Ports, Shared};
use crate::cluster::Cluster;
use crate::config::Config;
use crate::data::{Dataset, SaveError, Saver};
use crate::data_dir::DataDirLock;
use crate::host::{NodeHost, Shutdown};
use crate::machine::{Machine, RealMachine};
use crate::moving::Mover;
use crate::net::Certificates;
use crate::pubsub::Dispatcher;
use crate::replication::{Replicator, Requests};
use crate::{NodeError, cluster, housekeeping, memory, monitoring};

/// Runs a node until `SHUTDOWN`, SIGTERM or SIGINT.
pub fn serve(config: Config) -> Result<(), NodeError> {
    #[cfg(target_os = "linux")]
    memory::huge_pages::start()?;
    let main =
        runtime::Builder::new_current_thread().enable_all().thread_name("background").build()?;
    let outcome = main.block_on(run(config));
    // A load or a snapshot that is under way is no reason to stay.
    main.shutdown_background();
    outcome
}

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
        data.server.get_or_init(|| Arc::downgrade(&server));
        Self { config, data, replicator, saver, server }
    }
}

async fn run(mut config: Config) -> Result<(), NodeError> {
    let (shutdown, shutdown_requests) = mpsc::unbounded_channel();
    forward_signals(&shutdown)?;
    config.check_guards(false)?;
    config.check_network().map_err(NodeError::Settings)?;
    let certificates = Certificates::load(&config)?;
    if let Some(certificates) = certificates.clone() {
        tokio::spawn(certificates.follow_files(signal(SignalKind::hangup())?));
    }
    let data_dir = DataDirLock::acquire(&config.dir)?;
    let ports = Ports::open(&config, certificates.clone())?;
    let metrics_listener = monitoring::listen(&config)?;
    let routes = Arc::new(ArcSwap::default());
    let cluster = cluster::start(&config, routes.clone(), certificates.clone())?;
    config.check_guards(!cluster.map().topology.is_lone()).inspect_err(|_| cluster.stop())?;

    let machine = Arc::new(RealMachine { runtime: Handle::current() });
    let (spool_disk, thread_count) = (Arc::new(RealDisk::new(&config.dir)?), config.threads);
    let keyspace = Keyspace::new(random_seed()?);
    config.single_shard = routes.load().is_single_shard();
    keyspace.set_one_slot(config.single_shard);
    let Parts { config, data, replicator, saver, server } =
        Parts::assemble(config, keyspace, machine, spool_disk, &cluster, routes, shutdown);
    let shared = Arc::new(Shared::new(server.clone(), config.clone()));
    let (replication, pubsub) = (thread_named("replication")?, thread_named("pubsub")?);
    let dispatcher = Arc::new(Dispatcher::new(cluster.peers()));
    server.hub.connect(dispatcher.clone());
    pubsub.spawn(dispatcher.run(server.clone()));
    let moves = thread_named("moves")?;
    moves.spawn(Arc::new(Mover::new(data.clone(), server.clone(), cluster.peers())).run());
    let open_slots = cluster.tend_open_slots(&server, certificates);
    let keeper = memory::Keeper::start(server.clone())?;
    let threads = IoThreads::start(thread_count, &shared)?;
    let (loaded, failures) = start_loading(&data, &config.load())?;
    replication.spawn(replicator.clone().run(loaded));

    let address = ports.addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
    tracing::info!(%address, threads = thread_count, "ready to accept connections");
    let outcome = tokio::select! {
        never = clients::accept(ports, &threads, &shared) => match never {},
        never = housekeeping::remove_expired_keys(&server) => match never {},
        never = housekeeping::close_idle_clients(&server, &config) => match never {},
        never = housekeeping::tend_blocked_clients(&server) => match never {},
        never = monitoring::run(metrics_listener, &server, &data) => match never {},
        never = housekeeping::announce_to_sentinel_clients(&server, cluster.peers()) => match never {},
        never = open_slots => match never {},
        never = saver.keep() => match never {},
        never = cluster.share_libraries(&server) => match never {},
        error = cluster.failure() => Err(error.into()),
        error = first(failures) => Err(error),
        () = wind_down(shutdown_requests, &server, &data, &replicator, &saver, &config) => Ok(()),
    };
    drop((threads, keeper));
    // It may be waiting for a slot that a script never lets go of.
    moves.shutdown_background();
    // So may the replication thread, if a script is running.
    let patience = Duration::from_secs(if server.long_work.is_idle() { 3600 } else { 1 });
    // Only from outside a runtime can one be waited for.
    let stop = || [replication, pubsub].map(|runtime| runtime.shutdown_timeout(patience));
    std::thread::scope(|scope| drop(scope.spawn(stop)));
    cluster.stop();
    // The process is about to end. Freeing every key first would take seconds, and the directory stays
    // locked for as long as any thread may write to it.
    std::mem::forget((server, data_dir));
    outcome?;
    data.try_storage().map_or(Ok(()), |storage| storage.close())?;
    Ok(())
}

fn thread_named(name: &str) -> io::Result<runtime::Runtime> {
    runtime::Builder::new_multi_thread().worker_threads(1).thread_name(name).enable_all().build()
}

fn forward_signals(shutdown: &mpsc::UnboundedSender<Shutdown>) -> io::Result<()> {
    // Once handled, a limit on file size is an error like a full disk, rather than the end of the process.
    drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, shutdown) = (signal(kind)?, shutdown.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() && shutdown.send(Shutdown::default()).is_ok() {}
        });
    }
    Ok(())
}

/// Returns a future for the end of the load, and the errors that must stop the node.
fn start_loading(
    data: &Arc<Dataset>,
    config: &Config,
) -> Result<(impl Future<Output = ()> + use<>, mpsc::UnboundedReceiver<NodeError>), NodeError> {
    let ((failed, failures), (done, loaded)) = (mpsc::unbounded_channel(), oneshot::channel());
    let (loader, disk, options) =
        (data.clone(), RealDisk::new(&config.dir)?, config.storage_options());
    data.machine.run_blocking(Box::new(move || {
        let files_failed = failed.clone();
        let on_failure = move |error: &mortise_persistence::Error| {
            _ = files_failed.send(NodeError::FilesFailed(error.clone()))
        };
        match loader.load(disk, &options, on_failure) {
            Ok(()) => _ = done.send(()),
            Err(error) => _ = failed.send(error.into()),
        }
    }));
    let loaded = async {
        if loaded.await.is_err() {
            std::future::pending().await
        }
    };
    Ok((loaded, failures))
}

async fn first(mut errors: mpsc::UnboundedReceiver<NodeError>) -> NodeError {
    match errors.recv().await {
        Some(error) => error,
        None => std::future::pending().await,
    }
}

/// Returns once the node has been asked to stop, and can without losing anything.
pub async fn wind_down(
    mut requests: mpsc::UnboundedReceiver<Shutdown>,
    server: &Server,
    data: &Dataset,
    replicator: &Replicator,
    saver: &Arc<Saver>,
    config: &ArcSwap<Config>,
) {
    while let Some(Shutdown { save, refusal }) = requests.recv().await {
        tracing::info!("shutting down");
        let Some(storage) = data.try_storage() else { return };
        let status = storage.status();
        let saves = save.unwrap_or_else(|| !config.load().save.is_empty() || status.needs_snapshot);
        let log_suffices = save.is_none() && storage.log().is_on() && !status.needs_snapshot;
        // None of an unfinished script is in the log, but its slots cannot be saved or handed over.
        if !stop_scripts(server).await {
            if log_suffices || !saves {
                return;
            }
            tracing::error!("not shutting down, as a script keeps the data from being saved");
            refusal.map(|refusal| refusal.send(SaveError::ScriptRunning));
            continue;
        }
        replicator.retire().await;
        match saver.finish(saves).await {
            Err(error) if !log_suffices => {
                tracing::error!(
                    "not shutting down, as the data is not saved; SHUTDOWN NOSAVE gives it up"
                );
                replicator.resume();
                refusal.map(|refusal| refusal.send(error));
            }
            _ => return,
        }
    }
}

/// Kills the long scripts that have not written, and gives the others a while. Returns whether all ended.
async fn stop_scripts(server: &Server) -> bool {
    for _ in 0..100 {
        if server.long_work.is_idle() {
            return true;
        }
        _ = [JobKind::Script, JobKind::Function].map(|kind| server.long_work.kill(kind));
        sleep(Duration::from_millis(10)).await;
    }
    false
}

fn random_seed() -> io::Result<u128> {
    let mut seed = [0; 16];
    getrandom::fill(&mut seed)?;
    Ok(u128::from_ne_bytes(seed))
}
