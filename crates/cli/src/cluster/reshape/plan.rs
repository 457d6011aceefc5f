//! The steps that take a cluster from its present shape to a wanted one. Nothing here does I/O.
//!
//! A plan depends only on the shape and the goal. Planning again after some of its steps therefore
//! finishes the job, and after all of them finds nothing to do.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use mortise_client::Address;
use mortise_slot_map::{NodeId, SLOT_COUNT, SlotSet};

use super::placement::{Replica, place};
use super::shares::{Holding, even_out};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub address: Address,
    /// The master that it follows, if it is a replica.
    pub master: Option<NodeId>,
    pub slots: SlotSet,
    /// Otherwise it has yet to join.
    pub is_member: bool,
    pub is_reachable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape(pub BTreeMap<NodeId, Node>);

#[derive(Clone, Debug)]
pub enum Goal {
    /// The first `masters` of `nodes` get slots, and the others become replicas.
    Add {
        nodes: Vec<NodeId>,
        masters: Option<usize>,
    },
    /// With `shrink`, their shards go too.
    Remove {
        nodes: BTreeSet<NodeId>,
        shrink: bool,
    },
    Rebalance {
        use_empty_masters: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Join(NodeId),
    Promote(NodeId),
    Follow { node: NodeId, master: NodeId },
    Move { slots: SlotSet, from: NodeId, to: NodeId },
    Remove(NodeId),
}

pub fn plan(shape: &Shape, goal: &Goal) -> Result<Vec<Step>> {
    let unowned = SLOT_COUNT - shape.0.values().map(|node| node.slots.len()).sum::<usize>();
    ensure!(unowned == 0, "{unowned} slots have no owner; assign them first");
    for (id, node) in shape.0.iter().filter(|(_, node)| !node.is_reachable) {
        ensure!(
            matches!(goal, Goal::Remove { nodes, .. } if nodes.contains(id)),
            "{} is unreachable; bring it back, or remove it first",
            node.address
        );
        ensure!(
            node.slots.is_empty(),
            "{} is unreachable and owns slots; bring it back, or promote one of its replicas with \
             `mortise cluster failover --takeover`",
            node.address
        );
    }
    let mut planner = Planner { shape: shape.clone(), steps: Vec::new() };
    match goal {
        Goal::Add { nodes, masters } => planner.add(nodes, *masters)?,
        Goal::Remove { nodes, shrink } => planner.remove(nodes, *shrink)?,
        Goal::Rebalance { use_empty_masters } => {
            let sharers = shape.masters(|_, node| *use_empty_masters || !node.slots.is_empty());
            planner.place_replicas(&sharers, &[], &BTreeSet::new());
            planner.share_slots(&sharers);
        }
    }
    Ok(planner.steps)
}

impl Shape {
    /// In the order of their addresses.
    fn select(&self, is_wanted: impl Fn(NodeId, &Node) -> bool) -> Vec<NodeId> {
        let mut ids: Vec<_> = self.0.keys().copied().collect();
        ids.retain(|id| is_wanted(*id, &self.0[id]));
        ids.sort_by_key(|id| &self.0[id].address);
        ids
    }

    fn masters(&self, is_wanted: impl Fn(NodeId, &Node) -> bool) -> Vec<NodeId> {
        self.select(|id, node| node.master.is_none() && is_wanted(id, node))
    }

    pub fn replicas(&self, master: NodeId) -> Vec<NodeId> {
        self.select(|_, node| node.master == Some(master))
    }

    /// The master of the shard that `id` is in.
    pub fn head(&self, id: NodeId) -> NodeId {
        self.0.get(&id).and_then(|node| node.master).unwrap_or(id)
    }

    /// What the step does to a cluster.
    pub fn apply(&mut self, step: &Step) {
        match *step {
            Step::Join(id) => self.edit(id, |node| node.is_member = true),
            Step::Follow { node, master } => self.edit(node, |node| node.master = Some(master)),
            Step::Promote(heir) => {
                let old = self.head(heir);
                let slots = self.0[&old].slots.clone();
                for id in self.replicas(old).into_iter().chain([old]) {
                    self.edit(id, |node| {
                        (node.master, node.slots) = (Some(heir), SlotSet::default())
                    });
                }
                self.edit(heir, |node| (node.master, node.slots) = (None, slots));
            }
            Step::Move { ref slots, from, to } => {
                self.edit(from, |node| node.slots = node.slots.without(slots));
                self.edit(to, |node| node.slots = node.slots.union(slots));
            }
            Step::Remove(id) => _ = self.0.remove(&id),
        }
    }

    fn edit(&mut self, id: NodeId, edit: impl FnOnce(&mut Node)) {
        self.0.get_mut(&id).map(edit);
    }
}

struct Planner {
    /// As the steps so far leave it.
    shape: Shape,
    steps: Vec<Step>,
}

impl Planner {
    fn take(&mut self, step: Step) {
        self.shape.apply(&step);
        self.steps.push(step);
    }

