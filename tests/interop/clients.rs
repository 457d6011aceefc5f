//! Unmodified clients and tools work with a cluster of three masters.

use std::process::Command;

use crate::peers::{Peer, installed, python};
use crate::support::*;

const KEY_COUNT: usize = 200;

/// Checks, without the client's help, that it left each `key:N` on the right node.
fn assert_keys_are_spread(cluster: &Cluster) {
    for n in 0..KEY_COUNT {
        let key = format!("key:{n}");
        assert_eq!(cluster.owner(&key).run(&format!("GET {key}")).text(), format!("value:{n}"));
    }
    let counts: Vec<i64> = cluster.nodes.iter().map(|node| node.run("DBSIZE").integer()).collect();
    assert!(!counts.contains(&0) && counts.iter().sum::<i64>() == KEY_COUNT as i64, "{counts:?}");
}

/// Runs a program of `clients/`, whose last arguments are a port and the number of keys to leave.
fn check_library(program: &mut Command) {
    let cluster = Cluster::start(3, &[]);
    run(program.arg(cluster.nodes[0].port().to_string()).arg(KEY_COUNT.to_string())).success();
    assert_keys_are_spread(&cluster);
}

#[test]
fn redis_py() {
    check_library(&mut python("redis_py_check.py"));
}

#[test]
fn redis_py_caches_and_subscribes() {
    let cluster = Cluster::start(3, &[]);
    run(python("redis_py_cache_check.py").arg(cluster.nodes[0].port().to_string())).success();
}

#[test]
fn redis_rs_sync() {
    check_library(Command::new(installed("REDIS_RS_CHECK")).arg("sync"));
}

#[test]
fn redis_rs_async() {
    check_library(Command::new(installed("REDIS_RS_CHECK")).arg("async"));
}

/// Runs a command through `-c` at `node`, and returns what is printed.
fn follow_redirects(peer: Peer, node: &Node, line: &str) -> String {
    let port = node.port().to_string();
    run(peer.program("cli").args(["-c", "-p", &port]).args(line.split(' '))).success()
}

#[test]
fn valkey_cli_follows_redirects() {
    let cluster = Cluster::start(3, &[]);
    let cli =
        |node: usize, line: String| follow_redirects(Peer::Valkey, &cluster.nodes[node], &line);
    for n in 0..KEY_COUNT {
        assert_eq!(cli(0, format!("SET key:{n} value:{n}")), "OK\n");
        assert_eq!(cli(n % 3, format!("GET key:{n}")), format!("value:{n}\n"));
    }
    assert_keys_are_spread(&cluster);
}

fn create_and_check(peer: Peer) {
    let cluster = Cluster::unformed(6, &[]);
    let addresses = cluster.addresses();
    let options = ["--cluster-replicas", "1", "--cluster-yes"];
    run(peer.program("cli").args(["--cluster", "create"]).args(&addresses).args(options)).success();
    for address in &addresses {
        let report = run(peer.program("cli").args(["--cluster", "check", address])).success();
        assert!(report.contains("[OK] All nodes agree about slots configuration."), "{report}");
        assert!(report.contains("[OK] All 16384 slots covered."), "{report}");
    }
    // One key for each master.
    for key in ["a", "b", "c"] {
        assert_eq!(follow_redirects(peer, &cluster.nodes[0], &format!("SET {key} 1")), "OK\n");
    }
    wait_until("each key is on a master and its replica", || {
        cluster.nodes.iter().all(|node| node.run("DBSIZE") == Value::Integer(1))
    });
    wait_until("every node knows the replicas", || {
        cluster.nodes.iter().all(|node| node.number("cluster_replicas") == 3)
    });
    cluster.wait_until_settled();
}

#[test]
fn valkey_cli_creates_and_checks_a_cluster() {
    create_and_check(Peer::Valkey);
}

#[test]
fn redis_cli_creates_and_checks_a_cluster() {
    create_and_check(Peer::Redis);
}
