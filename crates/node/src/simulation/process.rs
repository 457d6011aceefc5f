//! One run of a node, from its start to its death, on a tokio runtime with a clock of its own.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::future::BoxFuture;
use mortise_consensus::MemoryDisk;
use mortise_persistence::disk::SimDisk;
use mortise_persistence::{Limits, Options, Storage};
use mortise_slot_map::{BUS_PORT_OFFSET, NodeId, Topology};
use mortise_store::Keyspace;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, RngSeed, Runtime, UnhandledPanic};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, advance, sleep, sleep_until};

use super::network::{Network, SharedNetwork};
use super::{FIRST_PORT, Millis};
use crate::cluster::{Cluster, Connection, World};
use crate::config::Config;
use crate::machine::Machine;
use crate::moving::Mover;
use crate::parts::Parts;
use crate::shutdown::{Shutdown, wind_down};

const WALL_CLOCK_AT_START: Millis = 1_800_000_000_000;
const MOST_BACKGROUND_DELAY: Millis = 20;
/// Small enough for a short run to fill segments.
const LIMITS: Limits = Limits {
    segment: 8 << 10,
    backlog: 1 << 20,
    unsynced: 4 << 20,
    record: 4 << 10,
    headroom: 1 << 10,
    reserve_min: 2 << 10,
    reserve_max: 8 << 10,
    snapshot_step: 64 << 10,
};

/// What outlives a process.
#[derive(Clone)]
pub struct Hardware {
    pub number: usize,
    pub config: Config,
    pub control_disk: MemoryDisk,
    /// Without one, the node runs only its control plane.
    pub data_disk: Option<SimDisk>,
    /// Its clock's milliseconds in a true second.
    pub clock_rate: u64,
    /// How many milliseconds its wall clock is ahead.
    pub wall_clock_error: Arc<AtomicI64>,
}

/// The [`World`] and the [`Machine`] of a process.
struct Surroundings {
    number: usize,
    network: SharedNetwork,
    arrivals: tokio::sync::Mutex<mpsc::UnboundedReceiver<Connection>>,
    control_disk: MemoryDisk,
    rng: Mutex<fastrand::Rng>,
    runtime: Handle,
    born_at: Millis,
    origin: Instant,
    wall_clock_error: Arc<AtomicI64>,
}

impl World for Surroundings {
    fn accept(&self) -> BoxFuture<'_, io::Result<Connection>> {
        Box::pin(async { Ok(self.arrivals.lock().await.recv().await.expect("it is listening")) })
    }

    fn connect(&self, address: SocketAddr) -> BoxFuture<'_, io::Result<Connection>> {
        let to = address.port() - BUS_PORT_OFFSET - FIRST_PORT;
        Box::pin(Network::connect(&self.network, self.number, to.into()))
    }

    fn disk(&self) -> Arc<dyn mortise_consensus::Disk> {
        Arc::new(self.control_disk.clone())
    }

    fn fill_random(&self, bytes: &mut [u8]) -> io::Result<()> {
        self.rng.lock().fill(bytes);
        Ok(())
    }

    fn unix_ms(&self) -> u64 {
        Machine::unix_ms(self)
    }
}

impl Machine for Surroundings {
    fn monotonic(&self) -> Duration {
        let _clock = self.runtime.enter();
        self.origin.elapsed()
    }

    fn unix_ms(&self) -> u64 {
        (WALL_CLOCK_AT_START + self.born_at + self.monotonic().as_millis() as u64)
            .saturating_add_signed(self.wall_clock_error.load(Relaxed))
    }

    fn random_id(&self) -> [u8; 20] {
        std::array::from_fn(|_| self.rng.lock().u8(..))
    }

    fn run_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        let delay = Duration::from_millis(self.rng.lock().u64(..=MOST_BACKGROUND_DELAY));
        self.runtime.spawn(async move {
            sleep(delay).await;
            work();
        });
    }

    fn spawn_aside(&self, task: BoxFuture<'static, ()>) {
        self.runtime.spawn(task);
    }
}

pub struct Process {
    /// Dropping it ends every task wherever it stands.
    pub runtime: Runtime,
    pub cluster: Arc<Cluster>,
    pub parts: Option<Arc<Parts>>,
    pub shutdown: mpsc::UnboundedSender<Shutdown>,
    /// Ends when the node has wound down.
    main: Option<JoinHandle<()>>,
    surroundings: Arc<Surroundings>,
    clock_rate: u64,
    /// The true time up to which it has run.
    reached: Millis,
    pub log_tick_at: Millis,
}

