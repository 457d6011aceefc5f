//! Seeded runs of overlapping faults.

use std::env;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::history::Violation;
use super::network::Weather;
use super::setup::Plan;
use super::{Millis, Node, Simulation};

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    KillAll,
    /// A kill in the middle of one of the next changes to its files.
    CrashWhileWriting,
    PowerLoss,
    Wipe,
    Terminate,
    Freeze,
    StallDisk,
    Isolate,
    IsolateWithAnother,
    CutLink,
    Deafen,
    Mute,
    ResetConnections,
    Failover,
    ForcedFailover,
    Snapshot,
}

const FAULTS: [Fault; 20] = {
    use Fault::*;
    [
        Kill,
        Kill,
        KillAll,
        CrashWhileWriting,
        PowerLoss,
        PowerLoss,
        PowerLoss,
        Wipe,
        Terminate,
        Freeze,
        StallDisk,
        Isolate,
        IsolateWithAnother,
        CutLink,
        Deafen,
        Mute,
        ResetConnections,
        Failover,
        ForcedFailover,
        Snapshot,
    ]
};

/// Shards with data, and bystanders.
const LAYOUTS: [(&[usize], usize); 8] =
    [(&[2], 1), (&[2], 1), (&[2], 1), (&[3], 0), (&[3], 0), (&[3], 2), (&[2, 2], 0), (&[2, 1], 0)];

impl Simulation {
    /// Whether a loss of data on `node` would be the shard's only one, as the guarantees require.
    pub fn are_others_sound(&self, node: usize) -> bool {
        let mut shard = self.shards[self.nodes[node].shard].clone();
        let is_sound = |other: &Node| !other.is_damaged && !other.has_been_dismissed;
        shard.all(|other| other == node || is_sound(&self.nodes[other]))
    }

    fn has_copy_elsewhere(&self, node: usize) -> bool {
        let shard = self.nodes[node].shard;
        self.are_others_sound(node)
            && (self.master(shard) != node || !self.shard(shard).in_sync.is_empty())
    }

    fn random_time(&mut self) -> Millis {
        let most = [60, 600, 1500, 2500][self.rng.usize(..4)];
        self.rng.u64(..most)
    }

    pub fn strike(&mut self) {
        let node = self.rng.usize(..self.data_nodes);
        self.strike_at(node);
    }

    pub fn strike_at(&mut self, mut node: usize) {
        let other = self.rng.usize(..self.nodes.len());
        let shard = self.nodes[node].shard;
        if self.rng.u8(..4) == 0 {
            node = self.master(shard);
        }
        let (fault, time) = (FAULTS[self.rng.usize(..FAULTS.len())], self.random_time());
        tracing::info!(at = self.now, ?fault, node, other, time, "striking");
        match fault {
            Fault::PowerLoss if self.are_others_sound(node) => self.cut_power(node, time),
            Fault::Wipe if self.has_copy_elsewhere(node) => self.wipe_data(node, time),
            Fault::Kill => self.kill(other, time),
            Fault::PowerLoss | Fault::Wipe => self.kill(node, time),
            Fault::KillAll => {
                for node in 0..self.nodes.len() {
                    let downtime = self.rng.u64(..=time);
                    self.kill(node, downtime);
                }
            }
            Fault::CrashWhileWriting => {
                let changes = self.rng.u64(..25);
                self.data_disk(node).crash_after(changes);
                self.send(node, &["BGSAVE"]);
            }
            Fault::Terminate => self.terminate(node),
            Fault::Freeze => self.freeze(node, time),
            Fault::StallDisk => self.stall_disk(node, time),
            Fault::Isolate => self.isolate(&[node], time),
            Fault::IsolateWithAnother => self.isolate(&[node, other], time),
            Fault::CutLink => self.part(&[node], &[other], time),
            Fault::Deafen => self.block(&self.all_but(&[node]), &[node], time),
            Fault::Mute => self.block(&[node], &self.all_but(&[node]), time),
            Fault::ResetConnections => {
                self.network.lock().resetting_until[node] = self.now + time / 4;
            }
            Fault::Failover | Fault::ForcedFailover => {
                let master = self.master(shard);
                let replica = self.shards[shard].clone().find(|&other| other != master);
                let replica = replica.filter(|_| node == master).unwrap_or(node);
                if matches!(fault, Fault::Failover) {
                    return drop(self.send(replica, &["CLUSTER FAILOVER"]));
                }
                self.send(replica, &["CLUSTER FAILOVER FORCE"]);
                if self.rng.bool() {
                    self.isolate(&[master], time);
                }
            }
            Fault::Snapshot => drop(self.send(node, &["BGSAVE"])),
        }
    }

