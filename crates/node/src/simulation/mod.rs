//! Whole clusters of the production code in one thread, from a seed. See `docs/simulation.md`.
//!
//! Each process has a tokio runtime with a paused clock, and the processes take turns to run for one
//! grain of true time. So a kill drops a runtime, a freeze skips its turns, and drift stretches them.

mod clients;
mod failover;
mod faults;
mod hazards;
mod history;
mod locks;
mod network;
mod process;
mod random;
mod reshaping;
mod scale;
mod setup;

use std::hash::Hasher;
use std::ops::Range;
use std::sync::Arc;

use mortise_commands::cluster::ClusterControl;
use mortise_commands::{Journal, Role};
use mortise_resp::Value;
use mortise_slot_map::{NodeId, Shard, Topology};

use self::clients::{Workload, key_name};
use self::history::Violation;
use self::network::{Network, SharedNetwork};
use self::process::{Hardware, Process};
use crate::parts::Parts;

/// True time, which no node can read.
type Millis = u64;

const FOREVER: Millis = 1 << 40;
/// Waiting any longer for something is a failure.
const DEADLINE: Millis = 20_000;
/// Node `n` has this port plus `n`.
const FIRST_PORT: u16 = 7000;

struct Node {
    id: NodeId,
    shard: usize,
    hardware: Hardware,
    process: Option<Process>,
    /// It does not run, or does not start, until then.
    paused_until: Millis,
    disk_stalled_until: Millis,
    /// It has lost power or its disk, and has not caught up since.
    is_damaged: bool,
    /// It has been told to leave the cluster, and is brought back whenever it has.
    has_been_dismissed: bool,
}

struct Simulation {
    seed: u64,
    rng: fastrand::Rng,
    now: Millis,
    grain: Millis,
    network: SharedNetwork,
    nodes: Vec<Node>,
    /// The nodes of each shard that holds data, which are the first `data_nodes` nodes.
    shards: Vec<Range<usize>>,
    data_nodes: usize,
    /// The newest that any node with data has stored.
    map: Arc<Topology>,
    workload: Workload,
    /// At some moment, two nodes of a shard could both answer reads as its master.
    had_two_masters: bool,
}

impl Simulation {
    fn step(&mut self) {
        let (from, to) = (self.now, self.now + self.grain);
        self.begin_operations();
        self.tend_strays();
        for number in 0..self.nodes.len() {
            if from >= self.nodes[number].paused_until {
                let _span = tracing::info_span!("node", number, at = from).entered();
                self.give_turn(number, from, to);
            }
        }
        self.had_two_masters |= (self.shards.iter().cloned())
            .any(|nodes| nodes.filter(|&node| self.is_serving(node)).count() > 1);
        self.now = to;
        Network::deliver(&self.network, to);
        self.workload.collect_replies();
    }

    fn give_turn(&mut self, number: usize, from: Millis, to: Millis) {
        if self.nodes[number].process.is_none() {
            self.start(number, None);
        }
        let node = &mut self.nodes[number];
        let process = node.process.as_mut().expect("it has been started");
        process.run(from, to);
        let Some(disk) = &node.hardware.data_disk else { return };
        // Now and then a write or an fsync takes longer than a turn.
        if from >= node.disk_stalled_until && self.rng.u8(..4) > 0 {
            process.write_log(to);
        }
        node.is_damaged &= !process.parts.as_ref().is_some_and(|parts| parts.data.is_intact());
        let map = process.cluster.map().topology;
        if map.cluster() == self.map.cluster() && map.supersedes(&self.map) {
            self.map = map;
        }
        let has_wound_down = process.has_wound_down();
        if let Some(storage) = process.storage().filter(|_| has_wound_down) {
            assert!(storage.close().is_ok() || disk.is_dead());
        }
        if has_wound_down || disk.is_dead() {
            let downtime = self.rng.u64(..1500);
            self.kill(number, downtime);
        }
    }

    fn run_for(&mut self, time: Millis) {
        (0..time.div_ceil(self.grain)).for_each(|_| self.step());
    }

