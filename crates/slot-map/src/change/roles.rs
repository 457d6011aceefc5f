//! Changes to who is a shard's master and who its replicas are. Each raises the shard's epoch.

use std::collections::BTreeSet;

use crate::{NodeId, Refusal, Seat, Shard, ShardId, Topology};

impl Topology {
    pub(super) fn set_in_sync(
        &mut self,
        id: ShardId,
        epoch: u64,
        in_sync: &BTreeSet<NodeId>,
    ) -> Result<(), Refusal> {
        self.check_replicas(id, epoch, in_sync.iter().copied())?;
        self.revise(id, |shard| shard.in_sync.clone_from(in_sync));
        Ok(())
    }

    pub(super) fn promote(&mut self, id: ShardId, epoch: u64, node: NodeId) -> Result<(), Refusal> {
        self.check_replicas(id, epoch, [node])?;
        self.revise(id, |shard| {
            shard.master = node;
            shard.in_sync.clear();
        });
        Ok(())
    }

    pub(super) fn replicate(
        &mut self,
        seat: Seat,
        to: ShardId,
        seen_epoch: u64,
    ) -> Result<(), Refusal> {
        let unknown = Refusal::UnknownNode(seat.node);
        let from = self.seated(seat).filter(|node| !node.leaving).ok_or(unknown.clone())?.shard;
        if from == to {
            return Ok(());
        }
        let own = self.shards.get(&from).ok_or(unknown)?;
        if own.epoch > seen_epoch || !self.shards.contains_key(&to) {
            return Err(Refusal::Stale);
        }
        let has_slots = !own.slots.is_empty() || self.open_slots_of(seat.node).next().is_some();
        if own.master == seat.node && has_slots {
            return Err(Refusal::NotEmpty);
        }
        self.leave_shard(seat.node, from)?;
        self.nodes.entry(seat.node).and_modify(|node| node.shard = to);
        self.revise(to, |_| {});
        Ok(())
    }

    /// A shard ends with its master, which therefore has to be the last to leave it.
    pub(super) fn leave_shard(&mut self, node: NodeId, id: ShardId) -> Result<(), Refusal> {
        if !self.is_master(node) {
            self.revise(id, |shard| shard.in_sync.retain(|&replica| replica != node));
        } else if self.replicas(id).next().is_some() {
            return Err(Refusal::HasReplicas(node));
        } else {
            self.shards.remove(&id);
        }
        Ok(())
    }

    fn check_replicas(
        &self,
        id: ShardId,
        epoch: u64,
        nodes: impl IntoIterator<Item = NodeId>,
    ) -> Result<(), Refusal> {
        self.shards.get(&id).filter(|shard| shard.epoch == epoch).ok_or(Refusal::Stale)?;
        let replicas: BTreeSet<_> = self.replicas(id).collect();
        let outsider = nodes.into_iter().find(|node| !replicas.contains(node));
        outsider.map_or(Ok(()), |node| Err(Refusal::NotReplica(node)))
    }

    fn revise(&mut self, id: ShardId, edit: impl FnOnce(&mut Shard)) {
        if let Some(shard) = self.shards.get_mut(&id) {
            edit(shard);
            self.epoch += 1;
            shard.epoch = self.epoch;
        }
    }
}
