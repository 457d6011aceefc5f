//! The servers moving slots themselves.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use crate::support::*;

/// Two shards, of which the second is left with no slot, and a third master to vote.
fn source_and_target(replicas: usize, flags: &[&str]) -> Vec<Node> {
    let mut nodes = Cluster::replicated(2, replicas, flags).nodes;
    nodes.append(&mut Cluster::unformed(1, flags).nodes);
    nodes.last().unwrap().meet(&nodes[0]);
    wait_until_in_sync(&nodes, 2 * replicas);
    nodes[1].start_move("8192 16383", &nodes[0]);
    assert_eq!(nodes[1].await_move(), ["success", ""]);
    wait_until_in_sync(&nodes, 2 * replicas);
    nodes
}

/// Counts the keys that it holds, whether or not it serves them or they are committed.
fn stored_keys(node: &Node) -> i64 {
    let info = node.run("INFO keyspace").text();
    let count = info.split_once("db0:keys=").and_then(|(_, rest)| rest.split_once(','));
    count.map_or(0, |(count, _)| count.parse().unwrap())
}

/// Raises two counters together until told to stop, through redirects alone. Returns how often.
fn count_up(node: &Node, stop: &AtomicBool) -> i64 {
    let script = "redis.call('INCR', KEYS[1]) return redis.call('INCR', KEYS[2])";
    let (mut client, mut count) = (node.connect(), 0);
    while !stop.load(SeqCst) {
        match client.call(&["EVAL", script, "2", "{c}one", "{c}other"]) {
            Value::Error(error) => {
                let address =
                    error.strip_prefix("MOVED 7365 ").unwrap_or_else(|| panic!("{error}"));
                client = Connection::open(address.parse().unwrap()).unwrap();
            }
            reply => {
                count += 1;
                assert_eq!(reply.integer(), count);
            }
        }
    }
    count
}

#[test]
fn every_type_moves_to_a_shard_and_its_replica_and_survives_a_restart() {
    let mut nodes = source_and_target(1, &[]);
    (0..2).for_each(|round| nodes[0].write_every_type(round));
    nodes[0].fill("{one-slot}", 5000, 100);
    nodes[0].run("SETRANGE huge 3000000 end");
    let before = nodes[0].contents().unwrap();
    nodes[0].start_move("0 16383", &nodes[1]);
    assert_eq!(nodes[0].await_move(), ["success", ""]);

    assert_eq!(nodes[0].run("GET k").error(), format!("MOVED 7629 {}", nodes[1].address()));
    assert_eq!(stored_keys(&nodes[0]), 0);
    expect_same_contents(&before, &nodes[1].contents().unwrap());
    wait_until_equal(&nodes[1], &nodes[3]);
    wait_until("the source's replica drops the keys", || stored_keys(&nodes[2]) == 0);
    kill_at_once(&mut nodes);
    nodes.iter_mut().for_each(Node::restart);
    wait_until_in_sync(&nodes, 2);
    expect_same_contents(&before, &wait_for("the keys", || nodes[1].contents()));
    assert_eq!(stored_keys(&nodes[0]), 0);
}

#[test]
fn writes_go_on_through_moves_with_nothing_but_redirects() {
    for log in ["yes", "no"] {
        let (nodes, stop) = (source_and_target(0, &["--appendonly", log]), AtomicBool::new(false));
        nodes[0].fill("{c}", 20_000, 10);
        let count = thread::scope(|scope| {
            let stopper = StopOnDrop(&stop);
            let writer = scope.spawn(|| count_up(&nodes[0], &stop));
            let ends: Vec<_> = ([0, 1, 0, 1].into_iter())
                .map(|from| {
                    nodes[from].start_move("7000 8000", &nodes[1 - from]);
                    nodes[from].await_move()
                })
                .collect();
            drop(stopper);
            assert_eq!(ends, vec![["success", ""]; 4]);
            writer.join().unwrap()
        });
        let counted = Value::Bulk(count.to_string().into());
        assert_eq!(nodes[0].run("MGET {c}one {c}other").items(), [counted.clone(), counted]);
        assert_eq!([stored_keys(&nodes[0]), stored_keys(&nodes[1])], [20_002, 0]);
    }
}

#[test]
fn a_blocked_client_is_redirected() {
    let nodes = source_and_target(0, &[]);
    let mut waiter = nodes[0].connect();
    waiter.send(&["BLPOP", "k", "0"]);
    wait_until("it blocks", || nodes[0].number("blocked_clients") == 1);
    nodes[0].start_move("7629 7629", &nodes[1]);
    assert_eq!(waiter.reply().error(), format!("MOVED 7629 {}", nodes[1].address()));
}

#[test]
fn a_source_that_cannot_learn_the_end_of_its_hand_over_invalidates_caches() {
    // Three of four nodes vote. The source is the other, so the two sides alone have no quorum.
    let mut nodes = Cluster::start(4, &[]).nodes;
    let voters = nodes[0].run("CLUSTER INFO").field("cluster_raft_voters");
    let at = nodes.iter().position(|node| !voters.contains(&node.id())).unwrap();
    nodes.swap(0, at);
    let ([source, target], others) = nodes.split_first_chunk_mut().unwrap();
    let (key, mut client) = (shard_tag(at, 4), source.connect());
    source.ok(&format!("SET {key} v"));
    for line in ["HELLO 3", "CLIENT TRACKING ON", &format!("GET {key}")] {
        client.run(line);
    }
    target.ok("CLIENT PAUSE 600000 WRITE");
    source.start_move(&format!("{} {}", at * 4096, at * 4096 + 4095), target);
    wait_until("the move begins", || !target.run("CLUSTER GETSLOTMIGRATIONS").items().is_empty());
    others.iter_mut().for_each(Node::freeze);
    target.ok("CLIENT UNPAUSE");
    wait_until("the source seals the slots", || source.move_field("state").text() == "handover");
    target.kill();
    assert_eq!(client.reply(), Value::Push(vec![Value::bulk("invalidate"), Value::Null]));
}

