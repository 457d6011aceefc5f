//! A cluster on a network that can be cut, and who is who in it.

use crate::network::Network;
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harm {
    Killed,
    Frozen,
    /// From the other nodes, but not from clients.
    CutOff,
}

impl Harm {
    pub const ALL: [Self; 3] = [Self::Killed, Self::Frozen, Self::CutOff];
}

pub struct Lab {
    pub network: Network,
    /// Node `i` belongs to shard `i % shards`.
    pub nodes: Vec<Node>,
    pub shards: usize,
}

impl Lab {
    pub fn start(shards: usize, replicas: usize, flags: &[&str]) -> Self {
        let (network, cluster) = Network::with_nodes(shards * (1 + replicas), flags);
        Self { network, nodes: cluster.form(shards).nodes, shards }
    }

    pub fn members(&self, shard: usize) -> impl Iterator<Item = usize> + use<> {
        (shard..self.nodes.len()).step_by(self.shards)
    }

    #[track_caller]
    pub fn master(&self, shard: usize) -> usize {
        wait_for("the shard has one master", || {
            let mut masters = self.members(shard).filter(|&node| self.nodes[node].is_master());
            masters.next().filter(|_| masters.next().is_none())
        })
    }

    pub fn replicas(&self, shard: usize) -> Vec<usize> {
        let master = self.master(shard);
        self.members(shard).filter(|&node| node != master).collect()
    }

    #[track_caller]
    pub fn raft_leader(&self) -> usize {
        let leads = |node: &Node| {
            node.info("cluster_raft_leader") == node.id() && node.number("cluster_known_nodes") > 1
        };
        wait_for("a Raft leader", || self.nodes.iter().position(leads))
    }

    /// Each rises with every failover and every change to an in-sync set.
    pub fn shard_epochs(&self) -> Vec<u64> {
        self.nodes[..self.shards].iter().map(|node| node.number("cluster_my_epoch")).collect()
    }

    /// Harms `victims` for as long as `meanwhile` runs.
    pub fn harm<T>(&mut self, harm: Harm, victims: &[usize], meanwhile: impl FnOnce() -> T) -> T {
        let mut signal =
            |signal| victims.iter().for_each(|&it| self.nodes[it].process.signal(signal));
        match harm {
            Harm::Killed => signal(Signal::KILL),
            Harm::Frozen => signal(Signal::STOP),
            Harm::CutOff => self.network.isolate(victims),
        }
        let outcome = meanwhile();
        self.heal(if harm == Harm::Killed { victims } else { &[] });
        outcome
    }

    /// Brings back nodes that were killed, frozen or cut off.
    pub fn heal(&mut self, killed: &[usize]) {
        self.network.heal();
        for (index, node) in self.nodes.iter_mut().enumerate() {
            // Thawing also fails the test if the node has died of its own accord.
            if killed.contains(&index) { node.restart() } else { node.thaw() }
        }
    }

    #[track_caller]
    pub fn wait_until_none_is_suspected(&self) {
        let suspects = |node: &Node| node.run("CLUSTER NODES").text().contains("fail");
        wait_until("no node is suspected", || !self.nodes.iter().any(suspects));
    }

    #[track_caller]
    pub fn wait_until_in_sync(&self) {
        self.wait_until_none_is_suspected();
        wait_until_in_sync(&self.nodes, self.nodes.len() - self.shards);
    }

    #[track_caller]
    pub fn assert_replicas_equal_masters(&self) {
        (0..self.shards).for_each(|shard| self.assert_replicas_equal_master(shard));
    }

    #[track_caller]
    pub fn assert_replicas_equal_master(&self, shard: usize) {
        // A failover may still be on its way, so the roles are looked up each time.
        wait_until("the replicas equal their master", || {
            let master = self.master(shard);
            let mut replicas = self.members(shard).filter(|&node| node != master);
            replicas.all(|node| is_caught_up_and_equal(&self.nodes[master], &self.nodes[node]))
        });
    }
}
