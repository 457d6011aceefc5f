//! When snapshots are taken, and what the node reports of them.

use std::fs;

use super::{check, expect, fill, info, wait_for_info};
use crate::support::*;

#[test]
fn each_command_takes_a_snapshot() {
    let mut node = Node::start(&["--appendonly", "no", "--save", ""]);
    let commands = ["SAVE", "BGSAVE", "BGSAVE SCHEDULE", "BGREWRITEAOF"];
    for (earlier, command) in commands.into_iter().enumerate() {
        expect(&node, &format!("INCR n => {}", earlier + 1));
        assert_eq!(info(&node, "rdb_changes_since_last_save"), "1");
        node.run(command).text();
        wait_for_info(&node, "rdb_bgsave_in_progress", "0");
        assert_eq!(info(&node, "rdb_changes_since_last_save"), "0");
        assert_eq!(info(&node, "rdb_saves"), "1");
        expect(&node, &format!("LASTSAVE => {}", info(&node, "rdb_last_save_time")));
        node.restart();
    }
    expect(&node, "GET n => 4");
}

#[test]
fn a_scheduled_snapshot_holds_the_writes_before_its_request() {
    let mut node = Node::start(&["--appendonly", "no", "--save", ""]);
    fill(&node, 10_000);
    let mut client = node.connect();
    client.send_bytes(b"BGSAVE\r\nSET late 1\r\nBGSAVE SCHEDULE\r\n");
    (0..3).for_each(|_| drop(client.reply().text()));
    wait_for_info(&node, "rdb_bgsave_in_progress", "0");
    assert_eq!(info(&node, "rdb_saves"), "2");
    node.restart();
    expect(&node, "GET late => 1");
}

#[test]
fn the_schedule_waits_for_enough_changes() {
    let mut node = Node::start(&["--appendonly", "no", "--save", "1 3"]);
    expect(&node, "INCR n => 1\nINCR n => 2");
    let uptime = || node.run("INFO server").field("uptime_in_seconds").parse::<u64>().unwrap();
    wait_until("the time has come", || uptime() >= 2);
    assert_eq!(info(&node, "rdb_saves"), "0");
    expect(&node, "INCR n => 3");
    wait_for_info(&node, "rdb_saves", "1");
    node.restart();
    expect(&node, "GET n => 3");
}

#[test]
fn a_long_log_compacts_itself() {
    let mut node = Node::start(&["--save", "", "--auto-aof-rewrite-min-size", "1mb"]);
    let mut client = node.connect();
    (0..11).for_each(|_| drop(client.call(&["SET", "k", &"v".repeat(100_000)]).text()));
    wait_for_info(&node, "rdb_saves", "1");
    assert_eq!(info(&node, "aof_current_size"), info(&node, "aof_base_size"));
    node.kill();
    assert!(check(&node).success().contains("in 1 segment,"));
    assert!(!node.dir().join("log.00000001.aof").exists());
}

#[test]
fn a_node_that_cannot_save_says_so_and_keeps_its_only_copy() {
    let mut node = Node::start(&["--appendonly", "no"]);
    let obstacle = node.dir().join("dump.rdb.tmp");
    fs::create_dir(&obstacle).unwrap();
    expect(&node, "INCR n => 1");
    assert!(node.run("SAVE").error().contains("dump.rdb.tmp"));
    assert_eq!(info(&node, "rdb_last_bgsave_status"), "err");
    assert!(node.run("SHUTDOWN").error().starts_with("ERR Errors trying to SHUTDOWN"));
    expect(&node, "INCR n => 2");
    fs::remove_dir(&obstacle).unwrap();
    assert!(node.stop().success());
    node.restart();
    expect(&node, "GET n => 2");
}