    /// A new shard gets its replicas before its slots, so that no key ever has a single copy.
    fn add(&mut self, nodes: &[NodeId], masters: Option<usize>) -> Result<()> {
        let masters = masters.unwrap_or_else(|| self.whole_new_shards(nodes));
        ensure!(masters <= nodes.len(), "--masters is more than the {} nodes given", nodes.len());
        for &id in nodes {
            if !self.shape.0[&id].is_member {
                self.take(Step::Join(id));
            }
        }
        let (heads, rest) = nodes.split_at(masters);
        let heads: BTreeSet<_> = heads.iter().map(|&id| self.shape.head(id)).collect();
        let sharers = self.shape.masters(|id, node| heads.contains(&id) || !node.slots.is_empty());
        let spares = self.shape.masters(|id, _| {
            rest.contains(&id) && !sharers.contains(&id) && self.shape.replicas(id).is_empty()
        });
        self.place_replicas(&sharers, &spares, &BTreeSet::new());
        if masters > 0 {
            self.share_slots(&sharers);
        }
        Ok(())
    }

    /// How many shards of the usual size `nodes` can form, after filling the others up to it.
    fn whole_new_shards(&self, nodes: &[NodeId]) -> usize {
        let old = self.shape.0.keys().filter(|id| !nodes.contains(id)).count();
        let shards = self.shape.masters(|id, node| !nodes.contains(&id) && !node.slots.is_empty());
        let size = (old + shards.len() / 2).checked_div(shards.len()).unwrap_or(usize::MAX);
        (self.shape.0.len() / size).saturating_sub(shards.len()).min(nodes.len())
    }

    fn remove(&mut self, leavers: &BTreeSet<NodeId>, shrink: bool) -> Result<()> {
        let present = self.shape.select(|id, _| leavers.contains(&id));
        let mut ending = BTreeSet::new();
        for &id in &present {
            let head = self.shape.head(id);
            let leads_empty_shard = id == head && self.shape.0[&id].slots.is_empty();
            if shrink || leads_empty_shard {
                ending.insert(head);
            } else if id == head {
                match self.heir(id, leavers) {
                    Some(heir) => self.take(Step::Promote(heir)),
                    None => _ = ending.insert(id),
                }
            }
        }
        let sharers =
            self.shape.masters(|id, node| !ending.contains(&id) && !node.slots.is_empty());
        ensure!(!sharers.is_empty(), "no master with slots would be left");
        if ending.iter().any(|id| !self.shape.0[id].slots.is_empty()) {
            self.share_slots(&sharers);
        }
        // A shard's master is the last to leave it, so it must be a node that leaves the cluster.
        for head in ending.into_iter().filter(|head| !leavers.contains(head)) {
            let mut members = self.shape.replicas(head).into_iter();
            let heir = members.find(|id| leavers.contains(id) && self.shape.0[id].is_reachable);
            let address = &self.shape.0[&head].address;
            let heir =
                heir.with_context(|| format!("to end the shard of {address}, name it too"))?;
            self.take(Step::Promote(heir));
        }
        let orphans = self
            .shape
            .select(|id, _| leavers.contains(&self.shape.head(id)) && !leavers.contains(&id));
        self.place_replicas(&sharers, &orphans, leavers);
        let (masters, replicas): (Vec<_>, Vec<_>) =
            present.into_iter().partition(|id| self.shape.0[id].master.is_none());
        replicas.into_iter().chain(masters).for_each(|id| self.take(Step::Remove(id)));
        Ok(())
    }

    /// The replica that stays, on the host with the fewest masters.
    fn heir(&self, master: NodeId, leavers: &BTreeSet<NodeId>) -> Option<NodeId> {
        let crowd = |heir: &NodeId| {
            let host = &self.shape.0[heir].address.host;
            self.shape
                .masters(|id, node| !leavers.contains(&id) && node.address.host == *host)
                .len()
        };
        self.shape.replicas(master).into_iter().filter(|id| !leavers.contains(id)).min_by_key(crowd)
    }

    fn share_slots(&mut self, sharers: &[NodeId]) {
        let mut masters = self.shape.masters(|_, _| true);
        // Draining comes last, so that a run which finds a shard drained has no slots left to move.
        masters.sort_by_key(|id| !sharers.contains(id));
        let holding =
            |id| Holding { slots: &self.shape.0[id].slots, gets_share: sharers.contains(id) };
        for ((from, to), slots) in even_out(&masters.iter().map(holding).collect::<Vec<_>>()) {
            self.take(Step::Move { slots, from: masters[from], to: masters[to] });
        }
    }

    /// Places `spares` and the replicas of `masters`, other than `leavers`.
    fn place_replicas(
        &mut self,
        masters: &[NodeId],
        spares: &[NodeId],
        leavers: &BTreeSet<NodeId>,
    ) {
        let nodes = &self.shape.0;
        let shard = |node: &Node| masters.iter().position(|&id| node.master == Some(id));
        let ids = self.shape.select(|id, node| {
            spares.contains(&id) || shard(node).is_some() && !leavers.contains(&id)
        });
        let describe = |id| Replica { host: &nodes[id].address.host, shard: shard(&nodes[id]) };
        let hosts: Vec<_> = masters.iter().map(|id| nodes[id].address.host.as_str()).collect();
        let placed = place(&hosts, &ids.iter().map(describe).collect::<Vec<_>>());
        let mut due: Vec<_> =
            ids.into_iter().zip(placed.into_iter().map(|it| masters[it])).collect();
        due.retain(|(id, master)| nodes[id].master != Some(*master));
        // Where it can, a shard gets its new replica before it loses the old one.
        while let Some(next) = (0..due.len()).min_by_key(|&index| {
            let (id, _) = due[index];
            (!spares.contains(&id), Reverse(self.shape.replicas(self.shape.head(id)).len()))
        }) {
            let (node, master) = due.remove(next);
            self.take(Step::Follow { node, master });
        }
    }
}

#[cfg(test)]
mod tests;
