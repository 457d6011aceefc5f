//! Locks under faults.

mod contender;
mod referee;

use std::sync::atomic::Ordering::Relaxed;

use mortise_resp::Value;

use self::contender::Contender;
use self::referee::{Foul, Referee};
use super::network::Weather;
use super::random::{for_many_seeds, number_from};
use super::setup::{MOST_DRIFT, Plan};
use super::{FOREVER, Millis, Simulation};

/// The thousandths of a lease that a holder can count on when the leader's clock runs fast.
const TRUST: u64 = 1000 - MOST_DRIFT - 10;

/// The owners in a list that `LOCK.INFO` gives.
fn owners(list: &Value) -> Vec<String> {
    let owner = |entry: &Value| match entry {
        Value::Array(fields) if let Value::Bulk(owner) = &fields[1] => {
            String::from_utf8_lossy(owner).into()
        }
        _ => panic!("{entry:?} has no owner"),
    };
    let Value::Array(entries) = list else { panic!("{list:?} is no list") };
    entries.iter().map(owner).collect()
}

impl Simulation {
    fn for_locks(seed: u64, shards: &[usize]) -> Self {
        let mut sim = Self::new(seed, Plan { shards, bystanders: 0, settings: &[], grain: 5 });
        sim.workload.is_paused = true;
        sim
    }

    fn strike_locks(&mut self) {
        let (leader, any) = (self.raft_leader(), self.rng.usize(..self.nodes.len()));
        let victims: Vec<_> = match self.rng.u8(..8) {
            0..3 => vec![leader],
            3 => vec![any],
            4 => vec![leader, any],
            5 | 6 => self.shards[self.nodes[any].shard].clone().collect(),
            _ => self.all_but(&[]),
        };
        let most = [300, 1500, 4000][self.rng.usize(..3)];
        let (fault, time, others) =
            (self.rng.u8(..9), self.rng.u64(..most), self.all_but(&victims));
        tracing::info!(at = self.now, fault, ?victims, time, "striking");
        match fault {
            0 | 1 => victims.iter().for_each(|&node| self.kill(node, time)),
            2 | 3 => victims.iter().for_each(|&node| self.freeze(node, time)),
            4 => self.isolate(&victims, time),
            5 => self.block(&others, &victims, time),
            6 => self.block(&victims, &others, time),
            7 => self.part(&[leader], &[any], 2 * time),
            _ => self.network.lock().resetting_until[victims[0]] = self.now + time / 4,
        }
        let jump = self.rng.i64(-86_400_000..86_400_000);
        self.nodes[leader].hardware.wall_clock_error.store(jump, Relaxed);
    }

    fn token(&mut self, node: usize, command: &str) -> i64 {
        match self.ask(node, &[command]) {
            Some(Value::Integer(token)) => token,
            reply => panic!("{command} gave {reply:?}"),
        }
    }

    fn error(&mut self, node: usize, command: &str) -> String {
        match self.ask(node, &[command]) {
            Some(Value::Error(error)) => error,
            reply => panic!("{command} gave {reply:?}"),
        }
    }

    /// The holders and the waiters.
    fn lock_info(&mut self, node: usize, name: &str) -> [Vec<String>; 2] {
        match self.ask(node, &[&format!("LOCK.INFO {name}")]) {
            Some(Value::Array(info)) => [5, 7].map(|at| owners(&info[at])),
            reply => panic!("LOCK.INFO gave {reply:?}"),
        }
    }
}

fn contend(seed: u64, trust: u64) -> Referee {
    let shards: [&[usize]; 4] = [&[1, 1, 1], &[3], &[2, 1, 1], &[2, 2, 2]];
    let (mut sim, mut referee) =
        (Simulation::for_locks(seed, shards[seed as usize % 4]), Referee::default());
    sim.network.lock().weather = Weather {
        most_delay: [0, 0, 15][sim.rng.usize(..3)],
        losses_per_thousand: [0, 0, 5][sim.rng.usize(..3)],
    };
    let mut clients: Vec<_> = (0..6).map(|_| Contender::new(&mut sim, trust)).collect();
    let mut run_for = |sim: &mut Simulation, referee: &mut Referee, time: Millis| {
        for _ in 0..time / sim.grain {
            sim.step();
            clients.iter_mut().for_each(|client| client.advance(sim, referee));
        }
    };
    for _ in 0..6 {
        let pause = sim.rng.u64(..2500);
        run_for(&mut sim, &mut referee, pause);
        sim.strike_locks();
    }
    run_for(&mut sim, &mut referee, 1000);
    sim.heal();
    let (healed_at, before) = (sim.now, referee.tenures.len());
    while referee.tenures.len() < before + 10 {
        assert!(sim.now < healed_at + 20_000, "locks are not granted after the faults");
        run_for(&mut sim, &mut referee, 100);
    }
    referee
}

