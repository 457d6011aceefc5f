//! Which nodes still serve the shard channels of slots that have left their shard.
//!
//! Redisson ignores both `MOVED` and `sunsubscribe` on a subscriber's connection, and can deadlock
//! on a subscription that is not confirmed. So until it has had time to read the map, the former
//! shard takes subscriptions and the new one sends it messages. Every node works that out from the
//! maps that it sees.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mortise_slot_map::{NodeId, SlotSet, Topology};
use tokio::time::Instant;

/// Counted from the last slot that a node lost.
const SERVING_TIME: Duration = Duration::from_secs(15);
/// Longer, because nodes do not learn of a move at the same moment.
const SENDING_TIME: Duration = Duration::from_secs(20);

struct Loss {
    slots: SlotSet,
    at: Instant,
}

pub struct Lingering {
    me: NodeId,
    map: Arc<Topology>,
    losses: BTreeMap<NodeId, Loss>,
}

impl Lingering {
    pub fn new((me, map): (NodeId, Arc<Topology>)) -> Self {
        Self { me, map, losses: BTreeMap::new() }
    }

    pub fn follow(&mut self, (me, map): (NodeId, Arc<Topology>), now: Instant) {
        if me != self.me || map.cluster() != self.map.cluster() {
            return *self = Self::new((me, map));
        }
        self.losses.retain(|_, loss| now < loss.at + SENDING_TIME);
        if Arc::ptr_eq(&map, &self.map) {
            return;
        }
        for (node, _) in map.members() {
            let mut slots = slots_of(&self.map, node).without(&slots_of(&map, node));
            if slots.is_empty() {
                continue;
            }
            // Only this node knows for sure when it stopped serving the earlier ones.
            let is_current = |loss: &Loss| node != me || now < loss.at + SERVING_TIME;
            if let Some(earlier) = self.losses.remove(&node).filter(is_current) {
                slots = slots.union(&earlier.slots);
            }
            self.losses.insert(node, Loss { slots, at: now });
        }
        self.map = map;
    }

    /// The slots whose subscribers this node serves.
    pub fn served(&self, now: Instant) -> SlotSet {
        let own = slots_of(&self.map, self.me);
        match self.losses.get(&self.me) {
            Some(loss) if now < loss.at + SERVING_TIME => own.union(&loss.slots),
            _ => own,
        }
    }

    /// The nodes that may serve subscribers to slots that this node's shard now has.
    pub fn former_owners(&self) -> Vec<NodeId> {
        let Some(own) = self.map.shard_of(self.me) else { return Vec::new() };
        let came_here = |loss: &Loss| !loss.slots.intersection(&own.slots).is_empty();
        self.losses.iter().filter(|(_, loss)| came_here(loss)).map(|(&node, _)| node).collect()
    }

    /// When to call [`Self::follow`] even if the map stays as it is.
    pub fn next_expiry(&self, now: Instant) -> Option<Instant> {
        let ends = |loss: &Loss| [loss.at + SERVING_TIME, loss.at + SENDING_TIME];
        self.losses.values().flat_map(ends).filter(|&end| end > now).min()
    }
}

fn slots_of(map: &Topology, node: NodeId) -> SlotSet {
    map.shard_of(node).map(|shard| shard.slots.clone()).unwrap_or_default()
}
