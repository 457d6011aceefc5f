//! The expiries of hashes' fields move between Mortise, Redis and Valkey.

use std::fs;

use tempfile::TempDir;

use crate::peers::{PEERS, Peer};
use crate::rdb::export;
use crate::support::*;

/// Packed everywhere, packed only here, and large everywhere: a key, its fields and their bytes.
const HASHES: [(&str, usize, usize); 3] = [("small", 5, 3), ("wide", 5, 100), ("large", 3000, 8)];

fn populate(node: &Node) {
    let mut client = node.connect();
    for (key, len, value_bytes) in HASHES {
        for number in 0..len {
            let set = format!("HSET {key} {number} {number:0value_bytes$}");
            assert_eq!(client.run(&set).integer(), 1);
            if number % 3 != 1 {
                let expiry = 9_000_000_000_000 - number.pow(3);
                let reply = client.run(&format!("HPEXPIREAT {key} {expiry} FIELDS 1 {number}"));
                assert_eq!(reply.items(), [Value::Integer(1)]);
            }
        }
    }
}

fn survey(node: &Node) -> [[Value; 3]; 3] {
    HASHES.map(|(key, len, _)| {
        let fields: String = (0..len).map(|number| format!(" {number}")).collect();
        let expiries = format!("HPEXPIRETIME {key} FIELDS {len}{fields}");
        [format!("HLEN {key}"), format!("HMGET {key}{fields}"), expiries]
            .map(|line| node.run(&line))
    })
}

fn magic(dir: &TempDir) -> Vec<u8> {
    fs::read(dir.path().join("dump.rdb")).unwrap()[..9].to_vec()
}

fn move_payloads(source: &Node, target: &Node) {
    for (key, ..) in HASHES {
        let Value::Bulk(payload) = source.run(&format!("DUMP {key}")) else { panic!("no {key}") };
        let words = [&b"RESTORE"[..], key.as_bytes(), b"0", &payload];
        assert_eq!(target.connect().call(&words), Value::ok());
    }
}

#[test]
fn ours_are_read_by_redis_and_survive_a_restart() {
    let mut node = Node::start(&[]);
    populate(&node);
    let expected = survey(&node);
    node.restart();
    let dir = export(&node);
    assert_eq!(magic(&dir), b"REDIS0012");
    assert!(survey(&Peer::Redis.start_in(dir, &[])) == expected);
    node.restart();
    let redis = Peer::Redis.start_in(TempDir::new().unwrap(), &[]);
    move_payloads(&node, &redis);
    assert!(survey(&redis) == expected);
    HASHES.iter().for_each(|(key, ..)| assert_eq!(node.run(&format!("DEL {key}")).integer(), 1));
    assert_eq!(magic(&export(&node)), b"REDIS0011");
}

#[test]
fn theirs_are_read_here() {
    for peer in PEERS {
        let (source, node) = (peer.start_in(TempDir::new().unwrap(), &[]), Node::start(&[]));
        populate(&source);
        move_payloads(&source, &node);
        assert!(survey(&node) == survey(&source), "{peer:?}");
        assert!(survey(&Node::start_in(export(&source), &[])) == survey(&source), "{peer:?}");
    }
}
