//! Scripted partitions, each with one right outcome.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use mortise_chaos::{Call, Verdict, check};

use crate::clients::{Clients, assert_linearizable};
use crate::lab::Lab;
use crate::support::*;

fn wait_for_writes(master: &Node) {
    let before = master.number("master_repl_offset");
    wait_until("the clients write", || master.number("master_repl_offset") > before + 2000);
}

/// Cuts a master off from all but its clients, for some time after it has been replaced.
fn history_of_a_deposed_master(acknowledgement: &str) -> Vec<Call> {
    let mut lab = Lab::start(1, 2, &["--replication-ack", acknowledgement]);
    let clients = Clients::start(&lab.nodes, 1, &mut Rng::with_seed(1));
    wait_for_writes(&lab.nodes[0]);
    lab.network.isolate(&[0]);
    wait_until("a replica takes over", || lab.nodes[1..].iter().any(Node::is_master));
    sleep(Duration::from_secs(1));
    lab.heal(&[]);
    lab.wait_until_in_sync();
    // Only later writes can show that earlier ones were lost.
    wait_for_writes(&lab.nodes[lab.master(0)]);
    let history = clients.finish();
    assert!(!lab.nodes[0].is_master());
    lab.assert_replicas_equal_masters();
    history
}

#[test]
fn a_master_that_is_cut_off_acknowledges_nothing_that_is_lost() {
    assert_linearizable(&history_of_a_deposed_master("sync"));
}

#[test]
fn the_checker_catches_the_writes_that_async_loses() {
    let mut history = history_of_a_deposed_master("async");
    // Without the reads, only lost writes are left to object to.
    history.retain(|call| call.request != mortise_chaos::Request::Get);
    let verdict = check(&history, PATIENCE);
    assert!(matches!(verdict, Verdict::Violated { .. }), "{verdict:?}");
}

#[test]
fn one_broken_link_causes_no_failover_and_no_flapping() {
    // Any change of an epoch fails this, so a busy machine must cause none.
    let mut lab = Lab::start(3, 1, &["--cluster-node-timeout", "4s"]);
    let clients = Clients::start(&lab.nodes, 3, &mut Rng::with_seed(1));
    let before = lab.shard_epochs();
    // A master loses its replica, and another master loses a node of another shard, one way.
    lab.network.separate(&[0], &[3]);
    lab.network.drop_packets(&[1], &[5]);
    let master = &lab.nodes[0];
    wait_until("the replica is dropped", || master.number("in_sync_replicas") == 0);
    let dropped = lab.shard_epochs();
    assert_eq!(dropped[1..], before[1..]);
    // Past the time after which a failed node would also lose its vote.
    sleep(Duration::from_secs(9));
    assert_eq!(lab.shard_epochs(), dropped);
    master.ok(&format!("SET {}probe 1", shard_tag(0, 3)));

    lab.heal(&[]);
    lab.wait_until_in_sync();
    assert_eq!([0, 1, 2].map(|shard| lab.master(shard)), [0, 1, 2]);
    assert_eq!(lab.nodes[0].number("sync_full"), 1);
    assert!(lab.nodes[0].number("sync_partial_ok") > 0);
    assert_linearizable(&clients.finish());
    lab.assert_replicas_equal_masters();
}
