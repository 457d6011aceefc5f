//! Builds a cluster whose nodes already share a map.

use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Arc;

use mortise_commands::cluster::ClusterControl;
use mortise_persistence::disk::SimDisk;
use mortise_slot_map::{
    Address, BUS_PORT_OFFSET, Change, ClusterId, Newcomer, NodeId, ShardId, SlotSet, Topology,
    key_slot,
};

use super::clients::{KEYS_PER_SHARD, Workload, key_name};
use super::network::Network;
use super::process::{Hardware, Process};
use super::{FIRST_PORT, Millis, Node, Simulation};
use crate::config::Config;

/// Clocks run this many thousandths fast or slow. Two may then differ by the tenth that leases allow.
pub const MOST_DRIFT: u64 = 47;

#[derive(Clone, Copy, Debug)]
pub struct Plan<'a> {
    /// How many nodes each shard with data has. Its first node starts as its master.
    pub shards: &'a [usize],
    /// Further nodes that run only gossip and Raft, in shards of two.
    pub bystanders: usize,
    pub settings: &'a [(&'a str, &'a str)],
    /// The length of a turn, which is also the most that a packet takes in fair weather.
    pub grain: Millis,
}

fn address(number: usize) -> Address {
    let at = |port| SocketAddr::from(([127, 0, 0, 1], port + number as u16));
    Address { client: at(FIRST_PORT), bus: at(FIRST_PORT + BUS_PORT_OFFSET) }
}

/// Only the slots of the keys in use are assigned. The last shard's master founds the cluster.
fn first_map(ids: &[NodeId], shards: &[Range<usize>], data_shards: usize) -> Topology {
    let mut map = None;
    for (shard, nodes) in shards.iter().enumerate().rev() {
        let keys = (shard * KEYS_PER_SHARD..).take(KEYS_PER_SHARD).filter(|_| shard < data_shards);
        let slots = keys.map(|key| key_slot(key_name(key).as_bytes()));
        let mut slots =
            slots.fold(SlotSet::default(), |set, slot| set.union(&(slot..=slot).into()));
        for number in nodes.clone() {
            let (node, address, slots) = (ids[number], address(number), std::mem::take(&mut slots));
            let Some(map) = &mut map else {
                map = Some(Topology::found(
                    ClusterId([1; 16]),
                    node,
                    address,
                    ShardId(node.0),
                    slots,
                ));
                continue;
            };
            let newcomer =
                Newcomer { node, address, shard: ShardId(node.0), shard_epoch: 0, slots };
            map.apply(&Change::Join { newcomer, seen_epoch: map.epoch() }).unwrap();
            let (seat, shard) = (map.seat(node).unwrap(), ShardId(ids[nodes.start].0));
            map.apply(&Change::Replicate { seat, shard, seen_epoch: map.epoch() }).unwrap();
        }
    }
    map.expect("there is a shard")
}

impl Simulation {
    /// Returns once the voters are in place and every replica is in sync, with clients at work.
    pub fn new(seed: u64, plan: Plan) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut config = Config { bootstrap: false, threads: 1, ..Config::default() };
        let settings = plan.settings.iter().map(|&(name, value)| (name.into(), value.into()));
        config.apply(None, &settings.collect::<Vec<_>>()).unwrap();
        let bystanders = (0..plan.bystanders).step_by(2).map(|n| 2.min(plan.bystanders - n));
        let (mut shards, mut nodes) = (Vec::new(), Vec::new());
        for (shard, size) in plan.shards.iter().copied().chain(bystanders).enumerate() {
            shards.push(nodes.len()..nodes.len() + size);
            nodes.extend(shards[shard].clone().map(|number| Node {
                id: NodeId(std::array::from_fn(|_| rng.u8(..))),
                shard,
                hardware: Hardware {
                    number,
                    config: Config { port: address(number).client.port(), ..config.clone() },
                    control_disk: Default::default(),
                    data_disk: (shard < plan.shards.len()).then(|| SimDisk::new(rng.u64(..))),
                    clock_rate: 1000 - MOST_DRIFT + MOST_DRIFT * rng.u64(..=2),
                    wall_clock_error: Arc::default(),
                },
                process: None,
                paused_until: 0,
                disk_stalled_until: 0,
                is_damaged: true,
                has_been_dismissed: false,
            }));
        }
        let ids: Vec<_> = nodes.iter().map(|node| node.id).collect();
        let map = Arc::new(first_map(&ids, &shards, plan.shards.len()));
        shards.truncate(plan.shards.len());
        let mut workload = Workload::default();
        workload.histories.resize_with(shards.len() * KEYS_PER_SHARD, Default::default);
        let mut this = Self {
            seed,
            network: Network::new(nodes.len(), rng.fork()),
            rng,
            now: 0,
            grain: plan.grain,
            data_nodes: plan.shards.iter().sum(),
            nodes,
            shards,
            map: map.clone(),
            workload,
            had_two_masters: false,
        };
        for (number, id) in ids.into_iter().enumerate() {
            this.start(number, Some((id, map.clone())));
        }
        this.run_until("the cluster to form", |sim| {
            let view = || sim.nodes[0].process.as_ref().map(|process| process.cluster.view());
            sim.is_whole() && view().is_some_and(|view| view.voters_are_settled)
        });
        this
    }

    pub(super) fn start(&mut self, number: usize, founding: Option<(NodeId, Arc<Topology>)>) {
        let is_slow = founding.is_none() && self.rng.u8(..4) == 0;
        let times = (self.now, self.rng.u64(..if is_slow { 1200 } else { 20 }));
        let node = &mut self.nodes[number];
        node.process =
            Some(Process::start(&node.hardware, &self.network, founding, times, self.rng.fork()));
    }
}
