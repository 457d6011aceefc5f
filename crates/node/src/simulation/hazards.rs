//! Executions that would lose a write or show a stale one, each closed by a rule of the protocol.

use mortise_commands::{Journal, Role};
use mortise_persistence::Fsync;
use mortise_resp::Value;

use super::clients::Action;
use super::random::{for_many_seeds, show_log};
use super::setup::Plan;
use super::{FOREVER, Simulation};

/// Node 0 is the master. Raft keeps its majority without the shard's nodes.
pub const PAIR: Plan = Plan { shards: &[2], bystanders: 4, settings: &[], grain: 5 };
pub const TRIO: Plan = Plan { shards: &[3], ..PAIR };

/// Plays `script` under load, then heals the cluster and judges what the clients saw.
pub fn play(plan: Plan, script: impl Fn(&mut Simulation)) {
    for_many_seeds(3, |seed| {
        let mut sim = Simulation::new(seed, plan);
        let warm_up = sim.rng.u64(300..800);
        sim.run_for(warm_up);
        script(&mut sim);
        assert_eq!(sim.verdict(), Ok(()));
    });
}

impl Simulation {
    /// Returns how long it took.
    pub fn await_service(&mut self, node: usize) -> u64 {
        self.run_until("a node to serve", |sim| sim.is_serving(node))
    }

    pub fn await_no_replica_in_sync(&mut self) {
        self.run_until("the replica to be dropped", |sim| sim.shard(0).in_sync.is_empty());
    }

    pub fn full_syncs(&self, node: usize) -> u64 {
        self.parts(node).unwrap().server.replication.status().full_syncs
    }

    fn expect_no_service(&mut self, time: u64) {
        for _ in 0..time / self.grain {
            self.step();
            assert!((0..self.data_nodes).all(|node| !self.is_serving(node)));
        }
    }

    /// Until the master has acknowledged a write that a loss of its power could take.
    fn await_unsynced_write(&mut self) {
        self.run_until("an unsynced write", |sim| {
            let data = &sim.parts(0).unwrap().data;
            data.duty.load().gate.committed() > data.stream.log().synced()
        });
    }
}

#[test]
fn a_master_waits_for_a_replica_whose_admission_it_has_not_heard_of() {
    play(PAIR, |sim| {
        sim.kill(1, FOREVER);
        sim.await_no_replica_in_sync();
        sim.run_for(1500);
        sim.heal();
        sim.block(&sim.all_but(&[0, 1]), &[0], FOREVER);
        sim.run_until("the admission", |sim| !sim.shard(0).in_sync.is_empty());
        sim.isolate(&[0], FOREVER);
        sim.await_service(1);
        sim.run_for(300);
    });
}

#[test]
fn a_restarted_master_fences_an_admission_that_is_still_on_its_way() {
    play(PAIR, |sim| {
        sim.kill(1, FOREVER);
        sim.await_no_replica_in_sync();
        sim.run_for(1500);
        sim.heal();
        sim.block(&[0], &sim.all_but(&[0, 1]), FOREVER);
        sim.run_for(2000);
        sim.part(&[0], &[1], FOREVER);
        sim.kill(0, 0);
        sim.run_for(3000);
        assert!(!sim.is_serving(0));
    });
}

#[test]
fn a_restarted_master_shows_no_write_that_it_never_committed() {
    play(PAIR, |sim| {
        sim.stall_disk(1, FOREVER);
        sim.begin(0, 0, Action::Append);
        sim.run_for(50);
        sim.kill(0, 0);
        sim.await_service(0);
        sim.begin(0, 0, Action::Read);
        sim.run_for(50);
        sim.kill(0, FOREVER);
        sim.kill(1, 0);
        sim.stall_disk(1, 0);
        sim.await_service(1);
    });
}

#[test]
fn a_master_fsyncs_before_it_drops_its_last_replica() {
    play(PAIR, |sim| {
        sim.await_unsynced_write();
        sim.stall_disk(0, FOREVER);
        sim.kill(1, FOREVER);
        sim.run_for(2000);
        assert!(!sim.shard(0).in_sync.is_empty());
        sim.stall_disk(0, 0);
        sim.await_no_replica_in_sync();
        sim.cut_power(0, 0);
        sim.await_service(0);
    });
}

