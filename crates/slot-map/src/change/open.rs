//! Slots that `CLUSTER SETSLOT` has opened, whose keys are divided between two shards.
//!
//! The source is always the owner. To send keys back the slot is turned, which swaps the two roles
//! and the owner at once. Unlike a move, an open slot belongs to shards and outlives their masters.

use serde::{Deserialize, Serialize};

use crate::{NodeId, Refusal, ShardId, SlotSet, Topology};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenSlot {
    /// It gains no key in the slot.
    pub source: ShardId,
    pub target: ShardId,
    /// The epoch that opened it, which tells this opening from any other.
    pub opened_at: u64,
    /// The epoch from which the two shards have had their present roles.
    pub turned_at: u64,
}

impl OpenSlot {
    /// The other of the two shards, if `shard` is one.
    pub fn peer_of(&self, shard: ShardId) -> Option<ShardId> {
        match shard {
            _ if shard == self.source => Some(self.target),
            _ => (shard == self.target).then_some(self.source),
        }
    }
}

impl Topology {
    pub fn open_slot(&self, slot: u16) -> Option<&OpenSlot> {
        self.open_slots.get(&slot)
    }

    /// The open slots that `node`'s shard has a part in.
    pub fn open_slots_of(&self, node: NodeId) -> impl Iterator<Item = (u16, &OpenSlot)> {
        let shard = self.nodes.get(&node).map(|node| node.shard);
        let all = self.open_slots.iter().map(|(&slot, open)| (slot, open));
        all.filter(move |(_, open)| shard.and_then(|shard| open.peer_of(shard)).is_some())
    }

    pub fn owner(&self, slot: u16) -> Option<ShardId> {
        self.shards.iter().find(|(_, shard)| shard.slots.contains(slot)).map(|(&id, _)| id)
    }

    pub(super) fn open(
        &mut self,
        slot: u16,
        (source, target): (ShardId, ShardId),
        seen_epoch: u64,
    ) -> Result<(), Refusal> {
        if self.open_slot(slot).is_some_and(|open| (open.source, open.target) == (source, target)) {
            return Ok(());
        }
        self.check_fresh(seen_epoch)?;
        if self.owner(slot) != Some(source) || !self.shards.contains_key(&target) {
            return Err(Refusal::Stale);
        }
        if source == target {
            return Err(Refusal::MoveToSelf);
        }
        self.check_at_rest(&(slot..=slot).into())?;
        self.epoch += 1;
        let (opened_at, turned_at) = (self.epoch, self.epoch);
        self.open_slots.insert(slot, OpenSlot { source, target, opened_at, turned_at });
        Ok(())
    }

    pub(super) fn turn(&mut self, slot: u16, turned_at: u64) -> Result<(), Refusal> {
        let OpenSlot { source, target, opened_at, .. } = self.close(slot, turned_at)?;
        let turned = OpenSlot { source: target, target: source, opened_at, turned_at: self.epoch };
        self.open_slots.insert(slot, turned);
        Ok(())
    }

    /// Gives the slot to its target.
    pub(super) fn close(&mut self, slot: u16, turned_at: u64) -> Result<OpenSlot, Refusal> {
        let open = self.open_slot(slot).filter(|open| open.turned_at == turned_at);
        let open = *open.ok_or(Refusal::Stale)?;
        self.close_in_favour_of(slot, open.target);
        Ok(open)
    }

    /// A shard that is forgotten leaves its open slots to the shards that hold the rest of their keys.
    pub(super) fn close_abandoned_slots(&mut self) {
        let exists = |shard| self.shards.contains_key(&shard);
        let heirs = self.open_slots.iter().filter_map(|(&slot, open)| {
            let gone = [open.source, open.target].into_iter().find(|&shard| !exists(shard))?;
            Some((slot, open.peer_of(gone)?))
        });
        for (slot, heir) in heirs.collect::<Vec<_>>() {
            self.close_in_favour_of(slot, heir);
        }
    }

    /// Refuses if any of `slots` is open.
    pub(super) fn check_closed(&self, slots: &SlotSet) -> Result<(), Refusal> {
        let open = self.open_slots.keys().find(|&&slot| slots.contains(slot));
        open.map_or(Ok(()), |&slot| Err(Refusal::SlotOpen(slot)))
    }

    fn close_in_favour_of(&mut self, slot: u16, heir: ShardId) {
        let slots = SlotSet::from(slot..=slot);
        self.open_slots.remove(&slot);
        self.epoch += 1;
        self.freed_at = self.epoch;
        for (&id, shard) in &mut self.shards {
            if shard.slots.contains(slot) != (id == heir) {
                let edit = if id == heir { SlotSet::union } else { SlotSet::without };
                (shard.slots, shard.epoch) = (edit(&shard.slots, &slots), self.epoch);
            }
        }
    }
}
