//! Values of every type survive restarts, and reach replicas.

use std::fs;

use super::{check, fill, wait_for_info};
use crate::support::*;

#[track_caller]
fn restart_and_compare(node: &mut Node) {
    let before = node.contents().unwrap();
    assert!(before.len() >= 36);
    node.kill();
    check(node).success();
    node.restart();
    expect_same_contents(&before, &node.contents().unwrap());
}

#[test]
fn every_type_comes_back_from_the_log_from_a_snapshot_and_from_both() {
    let mut node = Node::start(&["--auto-aof-rewrite-percentage", "0"]);
    node.write_every_type(0);
    restart_and_compare(&mut node);
    assert!(!fs::exists(node.dir().join("dump.rdb")).unwrap());
    node.ok("SAVE");
    restart_and_compare(&mut node);
    node.write_every_type(1);
    restart_and_compare(&mut node);
}

/// A push that both the snapshot and the log held would be applied twice.
#[test]
fn a_snapshot_does_not_see_what_changes_while_it_is_written() {
    let mut node = Node::start(&["--appendfsync", "no", "--auto-aof-rewrite-percentage", "0"]);
    fill(&node, 5000);
    node.write_every_type(0);
    let (mut client, huge) = (node.connect(), "h".repeat(1 << 20));
    (1..=18)
        .for_each(|length| assert_eq!(client.call(&["RPUSH", "huge", &huge]).integer(), length));
    let mut saves = 0;
    wait_until("a whole round of writes falls within a snapshot", || {
        assert_eq!(client.run("BGSAVE").text(), "Background saving started");
        let mut rounds = 0;
        while client.run("INFO persistence").field("rdb_bgsave_in_progress") == "1" {
            for key in ["huge", "list:many", "list:few"] {
                client.call(&["RPUSH", key, "late"]).integer();
            }
            client.run("ZINCRBY zset:many 1 late").text();
            client.run("HINCRBY hash:many late 1").integer();
            rounds += 1;
        }
        saves += 1;
        wait_for_info(&node, "rdb_saves", &saves.to_string());
        rounds > 1
    });
    restart_and_compare(&mut node);
}

#[test]
fn every_type_reaches_a_replica_by_full_and_by_partial_sync() {
    let [master, mut replica, witness] = master_replica_and_witness(&[]);
    let rejoin = |replica: &mut Node, round| {
        wait_until("the link is closed", || master.number("connected_slaves") == 0);
        master.write_every_type(round);
        replica.restart();
        wait_until_in_sync([&master, &*replica, &witness], 1);
        wait_until_equal(&master, replica);
        ["sync_full", "sync_partial_ok"].map(|name| master.number(name))
    };
    replica.lose_data();
    let [full, partial] = rejoin(&mut replica, 0);
    assert!(full >= 2);
    replica.kill();
    let [full_after, partial_after] = rejoin(&mut replica, 1);
    assert!(full_after == full && partial_after > partial);
}
