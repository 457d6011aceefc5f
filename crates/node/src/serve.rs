//! Starts a node's parts in order, and stops them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use arc_swap::ArcSwap;
use mortise_commands::{Clients, Limits, NoJournal, Server};
use mortise_store::Keyspace;
use tokio::runtime::{self, Handle};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::clients::{self, IoThreads, Shared};
use crate::config::Config;
use crate::data_dir::DataDirLock;
use crate::host::{NodeHost, Shutdown};
use crate::{NodeError, cluster, housekeeping};

/// Runs a node until `SHUTDOWN`, SIGTERM or SIGINT.
pub fn serve(config: Config) -> Result<(), NodeError> {
    let main = runtime::Builder::new_current_thread().enable_all().build()?;
    let _context = main.enter();
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let _data_dir = DataDirLock::acquire(&config.dir)?;
    let address = SocketAddr::new(config.bind, config.port);
    let listener = clients::listen(address)?;
    let routes = Arc::new(ArcSwap::default());
    let cluster = cluster::start(&config, routes.clone())?;

    let limits = Arc::new(Limits::default());
    limits.set_bulk_bytes(config.proto_max_bulk_len);
    let config = Arc::new(ArcSwap::from_pointee(config));
    let (shutdown, mut shutdown_requests) = mpsc::unbounded_channel();
    let host = NodeHost {
        config: config.clone(),
        limits: limits.clone(),
        configuring: ().into(),
        shutdown,
        runtime: Handle::current(),
        started: Instant::now(),
    };
    let server = Arc::new(Server {
        keyspace: Arc::new(Keyspace::new(random_seed()?)),
        routes,
        journal: Arc::new(NoJournal),
        cluster: cluster.clone(),
        host: Arc::new(host),
        clients: Clients::default(),
        limits,
        loading: false.into(),
    });
    let shared = Arc::new(Shared::new(server.clone(), config.clone(), Arc::default()));
    let threads = IoThreads::start(config.load().threads, &shared)?;

    tracing::info!(%address, threads = config.load().threads, "ready to accept connections");
    let request = main.block_on(async {
        tokio::select! {
            never = clients::accept(listener, &threads, &shared) => match never {},
            never = housekeeping::expire_keys(&server) => match never {},
            never = housekeeping::close_idle_clients(&server, &config) => match never {},
            error = cluster.failure() => Err(error),
            Some(request) = shutdown_requests.recv() => Ok(request),
            _ = terminate.recv() => Ok(Shutdown { save: None }),
            _ = interrupt.recv() => Ok(Shutdown { save: None }),
        }
    })?;
    tracing::info!(save = request.save, "shutting down");
    drop(threads);
    cluster.stop();
    // The process is about to end, and freeing every key first would take seconds.
    std::mem::forget(server);
    Ok(())
}

fn random_seed() -> io::Result<u128> {
    let mut seed = [0; 16];
    getrandom::fill(&mut seed)?;
    Ok(u128::from_ne_bytes(seed))
}