#[test]
fn a_master_fsyncs_before_an_operator_takes_its_last_replica_away() {
    type Command = fn(&Simulation) -> (usize, String);
    let commands: [Command; 3] = [
        |sim| (0, format!("CLUSTER FORGET {}", sim.nodes[1].id)),
        |sim| (1, format!("CLUSTER REPLICATE {}", sim.nodes[2].id)),
        |_| (1, "CLUSTER RESET".into()),
    ];
    for command in commands {
        play(PAIR, |sim| {
            sim.await_unsynced_write();
            sim.stall_disk(0, 300);
            let (node, command) = command(sim);
            sim.nodes[1].has_been_dismissed = true;
            sim.send(node, &[&command]);
            sim.await_no_replica_in_sync();
            let data = &sim.parts(0).unwrap().data;
            assert!(data.duty.load().gate.committed() <= data.stream.log().synced(), "{command}");
            sim.cut_power(0, 0);
        });
    }
}

#[test]
fn of_two_replicas_that_stand_at_one_epoch_only_one_is_promoted() {
    play(TRIO, |sim| {
        sim.isolate(&[0], FOREVER);
        let _replies = [1, 2].map(|node| sim.send(node, &["CLUSTER FAILOVER FORCE"]));
        sim.run_until("a promotion", |sim| sim.master(0) != 0);
        let winner = sim.master(0);
        sim.await_service(winner);
        sim.run_for(1000);
        assert_eq!(sim.master(0), winner);
    });
}

#[test]
fn every_start_as_master_takes_a_new_replication_id() {
    play(Plan { shards: &[1], ..PAIR }, |sim| {
        let status = |sim: &Simulation| sim.parts(0).unwrap().server.replication.status();
        let before = status(sim).id;
        sim.cut_power(0, 0);
        sim.await_service(0);
        assert_ne!(status(sim).id, before);
        assert_eq!(status(sim).previous_id.unwrap().0, before);
    });
}

#[test]
fn a_master_that_lost_power_neither_serves_nor_drops_its_absent_replica() {
    play(PAIR, |sim| {
        sim.await_unsynced_write();
        sim.kill(1, FOREVER);
        sim.cut_power(0, 0);
        sim.expect_no_service(3000);
        assert!(!sim.shard(0).in_sync.is_empty());
    });
}

#[test]
fn a_replica_that_lost_power_is_not_promoted() {
    play(PAIR, |sim| {
        sim.kill(0, FOREVER);
        sim.cut_power(1, 0);
        sim.expect_no_service(3000);
        assert_eq!(sim.master(0), 0);
    });
}

#[test]
fn when_all_lose_power_the_longest_log_wins_once_all_are_back() {
    play(TRIO, |sim| {
        sim.await_unsynced_write();
        sim.parts(2).unwrap().data.stream.log().sync().unwrap();
        (0..3).for_each(|node| sim.cut_power(node, if node == 2 { FOREVER } else { 0 }));
        sim.expect_no_service(3000);
    });
}

#[test]
fn an_empty_master_waits_even_for_a_replica_that_is_out_of_sync() {
    play(PAIR, |sim| {
        sim.workload.is_paused = true;
        sim.run_for(100);
        sim.kill(1, FOREVER);
        sim.await_no_replica_in_sync();
        sim.run_for(100);
        sim.wipe_data(0, 0);
        sim.workload.is_paused = false;
        sim.expect_no_service(3000);
    });
}

#[test]
fn a_promoted_replica_has_fsynced_what_it_acknowledged_while_it_stood() {
    play(PAIR, |sim| {
        sim.part(&[1], &sim.all_but(&[0, 1]), 700);
        sim.send(1, &["CLUSTER FAILOVER FORCE"]);
        sim.run_until("the promotion", |sim| sim.master(0) == 1);
        sim.kill(0, FOREVER);
        sim.cut_power(1, 0);
        sim.await_service(1);
    });
}