#[test]
fn any_mix_of_faults_keeps_locks_exclusive_and_tokens_rising() {
    let (mut grants, mut fenced_off) = (0, 0);
    for_many_seeds(24, |seed| {
        let referee = contend(seed, TRUST);
        assert_eq!(referee.judge(), Ok(()), "seed {seed}");
        grants += referee.tenures.len();
        fenced_off += referee.counters.values().map(|counter| counter.refusals).sum::<u64>();
    });
    let is_replay = number_from("SIMULATION_SEED").is_some();
    assert!(fenced_off > 0 || is_replay, "no holder stalled past its lease");
    println!("{grants} grants, {fenced_off} late writes fenced off");
}

#[test]
fn a_holder_that_counts_on_more_than_its_lease_is_caught() {
    assert!((0..10).any(|seed| contend(seed, 1500).judge() == Err(Foul::EndedEarly)));
}

#[test]
fn a_dead_holders_lock_is_freed_under_repeated_elections_and_not_early() {
    const TTL: Millis = 4000;
    for (seed, kills) in [(0, true), (1, true), (2, false), (3, false)] {
        let mut sim = Simulation::for_locks(seed, &[1, 1, 1]);
        let (asked_at, token) = (sim.now, sim.token(0, &format!("LOCK.ACQUIRE job dead {TTL}")));
        let mut strikes = 0;
        let next = loop {
            let (leader, epoch) = (sim.raft_leader(), sim.map.epoch());
            if kills {
                sim.kill(leader, 300)
            } else {
                sim.isolate(&[leader], 900)
            }
            sim.run_until("a leader", |sim| sim.map.epoch() > epoch || sim.now % 2000 == 0);
            strikes += 1;
            let ask = ["LOCK.ACQUIRE job heir 600000"];
            if let Some(Value::Integer(next)) = sim.ask(sim.raft_leader(), &ask) {
                break next;
            }
            assert!(sim.now < asked_at + 4 * TTL, "the lock is still held");
        };
        assert!(next > token && strikes >= 3, "{strikes} strikes");
        assert!(sim.now >= asked_at + TTL * TRUST / 1000);
    }
}

#[test]
fn a_request_that_an_election_interrupts_runs_once() {
    for delay in (0..8).map(|turns| turns * 5) {
        let mut sim = Simulation::for_locks(delay, &[1, 1, 1]);
        let (leader, node) = (sim.raft_leader(), (sim.raft_leader() + 1) % 3);
        let token = sim.token(node, "LOCK.ACQUIRE job ann 600000");
        let mut reply = sim.send(node, &[&format!("LOCK.RELEASE job ann {token}")]);
        sim.run_for(delay);
        sim.kill(leader, FOREVER);
        sim.run_until("the reply", |_| !reply.is_empty());
        assert_eq!(reply.try_recv(), Ok(Value::Integer(1)));
    }
}

#[test]
fn without_a_quorum_errors_tell_not_done_from_unknown_in_time() {
    let mut sim = Simulation::for_locks(0, &[1, 1, 1]);
    let leader = sim.raft_leader();
    let token = sim.token(leader, "LOCK.ACQUIRE job ann 600000");
    let cut_at = sim.now;
    sim.isolate(&[leader], FOREVER);
    assert!(sim.error(leader, "LOCK.ACQUIRE job bob 600000 WAIT 600000").starts_with("UNKNOWN"));
    assert!(sim.error(leader, "LOCK.ACQUIRE other cat 600000").starts_with("CLUSTERDOWN"));
    assert!(sim.error(leader, "LOCK.INFO job").starts_with("CLUSTERDOWN"));
    assert!(sim.now < cut_at + 3 * 3300);
    sim.heal();
    assert_eq!(sim.token(leader, &format!("LOCK.RELEASE job ann {token}")), 1);
    assert!(["job", "other"].iter().all(|name| sim.lock_info(leader, name).concat().is_empty()));
}

