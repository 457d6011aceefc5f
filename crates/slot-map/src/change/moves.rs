//! Moving slots, with their keys, from one shard to another.
//!
//! A move belongs to the two masters that it began with: a change of either ends it. So the
//! commit that finishes a move finds the source that stopped serving, and the target that has its
//! keys, still in office.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{NodeId, Refusal, ShardId, SlotSet, Topology};

/// Keeps a slot map within one bus frame.
pub const MAX_MOVES: usize = 64;

/// Chosen at random by the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MoveId(pub [u8; 20]);

impl fmt::Display for MoveId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub source: NodeId,
    pub target: NodeId,
    pub slots: SlotSet,
}

impl Topology {
    /// The moves that have begun and not ended.
    pub fn moves(&self) -> impl Iterator<Item = (MoveId, &Move)> {
        self.moves.iter().map(|(&id, under_way)| (id, under_way))
    }

    pub fn move_named(&self, id: MoveId) -> Option<&Move> {
        self.moves.get(&id)
    }

    /// The slots that moves are bringing to `node`'s shard.
    pub fn incoming_slots(&self, node: NodeId) -> SlotSet {
        let master = self.shard_of(node).map(|shard| shard.master);
        let incoming = self.moves.values().filter(|under_way| Some(under_way.target) == master);
        incoming.flat_map(|under_way| under_way.slots.ranges()).collect()
    }

    pub(super) fn begin_move(
        &mut self,
        id: MoveId,
        planned: &Move,
        seen_epoch: u64,
    ) -> Result<(), Refusal> {
        if self.moves.contains_key(&id) {
            return Ok(());
        }
        self.check_fresh(seen_epoch)?;
        self.check_move(planned)?;
        if self.moves.len() >= MAX_MOVES {
            return Err(Refusal::TooManyMoves);
        }
        self.moves.insert(id, planned.clone());
        self.epoch += 1;
        Ok(())
    }

    /// Whether `planned` could begin now.
    pub fn check_move(&self, planned: &Move) -> Result<(), Refusal> {
        let (source, target) = (self.led_by(planned.source)?, self.led_by(planned.target)?);
        if source == target {
            return Err(Refusal::MoveToSelf);
        }
        if let Some(slot) = planned.slots.without(&self.shards[&source].slots).first() {
            return Err(Refusal::NotOwner(slot));
        }
        self.check_at_rest(&planned.slots)
    }

    /// Refuses if any of `slots` is changing hands.
    pub(super) fn check_at_rest(&self, slots: &SlotSet) -> Result<(), Refusal> {
        self.check_closed(slots)?;
        let mut moving = self.moves.values().map(|under_way| under_way.slots.intersection(slots));
        moving.find_map(|both| both.first()).map_or(Ok(()), |slot| Err(Refusal::SlotMoving(slot)))
    }

    pub(super) fn finish_move(&mut self, id: MoveId) -> Result<(), Refusal> {
        let Move { source, target, slots } = self.moves.remove(&id).ok_or(Refusal::Stale)?;
        self.edit_shard(source, |shard| shard.slots = shard.slots.without(&slots))?;
        self.edit_shard(target, |shard| shard.slots = shard.slots.union(&slots))?;
        self.freed_at = self.epoch;
        Ok(())
    }

    /// Even if the move is unknown, a late copy of its beginning is stale from now on.
    pub(super) fn abort_move(&mut self, id: MoveId) {
        self.moves.remove(&id);
        self.epoch += 1;
        self.freed_at = self.epoch;
    }

    /// Ends the moves that have lost a master, or whose source has lost a slot.
    pub(super) fn abort_broken_moves(&mut self) {
        let is_intact = |Move { source, target, slots }: &Move| {
            let owns = |shard| slots.without(&self.shards[&shard].slots).is_empty();
            self.led_by(*source).is_ok_and(owns) && self.led_by(*target).is_ok()
        };
        let broken = self.moves().filter(|(_, under_way)| !is_intact(under_way));
        for id in broken.map(|(id, _)| id).collect::<Vec<_>>() {
            self.abort_move(id);
        }
    }

    pub(crate) fn led_by(&self, master: NodeId) -> Result<ShardId, Refusal> {
        let node = self.nodes.get(&master).filter(|node| !node.leaving);
        let shard = node.ok_or(Refusal::UnknownNode(master))?.shard;
        if self.is_master(master) { Ok(shard) } else { Err(Refusal::NotMaster) }
    }
}