/// Pauses `target`, so that the move stays in its copy, and returns the connection of an endless script on `k`.
fn start_script_during_copy(source: &Node, ranges: &str, target: &Node) -> Connection {
    target.ok("CLIENT PAUSE 600000 WRITE");
    source.start_move(ranges, target);
    wait_until("the copy begins", || source.move_field("state").text() == "snapshot");
    let mut runner = source.connect();
    runner.send(&["EVAL", "while true do end", "1", "k"]);
    wait_until("the script runs", || matches!(source.run("GET k"), Value::Error(_)));
    runner
}

#[test]
fn a_move_that_waits_for_a_script_can_be_cancelled() {
    let nodes = source_and_target(0, &["--busy-reply-threshold", "20"]);
    let (source, target) = (&nodes[0], &nodes[1]);
    // More than the sockets hold, in a slot before the script's.
    source.fill("{c}", 300, 100_000);
    let _runner = start_script_during_copy(source, "7000 8000", target);
    target.ok("CLIENT UNPAUSE");
    wait_until("the first slot is sent", || source.move_field("keys_sent").integer() == 300);
    source.ok("CLUSTER CANCELSLOTMIGRATIONS");
    assert_eq!(source.await_move(), ["cancelled", ""]);
}

#[test]
fn a_move_can_be_cancelled_while_a_script_has_the_slot_that_it_walks() {
    let nodes = source_and_target(0, &["--busy-reply-threshold", "20"]);
    let (source, target) = (&nodes[0], &nodes[1]);
    // More than the sockets hold.
    source.fill("{k}", 300, 100_000);
    let _runner = start_script_during_copy(source, "7629 7629", target);
    source.ok("CLUSTER CANCELSLOTMIGRATIONS");
    assert_eq!(source.await_move(), ["cancelled", ""]);

    source.ok("SCRIPT KILL");
    target.ok("CLIENT UNPAUSE");
    target.await_move();
    source.start_move("7629 7629", target);
    assert_eq!(source.await_move(), ["success", ""]);
    assert_eq!(target.run("CLUSTER COUNTKEYSINSLOT 7629").integer(), 300);
}

#[test]
fn a_target_without_the_memory_refuses_and_keeps_nothing() {
    let nodes = source_and_target(0, &[]);
    nodes[0].fill("key", 3000, 10_000);
    let limit = nodes[1].number("used_memory") + 10_000_000;
    nodes[1].ok(&format!("CONFIG SET maxmemory {limit}"));
    for policy in ["noeviction", "allkeys-lru"] {
        nodes[1].ok(&format!("CONFIG SET maxmemory-policy {policy}"));
        nodes[0].start_move("0 16383", &nodes[1]);
        let why = "the target lacks the memory for these slots (maxmemory)";
        assert_eq!(nodes[0].await_move(), ["failed", why]);
        wait_until("the target drops the keys", || stored_keys(&nodes[1]) == 0);
        assert_eq!(nodes[0].run("DBSIZE").integer(), 3000);
    }
}

#[test]
fn a_move_that_is_cancelled_or_loses_a_side_is_rolled_back() {
    let mut nodes = source_and_target(1, &[]);
    nodes[0].fill("key", 1000, 10);
    for ending in ["cancel", "restart source", "restart target"] {
        // The target can commit nothing without its replica, so the move stands at its last step.
        nodes[3].freeze();
        nodes[0].start_move("0 16383", &nodes[1]);
        wait_until("the keys arrive", || stored_keys(&nodes[1]) == 1000);
        let again = format!("CLUSTER MIGRATESLOTS SLOTSRANGE 5 5 NODE {}", nodes[1].id());
        assert_eq!(nodes[0].run(&again).error(), "ERR Slot 5 is already being migrated");
        match ending {
            "cancel" => {
                nodes[0].ok("CLUSTER CANCELSLOTMIGRATIONS");
                assert_eq!(nodes[0].await_move(), ["cancelled", ""]);
            }
            "restart source" => nodes[0].kill(),
            _ => nodes[1].kill(),
        }
        nodes[3].thaw();
        for node in &mut nodes {
            if !node.process.is_running() {
                node.restart();
            }
        }
        wait_until_in_sync(&nodes, 2);
        for (master, replica) in [(0, 2), (1, 3)] {
            if !nodes[master].is_master() {
                nodes.swap(master, replica);
            }
        }
        wait_until("the target's shard drops the keys", || {
            stored_keys(&nodes[1]) + stored_keys(&nodes[3]) == 0
        });
        wait_until("the source serves", || nodes[0].run("EXISTS key7") == Value::Integer(1));
        assert_eq!(nodes[0].run("DBSIZE").integer(), 1000);
    }
}
