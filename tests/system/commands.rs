//! Commands, as a client sees them. These need a real process; the rest are tested beside their handlers.

use std::thread;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::support::*;

fn figure(node: &Node, name: &str) -> f64 {
    node.run("INFO").field(name).parse().unwrap()
}

#[test]
fn info_describes_this_process() {
    let node = Node::start(&["--maxclients", "50"]);
    let info = node.run("INFO ALL");
    assert_eq!(info.field("process_id"), node.process.pid().to_string());
    assert_eq!(info.field("tcp_port"), node.port().to_string());
    assert_eq!(info.field("mortise_version"), env!("CARGO_PKG_VERSION"));
    for (name, value) in [
        ("maxclients", "50"),
        ("maxmemory", "0"),
        ("maxmemory_policy", "noeviction"),
        ("loading", "0"),
        ("role", "master"),
        ("connected_slaves", "0"),
        ("cluster_enabled", "1"),
    ] {
        assert_eq!(info.field(name), value, "{name}");
    }
    wait_until("a second has passed", || figure(&node, "uptime_in_seconds") >= 1.0);
    wait_until("CPU time is counted", || figure(&node, "used_cpu_user") > 0.0);
}

#[test]
fn used_memory_follows_the_data() {
    let node = Node::start(&[]);
    let before = figure(&node, "used_memory");
    assert_eq!(node.run("SETRANGE k 49999999 x"), Value::Integer(50_000_000));
    assert!(figure(&node, "used_memory") > before + 40e6);
    assert_eq!(node.run("FLUSHALL"), Value::ok());
    wait_until("the memory is freed", || figure(&node, "used_memory") < before + 40e6);
}

#[test]
fn keys_expire_without_being_asked_for() {
    let node = Node::start(&[]);
    let mut client = node.connect();
    for i in 0..50 {
        assert_eq!(client.run(&format!("PSETEX k{i} 1 v")), Value::ok());
    }
    wait_until("they are counted as expired", || figure(&node, "expired_keys") == 50.0);
    assert_eq!(client.run("DBSIZE"), Value::Integer(0));
}

#[test]
fn a_changed_setting_binds_connections_that_are_already_open() {
    let node = Node::start(&[]);
    let mut client = node.connect();
    assert_eq!(client.run("SETRANGE k 1048575 x"), Value::Integer(1 << 20));
    assert_eq!(node.run("CONFIG SET proto-max-bulk-len 1mb"), Value::ok());
    assert_eq!(client.run("CONFIG GET proto-max-*").items()[1].text(), "1048576");
    assert!(client.run("APPEND k x").error().contains("proto-max-bulk-len"));
}

#[test]
fn increments_from_many_threads_are_all_counted() {
    let node = Node::start(&["--threads", "4"]);
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let mut client = node.connect();
                client.send_bytes("INCR n\r\nINCRBYFLOAT f 0.5\r\n".repeat(500).as_bytes());
                (0..1000).for_each(|_| drop(client.reply()));
            });
        }
    });
    assert_eq!([node.run("GET n").text(), node.run("GET f").text()], ["4000", "2000"]);
}

#[test]
fn client_kill_closes_only_its_victim() {
    let node = Node::start(&[]);
    let (mut victim, mut client) = (node.connect(), node.connect());
    assert_eq!(victim.run("CLIENT SETNAME victim"), Value::ok());
    let address = victim.stream.local_addr().unwrap();
    assert!(client.run("CLIENT LIST").text().contains(&format!(" addr={address} ")));
    assert_eq!(client.run(&format!("CLIENT KILL {address}")), Value::ok());
    assert!(!client.run("CLIENT LIST").text().contains("name=victim"));
    assert_eq!(victim.until_closed(), b"");
}

#[test]
fn no_evict_spares_a_client_that_is_over_the_shared_limit() {
    let node = Node::start(&["--maxmemory-clients", "1mb"]);
    let (mut spared, mut evicted) = (node.connect(), node.connect());
    let large: [&[u8]; 3] = [b"SET", b"k", &vec![0; 8 << 20]];
    assert_eq!(spared.run("CLIENT NO-EVICT ON"), Value::ok());
    assert_eq!(spared.call(&large), Value::ok());
    assert_ne!(evicted.try_call(&large).ok(), Some(Value::ok()));
}

#[test]
fn time_is_the_wall_clock() {
    let node = Node::start(&[]);
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_micros();
    let (before, time, after) = (now(), node.run("TIME"), now());
    let part = |index: usize| time.items()[index].text().parse::<u128>().unwrap();
    assert!((before..=after).contains(&(part(0) * 1_000_000 + part(1))), "{time:?}");
}

#[test]
fn shutdown_answers_earlier_commands_and_runs_no_later_one() {
    let mut node = Node::start(&[]);
    let mut client = node.connect();
    client.send_bytes(b"ECHO before\r\nSHUTDOWN NOSAVE\r\nECHO after\r\n");
    assert_eq!(client.until_closed(), b"$6\r\nbefore\r\n");
    assert!(node.process.wait().success());
}
