//! Whole clusters of the production control plane in one thread, on tokio's paused clock.

#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod network;
#[cfg(test)]
mod raft_faults;
#[cfg(test)]
mod scenarios;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use mortise_commands::cluster::{Failure, Request};
use mortise_consensus::MemoryDisk;
use mortise_slot_map::{Address, NodeId, SlotSet, Topology};
use tokio::time::{Instant, sleep};

use self::network::{Machine, Network};
use super::control::{Control, Settings};

struct Simulation {
    seed: u64,
    rng: fastrand::Rng,
    network: Arc<Network>,
    nodes: Vec<(Arc<Machine>, Arc<Control>)>,
}

impl Simulation {
    /// Lone nodes; node `n` claims slot `n`.
    async fn lone(count: usize, seed: u64) -> Self {
        let rng = fastrand::Rng::with_seed(seed);
        let mut this = Self { seed, rng, network: Arc::default(), nodes: Vec::new() };
        for n in 0..count {
            let node = this.boot(1000 + n as u16, MemoryDisk::default()).await;
            this.nodes.push(node);
            this.add_slot(n, n as u16).await.unwrap();
        }
        this
    }

    async fn formed(count: usize, seed: u64) -> Self {
        let this = Self::lone(count, seed).await;
        for n in 1..count {
            this.meet(n, 0).await.unwrap();
        }
        this.await_one_cluster(0..count).await;
        this
    }

    async fn boot(&mut self, port: u16, disk: MemoryDisk) -> (Arc<Machine>, Arc<Control>) {
        let node = self.try_boot(port, disk).await;
        node.unwrap_or_else(|error| panic!("seed {}: {error}", self.seed))
    }

    async fn try_boot(
        &mut self,
        port: u16,
        disk: MemoryDisk,
    ) -> std::io::Result<(Arc<Machine>, Arc<Control>)> {
        let bus = SocketAddr::from(([127, 0, 0, 1], port));
        let machine = self.network.plug_in(bus, disk, self.rng.fork());
        let settings = Settings {
            address: tokio::sync::watch::Sender::new(Address { client: bus, bus }),
            listing: Default::default(),
            seeds: Vec::new(),
            bootstrap: false,
            single_shard: false,
            node_timeout: Duration::from_secs(1).into(),
            routes: Arc::default(),
            map_changes: Default::default(),
            copying: Default::default(),
            enforcer: Default::default(),
        };
        Ok((machine.clone(), Control::start(machine, settings).await?))
    }

    async fn kill(&self, n: usize) {
        let (machine, control) = &self.nodes[n];
        machine.power_off();
        control.stop().await;
    }

    #[cfg(test)]
    async fn restart_on(&mut self, n: usize, port: u16) {
        self.kill(n).await;
        let disk = self.nodes[n].0.disk.reboot();
        self.nodes[n] = self.boot(port, disk).await;
    }

    #[cfg(test)]
    async fn restart(&mut self, n: usize) {
        self.restart_on(n, self.control(n).settings.address().bus.port()).await;
    }

    #[cfg(test)]
    async fn shut_down(self) {
        for n in 0..self.nodes.len() {
            self.kill(n).await;
        }
    }

    fn machine(&self, n: usize) -> &Machine {
        &self.nodes[n].0
    }

    fn control(&self, n: usize) -> &Control {
        &self.nodes[n].1
    }

    fn id(&self, n: usize) -> NodeId {
        self.control(n).session().seat.node
    }

    fn map(&self, n: usize) -> Arc<Topology> {
        self.control(n).session().map()
    }

    #[cfg(test)]
    fn routes(&self, n: usize) -> Arc<mortise_slot_map::Routes> {
        self.control(n).settings.routes.load_full()
    }

    fn leader(&self) -> usize {
        let leader = self.map(0).council().leader;
        (0..self.nodes.len()).find(|&n| self.id(n) == leader).unwrap()
    }

    async fn meet(&self, n: usize, other: usize) -> Result<(), Failure> {
        self.control(n)
            .submit(Request::Meet { bus: self.control(other).settings.address().bus })
            .await
    }

    async fn add_slot(&self, n: usize, slot: u16) -> Result<(), Failure> {
        let (slots, seen) =
            (SlotSet::from(slot..=slot), self.control(n).catch_up().await?.topology);
        self.control(n).submit(Request::AddSlots { slots, seen }).await
    }

    async fn wait_until(&self, what: &str, condition: impl Fn() -> bool) {
        let deadline = Instant::now() + Duration::from_secs(30);
        while !condition() {
            let state = |n| (self.id(n), self.map(n).nodes().len(), self.map(n).council().clone());
            let maps = || (0..self.nodes.len()).map(state).collect::<Vec<_>>();
            assert!(Instant::now() < deadline, "seed {}: no {what} in {:?}", self.seed, maps());
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// Waits until just these nodes form a cluster, agree on its map, and have its voters in place.
    async fn await_one_cluster(&self, members: impl IntoIterator<Item = usize>) {
        let members: Vec<_> = members.into_iter().collect();
        self.wait_until("single cluster", || {
            let map = self.map(members[0]);
            let ids: BTreeSet<_> = members.iter().map(|&n| self.id(n)).collect();
            map.nodes().keys().eq(&ids)
                && members.iter().all(|&n| {
                    let session = self.control(n).session();
                    let is_idle = session.stored.borrow().duty().is_none();
                    is_idle && session.map() == map && session.view().voters_are_settled
                })
        })
        .await;
    }
}
