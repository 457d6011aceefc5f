//! Which nodes should vote in Raft.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::{Council, NodeId, Seat, ShardId, Topology};

#[derive(Clone, Copy, Debug)]
struct Candidate {
    seat: Seat,
    shard: ShardId,
    host: IpAddr,
    is_master: bool,
    is_gone: bool,
    is_voter: bool,
    is_leader: bool,
}

impl Topology {
    /// The voters that this cluster should have: one below three nodes, else three or five, spread
    /// over shards and hosts. A sitting voter is replaced only by a strictly better choice.
    pub fn wanted_voters(&self, is_gone: impl Fn(NodeId) -> bool) -> BTreeSet<Seat> {
        let candidates = self.members().map(|(id, node)| Candidate {
            seat: Seat { number: node.seat_number, node: id },
            shard: node.shard,
            host: node.address.bus.ip(),
            is_master: self.is_master(id),
            is_gone: is_gone(id),
            is_voter: self.council.voters.contains(&id),
            is_leader: self.council.leader == id,
        });
        choose(candidates.collect()).iter().map(|voter| voter.seat).collect()
    }

    /// The voters that the leader should hand over to, so that a master's failure is not also an
    /// election: replicas, unless it is one itself.
    pub fn better_leaders(&self, is_gone: impl Fn(NodeId) -> bool) -> BTreeSet<Seat> {
        let Council { leader, voters, .. } = &self.council;
        let is_better = |id| self.is_master(*leader) && !self.is_master(id) && !is_gone(id);
        let members = self.members().filter(|&(id, _)| voters.contains(&id) && is_better(id));
        members.map(|(id, node)| Seat { number: node.seat_number, node: id }).collect()
    }

    /// Whether Raft has exactly the wanted voters and leader, and no change under way.
    pub fn voters_are_settled(&self, is_gone: impl Fn(NodeId) -> bool) -> bool {
        let wanted = self.wanted_voters(&is_gone).into_iter().map(|seat| seat.node);
        let council = &self.council;
        !council.joint
            && council.learners.is_empty()
            && council.voters == wanted.collect()
            && self.better_leaders(is_gone).is_empty()
    }
}

fn choose(mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    // A node that is gone cannot catch up, but may keep a vote for which there is no other taker.
    candidates.retain(|candidate| candidate.is_voter || !candidate.is_gone);
    candidates.sort_by_key(|candidate| (!candidate.is_leader, !candidate.is_voter, candidate.seat));
    if candidates.len() >= 5 {
        let five = best(&candidates, 5);
        let shards: BTreeSet<_> = five.iter().map(|voter| voter.shard).collect();
        let in_shard = |shard: &ShardId| five.iter().filter(|voter| voter.shard == *shard).count();
        // With three shards, three voters outlive any one of them. Five must do as well.
        if shards.len() < 3 || shards.iter().all(|shard| in_shard(shard) <= 2) {
            return five;
        }
    }
    best(&candidates, if candidates.len() >= 3 { 3 } else { candidates.len().min(1) })
}

/// Starts from the first `count` candidates, and swaps in others while that lowers the cost.
fn best(candidates: &[Candidate], count: usize) -> Vec<Candidate> {
    let mut pool = candidates.to_vec();
    loop {
        let swaps = (0..count).rev().flat_map(|out| (count..pool.len()).map(move |new| (out, new)));
        let cost_after = |&(out, new): &(usize, usize)| {
            let mut voters = pool[..count].to_vec();
            voters[out] = pool[new];
            cost(&voters)
        };
        match swaps.min_by_key(cost_after) {
            Some(swap) if cost_after(&swap) < cost(&pool[..count]) => pool.swap(swap.0, swap.1),
            _ => return pool[..count].to_vec(),
        }
    }
}

/// What is wrong with a set of voters, the worst faults first.
fn cost(voters: &[Candidate]) -> [usize; 4] {
    let count =
        |is_fault: &dyn Fn(&Candidate) -> bool| voters.iter().filter(|v| is_fault(v)).count();
    [
        count(&|voter| voter.is_gone),
        voters.iter().map(|a| count(&|b| a.shard == b.shard)).sum(),
        voters.iter().map(|a| count(&|b| a.host == b.host)).sum(),
        // Votes on replicas keep a master's failure from costing one too. A sole vote belongs on a
        // master, which could not otherwise go on without its replica.
        count(&|voter| voter.is_master == (voters.len() > 1)),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One node for each (shard, host); the first of a shard is its master, and node 0 leads alone.
    fn nodes(places: &[(u8, u8)]) -> Vec<Candidate> {
        let candidate = |(n, &(shard, host)): (usize, &(u8, u8))| Candidate {
            seat: Seat { number: n as u64, node: NodeId([n as u8; 20]) },
            shard: ShardId([shard; 20]),
            host: [127, 0, 0, host].into(),
            is_master: places[..n].iter().all(|place| place.0 != shard),
            is_gone: false,
            is_voter: n == 0,
            is_leader: n == 0,
        };
        places.iter().enumerate().map(candidate).collect()
    }

    fn chosen(candidates: &[Candidate]) -> Vec<u64> {
        let mut seats: Vec<_> = choose(candidates.to_vec()).iter().map(|v| v.seat.number).collect();
        seats.sort_unstable();
        seats
    }

    #[test]
    fn the_number_of_voters_follows_the_number_of_nodes() {
        for (count, voters) in [(1, 1), (2, 1), (3, 3), (4, 3), (5, 5), (40, 5)] {
            let places: Vec<_> = (0..count).map(|shard| (shard, 1)).collect();
            assert_eq!(chosen(&nodes(&places)), (0..voters).collect::<Vec<_>>());
        }
    }

    #[test]
    fn votes_spread_over_shards_then_hosts_then_replicas() {
        assert_eq!(chosen(&nodes(&[(0, 1), (1, 1), (2, 2), (3, 3)])), [0, 2, 3]);
        assert_eq!(chosen(&nodes(&[(0, 1), (0, 1), (0, 1), (1, 1), (2, 1)])), [1, 3, 4]);
        assert_eq!(chosen(&nodes(&[(0, 1), (0, 1)])), [0]);
        let three_pairs = nodes(&[(0, 1), (1, 1), (2, 1), (0, 1), (1, 1), (2, 1)]);
        assert_eq!(chosen(&three_pairs), [0, 1, 3, 4, 5]);
    }

    #[test]
    fn a_voter_that_is_gone_is_replaced_if_there_is_a_spare() {
        let mut four = nodes(&[(0, 1), (1, 1), (2, 1), (3, 1)]);
        (four[1].is_voter, four[2].is_voter, four[1].is_gone) = (true, true, true);
        assert_eq!(chosen(&four), [0, 2, 3]);
        assert_eq!(chosen(&four[..3]), [0, 1, 2]);
    }

    #[test]
    fn the_wanted_voters_stay_wanted_once_they_sit() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let places: Vec<_> = (0..rng.u8(1..12)).map(|_| (rng.u8(..5), rng.u8(..4))).collect();
            let mut candidates = nodes(&places);
            let wanted = chosen(&candidates);
            let leader = *rng.choice(&wanted).unwrap();
            for candidate in &mut candidates {
                candidate.is_voter = wanted.contains(&candidate.seat.number);
                candidate.is_leader = candidate.seat.number == leader;
            }
            assert_eq!(chosen(&candidates), wanted, "seed {seed}");
        }
    }
}
