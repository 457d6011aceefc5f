//! Blocking commands and transactions, over real connections and across a failover.

use std::net::Shutdown;

use crate::support::*;

fn popped(key: &str, element: &str) -> Value {
    Value::Array(vec![Value::bulk(key), Value::bulk(element)])
}

#[test]
fn a_wait_ends_with_an_element_or_with_its_time() {
    let node = Node::start(&["--threads", "2"]);
    let mut waiters = ["BLPOP q 0", "BLPOP q 500"].map(|line| node.connect_blocked(line));
    waiters[0].send(&["PING"]);
    assert_eq!(node.run("BLPOP q 0.001"), Value::Null);
    assert_eq!(node.run("RPUSH q a b c").integer(), 3);
    assert_eq!(waiters.each_mut().map(Connection::reply), [popped("q", "a"), popped("q", "b")]);
    assert_eq!((waiters[0].reply().text(), node.run("LLEN q").integer()), ("PONG".into(), 1));
}

#[test]
fn a_client_that_has_just_closed_takes_nothing_from_another_thread_s_push() {
    let node = Node::start(&["--threads", "2"]);
    let mut pusher = node.connect();
    for round in 0..20 {
        wait_until("the last one is gone", || node.number("blocked_clients") == 0);
        let leaver = node.connect_blocked("BLPOP q 0");
        leaver.stream.shutdown(Shutdown::Both).unwrap();
        assert_eq!(pusher.run("RPUSH q a").integer(), 1);
        assert_eq!(pusher.run("LPOP q"), Value::bulk("a"), "round {round}");
    }
}

#[test]
fn a_pop_is_answered_only_once_the_replica_has_it() {
    let mut nodes = master_replica_and_witness(&[]);
    let [master, replica, _] = &mut nodes;
    let (mut waiter, mut pusher) = wait_for("a pop that is not committed", || {
        let (mut waiter, mut pusher) = (master.connect_blocked("BLPOP q 0"), master.connect());
        if leave_uncommitted(master, replica, || pusher.send(&["RPUSH", "q", "a"])) {
            return Some((waiter, pusher));
        }
        assert_eq!(waiter.reply(), popped("q", "a"));
        None
    });
    wait_until("the pop has run", || master.number("blocked_clients") == 0);
    assert!(!waiter.has_input());
    replica.thaw();
    assert_eq!((waiter.reply(), pusher.reply()), (popped("q", "a"), Value::Integer(1)));
}

#[test]
fn a_failover_redirects_blocked_clients_and_spoils_watches() {
    let [master, replica, _witness] = &master_replica_and_witness(&[]);
    let (mut waiter, mut watcher) = (master.connect_blocked("BLPOP q 0"), master.connect());
    watcher.run("WATCH q");
    replica.ok("CLUSTER FAILOVER");
    assert_eq!(waiter.reply().error(), format!("MOVED 11958 {}", replica.address()));
    watcher.run("MULTI");
    assert_eq!(watcher.run("EXEC"), Value::Null);
}

#[test]
fn a_transaction_reaches_the_replica_and_survives_a_kill() {
    let [mut master, replica, witness] = master_replica_and_witness(&[]);
    let mut client = master.connect();
    for line in ["SET old 1", "MULTI", "LOCK.FENCE {a}f 9", "FLUSHALL", "INCR a", "RPUSH {a}l x"] {
        client.run(line);
    }
    client.run("CONFIG SET appendfsync always");
    assert_eq!(client.run("EXEC").items().len(), 5);
    wait_until_equal(&master, &replica);
    master.kill();
    master.restart();
    wait_until_in_sync([&master, &replica, &witness], 1);
    let mut pair = [&master, &replica];
    pair.sort_by_key(|node| !node.is_master());
    wait_until_equal(pair[0], pair[1]);
    for node in pair {
        let mut reader = node.connect_readonly();
        assert_eq!((reader.run("GET a").text(), reader.run("DBSIZE").integer()), ("1".into(), 2));
    }
}

#[test]
fn queued_commands_count_as_input() {
    let node = Node::start(&["--client-query-buffer-limit", "1mb"]);
    let (mut client, value) = (node.connect(), "v".repeat(100_000));
    client.run("MULTI");
    let refused_at = (0..20).position(|_| {
        client.try_call(&["SET", "a", &value]).ok() != Some(Value::Simple("QUEUED".into()))
    });
    assert!(matches!(refused_at, Some(1..)), "{refused_at:?}");
    assert_eq!(node.run("EXISTS a").integer(), 0);
}
