//! What `SYNC` and `PSYNC` send. `tests/interop/followers.rs` has real servers follow.

use std::io::Read;

use mortise_persistence::rdb::{Batch, Reader};
use tempfile::TempDir;

use crate::support::*;

/// Skips the empty lines that keep the link alive.
fn next_line(link: &mut Connection) -> String {
    let (mut line, mut byte) = (Vec::new(), [0]);
    while !line.ends_with(b"\r\n") {
        link.stream.read_exact(&mut byte).unwrap();
        if byte != *b"\n" || !line.is_empty() {
            line.extend(byte);
        }
    }
    String::from_utf8(line).unwrap().trim_end().into()
}

fn receive_snapshot(link: &mut Connection) -> Vec<u8> {
    let line = next_line(link);
    let mut file = vec![0; line.strip_prefix('$').expect(&line).parse().unwrap()];
    link.stream.read_exact(&mut file).unwrap();
    file
}

fn ask_for_snapshot(node: &Node) -> Connection {
    let mut link = node.connect();
    assert_eq!(link.run("REPLCONF rdb-only 1"), Value::ok());
    link.send(&["SYNC"]);
    link
}

fn ask_to_follow(node: &Node) -> (Connection, String) {
    let mut link = node.connect();
    link.send(&["PSYNC", "?", "-1"]);
    let answer = next_line(&mut link);
    (link, answer)
}

fn follow(node: &Node) -> Connection {
    let (mut link, answer) = ask_to_follow(node);
    assert!(answer.starts_with("+FULLRESYNC "), "{answer}");
    receive_snapshot(&mut link);
    link
}

fn next_command(link: &mut Connection) -> String {
    let words = |link: &mut Connection| link.reply().items().iter().map(Reply::text).collect();
    let commands = std::iter::repeat_with(|| words(link));
    commands.map(|words: Vec<_>| words.join(" ")).find(|command| command != "PING").unwrap()
}

/// The slots that it covers, and its keys in order.
fn survey(file: &[u8]) -> (String, Vec<String>) {
    let (mut reader, mut batch) = (Reader::new(file, "snapshot").unwrap(), Batch::default());
    let slots = reader.header().get("mortise-slots").unwrap().escape_ascii().to_string();
    let mut keys = Vec::new();
    while reader.read_batch(&mut batch).unwrap() {
        while let Some(entry) = batch.next_entry().unwrap() {
            keys.push(entry.key().escape_ascii().to_string());
        }
    }
    keys.sort();
    (slots, keys)
}

#[test]
fn a_snapshot_has_every_key_of_the_slots_that_it_names_and_no_other() {
    let node = Node::start(&[]);
    node.write_every_type(0);
    node.ok("BF.RESERVE filter 0.01 100");
    let mut link = ask_for_snapshot(&node);
    let dir = TempDir::new().unwrap();
    std::fs::write(dir.path().join("dump.rdb"), receive_snapshot(&mut link)).unwrap();
    assert_eq!(link.until_closed(), b"");
    let copy = Node::start_in(dir, &[]);
    assert_eq!([&node, &copy].map(|node| node.run("DEL filter").integer()), [1, 1]);
    expect_same_contents(&node.contents().unwrap(), &copy.contents().unwrap());

    node.ok("FLUSHALL");
    ["SET foo 1", "SET bar 2", "CLUSTER DELSLOTS 12182"].iter().for_each(|line| node.ok(line));
    let file = receive_snapshot(&mut ask_for_snapshot(&node));
    assert_eq!(survey(&file), ("0-12181 12183-16383".into(), vec!["bar".into()]));
}

#[test]
fn a_follower_is_sent_nothing_once_its_user_may_not_follow() {
    let node = Node::start(&[]);
    for revocation in ["ACL SETUSER u -psync", "ACL DELUSER u"] {
        node.ok("ACL SETUSER u on >pw +psync");
        let mut link = node.connect();
        assert_eq!(link.run("AUTH u pw"), Value::ok());
        link.send(&["PSYNC", "?", "-1"]);
        assert!(next_line(&mut link).starts_with("+FULLRESYNC "));
        receive_snapshot(&mut link);
        node.ok("ACL SETUSER u +ping -sync");
        node.ok("SET k shown");
        assert_eq!(next_command(&mut link), "SET k shown");
        node.run(revocation);
        node.ok("SET k hidden");
        assert!(!link.until_closed().escape_ascii().to_string().contains("hidden"), "{revocation}");
    }
}

