use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;
use mortise_commands::cluster::{Failure, Request};
use mortise_slot_map::Route;
use tokio::time::{sleep, timeout};

use super::Simulation;

const SOFT_RESET: Request = Request::Reset { keeps_id: true };

/// `usual` seeds, times `MORTISE_SEED_FACTOR` for a longer run.
pub fn seeds(usual: u64) -> Range<u64> {
    0..usual * std::env::var("MORTISE_SEED_FACTOR").map_or(1, |factor| factor.parse().unwrap())
}

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[tokio::test(start_paused = true)]
async fn lone_nodes_that_meet_in_any_pattern_form_one_cluster() {
    for seed in seeds(12) {
        let count = 3 + seed as usize % 6;
        let mut sim = Simulation::lone(count, seed).await;
        // A chain or a random tree, each edge in either direction, and a few more edges.
        let mut meetings: Vec<_> = (1..count + 2)
            .map(|n| {
                let other = if seed % 2 == 0 { n - 1 } else { sim.rng.usize(..n) };
                let mut pair = [n % count, other % count];
                sim.rng.shuffle(&mut pair);
                (pair, millis(sim.rng.u64(..400)))
            })
            .collect();
        sim.rng.shuffle(&mut meetings);
        join_all(meetings.iter().map(async |&([n, other], delay)| {
            sleep(delay).await;
            assert_eq!(sim.meet(n, other).await, Ok(()), "seed {seed}");
        }))
        .await;
        sim.await_one_cluster(0..count).await;
        assert_eq!(sim.map(0).assigned(), (0..=count as u16 - 1).into(), "seed {seed}");
        sim.shut_down().await;
    }
}

#[tokio::test(start_paused = true)]
async fn another_thread_never_sees_a_map_ahead_of_its_routes() {
    const LAST_SLOT: u16 = 30;
    let sim = Simulation::lone(1, 0).await;
    let session = sim.control(0).session();
    let reader = std::thread::spawn(move || {
        for slot in 1..=LAST_SLOT {
            while !session.map().assigned().contains(slot) {
                std::thread::yield_now();
            }
            assert!(session.settings.routes.load().is_here(slot));
        }
    });
    for slot in 1..=LAST_SLOT {
        sim.add_slot(0, slot).await.unwrap();
    }
    reader.join().unwrap();
    sim.shut_down().await;
}

