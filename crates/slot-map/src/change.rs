//! The only ways in which a slot map changes.
//!
//! A proposer that hears no answer sends its change again, and the first copy may still arrive
//! much later. So a change that is already in effect succeeds and does nothing, and one that takes
//! or frees something names the epoch that its proposer saw: if anything was freed since, it is
//! refused as [`Refusal::Stale`]. A late copy therefore never undoes what came after it.
//!
//! [`Change::SetInSync`] and [`Change::Promote`] are strict compare-and-sets instead: a repeat is
//! stale, and the map that comes with the refusal tells its proposer what happened.

mod moves;
mod open;
mod roles;
mod single_shard;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use self::moves::{MAX_MOVES, Move, MoveId};
pub use self::open::OpenSlot;
use crate::{
    Address, Council, Listing, MAX_USERS_BYTES, Node, NodeId, Seat, Shard, ShardId, SlotSet,
    Topology, UsersChange,
};

/// Keeps a slot map within one bus frame.
pub const MAX_NODES: usize = 4096;
/// Leaves an epoch room to rise for ever, and to be sent as a signed integer.
pub const MAX_CONFIG_EPOCH: u64 = 1 << 62;
const FORGOTTEN_NODES_KEPT: usize = 128;

/// Part of the Raft log's format: add variants at the end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// Adds a node as the master of a new shard.
    Join {
        newcomer: Newcomer,
        seen_epoch: u64,
    },
    /// Removes a replica, or a master without replicas, whose slots it frees.
    Forget {
        seat: Seat,
    },
    SetAddress {
        seat: Seat,
        address: Address,
    },
    AddSlots {
        node: NodeId,
        slots: SlotSet,
        seen_epoch: u64,
    },
    RemoveSlots {
        node: NodeId,
        slots: SlotSet,
        seen_epoch: u64,
    },
    /// Gives a lone node's shard its first epoch.
    SetConfigEpoch {
        node: NodeId,
        epoch: u64,
    },
    /// Replaces the in-sync set of a shard that is still at `epoch`. Even an equal set raises the
    /// epoch, which fences the proposals that are under way.
    SetInSync {
        shard: ShardId,
        epoch: u64,
        in_sync: BTreeSet<NodeId>,
    },
    /// Makes a replica the master of a shard that is still at `epoch`, with nobody in sync.
    Promote {
        shard: ShardId,
        epoch: u64,
        node: NodeId,
    },
    /// Makes a replica, or a master without slots or replicas, a replica in `shard`. It is stale
    /// if the shard that the node leaves has changed since the map's `seen_epoch`.
    Replicate {
        seat: Seat,
        shard: ShardId,
        seen_epoch: u64,
    },
    BeginMove {
        id: MoveId,
        planned: Move,
        seen_epoch: u64,
    },
    /// Gives the move's slots to its target. It is stale if the move has ended, either way.
    FinishMove(MoveId),
    AbortMove(MoveId),
    SetListing {
        seat: Seat,
        listing: Listing,
    },
    OpenSlot {
        slot: u16,
        source: ShardId,
        target: ShardId,
        seen_epoch: u64,
    },
    /// Swaps the source and target of an open slot, unless it has been turned or closed since.
    TurnSlot {
        slot: u16,
        turned_at: u64,
    },
    /// Gives an open slot to its target, on the same condition.
    CloseSlot {
        slot: u16,
        turned_at: u64,
    },
    SetUsers(UsersChange),
    /// It is stale unless the cluster has one node.
    SetSingleShard(bool),
}

/// What a lone node brings to the cluster that it joins.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Newcomer {
    pub node: NodeId,
    pub address: Address,
    pub shard: ShardId,
    pub shard_epoch: u64,
    pub slots: SlotSet,
}

/// Why a change was not made. Where Redis has the same refusal, the text is that of Redis.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("The slot map changed meanwhile")]
    Stale,
    #[error("Unknown node {0}")]
    UnknownNode(NodeId),
    #[error("Slot {0} is already busy")]
    SlotBusy(u16),
    #[error("The cluster already has a node or shard with this id")]
    IdTaken,
    #[error("A cluster has at most {MAX_NODES} nodes")]
    Full,
    #[error("The last node of a cluster cannot leave it")]
    LastNode,
    #[error("The user can assign a config epoch only when the node does not know any other node.")]
    NotLone,
    #[error("Node config epoch is already non-zero")]
    EpochAlreadySet,
    #[error("Invalid config epoch specified: {0}")]
    EpochTooLarge(u64),
    #[error("Node {0} is not a replica in this shard")]
    NotReplica(NodeId),
    #[error("Slots can only be assigned to or removed from a master")]
    NotMaster,
    #[error("To set a master the node must be empty and without assigned slots.")]
    NotEmpty,
    #[error("Node {0} is a master with replicas: fail over to one of them, or move them first")]
    HasReplicas(NodeId),
    #[error("A node that has granted locks cannot join another cluster before CLUSTER RESET")]
    HasGrantedLocks,
    #[error("Slot {0} is already being migrated")]
    SlotMoving(u16),
    #[error("Slot {0} is not served by this node")]
    NotOwner(u16),
    #[error("Slots cannot be migrated to their own shard")]
    MoveToSelf,
    #[error("At most {MAX_MOVES} slot migrations run at once")]
    TooManyMoves,
    #[error("Slot {0} is open: finish its migration first, as redis-cli --cluster fix does")]
    SlotOpen(u16),
    #[error("The names and rules of all users may take at most {MAX_USERS_BYTES} bytes")]
    TooManyUsers,
    #[error("A single-shard cluster keeps all slots together on one master")]
    SingleShard,
}

