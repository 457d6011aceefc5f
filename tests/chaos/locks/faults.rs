//! Faults aimed at Raft, which the locks depend on.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;

use crate::faults::{FAULTS, Fault};
use crate::lab::{Harm, Lab};

/// From less than an election to more than a command's deadline and the longest lease.
const DURATION_MS: std::ops::Range<u64> = 300..4500;

#[derive(Clone, Copy, Debug)]
pub enum Target {
    Leader,
    /// The largest that Raft survives, with the leader in it.
    Minority,
    Majority,
    /// The leader's.
    Shard,
}

#[derive(Clone, Copy)]
pub enum LockFault {
    Aimed(Target, Harm),
    General(Fault),
}

/// One fault of every kind, with the aimed ones first, so that a short run has those.
pub fn deck(rng: &mut Rng) -> Vec<LockFault> {
    use Target::*;
    let aim = |target| Harm::ALL.map(|harm| LockFault::Aimed(target, harm));
    let mut aimed = [Leader, Minority, Majority, Shard].map(aim).concat();
    let mut general = FAULTS.map(LockFault::General).to_vec();
    rng.shuffle(&mut aimed);
    rng.shuffle(&mut general);
    [aimed, general].concat()
}

impl LockFault {
    /// Inflicts it on a healthy cluster, and takes its cause away. `meanwhile` runs in between if
    /// Raft has kept its quorum.
    pub fn inflict(self, lab: &mut Lab, rng: &mut Rng, now: Duration, meanwhile: impl FnOnce()) {
        let (target, harm) = match self {
            Self::General(fault) => return crate::faults::inflict(lab, fault, rng, now),
            Self::Aimed(target, harm) => (target, harm),
        };
        let victims = target.choose(lab, rng);
        let ports: Vec<_> = victims.iter().map(|&node| lab.nodes[node].port()).collect();
        println!("{now:6.2?} {target:?} {harm:?}: {ports:?}");
        lab.harm(harm, &victims, || {
            sleep(Duration::from_millis(rng.u64(DURATION_MS)));
            if !matches!(target, Target::Majority) {
                meanwhile();
            }
        });
    }
}

impl Target {
    fn choose(self, lab: &Lab, rng: &mut Rng) -> Vec<usize> {
        let leader = lab.raft_leader();
        let ids = lab.nodes[leader].info("cluster_raft_voters");
        let mut voters: Vec<_> =
            (0..lab.nodes.len()).filter(|&node| ids.contains(&lab.nodes[node].id())).collect();
        rng.shuffle(&mut voters);
        match self {
            Self::Leader => vec![leader],
            Self::Minority => {
                voters.sort_by_key(|&node| node != leader);
                voters[..voters.len() / 2].to_vec()
            }
            Self::Majority => voters[..=voters.len() / 2].to_vec(),
            Self::Shard => lab.members(leader % lab.shards).collect(),
        }
    }
}
