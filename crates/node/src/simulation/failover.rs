//! Shards that must go on serving, or serve again soon.

use mortise_commands::Role;
use mortise_commands::cluster::ClusterControl;
use mortise_persistence::Fsync;
use mortise_resp::Value;

use super::hazards::{PAIR, TRIO, play};
use super::setup::Plan;
use super::{FOREVER, Simulation};

/// Three masters with a replica each, as the shipped cluster has.
const SIX: Plan = Plan { shards: &[2, 2, 2], bystanders: 0, ..PAIR };

impl Simulation {
    pub fn raft_leader(&self) -> usize {
        self.number_of(self.map.council().leader)
    }

    /// Returns how long it took.
    fn write_to(&mut self, node: usize) -> u64 {
        let start = self.now;
        assert_eq!(self.ask(node, &["SET {key0}probe 1"]), Some(Value::ok()));
        self.now - start
    }
}

#[test]
fn a_planned_failover_and_a_sigterm_show_clients_only_redirects() {
    play(PAIR, |sim| {
        sim.workload.failures = 0;
        assert_eq!(sim.ask(1, &["CLUSTER FAILOVER"]), Some(Value::ok()));
        assert!(sim.await_service(1) < 300);
        sim.run_until("the old master to follow", Simulation::is_whole);
        assert_eq!(sim.full_syncs(1), 0);
        sim.terminate(1);
        assert!(sim.await_service(0) < 300);
        sim.run_for(100);
        assert_eq!(sim.workload.failures, 0);
    });
}

#[test]
fn a_master_resumes_if_its_heir_never_takes_over() {
    play(PAIR, |sim| {
        sim.send(1, &["CLUSTER FAILOVER"]);
        sim.run_until("the master to stop", |sim| !sim.is_serving(0));
        sim.kill(1, FOREVER);
        sim.await_service(0);
    });
}

#[test]
fn a_shard_that_is_stopped_all_at_once_stops_soon() {
    play(PAIR, |sim| {
        [0, 1].into_iter().for_each(|node| sim.terminate(node));
        let replica = sim.run_until("the replica to stop", |sim| sim.role(1).is_none());
        sim.kill(1, FOREVER);
        assert!(replica + sim.run_until("the master to stop", |sim| sim.role(0).is_none()) < 500);
    });
}

#[test]
fn wait_works_on_a_master_that_is_not_serving_yet() {
    play(PAIR, |sim| {
        sim.workload.is_paused = true;
        sim.run_for(100);
        sim.workload.is_paused = false;
        sim.kill(1, FOREVER);
        sim.kill(0, 0);
        sim.run_until("the load", |sim| {
            sim.parts(0).is_some_and(|it| it.data.try_storage().is_some())
        });
        assert_eq!(sim.ask(0, &["WAIT 0 0"]), Some(Value::Integer(0)));
        assert!(!sim.is_serving(0));
        sim.heal();
        assert_eq!(sim.ask(0, &["WAIT 1 0"]), Some(Value::Integer(1)));
    });
}

#[test]
fn waitaof_counts_a_log_that_was_just_switched_on_only_once_it_would_be_replayed() {
    play(Plan { shards: &[1], settings: &[("appendonly", "no")], ..PAIR }, |sim| {
        assert_eq!(sim.ask(0, &["CONFIG SET appendonly yes"]), Some(Value::ok()));
        let counts = sim.ask(0, &["SET {key0}kept 1", "WAITAOF 1 0 0"]);
        assert_eq!(counts, Some(Value::Array(vec![Value::Integer(1), Value::Integer(0)])));
        sim.cut_power(0, 0);
        sim.await_service(0);
        assert_eq!(sim.ask(0, &["GET {key0}kept"]), Some(Value::bulk("1")));
    });
}

#[test]
fn a_master_and_the_raft_leader_can_fail_together() {
    play(SIX, |sim| {
        let leader = sim.raft_leader();
        let shard = (sim.nodes[leader].shard + 1) % 3;
        let master = sim.master(shard);
        [leader, master].into_iter().for_each(|node| sim.freeze(node, FOREVER));
        assert!(sim.await_service(master + 1) < 2000);
    });
}

#[test]
fn two_masters_can_fail_together() {
    play(SIX, |sim| {
        [0, 2].into_iter().for_each(|node| sim.kill(node, FOREVER));
        assert!(sim.await_service(1) + sim.await_service(3) < 2000);
    });
}

#[test]
fn losing_a_replica_stalls_writes_briefly() {
    play(TRIO, |sim| {
        sim.stall_disk(1, FOREVER);
        assert!(sim.write_to(0) < 1500);
        sim.freeze(2, FOREVER);
        assert!(sim.write_to(0) < 1500);
    });
}

#[test]
fn a_master_whose_disk_hangs_is_replaced_but_not_at_once() {
    play(PAIR, |sim| {
        sim.stall_disk(0, FOREVER);
        sim.send(0, &["SET {key0}probe 1"]);
        sim.run_for(9000);
        assert_eq!(sim.master(0), 0);
        assert!(sim.await_service(1) < 3000);
        sim.stall_disk(0, 0);
    });
}

