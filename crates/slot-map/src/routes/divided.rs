//! The slots that are routed key by key. None of them [is here](Routes::is_here), so the others pay nothing.

use std::collections::BTreeSet;

use super::{Route, Routes};
use crate::NodeId;

/// An open slot, as the master of one of its two shards sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Opening {
    pub is_source: bool,
    pub opened_at: u64,
    pub turned_at: u64,
    /// The other shard's master, and the way there.
    pub peer: NodeId,
    pub route: Route,
}

impl Routes {
    /// Adds the open slots of this node's shard, with `None` for those that the node may not serve.
    pub(crate) fn with_open_slots(
        mut self,
        open: impl Iterator<Item = (u16, Option<Opening>)>,
    ) -> Self {
        for (slot, opening) in open {
            self.open.insert(slot, opening);
            self.review(slot);
        }
        self
    }

    /// A copy in which exactly `slots` are guarded: some of their keys are leaving the cluster.
    pub fn guarding(&self, slots: BTreeSet<u16>) -> Self {
        let changed: Vec<_> = slots.symmetric_difference(&self.guarded).copied().collect();
        let mut routes = Self { guarded: slots, ..self.clone() };
        changed.into_iter().for_each(|slot| routes.review(slot));
        routes
    }

    pub fn guarded(&self) -> &BTreeSet<u16> {
        &self.guarded
    }

    pub fn opening(&self, slot: u16) -> Option<&Opening> {
        self.open.get(&slot)?.as_ref()
    }

    /// Whether the slot is open between this node's shard and another, or is guarded.
    pub fn is_divided(&self, slot: u16) -> bool {
        self.open.contains_key(&slot) || self.guarded.contains(&slot)
    }

    /// Whether clients may see this node's keys in the slot, which may not be all of them.
    #[inline]
    pub fn lists_keys_of(&self, slot: u16) -> bool {
        self.is_in_my_shard(slot) || self.open.contains_key(&slot)
    }

    fn review(&mut self, slot: u16) {
        let is_here = *self.route(slot) == Route::Here && !self.is_divided(slot);
        self.here.set(slot, is_here);
    }
}
