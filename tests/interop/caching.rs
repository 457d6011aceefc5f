//! The caching guide's examples work as printed, and so do the peers' tools and files.

use std::fs;

use crate::peers::{PEERS, Peer, python};
use crate::rdb::export;
use crate::support::*;

#[test]
fn redis_py_runs_the_examples_in_the_guide() {
    let guide = fs::read_to_string(repository().join("docs/caching.md")).unwrap();
    assert!(guide.contains(include_str!("clients/redis_py_remedies.py")));

    let cluster = Cluster::start(3, &[]);
    run(python("redis_py_remedies_check.py").arg(cluster.nodes[0].port().to_string())).success();
}

#[test]
fn the_peers_load_a_snapshot_without_its_filters_and_cache_state() {
    let node = Node::start(&[]);
    node.ok("BF.RESERVE large 0.001 5000000");
    node.run("BF.ADD small a");
    for (key, what) in [("miss", "ABSENT"), ("value", "VALUE v")] {
        let lease = node.run(&format!("CACHE.GET {key} 60000")).items()[1].integer();
        node.run(&format!("CACHE.FILL {key} {lease} 600000 {what} STALE 1000"));
    }
    assert_eq!(node.run("DBSIZE").integer(), 4);
    for peer in PEERS {
        let theirs = peer.start_in(export(&node), &[]);
        assert_eq!(
            (theirs.run("DBSIZE").integer(), theirs.run("GET value").text()),
            (1, "v".into())
        );
    }
}

#[test]
fn valkey_cli_finds_big_and_hot_keys() {
    let node = Node::start(&["--maxmemory-policy", "allkeys-lfu"]);
    let mut client = node.connect();
    client.call(&["SET", "big", &"v".repeat(5000)]);
    client.run("RPUSH list a b");
    client.run("BF.ADD filter a");
    (0..300).for_each(|_| _ = client.run("LLEN list"));
    let report = |mode| {
        run(Peer::Valkey.program("cli").args(["-p", &node.port().to_string(), mode])).success()
    };
    for mode in ["--bigkeys", "--memkeys"] {
        let report = report(mode);
        assert!(
            report
                .lines()
                .any(|line| line.contains("Biggest string found") && line.contains("big")),
            "{report}"
        );
    }
    let hottest = report("--hotkeys");
    assert!(
        hottest.lines().find(|line| line.starts_with("hot key found")).unwrap().contains("list"),
        "{hottest}"
    );
}
