//! Who should lead a shard whose master has just restarted, and may have lost the end of its log.

use std::collections::{BTreeMap, BTreeSet};

use mortise_slot_map::{NodeId, ShardId};

use crate::{Position, Standing};

pub struct Comparison {
    shard: ShardId,
    master: NodeId,
    /// Whatever the master acknowledged with nobody in sync is still in its log.
    is_durable: bool,
    reports: BTreeMap<NodeId, (Option<Position>, bool)>,
}

impl Comparison {
    /// `fsyncs_alone` says that the master's settings have it fsync while nobody is in sync.
    pub fn new(shard: ShardId, master: NodeId, own: &Standing, fsyncs_alone: bool) -> Self {
        let is_durable = fsyncs_alone && own.position(shard).is_some();
        let mut comparison = Self { shard, master, is_durable, reports: BTreeMap::new() };
        comparison.report(master, own);
        comparison
    }

    pub fn report(&mut self, node: NodeId, standing: &Standing) {
        self.reports.insert(node, (standing.position(self.shard), standing.intact));
    }

    /// The node with the most advanced stream, once no node that has yet to report can hold a
    /// committed write that all the others lack. Even those that cannot are heard out until `is_overdue`.
    pub fn winner(
        &self,
        replicas: &BTreeSet<NodeId>,
        in_sync: &BTreeSet<NodeId>,
        is_overdue: impl Fn(NodeId) -> bool,
    ) -> Option<NodeId> {
        let is_intact = |node: &NodeId| self.reports.get(node).is_some_and(|&(_, intact)| intact);
        let is_covered = in_sync.is_empty() && self.is_durable
            || in_sync.iter().chain([&self.master]).any(is_intact);
        // Then even a replica that is out of sync may hold the best copy that is left.
        let needs_all =
            in_sync.is_empty() || self.reports.values().all(|(position, _)| position.is_none());
        let is_needed = |node| !is_covered && (needs_all || in_sync.contains(node));
        let mut missing = replicas.iter().filter(|node| !self.reports.contains_key(node));
        if missing.any(|node| !is_overdue(*node) || is_needed(node)) {
            return None;
        }
        let members = self
            .reports
            .iter()
            .filter(|(node, _)| **node == self.master || replicas.contains(node));
        members
            .max_by_key(|&(&node, &(position, _))| (position, node == self.master))
            .map(|(&node, _)| node)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lineage::tests::{SHARD, lineage};

    const MASTER: NodeId = NodeId([1; 20]);
    const A: NodeId = NodeId([2; 20]);
    const B: NodeId = NodeId([3; 20]);

    fn standing(end: u64, intact: bool) -> Standing {
        Standing { lineage: lineage(&[(1, 0)]), end, applied: end, intact }
    }

    #[test]
    fn a_master_that_may_have_lost_its_tail_waits_for_an_intact_replica_or_for_all() {
        let (both, mut comparison) =
            ([A, B].into(), Comparison::new(SHARD, MASTER, &standing(50, false), true));
        assert_eq!(comparison.winner(&both, &both, |_| true), None);
        comparison.report(A, &standing(70, false));
        assert_eq!(comparison.winner(&both, &both, |_| true), None);
        comparison.report(A, &standing(70, true));
        assert_eq!(comparison.winner(&both, &both, |_| true), Some(A));
        comparison.report(A, &standing(70, false));
        comparison.report(B, &standing(90, false));
        assert_eq!(comparison.winner(&both, &both, |_| false), Some(B));
    }

    #[test]
    fn an_intact_master_hears_its_replicas_out_and_wins_a_tie() {
        let (one, mut comparison) =
            ([A].into(), Comparison::new(SHARD, MASTER, &standing(50, true), true));
        assert_eq!(comparison.winner(&one, &one, |_| false), None);
        assert_eq!(comparison.winner(&one, &one, |_| true), Some(MASTER));
        comparison.report(A, &standing(50, true));
        assert_eq!(comparison.winner(&one, &one, |_| false), Some(MASTER));
    }

    #[test]
    fn a_master_goes_on_without_an_absent_replica_only_if_its_own_log_must_be_whole() {
        let winner = |end, fsyncs_alone| {
            let comparison = Comparison::new(SHARD, MASTER, &standing(end, false), fsyncs_alone);
            comparison.winner(&[A].into(), &[].into(), |_| true)
        };
        assert_eq!(
            [winner(50, true), winner(50, false), winner(0, true)],
            [Some(MASTER), None, None]
        );

        let mut comparison = Comparison::new(SHARD, MASTER, &standing(0, false), true);
        comparison.report(A, &standing(0, false));
        assert_eq!(comparison.winner(&[A, B].into(), &[A].into(), |_| true), None);
    }

    #[test]
    fn an_empty_master_yields_even_to_a_replica_that_is_out_of_sync() {
        let mut comparison = Comparison::new(SHARD, MASTER, &standing(0, false), true);
        comparison.report(A, &standing(10, true));
        assert_eq!(comparison.winner(&[A].into(), &[].into(), |_| false), Some(A));
    }
}