#[test]
fn a_master_that_writes_but_never_fsyncs_is_replaced() {
    play(PAIR, |sim| {
        // Or a full segment would be fsynced.
        sim.workload.is_paused = true;
        sim.run_for(1500);
        sim.stall_periodic_fsync(0, 13_000);
        assert!(sim.write_to(0) < 100);
        assert!((9000..12_000).contains(&sim.await_service(1)));
        sim.workload.is_paused = false;
    });
}

#[test]
fn a_master_whose_disk_hangs_goes_on_serving_if_no_replica_could_do_better() {
    type Hindrance = fn(&mut Simulation);
    let hindrances: [(Plan, Hindrance); 4] = [
        (PAIR, |sim| sim.stall_disk(1, FOREVER)),
        (PAIR, |sim| sim.all_but(&[0, 1]).into_iter().for_each(|node| sim.kill(node, FOREVER))),
        // Time for which all are frozen is no evidence.
        (PAIR, |sim| (0..sim.nodes.len()).for_each(|node| sim.freeze(node, 8000))),
        // The master is the only voter.
        (Plan { bystanders: 0, ..PAIR }, |_| {}),
    ];
    for (plan, hinder) in hindrances {
        play(plan, |sim| {
            let term = |sim: &Simulation| sim.parts(0).unwrap().server.replication.status().id;
            let before = term(sim);
            sim.stall_disk(0, FOREVER);
            sim.run_for(200);
            hinder(sim);
            sim.run_for(14_000);
            assert_eq!(sim.role(0), Some(Role::Master));
            sim.heal();
            sim.run_for(2000);
            assert_eq!((sim.master(0), term(sim)), (0, before));
        });
    }
}

#[test]
fn a_master_that_has_made_way_resumes_if_its_disk_does_first() {
    play(PAIR, |sim| {
        sim.stall_disk(0, FOREVER);
        sim.run_until("the master to make way", |sim| sim.role(0) == Some(Role::Changing));
        sim.kill(1, FOREVER);
        sim.stall_disk(0, 0);
        sim.await_service(0);
    });
}

#[test]
fn a_master_that_waits_for_a_replica_without_a_raft_quorum_is_not_replaced() {
    for fail in [Simulation::freeze, Simulation::stall_disk] {
        play(TRIO, |sim| {
            let policy = |sim: &Simulation| sim.parts(1).unwrap().data.stream.log().fsync();
            sim.all_but(&[0, 1, 2]).into_iter().for_each(|node| sim.kill(node, FOREVER));
            fail(sim, 2, 13_000);
            let end = sim.now + 15_000;
            sim.run_until("the other replica to be back", |sim| {
                assert_eq!(policy(sim), Fsync::EverySecond, "a replica stands for master");
                sim.now >= end
            });
            sim.heal();
            sim.run_for(2000);
            assert_eq!(sim.master(0), 0);
        });
    }
}

#[test]
fn a_broken_link_within_a_shard_changes_it_once() {
    play(PAIR, |sim| {
        sim.part(&[0], &[1], FOREVER);
        sim.await_no_replica_in_sync();
        let shard = sim.shard(0).clone();
        sim.run_for(5000);
        assert_eq!((sim.master(0), sim.shard(0)), (0, &shard));
        sim.write_to(0);
    });
}

#[test]
fn a_master_drops_a_replica_that_leads_raft_across_a_broken_link() {
    play(SIX, |sim| {
        sim.run_until("a replica to lead", |sim| !sim.is_serving(sim.raft_leader()));
        let leader = sim.raft_leader();
        let shard = sim.nodes[leader].shard;
        let master = sim.master(shard);
        sim.part(&[master], &[leader], FOREVER);
        let took = sim.run_until("the drop", |sim| sim.shard(shard).in_sync.is_empty());
        assert!(took < 1500, "{took} ms");
        assert_eq!(sim.master(shard), master);
    });
}

#[test]
fn a_healthy_shard_serves_while_raft_has_no_quorum() {
    play(PAIR, |sim| {
        sim.all_but(&[0, 1]).into_iter().for_each(|node| sim.kill(node, FOREVER));
        sim.run_for(3000);
        assert!(sim.write_to(0) < 100);
    });
}

#[test]
fn a_replica_resumes_from_the_ring_and_is_copied_once_it_has_left_it() {
    play(Plan { settings: &[("repl-backlog-size", "16kb")], ..PAIR }, |sim| {
        let large = format!("SET {{key0}}large {}", "x".repeat(100_000));
        for (writes, copies) in [(&["SET {key0}small x"][..], 0), (&[large.as_str(); 4], 1)] {
            let before = sim.full_syncs(0);
            sim.kill(1, FOREVER);
            sim.await_no_replica_in_sync();
            writes.iter().for_each(|write| assert_eq!(sim.ask(0, &[write]), Some(Value::ok())));
            sim.heal();
            sim.run_until("the replica to rejoin", Simulation::is_whole);
            assert_eq!(sim.full_syncs(0) - before, copies);
        }
    });
}

#[test]
fn a_dead_voter_is_replaced() {
    play(PAIR, |sim| {
        let (dead, voters) = (sim.raft_leader(), sim.map.council().voters.len());
        sim.kill(dead, FOREVER);
        sim.run_until("a new voter", |sim| {
            let witness = sim.nodes[usize::from(dead == 0)].process.as_ref().unwrap();
            let map = witness.cluster.map().topology;
            let now = &map.council().voters;
            now.len() == voters && !now.contains(&sim.nodes[dead].id)
        });
    });
}