    /// The narrowest windows open when the map changes, so half of the pauses end there.
    pub fn pause(&mut self) {
        let (end, epoch) = (self.now + self.random_time() * 2 / 3, self.map.epoch());
        let ends_at_change = self.rng.bool();
        self.run_until("a pause to end", |sim| {
            sim.now >= end || ends_at_change && sim.map.epoch() > epoch
        });
    }
}

impl Weather {
    pub fn random(rng: &mut fastrand::Rng) -> Self {
        Self {
            most_delay: [0, 0, 15, 40][rng.usize(..4)],
            losses_per_thousand: [0, 0, 2, 20][rng.usize(..4)],
        }
    }
}

/// Returns the verdict and the trace.
fn run(seed: u64, settings: &[(&str, &str)]) -> (Result<(), Violation>, u64) {
    let mut rng = fastrand::Rng::with_seed(!seed);
    let (shards, bystanders) = LAYOUTS[rng.usize(..LAYOUTS.len())];
    let compaction = [("auto-aof-rewrite-min-size", ["4kb", "64mb"][rng.usize(..2)])];
    let (settings, grain) = (&[settings, &compaction].concat(), [3, 5, 10, 10][rng.usize(..4)]);
    let mut sim = Simulation::new(seed, Plan { shards, bystanders, settings, grain });
    sim.network.lock().weather = Weather::random(&mut rng);
    for _ in 0..rng.usize(4..12) {
        sim.pause();
        sim.strike();
    }
    sim.run_for(rng.u64(..1500));
    (sim.verdict(), sim.trace())
}

pub fn number_from(variable: &str) -> Option<u64> {
    env::var(variable).ok().map(|text| text.parse().expect(variable))
}

/// Prints the nodes' logs and the faults, if `SIMULATION_LOG` names a level.
pub fn show_log() -> Option<tracing::subscriber::DefaultGuard> {
    let level: tracing::Level = env::var("SIMULATION_LOG").ok()?.parse().expect("a log level");
    let lines = tracing_subscriber::fmt::layer().without_time().with_target(false).with_ansi(false);
    let ours = Targets::new().with_target("mortise", level);
    Some(tracing_subscriber::registry().with(lines.with_test_writer()).with(ours).set_default())
}

/// Runs `check` on the seeds that the environment names, or else on the first `usual_count`.
pub fn for_many_seeds(usual_count: u64, mut check: impl FnMut(u64)) {
    let (_log, first) = (show_log(), number_from("SIMULATION_SEED"));
    let count = number_from("SIMULATION_SEEDS").unwrap_or(first.map_or(usual_count, |_| 1));
    let seeds = first.unwrap_or(0)..first.unwrap_or(0) + count;
    let fails = |&seed: &u64| catch_unwind(AssertUnwindSafe(|| check(seed))).is_err();
    let failed: Vec<_> = seeds.clone().filter(fails).collect();
    assert!(failed.is_empty(), "replay one of {failed:?} with SIMULATION_SEED");
    println!("seeds {seeds:?} passed");
}

#[test]
fn any_mix_of_faults_keeps_every_key_linearizable() {
    for_many_seeds(300, |seed| assert_eq!(run(seed, &[]).0, Ok(()), "seed {seed}"));
}

#[test]
fn a_seed_gives_one_trace() {
    let traces = [1, 2].map(|seed| [run(seed, &[]).1, run(seed, &[]).1]);
    assert!(traces.iter().all(|[first, second]| first == second), "{traces:?}");
    assert_ne!(traces[0], traces[1]);
    println!("traces {traces:?}");
}

#[test]
fn the_same_faults_lose_writes_under_asynchronous_acknowledgement() {
    let loses = |seed| run(seed, &[("replication-ack", "async")]).0 == Err(Violation::LostWrite);
    assert!((0..50).any(loses));
}