impl Process {
    /// Loading the data takes `load_time`.
    pub fn start(
        hardware: &Hardware,
        network: &SharedNetwork,
        founding: Option<(NodeId, Arc<Topology>)>,
        (now, load_time): (Millis, Millis),
        mut rng: fastrand::Rng,
    ) -> Self {
        let runtime = (Builder::new_current_thread().enable_time().start_paused(true))
            .rng_seed(RngSeed::from_bytes(&rng.u64(..).to_le_bytes()))
            .unhandled_panic(UnhandledPanic::ShutdownRuntime)
            .build()
            .unwrap();
        let (listener, arrivals) = mpsc::unbounded_channel();
        let surroundings = Arc::new(Surroundings {
            number: hardware.number,
            network: network.clone(),
            arrivals: arrivals.into(),
            control_disk: hardware.control_disk.clone(),
            rng: rng.fork().into(),
            runtime: runtime.handle().clone(),
            born_at: now,
            wall_clock_error: hardware.wall_clock_error.clone(),
            origin: runtime.block_on(async { Instant::now() }),
        });
        let (config, routes) = (&hardware.config, Arc::new(ArcSwap::default()));
        let starting = Cluster::embed(surroundings.clone(), config, routes.clone(), founding);
        let cluster = runtime.block_on(starting).unwrap();
        network.lock().listeners.insert(hardware.number, listener);

        let ((shutdown, requests), mut main) = (mpsc::unbounded_channel(), None);
        let parts = hardware.data_disk.clone().map(|disk| {
            let parts = Arc::new(Parts::assemble(
                config.clone(),
                Keyspace::new(rng.u128(..)),
                surroundings.clone(),
                Arc::new(disk.clone()),
                &cluster,
                routes,
                shutdown.clone(),
            ));
            let mover = Mover::new(parts.data.clone(), parts.server.clone(), cluster.peers());
            runtime.spawn(Arc::new(mover).run());
            main = Some(runtime.spawn(run(parts.clone(), disk, load_time, requests)));
            parts
        });
        let (clock_rate, log_tick_at) = (hardware.clock_rate, now + 1000);
        let reached = now;
        Self {
            runtime,
            cluster,
            parts,
            shutdown,
            main,
            surroundings,
            clock_rate,
            reached,
            log_tick_at,
        }
    }

    /// Runs from one true time to another. If it was frozen before that, its clock jumps first.
    pub fn run(&mut self, from: Millis, to: Millis) {
        let Surroundings { origin, born_at, .. } = *self.surroundings;
        let local =
            |time| origin + Duration::from_millis((time - born_at) * self.clock_rate / 1000);
        self.runtime.block_on(async {
            if self.reached < from {
                advance(local(from) - Instant::now()).await;
            }
            sleep_until(local(to)).await;
        });
        self.reached = to;
    }

    pub fn storage(&self) -> Option<&Storage> {
        self.parts.as_ref()?.data.try_storage()
    }

    /// Does the work of the log's threads.
    pub fn write_log(&mut self, now: Millis) {
        if now < self.log_tick_at {
            return self.storage().into_iter().for_each(Storage::step);
        }
        self.log_tick_at = now + 1000;
        self.storage().into_iter().for_each(Storage::tick);
    }

    pub fn has_wound_down(&self) -> bool {
        self.main.as_ref().is_some_and(JoinHandle::is_finished)
    }
}

/// The counterpart of `serve::run`.
async fn run(
    parts: Arc<Parts>,
    disk: SimDisk,
    load_time: Millis,
    requests: mpsc::UnboundedReceiver<Shutdown>,
) {
    let Parts { config, data, replicator, saver, .. } = &*parts;
    let (loader, options) = (data.clone(), config.load().storage_options());
    tokio::spawn(replicator.clone().run(async move {
        sleep(Duration::from_millis(load_time)).await;
        let options = Options { threads: false, limits: LIMITS, ..options };
        if let Err(error) = loader.load(disk.clone(), &options, |_| {}) {
            assert!(disk.is_dead(), "the data does not load: {error}");
            std::future::pending().await
        }
    }));
    tokio::select! {
        biased;
        never = saver.keep() => match never {},
        () = wind_down(requests, &parts) => {}
    }
}
