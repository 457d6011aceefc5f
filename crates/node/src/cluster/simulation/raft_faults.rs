//! Where Raft's leader sits, how soon its loss is made good, and the loss of its majority.

use std::sync::atomic::Ordering::Relaxed;

use mortise_commands::cluster::{Failure, Request};
use tokio::time::{Instant, sleep, timeout};

use super::Simulation;
use super::scenarios::{millis, seeds};
use crate::cluster::wire::Question;

impl Simulation {
    /// Node `masters + n` replicates node `n`.
    async fn paired(masters: usize, seed: u64) -> Self {
        let sim = Self::formed(2 * masters, seed).await;
        for n in masters..2 * masters {
            let own = (n as u16..=n as u16).into();
            sim.control(n).submit(Request::RemoveSlots(own)).await.unwrap();
            let request = Request::Replicate { master: sim.id(n - masters), has_keys: false };
            sim.control(n).submit(request).await.unwrap();
        }
        sim.await_one_cluster(0..2 * masters).await;
        sim
    }
}

#[tokio::test(start_paused = true)]
async fn a_replica_leads_and_its_loss_with_a_master_delays_a_commit_little() {
    for seed in seeds(12) {
        let mut sim = Simulation::paired(3, seed).await;
        let leader = sim.leader();
        assert!(leader >= 3, "seed {seed}");
        sleep(millis(sim.rng.u64(..200))).await;
        let lost = [leader, (leader + 1) % 3];
        for n in lost {
            match seed % 3 {
                0 => sim.kill(n).await,
                _ => sim.machine(n).is_cut_off.store(true, Relaxed),
            }
        }
        let deadline = Instant::now() + millis(1200);
        sleep(millis(800)).await;
        let asker = sim.rng.choice((0..6).filter(|n| !lost.contains(n)).collect::<Vec<_>>());
        let session = sim.control(asker.unwrap()).session();
        let (seat, address) = (session.seat, session.settings.address());
        let change = mortise_slot_map::Change::SetAddress { seat, address };
        assert!(session.decide(Question::Propose(change), deadline).await.is_ok(), "seed {seed}");
        sim.shut_down().await;
    }
}

#[tokio::test(start_paused = true)]
async fn survivors_recover_and_the_lost_majority_returns_to_the_new_group() {
    for seed in seeds(8) {
        let count = 2 + seed as usize % 4;
        let mut sim = Simulation::formed(count, seed).await;
        let voters = sim.map(0).council().voters.clone();
        let mut lost: Vec<_> = (0..count).filter(|&n| voters.contains(&sim.id(n))).collect();
        sim.rng.shuffle(&mut lost);
        lost.truncate(voters.len() / 2 + 1);
        let founder = (0..count).find(|n| !lost.contains(n)).unwrap();
        let refused = sim.control(founder).submit(Request::Recover).await;
        assert_eq!(refused, Err(Failure::HasQuorum), "seed {seed}");

        let ids: Vec<_> = (0..count).map(|n| sim.id(n)).collect();
        for &n in &lost {
            sim.kill(n).await;
        }
        assert_eq!(sim.control(founder).submit(Request::Recover).await, Ok(()), "seed {seed}");
        for n in (0..count).filter(|n| !lost.contains(n)) {
            sim.wait_until("new map", || sim.map(n).founded_at() > 0).await;
            assert_eq!(sim.add_slot(n, 100 + n as u16).await, Ok(()), "seed {seed}");
        }
        for &n in &lost {
            sim.restart(n).await;
        }
        sim.await_one_cluster(0..count).await;
        for (n, id) in ids.into_iter().enumerate() {
            assert!(sim.id(n) == id && sim.routes(n).is_here(n as u16), "seed {seed}");
        }
        assert!(sim.routes(founder).is_here(100 + founder as u16), "seed {seed}");
        sim.shut_down().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_raft_disk_is_reported_and_a_change_of_cluster_is_not() {
    let sim = Simulation::lone(2, 0).await;
    let joined = async {
        sim.meet(1, 0).await.unwrap();
        sim.await_one_cluster(0..2).await;
    };
    tokio::select! {
        why = sim.control(0).failure() => panic!("{why}"),
        why = sim.control(1).failure() => panic!("{why}"),
        () = joined => {}
    }
    let leader = sim.leader();
    sim.machine(leader).disk.cut_power_after(0);
    assert!(sim.add_slot(leader, 100).await.is_err());
    assert!(timeout(millis(1000), sim.control(leader).failure()).await.is_ok());
    sim.shut_down().await;
}