#[tokio::test(start_paused = true)]
async fn a_join_survives_a_power_cut_at_each_write_on_either_side() {
    for seed in seeds(40) {
        let (writes, victim) = (seed as usize / 2 % 20, seed as usize % 2);
        let mut sim = Simulation::lone(2, seed).await;
        let ids = [sim.id(0), sim.id(1)];
        sim.machine(victim).disk.cut_power_after(writes);
        sim.meet(0, 1).await.unwrap();
        sleep(millis(1000)).await;
        sim.restart(victim).await;
        sleep(millis(3000)).await;
        // It has happened on both sides or on neither, with nothing left pending.
        assert_eq!(sim.map(0).is_lone(), sim.map(1).is_lone(), "seed {seed}");
        assert!(sim.routes(0).is_here(0) && sim.routes(1).is_here(1), "seed {seed}");
        sim.meet(1, 0).await.unwrap();
        sim.await_one_cluster(0..2).await;
        assert_eq!([sim.id(0), sim.id(1)], ids, "seed {seed}");
        sim.shut_down().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_reset_survives_a_power_cut_at_each_write() {
    for seed in seeds(40) {
        let (writes, count) = (seed as usize / 2 % 20, 2 + seed as usize % 2);
        let mut sim = Simulation::formed(count, seed).await;
        let (leaver, id) = (sim.leader(), sim.id(sim.leader()));
        sim.machine(leaver).disk.cut_power_after(writes);
        let was_done = sim.control(leaver).submit(SOFT_RESET).await.is_ok();
        sim.restart(leaver).await;
        if writes == 0 {
            assert!(!was_done && sim.routes(leaver).is_here(leaver as u16), "seed {seed}");
            sim.await_one_cluster(0..count).await;
        } else {
            assert!(!sim.routes(leaver).is_here(leaver as u16), "seed {seed}");
            sim.await_one_cluster([leaver]).await;
            sim.await_one_cluster((0..count).filter(|&n| n != leaver)).await;
            // It returns under its id, and with an empty log.
            sim.meet(leaver, (leaver + 1) % count).await.unwrap();
            sim.await_one_cluster(0..count).await;
            sim.add_slot(leaver, 100).await.unwrap();
        }
        assert_eq!(sim.id(leaver), id, "seed {seed}");
        sim.shut_down().await;
    }
}

#[tokio::test(start_paused = true)]
async fn every_node_can_be_reset_at_once() {
    for seed in seeds(8) {
        let count = 2 + seed as usize % 5;
        let sim = Simulation::formed(count, seed).await;
        let resets = join_all((0..count).map(|n| sim.control(n).submit(SOFT_RESET))).await;
        assert_eq!(resets, vec![Ok(()); count], "seed {seed}");
        sleep(millis(1000)).await;
        assert!((0..count).all(|n| sim.map(n).is_lone() && sim.map(n).assigned().is_empty()));
        sim.shut_down().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_slot_has_one_server_though_its_owner_is_cut_off_while_giving_it_up() {
    let mut taken_over = 0;
    for seed in seeds(16) {
        let mut sim = Simulation::formed(3, seed).await;
        let (owner, heir) = ((sim.leader() + 1) % 3, sim.leader());
        let (slot, cut_after) = (owner as u16, millis(seed % 16 * 4));
        let (released, ()) = tokio::join!(
            biased;
            sim.control(owner).submit(Request::RemoveSlots((slot..=slot).into())),
            async {
                // At the latest, between the commit and its answer.
                let commit = sim.control(heir).wait_until(|now| !now.map.assigned().contains(slot));
                timeout(cut_after, commit).await.ok();
                sim.machine(owner).is_cut_off.store(true, Relaxed);
            }
        );
        let is_taken = sim.add_slot(heir, slot).await.is_ok();
        taken_over += usize::from(is_taken && released == Err(Failure::Unconfirmed));
        assert!(!(is_taken && sim.routes(owner).is_here(slot)), "seed {seed}");
        sim.restart(owner).await;
        assert!(!(is_taken && sim.routes(owner).is_here(slot)), "seed {seed}");
        sim.await_one_cluster(0..3).await;
        let kept = released == Err(Failure::NoQuorum);
        assert_eq!(sim.routes(owner).is_here(slot), kept, "seed {seed}");
        sim.shut_down().await;
    }
    assert!(taken_over > 0, "no cut fell between the commit and its answer");
}

#[tokio::test(start_paused = true)]
async fn a_change_commits_soon_after_the_leader_and_another_node_fall_silent() {
    for seed in seeds(8) {
        let sim = Simulation::formed(6, seed).await;
        let leader = sim.leader();
        let (silent, asker) = ([leader, (leader + 1) % 6], (leader + 2 + seed as usize % 4) % 6);
        silent.iter().for_each(|&n| sim.machine(n).is_cut_off.store(true, Relaxed));
        let added = timeout(millis(1500), sim.add_slot(asker, 100)).await;
        assert_eq!(added, Ok(Ok(())), "seed {seed}");
        sim.wait_until("new voters", || {
            let voters = sim.map(asker).council().voters.clone();
            (0..6).filter(|n| !silent.contains(n)).all(|n| voters.contains(&sim.id(n)))
        })
        .await;
        sim.wait_until("verdict", || sim.routes(asker).route(leader as u16) == &Route::Down).await;
        silent.iter().for_each(|&n| sim.machine(n).is_cut_off.store(false, Relaxed));
        sim.await_one_cluster(0..6).await;
        sim.shut_down().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_cluster_comes_back_if_one_node_keeps_its_address() {
    for seed in seeds(6) {
        let count = 2 + seed as usize % 6;
        let mut sim = Simulation::formed(count, seed).await;
        join_all((0..count).map(|n| sim.kill(n))).await;
        for n in 0..count {
            sim.restart_on(n, if n == 0 { 1000 } else { 2000 + n as u16 }).await;
        }
        let is_moved = |n: usize| {
            sim.routes(0).route(n as u16) == &Route::Moved(format!("127.0.0.1:{}", 2000 + n).into())
        };
        sim.wait_until("new addresses", || (1..count).all(is_moved)).await;
        sim.await_one_cluster(0..count).await;
        sim.shut_down().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_forgotten_while_it_was_down_leaves_when_it_returns() {
    let mut sim = Simulation::formed(4, 0).await;
    let absent = sim.leader();
    let others: Vec<_> = (0..4).filter(|&n| n != absent).collect();
    sim.kill(absent).await;
    for &n in &others {
        sim.control(n).submit(Request::Forget(sim.id(absent))).await.unwrap();
    }
    sim.restart(absent).await;
    sim.await_one_cluster([absent]).await;
    assert_eq!(sim.routes(absent).route(absent as u16), &Route::Unassigned);
    sim.await_one_cluster(others).await;
}
