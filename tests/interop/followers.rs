//! Real servers follow a node with `REPLICAOF`, and their tools fetch its snapshots.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use tempfile::TempDir;

use crate::peers::{PEERS, Peer};
use crate::support::*;

/// A follower stops at the first command of its master that fails.
const STRICT: [&str; 2] = ["--propagation-error-behavior", "panic"];

pub fn start(peer: Peer) -> Node {
    peer.start_in(TempDir::new().unwrap(), &STRICT)
}

pub fn follow(follower: &Node, master: &Node) {
    follower.ok(&format!("REPLICAOF 127.0.0.1 {}", master.port()));
}

#[track_caller]
fn run_all(node: &Node, lines: &[&str]) {
    let mut client = node.connect();
    for line in lines {
        assert!(!matches!(client.run(line), Value::Error(_)), "{line}");
    }
}

#[track_caller]
fn load_library(node: &Node, library: &str, function: &str) {
    let code =
        format!("#!lua name={library}\nredis.register_function('{function}', function() end)");
    assert_eq!(node.connect().call(&["FUNCTION", "LOAD", "REPLACE", &code]).text(), library);
}

fn libraries(node: &Node) -> Vec<Value> {
    let list = node.run("FUNCTION LIST WITHCODE");
    let mut codes: Vec<_> = list.items().iter().map(|library| library.items()[7].clone()).collect();
    codes.sort();
    codes
}

#[track_caller]
pub fn expect_equal(master: &Node, follower: &Node) {
    let mark = master.run("INCR mark").integer().to_string();
    wait_until("the follower has the mark", || follower.run("GET mark") == Value::bulk(&*mark));
    expect_same_contents(&master.contents().unwrap(), &follower.contents().unwrap());
    assert_eq!(libraries(master), libraries(follower));
}

#[test]
fn every_server_follows_writes_of_every_kind_from_one_snapshot() {
    let master = Node::start(&["--appendonly", "no"]);
    let followers = [Peer::Redis7, Peer::Redis, Peer::Valkey].map(start);
    master.write_every_type(0);
    // Redis 7.2 misreads one of its values in a file, as docs/file-formats.md says.
    run_all(&master, &["DEL stream:long"]);
    load_library(&master, "old", "moved");
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut client = master.connect();
            while !is_done.load(SeqCst) {
                client.run("INCR counted").integer();
            }
        });
        followers.iter().for_each(|follower| follow(follower, &master));
        let is_up = |follower: &Node| follower.info("master_link_status") == "up";
        wait_until("all are linked", || followers.iter().all(is_up));
        is_done.store(true, SeqCst);
    });
    master.write_every_type(1);
    work_on_stream(&master, "jobs");
    run_all(
        &master,
        &[
            "LOCK.FENCE fenced 7",
            "CL.THROTTLE rate 5 1 3600",
            "RPUSH {s}list 3 1 2",
            "MULTI",
            "SORT {s}list STORE {s}sorted",
            "PFADD {s}counted a b",
            "EXEC",
            "PFCOUNT {s}counted",
            "SET gone soon PX 1",
            "FUNCTION DELETE old",
        ],
    );
    load_library(&master, "new", "moved");
    for (key, filling) in [("cached", "VALUE v STALE 900000"), ("missed", "ABSENT")] {
        let lease = master.run(&format!("CACHE.GET {key} 60000")).items()[1].integer();
        assert_eq!(master.run(&format!("CACHE.FILL {key} {lease} 900000 {filling}")).integer(), 1);
    }
    // Only Redis 8 itself reads this payload.
    let payload = followers[1].run("DUMP stream:few");
    assert_eq!(
        master.connect().call(&[b"RESTORE", &b"copy"[..], b"0", payload.bytes()]),
        Value::ok()
    );
    for follower in &followers {
        expect_equal(&master, follower);
        assert_eq!(follower.run("XPENDING jobs workers"), master.run("XPENDING jobs workers"));
    }
    assert_eq!(master.number("sync_full"), 3);
    wait_until("they have acknowledged it all", || {
        master.run("INFO replication").text().matches("state=online,behind=0,").count() == 3
    });
    run_all(&master, &["FLUSHALL", "FUNCTION FLUSH"]);
    followers.iter().for_each(|follower| expect_equal(&master, follower));
}

#[test]
fn field_expiries_reach_the_servers_that_know_them_and_stop_the_others() {
    let (master, old) = (Node::start(&[]), start(Peer::Redis7));
    follow(&old, &master);
    expect_equal(&master, &old);
    run_all(&master, &["HSET saved a 1 b 2", "HPEXPIREAT saved 9000000000000 FIELDS 1 a"]);
    wait_until("the old server has lost its link", || {
        old.process.output().contains("Can't handle RDB format version 12")
    });
    assert_eq!(old.info("master_link_status"), "down");
    wait_until("the master says why", || {
        master.process.output().contains("takes Redis 7.4 or Valkey 9")
    });
    drop(old);

    let followers = PEERS.map(start);
    followers.iter().for_each(|follower| follow(follower, &master));
    followers.iter().for_each(|follower| expect_equal(&master, follower));
    run_all(&master, &["HSET sent a 1 b 2", "HPEXPIREAT sent 9000000000001 FIELDS 1 b"]);
    let payload = master.run("DUMP saved");
    let restore = [&b"RESTORE"[..], b"restored", b"9000000000002", payload.bytes(), b"ABSTTL"];
    assert_eq!(master.connect().call(&restore), Value::ok());
    for follower in &followers {
        expect_equal(&master, follower);
        for line in
            ["saved", "sent", "restored"].map(|key| format!("HPEXPIRETIME {key} FIELDS 2 a b"))
        {
            assert_eq!(follower.run(&line), master.run(&line));
        }
    }
}

#[test]
fn a_follower_comes_back_after_its_master_restarts_and_then_stands_alone() {
    let (mut master, follower) = (Node::start(&[]), start(Peer::Redis));
    follow(&follower, &master);
    expect_equal(&master, &follower);
    master.restart();
    master.write_every_type(0);
    expect_equal(&master, &follower);
    run_all(&follower, &["REPLICAOF NO ONE", "SET mine 1"]);
    wait_until("the master has let go", || master.number("connected_followers") == 0);
}

#[test]
fn their_tools_fetch_snapshots() {
    let node = Node::start(&[]);
    node.write_every_type(0);
    load_library(&node, "library", "function");
    for peer in PEERS {
        for (option, has_keys) in [("--rdb", true), ("--functions-rdb", false)] {
            let (dir, port) = (TempDir::new().unwrap(), node.port().to_string());
            let path = dir.path().join("dump.rdb");
            run(peer.program("cli").args(["-p", &port, option]).arg(path)).success();
            let copy = peer.start_in(dir, &[]);
            let expected = node.contents().filter(|_| has_keys).unwrap_or_default();
            expect_same_contents(&expected, &copy.contents().unwrap());
            assert_eq!(libraries(&copy), libraries(&node));
        }
    }
}
