//! What a start brings back, under each setting.

use std::fs::File;

use mortise_persistence::rdb;
use mortise_store::Entry;

use super::{check, expect, info, wait_for_info};
use crate::support::*;

fn now_ms(node: &Node) -> i64 {
    node.run("INFO server").field("server_time_usec").parse::<i64>().unwrap() / 1000
}

#[test]
fn a_key_renewed_in_time_outlives_its_first_expiry() {
    let mut node = Node::start(&[]);
    let mut lifetime_ms = 100;
    // On a slow machine the keys may lapse before they are renewed.
    let first_expiry = wait_for("a renewal in time", || {
        lifetime_ms *= 2;
        let expiry = now_ms(&node) + lifetime_ms;
        let set = |key| node.run(&format!("SET {key} 1 PXAT {expiry}"));
        assert_eq!([set("saved"), node.run("SAVE")], [Value::ok(), Value::ok()]);
        assert_eq!([set("logged"), set("lapses")], [Value::ok(), Value::ok()]);
        let renewals = ["INCR logged", "PEXPIREAT logged 9000000000000", "PERSIST saved"];
        (renewals.map(|line| node.run(line).integer()) == [2, 1, 1]).then_some(expiry)
    });
    node.kill();
    let clock = Node::start(&[]);
    wait_until("the first expiry has passed", || now_ms(&clock) > first_expiry);
    node.restart();
    expect(
        &node,
        "GET saved => 1
         GET logged => 2
         PEXPIRETIME logged => 9000000000000
         GET lapses => nil",
    );
}

#[test]
fn a_clean_stop_saves_and_closes_the_log() {
    let mut node = Node::start(&[]);
    let first_run = node.run("INFO server").field("run_id");
    expect(&node, "SET k v => OK");
    check(&node).fails_with(&["is in use"]);
    assert!(node.stop().success());
    let report = check(&node).success();
    assert!(report.contains("snapshot: 1 keys") && report.contains(", closed cleanly"), "{report}");
    node.restart();
    expect(&node, "GET k => v");
    let second_run = node.run("INFO server").field("run_id");
    assert!(first_run.len() == 40 && first_run != second_run, "{first_run} {second_run}");
}

#[test]
fn without_a_log_only_snapshots_are_kept() {
    let mut node = Node::start(&["--appendonly", "no"]);
    expect(&node, "SET saved 1 => OK\nSAVE => OK\nSET unsaved 1 => OK");
    node.restart();
    expect(&node, "GET saved => 1\nGET unsaved => nil\nSET at-stop 1 => OK");
    assert!(node.stop().success());
    assert!(check(&node).success().contains("log: none"));
    node.restart();
    expect(&node, "GET at-stop => 1\nSET given-up 1 => OK");
    assert!(node.connect().try_call(&["SHUTDOWN", "NOSAVE"]).is_err());
    assert!(node.process.wait().success());
    node.restart();
    expect(&node, "GET given-up => nil\nDBSIZE => 2");
}

#[test]
fn the_log_is_switched_on_and_off_at_run_time() {
    let mut node = Node::start(&["--appendonly", "no", "--save", ""]);
    expect(&node, "INCR n => 1\nCONFIG SET appendonly yes => OK\nINCR n => 2");
    wait_until("the log has its snapshot", || {
        let fields = node.run("INFO persistence");
        fields.field("aof_rewrite_scheduled") == "0"
            && fields.field("aof_rewrite_in_progress") == "0"
    });
    expect(&node, "INCR n => 3");
    assert_eq!(info(&node, "aof_enabled"), "1");
    // The log of an earlier run is replayed, whatever the setting.
    node.restart();
    expect(&node, "GET n => 3");

    node.restart_with(&["--save", ""]);
    expect(&node, "INCR n => 4\nCONFIG SET appendonly no => OK\nINCR n => 5");
    node.restart();
    expect(&node, "GET n => 4\nCONFIG SET appendonly no => OK\nINCR n => 5");
    expect(&node, "CONFIG SET appendonly yes => OK\nINCR n => 6");
    // A stop finishes the snapshot that the new log needs.
    assert!(node.stop().success());
    node.restart();
    expect(&node, "GET n => 6");
}

/// Its keys are the numbers below `count`.
fn put_snapshot(node: &Node, header: &rdb::Header, count: usize) {
    let mut entries = Vec::new();
    for key in (0..count).map(|number| number.to_string()) {
        rdb::encode_entry(&mut entries, &Entry::string(key.as_bytes(), b"v", None));
    }
    let file = File::create(node.dir().join("dump.rdb")).unwrap();
    let mut snapshot = rdb::Writer::new(file, header).unwrap();
    snapshot.write(&entries).unwrap();
    snapshot.finish().unwrap();
}

#[test]
fn a_wrong_hint_about_large_slots_does_no_harm() {
    let mut node = Node::start(&["--appendonly", "no"]);
    // The key "0" is in slot 13907.
    for hint in ["13907:1500 13907:0", "13907:1000000000000000", "16384:1", "1:-1", ":"] {
        node.kill();
        put_snapshot(&node, &rdb::Header::default().with("mortise-large-slots", hint), 1000);
        node.restart();
        expect(&node, "CLUSTER KEYSLOT 0 => 13907\nGET 0 => v\nDBSIZE => 1000");
    }
}

#[test]
fn a_loading_node_says_so() {
    const KEYS: usize = 200_000;
    let mut node = Node::start(&["--appendonly", "no"]);
    node.kill();
    put_snapshot(&node, &rdb::Header::default(), KEYS);

    let replies = wait_for("a look before the load ends", || {
        node.kill();
        node.process = Process::spawn(&mut node.command());
        let mut client = wait_for("a connection", || Connection::open(node.address()).ok());
        let replies = ["GET 0", "SET k v", "SAVE"].map(|line| client.run(line));
        (client.run("INFO persistence").field("loading") == "1").then_some(replies)
    });
    assert!(replies.iter().all(|reply| reply.error().starts_with("LOADING ")), "{replies:?}");
    wait_for_info(&node, "loading", "0");
    expect(&node, &format!("GET 0 => v\nDBSIZE => {KEYS}"));
}
