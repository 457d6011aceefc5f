//! Starts a node's parts in order, and stops them.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use mortise_commands::cluster::ClusterControl;
use mortise_persistence::disk::RealDisk;
use mortise_store::Keyspace;
use tokio::runtime::{self, Handle};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, oneshot};

use crate::clients::{self, IoThreads, Ports, Shared};
use crate::config::Config;
use crate::data::Dataset;
use crate::data_dir::DataDirLock;
use crate::machine::RealMachine;
use crate::moving::Mover;
use crate::net::Certificates;
use crate::parts::Parts;
use crate::pubsub::Dispatcher;
use crate::shutdown::{forward_signals, survive_signals, wind_down};
use crate::{NodeError, cluster, housekeeping, memory, monitoring};

/// Runs a node until `SHUTDOWN`, SIGTERM or SIGINT.
pub fn serve(config: Config) -> Result<(), NodeError> {
    memory::huge_pages::start()?;
    let main =
        runtime::Builder::new_current_thread().enable_all().thread_name("background").build()?;
    let outcome = main.block_on(run(config));
    // A load or a snapshot that is under way is no reason to stay.
    main.shutdown_background();
    outcome
}

async fn run(mut config: Config) -> Result<(), NodeError> {
    let (shutdown, shutdown_requests) = mpsc::unbounded_channel();
    forward_signals(&shutdown)?;
    survive_signals()?;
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
    let parts = Parts::assemble(config, keyspace, machine, spool_disk, &cluster, routes, shutdown);
    let Parts { config, data, replicator, saver, server } = &parts;
    let shared = Arc::new(Shared::new(server.clone(), config.clone()));
    let (replication, pubsub) = (thread_named("replication")?, thread_named("pubsub")?);
    let dispatcher = Arc::new(Dispatcher::new(cluster.peers()));
    server.hub.connect(dispatcher.clone());
    pubsub.spawn(dispatcher.run(server.clone()));
    let moves = thread_named("moves")?;
    moves.spawn(Arc::new(Mover::new(data.clone(), server.clone(), cluster.peers())).run());
    let open_slots = cluster.tend_open_slots(server, certificates);
    let keeper = memory::Keeper::start(server.clone())?;
    let threads = IoThreads::start(thread_count, &shared)?;
    let (loaded, failures) = start_loading(data, &config.load())?;
    replication.spawn(replicator.clone().run(loaded));

    let address = ports.addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
    tracing::info!(%address, threads = thread_count, "ready to accept connections");
    let outcome = tokio::select! {
        never = clients::accept(ports, &threads, &shared) => match never {},
        never = housekeeping::remove_expired_keys(server) => match never {},
        never = housekeeping::close_idle_clients(server, config) => match never {},
        never = housekeeping::tend_blocked_clients(server) => match never {},
        never = monitoring::run(metrics_listener, server, data) => match never {},
        never = housekeeping::announce_to_sentinel_clients(server, cluster.peers()) => match never {},
        never = open_slots => match never {},
        never = saver.keep() => match never {},
        never = cluster.share_libraries(server) => match never {},
        error = cluster.failure() => Err(error.into()),
        error = first(failures) => Err(error),
        () = wind_down(shutdown_requests, &parts) => Ok(()),
    };
    drop((threads, keeper));
    // It may be waiting for a slot that a script never lets go of.
    moves.shutdown_background();
    // So may the replication thread, if a script is running. After an error, it or the control
    // thread may be waiting for a disk that hangs.
    let will_end = outcome.is_ok() && server.long_work.is_idle();
    let patience = Duration::from_secs(if will_end { 3600 } else { 1 });
    // Only from outside a runtime can one be waited for.
    let stop = || [replication, pubsub].map(|runtime| runtime.shutdown_timeout(patience));
    std::thread::scope(|scope| drop(scope.spawn(stop)));
    if outcome.is_ok() {
        cluster.stop();
    }
    // The process is about to end. Freeing every key first would take seconds, and the directory stays
    // locked for as long as any thread may write to it.
    std::mem::forget((server.clone(), data_dir));
    outcome?;
    data.try_storage().map_or(Ok(()), |storage| storage.close())?;
    Ok(())
}

fn thread_named(name: &str) -> io::Result<runtime::Runtime> {
    runtime::Builder::new_multi_thread().worker_threads(1).thread_name(name).enable_all().build()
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

fn random_seed() -> io::Result<u128> {
    let mut seed = [0; 16];
    getrandom::fill(&mut seed)?;
    Ok(u128::from_ne_bytes(seed))
}