#[test]
fn a_waiter_that_is_cut_off_is_told_and_not_granted() {
    for offset in [0, 1] {
        let mut sim = Simulation::for_locks(0, &[1, 1, 1]);
        let node = (sim.raft_leader() + offset) % 3;
        let token = sim.token(node, "LOCK.ACQUIRE job ann 600000");
        let mut reply = sim.send(node, &["LOCK.ACQUIRE job bob 600000 WAIT 600000"]);
        sim.run_for(200);
        sim.isolate(&[node], FOREVER);
        assert!(sim.run_until("the reply", |_| !reply.is_empty()) < 3300);
        assert!(matches!(reply.try_recv(), Ok(Value::Error(it)) if it.starts_with("UNKNOWN")));
        sim.heal();
        assert_eq!(sim.token(node, &format!("LOCK.RELEASE job ann {token}")), 1);
        assert!(sim.lock_info(node, "job").concat().is_empty());
    }
}

#[test]
fn locks_are_relayed_around_broken_links_to_the_leader() {
    // Among five nodes, the first relay that is tried may be cut off from the leader too.
    for (seed, nodes) in (0..8).zip([3, 5].into_iter().cycle()) {
        let mut sim = Simulation::for_locks(seed, &vec![1; nodes]);
        let leader = sim.raft_leader();
        let cut_off = &sim.all_but(&[leader])[..nodes / 2];
        let token = sim.token(leader, "LOCK.ACQUIRE job ann 600000");
        let mut waiter = sim.send(cut_off[0], &["LOCK.ACQUIRE job bob 600000 WAIT 600000"]);
        sim.run_for(200);
        sim.part(&[leader], cut_off, FOREVER);
        assert_eq!(sim.token(cut_off[0], "LOCK.ACQUIRE other cat 600000"), token + 1);
        sim.run_for(5000);
        assert_eq!(sim.lock_info(cut_off[0], "job"), [["ann"], ["bob"]]);
        assert_eq!(sim.token(cut_off[0], &format!("LOCK.RELEASE job ann {token}")), 1);
        sim.run_until("the grant", |_| !waiter.is_empty());
        assert_eq!(waiter.try_recv(), Ok(Value::Integer(token + 2)));
        assert_eq!(sim.raft_leader(), leader);
    }
}

#[test]
fn a_waiter_on_a_frozen_node_is_passed_over_and_queues_again() {
    let mut sim = Simulation::for_locks(0, &[1, 1, 1]);
    let [leader, frozen, other] = [0, 1, 2].map(|n| (sim.raft_leader() + n) % 3);
    let token = sim.token(leader, "LOCK.ACQUIRE job ann 600000");
    let mut replies = [(frozen, "bob"), (other, "cat")].map(|(node, owner)| {
        let reply = sim.send(node, &[&format!("LOCK.ACQUIRE job {owner} 600000 WAIT 600000")]);
        sim.run_for(200);
        reply
    });
    sim.run_for(5000);
    assert_eq!(sim.lock_info(leader, "job")[1], ["bob", "cat"]);
    sim.freeze(frozen, 3000);
    sim.run_for(2500);
    sim.token(leader, &format!("LOCK.BREAK job {token}"));
    sim.run_for(1500);
    assert_eq!(sim.lock_info(leader, "job"), [["cat"], ["bob"]]);
    sim.token(leader, &format!("LOCK.BREAK job {}", token + 1));
    sim.run_for(50);
    let tokens = [token + 2, token + 1].map(|token| Ok(Value::Integer(token)));
    assert_eq!(replies.each_mut().map(|reply| reply.try_recv()), tokens);
}

#[test]
fn after_a_recovery_on_a_slow_clock_tokens_still_rise() {
    let mut sim = Simulation::for_locks(0, &[1, 1, 1]);
    let token = sim.token(0, "LOCK.ACQUIRE job ann 600000");
    sim.run_for(100);
    [1, 2].into_iter().for_each(|node| sim.kill(node, FOREVER));
    sim.nodes[0].hardware.wall_clock_error.store(-86_400_000, Relaxed);
    assert_eq!(sim.ask(0, &["CLUSTER RECOVER"]), Some(Value::ok()));
    sim.grain = 1000;
    sim.run_for(300_000);
    sim.kill(0, 0);
    sim.run_for(260_000);
    assert!(sim.error(0, "LOCK.ACQUIRE job bob 1").contains("after a recovery"));
    sim.run_for(80_000);
    assert!(sim.token(0, "LOCK.ACQUIRE job bob 1") > token);
}