#[test]
fn a_replica_that_stood_in_vain_withdraws_and_stops_fsyncing() {
    play(PAIR, |sim| {
        let policy = |sim: &Simulation| sim.parts(1).unwrap().data.stream.log().fsync();
        let others = sim.all_but(&[0, 1]);
        others.iter().for_each(|&node| sim.kill(node, FOREVER));
        sim.run_for(2000);
        sim.send(1, &["CLUSTER FAILOVER FORCE"]);
        sim.run_for(8000);
        assert_eq!(policy(sim), Fsync::Always);
        sim.heal();
        sim.run_until("the withdrawal", |sim| policy(sim) == Fsync::EverySecond);
        assert_eq!(sim.master(0), 0);
    });
}

#[test]
fn a_write_that_the_promoted_replica_lacks_is_never_shown_and_is_cut_from_the_others() {
    play(TRIO, |sim| {
        sim.block(&[0], &[2], FOREVER);
        sim.begin(0, 0, Action::Append);
        sim.run_for(100);
        let end = |node| sim.parts(node).unwrap().data.stream.end();
        assert!(end(1) > end(2));
        sim.begin(1, 0, Action::ReadFromReplica);
        sim.step();
        sim.freeze(1, FOREVER);
        sim.kill(0, FOREVER);
        sim.await_service(2);
        assert!(sim.shard(0).in_sync.is_empty());
        sim.heal();
        sim.run_until("both to rejoin", Simulation::is_whole);
        // Only the old master had applied it.
        assert_eq!(sim.full_syncs(2), 1);
    });
}

#[test]
fn a_master_that_thaws_after_a_failover_answers_no_read() {
    play(PAIR, |sim| {
        sim.workload.is_paused = true;
        sim.run_for(100);
        sim.freeze(0, FOREVER);
        sim.await_service(1);
        sim.workload.is_paused = false;
        sim.begin(1, 0, Action::Append);
        sim.run_for(100);
        sim.begin(0, 0, Action::Read);
        sim.isolate(&[0], FOREVER);
        sim.freeze(0, 0);
        sim.run_for(300);
    });
}

#[test]
fn a_replica_waits_out_its_lease_even_if_it_has_restarted() {
    for restarts in [false, true] {
        play(PAIR, |sim| {
            sim.isolate(&[0], FOREVER);
            if restarts {
                sim.kill(1, 0);
                sim.run_until("a restart", |sim| matches!(sim.role(1), Some(Role::Replica { .. })));
            }
            sim.send(1, &["CLUSTER FAILOVER FORCE"]);
            sim.await_service(1);
            sim.run_for(400);
        });
    }
}

#[test]
fn neither_replay_nor_a_replica_expires_a_key_before_its_renewal() {
    play(PAIR, |sim| {
        assert_eq!(sim.ask(0, &["SET {key0}lock held PX 5000"]), Some(Value::ok()));
        sim.kill(1, FOREVER);
        assert_eq!(sim.ask(0, &["PEXPIRE {key0}lock 600000"]), Some(Value::Integer(1)));
        sim.kill(0, FOREVER);
        sim.run_for(6000);
        sim.heal();
        sim.run_until("both to be back", Simulation::is_whole);
        for node in 0..2 {
            assert_eq!(sim.ask(node, &["READONLY", "GET {key0}lock"]), Some(Value::bulk("held")));
        }
    });
}

#[test]
fn a_replica_may_crash_at_any_step_of_taking_a_full_copy() {
    let _log = show_log();
    for changes in 0..60 {
        let mut sim = Simulation::new(changes, PAIR);
        sim.run_for(100);
        sim.wipe_data(1, 0);
        sim.run_until("a full sync", |sim| sim.full_syncs(0) > 1);
        sim.data_disk(1).crash_after(changes);
        sim.run_for(500);
        assert_eq!(sim.verdict(), Ok(()), "after {changes} changes");
    }
}
