use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use super::*;

const CLIENTS: usize = 4;

/// Increments a key until it has been redirected and served again. Anything else fails the test.
fn count_across_a_redirect(key: &str, from: SocketAddr, to: SocketAddr) {
    let (mut count, mut increment) = (0, Connection::open(from).unwrap());
    let redirect = wait_for("a redirect", || {
        (0..50).find_map(|_| match increment.call(&["INCR", key]) {
            Value::Error(error) => Some(error),
            reply => {
                count += 1;
                assert_eq!(reply.integer(), count);
                None
            }
        })
    });
    assert!(redirect.starts_with("MOVED ") && redirect.ends_with(&to.to_string()), "{redirect}");
    assert_eq!(Connection::open(to).unwrap().call(&["INCR", key]), Value::Integer(count + 1));
}

fn switch_under_load(switch: fn(&mut Node, &Node)) -> [Node; 3] {
    let [mut master, replica, witness] = master_replica_and_witness(&[]);
    let (from, to) = (master.address(), replica.address());
    thread::scope(|scope| {
        for client in 0..CLIENTS {
            scope.spawn(move || count_across_a_redirect(&format!("n{client}"), from, to));
        }
        wait_until("every client writes", || master.run("DBSIZE").integer() == CLIENTS as i64);
        switch(&mut master, &replica);
    });
    [master, replica, witness]
}

#[test]
fn a_planned_failover_shows_clients_a_redirect_and_no_error() {
    let [old, new, _witness] = switch_under_load(|_, replica| replica.ok("CLUSTER FAILOVER"));
    wait_until_rejoined(&old, &new);
    assert_eq!(new.number("sync_full"), 0);
}

#[test]
fn a_master_hands_over_before_it_stops() {
    let [mut old, new, _witness] = switch_under_load(|master, _| assert!(master.stop().success()));
    old.restart();
    wait_until_rejoined(&old, &new);
    assert_eq!(new.number("sync_full"), 0);
}

#[test]
fn wait_counts_the_heir_for_the_last_writes_before_a_handover() {
    let [master, replica, witness] = master_replica_and_witness(&[]);
    tolerate_silence([&master, &replica, &witness]);
    for (old, new) in [(&master, &replica), (&replica, &master)].repeat(3) {
        let write_until_moved = || {
            let (mut writer, deadline) = (old.connect(), Instant::now() + PATIENCE);
            loop {
                assert!(Instant::now() < deadline, "the writer was never redirected");
                writer.send_bytes(b"INCR n\r\nWAIT 1 0\r\n");
                match [writer.reply(), writer.reply()] {
                    [Value::Error(error), _] => break assert!(error.starts_with("MOVED ")),
                    [_, copies] => assert_eq!(copies, Value::Integer(1)),
                }
            }
        };
        thread::scope(|scope| {
            let before = old.run("GET n");
            (0..CLIENTS).for_each(|_| _ = scope.spawn(write_until_moved));
            wait_until("the clients write", || old.run("GET n") != before);
            new.ok("CLUSTER FAILOVER");
        });
        wait_until_in_sync([&master, &replica, &witness], 1);
    }
}

#[test]
fn force_replaces_a_master_that_has_not_been_found_to_fail() {
    let [mut master, replica, witness] = master_replica_and_witness(&[]);
    for node in [&master, &replica, &witness] {
        node.ok("CONFIG SET cluster-node-timeout 600000");
    }
    master.fill("{k}", KEYS, 1);
    master.freeze();
    replica.ok("CLUSTER FAILOVER FORCE");
    assert_serves(&replica, "{k}");
    replica.ok("SET k new");
    master.thaw();
    assert_only_redirects(&master, "SET k stale", &replica);
    assert_eq!(replica.run("GET k").text(), "new");
}

#[test]
fn a_replica_that_is_out_of_sync_waits_for_a_takeover() {
    let [mut master, mut replica, witness] = master_replica_and_witness(&[]);
    master.fill("{k}", KEYS, 1);
    replica.kill();
    master.ok("SET forfeited 1");
    master.kill();
    replica.restart();
    wait_until("the master has failed", || replica.info("cluster_state") == "fail");
    wait_until("it hears that it was dropped", || replica.number("in_sync") == 0);
    assert_stays_down(&replica);
    assert!(replica.run("CLUSTER FAILOVER").error().contains("FORCE"));
    assert!(replica.run("CLUSTER FAILOVER FORCE").error().contains("not in sync"));
    assert!(!replica.is_master());

    replica.ok("CLUSTER FAILOVER TAKEOVER");
    assert_serves(&replica, "{k}");
    master.restart();
    wait_until_in_sync([&master, &replica, &witness], 1);
    wait_until_equal(&replica, &master);
    assert_eq!(replica.run("GET forfeited"), Value::Null);
}

#[test]
fn node_redis_is_told_to_leave_a_former_master_and_gets_the_map_once_it_has() {
    let [old, new, _witness] = switch_under_load(|_, replica| replica.ok("CLUSTER FAILOVER"));
    let connect = |library| {
        let mut connection = old.connect();
        connection.run("HELLO 3");
        assert_eq!(connection.run(&format!("CLIENT SETINFO LIB-NAME {library}")), Value::ok());
        connection
    };
    let moved = format!("MOVED 7629 {}", new.address());
    assert_eq!(connect("ioredis").run("GET k").error(), moved);

    let mut leaver = connect("node-redis");
    let asked = Instant::now();
    let Value::Push(notice) = leaver.run("GET k") else { panic!("no push came first") };
    assert_eq!(notice[0].text(), "SMIGRATED");
    let entry = [old.address().to_string(), new.address().to_string(), "0-16383".into()];
    assert_eq!(notice[2].items(), [Value::Array(entry.map(Value::bulk).into())]);
    assert_eq!(leaver.reply().error(), moved);

    // This one never leaves, so the map comes when the node's patience ends.
    assert_eq!(connect("node-redis").run("CLUSTER SLOTS").items().len(), 1);
    assert!(asked.elapsed() >= Duration::from_millis(2990));
}

#[test]
fn a_replaced_master_that_cannot_store_the_map_stops() {
    use rustix::fs::{CWD, Mode, mkfifoat};

    let [mut master, replica, _witness] = master_replica_and_witness(&[]);
    // Opening a pipe that nobody reads never ends.
    mkfifoat(CWD, master.dir().join("cluster/node.tmp"), Mode::RWXU).unwrap();
    heed_silence([&master]);
    replica.ok("CLUSTER FAILOVER FORCE");
    assert_eq!(master.process.wait().code(), Some(1));
    assert!(master.process.output().contains("this master has been replaced"));
    replica.ok("SET k v");
}
