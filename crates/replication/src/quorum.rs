//! Which replicas a master must wait for, and what it should ask Raft to make of the in-sync set.
//!
//! Invariant: any replica that Raft could hold to be in sync is waited for. So the master waits for
//! one from before it proposes its admission, until it sees a later epoch of the shard without it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mortise_slot_map::NodeId;

use crate::{Ack, LEASE};

/// A replica further behind than this would make writes wait while it caught up.
const ADMISSION_LAG_BYTES: u64 = 8 << 20;
/// A change that takes a replica out of the shard is given up long before this.
const DEPARTURE_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Default)]
struct Replica {
    logged: u64,
    /// The most that it has logged on any link.
    furthest: u64,
    intact: bool,
    lease_until: Duration,
    /// When it last acknowledged something new, or had nothing new to acknowledge.
    progressed_at: Duration,
    /// Until then, another node's proposal may take it out of the shard.
    departing_until: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Admission {
    /// Waited for from now on, though writes may still be committing without it.
    Awaited,
    /// Once it has logged this, it has every committed write.
    CatchingUp(u64),
    Proposed,
}

/// For one term as master.
pub struct Quorum {
    epoch: u64,
    in_sync: BTreeSet<NodeId>,
    joining: BTreeMap<NodeId, Admission>,
    /// A proposal that leaves nobody in sync is due or under way.
    emptying: bool,
    replicas: BTreeMap<NodeId, Replica>,
    planned_at: Duration,
}

impl Quorum {
    pub fn new(epoch: u64, in_sync: BTreeSet<NodeId>, now: Duration) -> Self {
        let fresh = Replica { progressed_at: now, ..Replica::default() };
        let replicas = in_sync.iter().map(|&node| (node, fresh)).collect();
        Self {
            epoch,
            in_sync,
            joining: BTreeMap::new(),
            emptying: false,
            replicas,
            planned_at: now,
        }
    }

    /// Takes in the shard as Raft has committed it, which settles every proposal at an earlier epoch.
    pub fn set_shard(
        &mut self,
        epoch: u64,
        in_sync: &BTreeSet<NodeId>,
        replicas: &BTreeSet<NodeId>,
    ) {
        if epoch > self.epoch {
            (self.epoch, self.in_sync, self.emptying) = (epoch, in_sync.clone(), false);
            self.joining.clear();
            self.replicas.retain(|node, _| replicas.contains(node));
        }
    }

    /// A new link starts from nothing: the replica may have restarted with less than it had.
    pub fn link_opened(&mut self, node: NodeId) {
        let replica = self.replicas.entry(node).or_default();
        (replica.logged, replica.intact) = (0, false);
    }

    /// From now on the master's disk counts as the only one: others may be leaving too.
    pub fn expect_departure(&mut self, node: NodeId, now: Duration) {
        if let Some(replica) = self.replicas.get_mut(&node) {
            replica.departing_until = Some(now + DEPARTURE_TIME);
        }
    }

    /// `end` is where the master's stream ends.
    pub fn acknowledge(&mut self, node: NodeId, ack: &Ack, end: u64, now: Duration) {
        let Some(replica) = self.replicas.get_mut(&node) else { return };
        if ack.logged > replica.furthest || ack.logged == end {
            (replica.furthest, replica.progressed_at) = (ack.logged, now);
        }
        (replica.logged, replica.intact) = (ack.logged, ack.intact);
        if let Some(sent_at) = ack.leased_from {
            replica.lease_until = replica.lease_until.max(sent_at.min(now) + LEASE);
        }
    }

    fn awaited(&self) -> impl Iterator<Item = Replica> {
        let nodes = self.in_sync.iter().chain(self.joining.keys());
        nodes.map(|node| self.replicas.get(node).copied().unwrap_or_default())
    }

    /// Nothing past this may be committed.
    pub fn floor(&self) -> u64 {
        self.awaited().map(|replica| replica.logged).min().unwrap_or(u64::MAX)
    }