#[test]
fn nothing_is_sent_before_it_is_committed() {
    let [master, mut replica, _witness] = master_replica_and_witness(&[]);
    let mut stream = follow(&master);
    let mut writer = master.connect();
    while !leave_uncommitted(&master, &mut replica, || writer.send(&["SET", "k", "v"])) {
        assert_eq!(next_command(&mut stream), "SET k v");
    }
    let mut link = ask_for_snapshot(&master);
    // Two seconds have passed by then.
    link.expect_bytes(b"\n\n");
    assert!(!stream.has_input() || stream.reply().items() == [Value::bulk("PING")]);
    replica.thaw();
    assert_eq!(survey(&receive_snapshot(&mut link)).1, ["k"]);
    assert_eq!(next_command(&mut stream), "SET k v");
}

#[test]
fn a_follower_counts_for_nothing_and_is_dropped_when_its_master_steps_down() {
    let [master, replica, _witness] = master_replica_and_witness(&[]);
    let mut link = follow(&master);
    link.send(&["REPLCONF", "ACK", "0"]);
    wait_until("it is online", || master.info("follower0").contains("state=online,behind=0,"));
    let counts = ["connected_followers", "connected_slaves", "in_sync_replicas"];
    assert_eq!(counts.map(|field| master.number(field)), [1; 3]);
    assert!(master.run("WAIT 2 50").integer() <= 1);
    assert!(ask_to_follow(&replica).1.starts_with("-NOMASTERLINK"));
    wait_until("the replica is readable", || {
        replica.connect_readonly().run("EXISTS k") == Value::Integer(0)
    });
    assert_eq!(survey(&receive_snapshot(&mut ask_for_snapshot(&replica))).0, "0-16383");
    replica.ok("CLUSTER FAILOVER");
    link.until_closed();
}

#[test]
fn a_follower_that_does_not_read_is_dropped_and_holds_up_no_write() {
    let node = Node::start(&["--appendonly", "no", "--repl-backlog-size", "1mb"]);
    let link = follow(&node);
    let (mut writer, value) = (node.connect(), "v".repeat(1 << 20));
    for _ in 0..320 {
        assert_eq!(writer.call(&["SET", "k", &value]), Value::ok());
    }
    wait_until("it is dropped", || node.number("connected_followers") == 0);
    wait_until("it says why", || node.process.output().contains("too far behind"));
    assert!(link.until_closed().len() < 64 << 20);
    wait_until("the backlog is freed", || node.number("repl_backlog_active") == 0);
}

#[test]
fn what_redis_cannot_hold_ends_the_link_and_is_named() {
    let node = Node::start(&[]);
    let link = follow(&node);
    assert_eq!(node.run("BF.ADD filter item").integer(), 1);
    assert!(!link.until_closed().contains(&b'F'));
    assert!(ask_to_follow(&node).1.starts_with("-ERR cannot sync: the key \"filter\" is a Bloom"));

    assert_eq!(node.run("DEL filter").integer(), 1);
    let link = follow(&node);
    node.ok("CLUSTER DELSLOTS 7");
    link.until_closed();
}

#[test]
fn only_so_many_follow_and_they_send_only_acknowledgements() {
    let node = Node::start(&[]);
    let mut links: Vec<_> = (0..8).map(|_| follow(&node)).collect();
    assert_eq!(node.run("SYNC").error(), "ERR At most 8 followers sync at once");
    let mut link = links.pop().unwrap();
    link.send_bytes(b"*2\r\n$100000000\r\n");
    link.until_closed();
    wait_until("its place is free", || node.number("connected_followers") == 7);
}

#[test]
fn keys_that_move_in_reach_a_follower_only_with_the_copy_that_covers_their_slot() {
    let cluster = Cluster::start(2, &[]);
    let [target, source] = &cluster.nodes[..] else { unreachable!() };
    source.ok("SET foo 1");
    let link = follow(target);
    source.ok(&format!("CLUSTER MIGRATESLOTS SLOTSRANGE 12182 12182 NODE {}", target.id()));
    assert!(!link.until_closed().windows(3).any(|bytes| bytes == b"foo"));
    wait_until("the target serves the slot", || target.run("GET foo") == Value::bulk("1"));
    let file = receive_snapshot(&mut ask_for_snapshot(target));
    assert_eq!(survey(&file), ("0-8191 12182-12182".into(), vec!["foo".into()]));
}

#[test]
fn the_bytes_of_snapshots_and_streams_are_counted() {
    let [master, replica] = Cluster::replicated(1, 1, &[]).nodes.try_into().ok().unwrap();
    master.fill("key", 1, 100_000);
    assert!(replica.number("total_net_repl_input_bytes") > 100_000);
    let sent = master.number("total_net_repl_output_bytes");
    assert!(sent > 100_000);
    let file = receive_snapshot(&mut ask_for_snapshot(&master));
    assert!(master.number("total_net_repl_output_bytes") >= sent + file.len() as u64);
    assert_eq!(master.number("total_net_repl_input_bytes"), 0);
}