impl Topology {
    /// Makes `change` and raises the epoch, or leaves the map exactly as it was.
    pub fn apply(&mut self, change: &Change) -> Result<(), Refusal> {
        self.check_keeps_single_shard(change)?;
        self.make(change)?;
        self.abort_broken_moves();
        self.close_abandoned_slots();
        Ok(())
    }

    fn make(&mut self, change: &Change) -> Result<(), Refusal> {
        match change {
            Change::Join { newcomer, seen_epoch } => self.join(newcomer, *seen_epoch),
            Change::SetUsers(change) => self.set_users(change),
            Change::Forget { seat } => self.forget(*seat),
            Change::SetAddress { seat, address } => self.set_address(*seat, *address),
            Change::SetListing { seat, listing } => self.set_listing(*seat, listing),
            Change::AddSlots { node, slots, seen_epoch } => {
                self.add_slots(*node, slots, *seen_epoch)
            }
            Change::RemoveSlots { node, slots, seen_epoch } => {
                self.remove_slots(*node, slots, *seen_epoch)
            }
            Change::SetConfigEpoch { node, epoch } => self.set_config_epoch(*node, *epoch),
            Change::SetInSync { shard, epoch, in_sync } => {
                self.set_in_sync(*shard, *epoch, in_sync)
            }
            Change::Promote { shard, epoch, node } => self.promote(*shard, *epoch, *node),
            Change::Replicate { seat, shard, seen_epoch } => {
                self.replicate(*seat, *shard, *seen_epoch)
            }
            Change::BeginMove { id, planned, seen_epoch } => {
                self.begin_move(*id, planned, *seen_epoch)
            }
            &Change::OpenSlot { slot, source, target, seen_epoch } => {
                self.open(slot, (source, target), seen_epoch)
            }
            &Change::TurnSlot { slot, turned_at } => self.turn(slot, turned_at),
            &Change::CloseSlot { slot, turned_at } => self.close(slot, turned_at).map(drop),
            Change::SetSingleShard(is_on) => self.set_single_shard(*is_on),
            Change::FinishMove(id) => self.finish_move(*id),
            Change::AbortMove(id) => {
                self.abort_move(*id);
                Ok(())
            }
        }
    }

    /// Records the Raft group, so that nodes outside it learn of it with the map.
    pub fn set_council(&mut self, council: Council) {
        if self.council != council {
            self.council = council;
            self.epoch += 1;
            self.drop_departed();
        }
    }

    /// How `node` would enter another cluster.
    pub fn newcomer(&self, node: NodeId) -> Option<Newcomer> {
        let (&Node { address, shard, .. }, own) = (self.nodes.get(&node)?, self.shard_of(node)?);
        Some(Newcomer { node, address, shard, shard_epoch: own.epoch, slots: own.slots.clone() })
    }

    fn join(&mut self, newcomer: &Newcomer, seen_epoch: u64) -> Result<(), Refusal> {
        let &Newcomer { node, address, shard, shard_epoch, ref slots } = newcomer;
        if self.nodes.get(&node).is_some_and(|known| known.shard == shard) {
            return Ok(());
        }
        self.check_fresh(seen_epoch)?;
        if self.nodes.contains_key(&node) || self.shards.contains_key(&shard) {
            return Err(Refusal::IdTaken);
        }
        if self.nodes.len() >= MAX_NODES {
            return Err(Refusal::Full);
        }
        // A node that was alone for a while may have passed the limit on what can be configured.
        let epoch = shard_epoch.min(MAX_CONFIG_EPOCH);
        self.take(slots)?;
        self.epoch = epoch.max(self.epoch + 1);
        self.nodes.insert(node, Node { address, shard, seat_number: self.epoch, leaving: false });
        self.shards.insert(shard, Shard::new(epoch, node, slots.clone()));
        self.forgotten.retain(|&id| id != node);
        Ok(())
    }