    /// Returns how long it took.
    fn run_until(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) -> Millis {
        let start = self.now;
        while !condition(self) {
            let state = || (0..self.data_nodes).map(|node| self.role(node)).collect::<Vec<_>>();
            assert!(self.now < start + DEADLINE, "waited in vain for {what}: {:?}", state());
            self.step();
        }
        self.now - start
    }

    fn parts(&self, node: usize) -> Option<&Arc<Parts>> {
        self.nodes[node].process.as_ref()?.parts.as_ref()
    }

    fn role(&self, node: usize) -> Option<Role> {
        Some(self.parts(node)?.data.duty.load().role)
    }

    fn is_serving(&self, node: usize) -> bool {
        let Some(Parts { data, .. }) = self.parts(node).map(Arc::as_ref) else { return false };
        let (duty, is_awake) = (data.duty.load(), self.now >= self.nodes[node].paused_until);
        is_awake
            && duty.role == Role::Master
            && (!self.nodes[node].has_been_dismissed || self.is_at_home(node))
            && duty.gate.has_lease(|| data.machine.monotonic())
    }

    fn shard(&self, shard: usize) -> &Shard {
        &self.map.shards()[&self.shard_id(shard)]
    }

    fn number_of(&self, id: NodeId) -> usize {
        self.nodes.iter().position(|node| node.id == id).expect("it is a member")
    }

    fn master(&self, shard: usize) -> usize {
        self.number_of(self.shard(shard).master)
    }

    /// Whether every shard has a master that serves, with all of its replicas in sync.
    fn is_whole(&self) -> bool {
        self.shards.iter().enumerate().all(|(shard, nodes)| {
            let master = self.master(shard);
            let is_at_work = |node| {
                let role =
                    if node == master { Role::Master } else { Role::Replica { readable: true } };
                self.role(node) == Some(role) && !self.nodes[node].is_damaged
            };
            self.shard(shard).in_sync.len() + 1 == nodes.len() && nodes.clone().all(is_at_work)
        })
    }

    /// Ends every fault, and expects every shard to serve again and its replicas to equal their master.
    fn verdict(&mut self) -> Result<(), Violation> {
        self.heal();
        self.run_until("every shard to recover", Self::is_whole);
        let before = self.workload.acknowledged_writes;
        self.run_until("a write", |sim| sim.workload.acknowledged_writes > before);
        self.workload.is_paused = true;
        self.run_until("every move to end and leave nothing behind", Self::is_at_rest);
        for key in 0..self.workload.histories.len() {
            let last = self.read_everywhere(key);
            self.workload.histories[key].check(&last)?;
        }
        if self.had_two_masters { Err(Violation::TwoMasters) } else { Ok(()) }
    }

    /// A failover or a restart that was under way when the faults ended may still get in the way.
    fn read_everywhere(&mut self, key: usize) -> Vec<u8> {
        let (shard, read) = (self.owner(key), format!("GET {}", key_name(key)));
        for _ in 0..5 {
            self.run_until("replicas to catch up", |sim| {
                let end = |node| Some(sim.parts(node)?.data.stream.end());
                let applied = |node| Some(sim.parts(node)?.data.applied());
                sim.workload.is_idle()
                    && sim.is_whole()
                    && sim.shards[shard].clone().all(|node| applied(node) == end(sim.master(shard)))
            });
            let nodes = self.shards[shard].clone();
            let ask = |node| match self.ask(node, &["READONLY", &read])? {
                Value::Bulk(value) => Some(value),
                reply => (reply == Value::Null).then(Vec::new),
            };
            if let Some(mut values) = nodes.map(ask).collect::<Option<Vec<_>>>() {
                values.dedup();
                assert_eq!(values.len(), 1, "the nodes of shard {shard} disagree");
                return values.remove(0);
            }
        }
        panic!("shard {shard} does not settle");
    }

    /// A digest of everything that the nodes have said to each other.
    fn trace(&self) -> u64 {
        self.network.lock().trace.finish()
    }
}

impl Drop for Simulation {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the simulation failed at {} ms with seed {}", self.now, self.seed);
        }
        // Packets in flight hold on to the network.
        (0..self.nodes.len()).for_each(|node| self.kill(node, FOREVER));
        self.network.lock().heal();
        Network::deliver(&self.network, FOREVER);
    }
}