    /// Until then, no replica will serve in this master's place.
    pub fn lease_until(&self) -> Duration {
        self.awaited().map(|replica| replica.lease_until).min().unwrap_or(Duration::MAX)
    }

    /// Whether the master's own disk may be the only one that counts.
    pub fn is_alone(&self) -> bool {
        let is_departing = |replica: &Replica| replica.departing_until.is_some();
        self.in_sync.is_empty() || self.emptying || self.replicas.values().any(is_departing)
    }

    /// The in-sync set to propose, with the epoch to propose it at, if a proposal is due.
    ///
    /// Call it often. Between calls, put [`Self::floor`] and [`Self::is_alone`] into effect; and
    /// fsync before proposing an empty set.
    pub fn plan(
        &mut self,
        now: Duration,
        patience: Duration,
        committed: u64,
        has_failed: impl Fn(NodeId) -> bool,
    ) -> Option<(u64, BTreeSet<NodeId>)> {
        // A master that was itself paused has no evidence against anyone.
        let pause = now.saturating_sub(std::mem::replace(&mut self.planned_at, now));
        let mut wanted = BTreeSet::new();
        for (&node, replica) in &mut self.replicas {
            replica.departing_until.take_if(|until| *until <= now);
            if pause > patience / 4 {
                replica.progressed_at = now.min(replica.progressed_at + pause);
            }
            let is_well = now < replica.progressed_at + patience && !has_failed(node);
            if self.in_sync.contains(&node) {
                wanted.extend(is_well.then_some(node));
                continue;
            }
            let is_fit = is_well && replica.intact;
            let is_near = replica.logged > 0 && replica.logged + ADMISSION_LAG_BYTES >= committed;
            let next = match self.joining.remove(&node) {
                Some(Admission::Proposed) => Admission::Proposed,
                _ if !is_fit => continue,
                None if is_near && now < replica.lease_until => Admission::Awaited,
                None => continue,
                Some(Admission::Awaited) if replica.logged >= committed => Admission::Proposed,
                Some(Admission::Awaited) => Admission::CatchingUp(committed),
                Some(Admission::CatchingUp(target)) if replica.logged >= target => {
                    Admission::Proposed
                }
                Some(catching_up) => catching_up,
            };
            self.joining.insert(node, next);
            wanted.extend((next == Admission::Proposed && is_well).then_some(node));
        }
        self.emptying |= wanted.is_empty() && !self.in_sync.is_empty();
        // A proposal that went unanswered may yet be committed, until another raises the epoch.
        let is_unsettled =
            self.emptying || self.joining.values().any(|&step| step == Admission::Proposed);
        (wanted != self.in_sync || is_unsettled).then_some((self.epoch, wanted))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: NodeId = NodeId([1; 20]);
    const B: NodeId = NodeId([2; 20]);
    const PATIENCE: Duration = Duration::from_millis(800);

    fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    fn ack(quorum: &mut Quorum, node: NodeId, logged: u64, now_ms: u64) {
        let ack = Ack { logged, intact: true, leased_from: Some(ms(now_ms)), ..Ack::default() };
        quorum.acknowledge(node, &ack, 100, ms(now_ms));
    }

    /// Plans every 100 ms over `times`, with offset 100 committed, and returns the last plan.
    fn plan(
        quorum: &mut Quorum,
        times: std::ops::RangeInclusive<u64>,
    ) -> Option<(u64, BTreeSet<NodeId>)> {
        times
            .step_by(100)
            .map(|now| quorum.plan(ms(now), PATIENCE, 100, |_| false))
            .collect::<Vec<_>>()
            .pop()?
    }

    #[test]
    fn a_replica_is_awaited_from_before_its_admission_until_after_its_removal() {
        let mut quorum = Quorum::new(5, [].into(), ms(0));
        quorum.link_opened(A);
        ack(&mut quorum, A, 60, 0);
        assert_eq!((quorum.floor(), quorum.lease_until()), (u64::MAX, Duration::MAX));
        assert_eq!(plan(&mut quorum, 0..=100), None);
        assert_eq!((quorum.floor(), quorum.lease_until()), (60, LEASE));
        ack(&mut quorum, A, 100, 200);
        assert_eq!(plan(&mut quorum, 200..=200), Some((5, [A].into())));
        // It stalls before Raft has answered: only a later epoch shows that it was not admitted.
        assert_eq!(plan(&mut quorum, 300..=1100), Some((5, [].into())));
        assert_eq!(quorum.floor(), 100);
        quorum.set_shard(6, &[].into(), &[A].into());
        assert_eq!((quorum.floor(), plan(&mut quorum, 1200..=1200)), (u64::MAX, None));
    }

    #[test]
    fn the_master_fsyncs_from_before_it_drops_its_last_replica() {
        let mut quorum = Quorum::new(5, [A, B].into(), ms(0));
        assert_eq!(plan(&mut quorum, 0..=500), None);
        ack(&mut quorum, A, 100, 500);
        assert_eq!(
            (plan(&mut quorum, 600..=800), quorum.is_alone()),
            (Some((5, [A].into())), false)
        );
        assert_eq!(
            (plan(&mut quorum, 900..=1300), quorum.is_alone()),
            (Some((5, [].into())), true)
        );
        assert_eq!(quorum.floor(), 0);
    }

    #[test]
    fn the_master_fsyncs_until_a_departure_is_made_or_given_up() {
        let mut quorum = Quorum::new(5, [A, B].into(), ms(0));
        quorum.expect_departure(B, ms(0));
        assert!(quorum.is_alone());
        quorum.set_shard(6, &[A].into(), &[A].into());
        assert!(!quorum.is_alone());
        quorum.expect_departure(A, ms(0));
        let is_alone = [59_900, 60_000].map(|now| {
            ack(&mut quorum, A, 100, now);
            plan(&mut quorum, now..=now);
            quorum.is_alone()
        });
        assert_eq!(is_alone, [true, false]);
    }

    #[test]
    fn a_replica_that_answers_pings_but_logs_nothing_is_dropped() {
        let mut quorum = Quorum::new(5, [A].into(), ms(0));
        for now in (0..800).step_by(100) {
            ack(&mut quorum, A, 60, now);
            assert_eq!(plan(&mut quorum, now..=now), None);
        }
        assert_eq!(plan(&mut quorum, 800..=800), Some((5, [].into())));
    }

    #[test]
    fn a_replica_that_keeps_reconnecting_but_logs_nothing_is_dropped() {
        let mut quorum = Quorum::new(5, [A].into(), ms(0));
        for now in (0..800).step_by(100) {
            quorum.link_opened(A);
            ack(&mut quorum, A, 60, now);
            plan(&mut quorum, now..=now);
        }
        assert_eq!(plan(&mut quorum, 800..=800), Some((5, [].into())));
    }

    #[test]
    fn a_master_that_was_frozen_drops_nobody_and_has_no_lease() {
        let mut quorum = Quorum::new(5, [A].into(), ms(0));
        ack(&mut quorum, A, 100, 0);
        assert_eq!(plan(&mut quorum, 5000..=5000), None);
        assert!(quorum.lease_until() < ms(5000));
    }

    #[test]
    fn a_replica_that_may_have_lost_its_tail_is_not_admitted() {
        let mut quorum = Quorum::new(5, [].into(), ms(0));
        quorum.link_opened(A);
        let ack = Ack { logged: 100, leased_from: Some(ms(0)), ..Ack::default() };
        quorum.acknowledge(A, &ack, 100, ms(0));
        assert_eq!((plan(&mut quorum, 0..=300), quorum.floor()), (None, u64::MAX));
    }
}