    fn forget(&mut self, seat: Seat) -> Result<(), Refusal> {
        let is_last = self.members().count() == 1;
        let Some(node) = self.seated(seat).filter(|node| !node.leaving) else { return Ok(()) };
        if is_last {
            return Err(Refusal::LastNode);
        }
        let shard = node.shard;
        self.leave_shard(seat.node, shard)?;
        self.nodes.entry(seat.node).and_modify(|node| node.leaving = true);
        if self.forgotten.len() >= FORGOTTEN_NODES_KEPT {
            self.forgotten.pop_front();
        }
        self.forgotten.push_back(seat.node);
        self.epoch += 1;
        self.freed_at = self.epoch;
        self.drop_departed();
        Ok(())
    }

    fn set_address(&mut self, seat: Seat, address: Address) -> Result<(), Refusal> {
        let node = self.seated(seat).ok_or(Refusal::UnknownNode(seat.node))?;
        if node.address != address {
            node.address = address;
            self.epoch += 1;
        }
        Ok(())
    }

    fn add_slots(&mut self, node: NodeId, slots: &SlotSet, seen_epoch: u64) -> Result<(), Refusal> {
        let missing = slots.without(&self.shard_mut(node)?.slots);
        if missing.is_empty() {
            return Ok(());
        }
        self.check_fresh(seen_epoch)?;
        self.take(&missing)?;
        self.edit_shard(node, |shard| shard.slots = shard.slots.union(&missing))
    }

    fn remove_slots(
        &mut self,
        node: NodeId,
        slots: &SlotSet,
        seen_epoch: u64,
    ) -> Result<(), Refusal> {
        let held = slots.intersection(&self.shard_mut(node)?.slots);
        if held.is_empty() {
            return Ok(());
        }
        self.check_fresh(seen_epoch)?;
        self.check_closed(&held)?;
        self.edit_shard(node, |shard| {
            shard.slots = shard.slots.without(&held);
            shard.released = shard.released.union(&held);
        })?;
        self.freed_at = self.epoch;
        Ok(())
    }

    fn set_config_epoch(&mut self, node: NodeId, epoch: u64) -> Result<(), Refusal> {
        if epoch > MAX_CONFIG_EPOCH {
            return Err(Refusal::EpochTooLarge(epoch));
        }
        if !self.is_lone() {
            return Err(Refusal::NotLone);
        }
        let shard = self.shard_mut(node)?;
        if shard.epoch == epoch {
            return Ok(());
        }
        if shard.epoch != 0 {
            return Err(Refusal::EpochAlreadySet);
        }
        shard.epoch = epoch;
        self.epoch = epoch.max(self.epoch + 1);
        Ok(())
    }

    fn check_fresh(&self, seen_epoch: u64) -> Result<(), Refusal> {
        if seen_epoch < self.freed_at { Err(Refusal::Stale) } else { Ok(()) }
    }

    /// Checks that `slots` are free, and ends their former owners' claim to hold current keys.
    fn take(&mut self, slots: &SlotSet) -> Result<(), Refusal> {
        if let Some(slot) = slots.intersection(&self.assigned()).first() {
            return Err(Refusal::SlotBusy(slot));
        }
        for shard in self.shards.values_mut().filter(|shard| !shard.released.is_empty()) {
            shard.released = shard.released.without(slots);
        }
        Ok(())
    }

    fn edit_shard(&mut self, node: NodeId, edit: impl FnOnce(&mut Shard)) -> Result<(), Refusal> {
        let (epoch, is_lone) = (self.epoch + 1, self.is_lone());
        let shard = self.shard_mut(node)?;
        edit(shard);
        // Tools assign slots first, and then expect to find the config epoch still unset.
        if !is_lone {
            shard.epoch = epoch;
        }
        self.epoch = epoch;
        Ok(())
    }

    /// The shard that `node` is the master of.
    fn shard_mut(&mut self, node: NodeId) -> Result<&mut Shard, Refusal> {
        let shard = self.nodes.get(&node).and_then(|node| self.shards.get_mut(&node.shard));
        let shard = shard.ok_or(Refusal::UnknownNode(node))?;
        if shard.master == node { Ok(shard) } else { Err(Refusal::NotMaster) }
    }

    fn seated(&mut self, seat: Seat) -> Option<&mut Node> {
        self.nodes.get_mut(&seat.node).filter(|node| node.seat_number == seat.number)
    }

    fn drop_departed(&mut self) {
        let (before, Council { voters, learners, .. }) = (self.nodes.len(), &self.council);
        self.nodes.retain(|id, node| !node.leaving || voters.contains(id) || learners.contains(id));
        if self.nodes.len() < before {
            self.freed_at = self.epoch;
            self.listings.retain(|id, _| self.nodes.contains_key(id));
        }
    }
}

#[cfg(test)]
mod tests;
