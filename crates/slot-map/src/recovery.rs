//! Founding Raft anew after the permanent loss of its majority.

use std::collections::BTreeSet;

use crate::{Council, NodeId, Topology};

/// More epochs than the old group can have committed unseen.
const EPOCH_LEAP: u64 = 1 << 20;

impl Topology {
    /// This cluster under a new Raft group, with `founder` as its only voter. Every node gets a new
    /// seat, so whoever sees this map is deaf to the old group.
    ///
    /// The epoch leaps to the wall clock, so that of two recoveries made in ignorance of each
    /// other the later one wins.
    pub fn recovered(&self, founder: NodeId, survivors: &BTreeSet<NodeId>, unix_ms: u64) -> Self {
        let mut map = self.clone();
        map.founded_at = (self.epoch + EPOCH_LEAP).max(unix_ms * 1000);
        map.epoch = map.founded_at;
        map.nodes.retain(|_, node| !node.leaving);
        map.listings.retain(|id, _| map.nodes.contains_key(id));
        for (&id, node) in &mut map.nodes {
            map.epoch += 1;
            node.seat_number = if id == founder { map.founded_at } else { map.epoch };
        }
        for shard in map.shards.values_mut() {
            map.epoch += 1;
            shard.epoch = map.epoch;
            // A lost master may have dropped its replicas in a commit that no survivor has seen.
            if !survivors.contains(&shard.master) {
                shard.in_sync.clear();
            }
        }
        map.moves.clear();
        map.freed_at = map.epoch;
        map.council = Council { leader: founder, voters: [founder].into(), ..Council::default() };
        map
    }

    /// The epoch at which the present Raft group began, and the seat number of its founder: 0, or
    /// after a recovery at least the Unix time in microseconds. Lower seats are of earlier groups.
    pub fn founded_at(&self) -> u64 {
        self.founded_at
    }
}
