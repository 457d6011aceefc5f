//! Snapshots and `DUMP` payloads move between Mortise, Redis and Valkey.

use std::fs;

use fastrand::Rng;
use mortise_persistence::rdb;
use mortise_store::Entry;
use tempfile::TempDir;

use crate::peers::PEERS;
use crate::support::*;

/// Every type, and keys and strings of every encoding and on both sides of each length's limit. Some expire.
fn populate(node: &Node) {
    node.write_every_type(0);
    let mut rng = Rng::with_seed(1);
    let numbers = [0, -1, 127, 128, -32_768, 32_768, 1 << 31, -(1 << 31), i64::MAX];
    let mut strings: Vec<Vec<u8>> = numbers.map(|number| number.to_string().into()).into();
    strings.extend([b"007".into(), b"-0".into()]);
    for length in [0, 1, 63, 64, 16_383, 16_384, 65_536, 300_000] {
        strings.push((0..length).map(|_| rng.u8(..)).collect());
        strings.push(b"compressible ".iter().copied().cycle().take(length).collect());
    }
    strings.extend((0..500).map(|number| format!("key:{number}").into()));
    let mut client = node.connect();
    for (number, (key, value)) in strings.iter().zip(strings.iter().cycle().skip(1)).enumerate() {
        let expiry = (9_000_000_000_000 + number).to_string();
        let words = [&b"SET"[..], key, value, b"PXAT", expiry.as_bytes()];
        assert_eq!(client.call(&words[..if number % 3 == 0 { 5 } else { 3 }]), Value::ok());
    }
}

#[track_caller]
fn expect_equal_data(source: &Node, copy: &Node) {
    let expected = source.contents().unwrap();
    assert!(expected.len() > 500, "only {} keys", expected.len());
    expect_same_contents(&expected, &copy.contents().unwrap());
}

/// A new directory that holds only a snapshot of `node`.
pub fn export(node: &Node) -> TempDir {
    assert_eq!(node.run("SAVE"), Value::ok());
    let dir = TempDir::new().unwrap();
    fs::copy(node.dir().join("dump.rdb"), dir.path().join("dump.rdb")).unwrap();
    dir
}

#[test]
fn the_peers_accept_our_snapshots() {
    let node = Node::start(&[]);
    populate(&node);
    for peer in PEERS {
        let dir = export(&node);
        let report = run(peer.program("check-rdb").arg(dir.path().join("dump.rdb"))).success();
        assert!(report.contains("Checksum OK") && report.contains("RDB looks OK"), "{report}");
        expect_equal_data(&node, &peer.start_in(dir, &[]));
    }
}

#[test]
fn their_snapshots_load_here() {
    for peer in PEERS {
        for source in [peer.start_in(TempDir::new().unwrap(), &[]), peer.start_cluster_of_one(&[])]
        {
            populate(&source);
            let mut node = Node::start_in(export(&source), &[]);
            expect_equal_data(&source, &node);
            // The log continues their snapshot.
            assert_eq!(node.run("DEL key:1"), source.run("DEL key:1"));
            node.restart();
            expect_equal_data(&source, &node);
        }
    }
}

#[test]
fn payloads_are_restored_in_both_directions() {
    for peer in PEERS {
        let (ours, theirs) = (Node::start(&[]), peer.start_in(TempDir::new().unwrap(), &[]));
        populate(&theirs);
        for (source, target) in [(&theirs, &ours), (&ours, &theirs)] {
            let (mut from, mut to) = (source.connect(), target.connect());
            assert_eq!(to.run("FLUSHALL"), Value::ok());
            for key in from.run("KEYS *").items().iter().map(Reply::bytes) {
                let payload = from.call(&[b"DUMP", key]);
                let ttl = from.call(&[b"PEXPIRETIME", key]).integer().max(0).to_string();
                let words = [b"RESTORE", key, ttl.as_bytes(), payload.bytes(), b"ABSTTL"];
                assert_eq!(to.call(&words), Value::ok(), "{:.40}", key.escape_ascii().to_string());
            }
            expect_equal_data(source, target);
        }
    }
}

#[test]
fn the_peers_skip_what_only_mortise_knows() {
    let (node, payload) = (Node::start(&[]), rdb::dump(&Entry::pinned_string(b"", b"7", None)));
    let restore = |node: &Node, key: &[u8]| {
        assert_eq!(node.connect().call(&[b"RESTORE", key, b"0", &payload]), Value::ok());
    };
    restore(&node, b"saved");
    for peer in PEERS {
        let theirs = peer.start_in(export(&node), &[]);
        restore(&theirs, b"restored");
        assert_eq!(theirs.run("MGET saved restored").items(), ["7", "7"].map(Value::bulk));
    }
    let reloaded = Node::start_in(export(&node), &[]);
    assert_eq!(reloaded.run("DUMP saved").bytes(), payload);
}

#[test]
fn what_cannot_be_held_stops_the_load_by_name() {
    let ports = Ports::reserve(1);
    for peer in PEERS {
        let source = peer.start_in(TempDir::new().unwrap(), &[]);
        let mut client = source.connect();
        for line in ["SELECT 3", "SET elsewhere 1"] {
            assert_eq!(client.run(line), Value::ok());
        }
        let (dir, port) = (export(&source), ports.first().to_string());
        run(mortise().args(["serve", "--port", &port, "--dir"]).arg(dir.path()))
            .fails_with(&["\"elsewhere\"", "database 3"]);
    }
}
