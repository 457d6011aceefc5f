//! A data directory of each format version, which every later release must open.

use mortise_persistence::rdb;

use super::{check, expect};
use crate::support::*;

/// Opens a copy of a fixture twice: as it was stored, and as this release leaves it.
#[track_caller]
fn open(fixture: &str, inspect: impl Fn(&Node)) {
    let mut node = Node::start_on_fixture(fixture);
    for _ in 0..2 {
        inspect(&node);
        assert!(node.stop().success());
        check(&node).success();
        node.restart();
    }
}

#[test]
fn a_directory_of_version_1_opens() {
    let script = "CLUSTER MYID => 21f51759c9cf28a7d3ab7c1af0137469c3e7b66a
        GET saved => in-the-snapshot
        GET counter => 42
        PEXPIRETIME expiring => 9000000000000
        GET deleted => nil
        GET logged => in-the-log
        PEXPIRETIME restored => 9000000000001
        GET restored => in-the-snapshot
        DBSIZE => 5";
    open("data-v1", |node| expect(node, script));
}

/// The same commands made the keys `{saved}*`, which are in the snapshot, and `{logged}*`.
#[test]
fn a_directory_with_every_type_opens() {
    let script = "LRANGE @list 0 -1 => b 7 -70000
        PEXPIRETIME @list => 9000000000000
        LRANGE @popped 0 -1 => a
        LLEN @long => 1500
        LINDEX @long -1 => 1499
        SMEMBERS @integers => -5 1 300
        SMISMEMBER @set a b c => 1 1 0
        EXISTS @emptied => 0
        HMGET @hash f g n => v nil 1.5
        HPEXPIRETIME @fields FIELDS 2 f g => 9000000000001 -1
        ZRANGE @zset 0 -1 WITHSCORES => a -inf b 2.5
        ZSCORE @geo place => 3479099956230698
        XRANGE @stream - + => 1-1 f v 3-1 g 3
        XPENDING @stream group => 1 3-1 3-1 reader 1
        PFCOUNT @hll => 3
        BITCOUNT @bits => 2
        GET @fence => 7";
    open("data-types", |node| {
        for tag in ["{saved}", "{logged}"] {
            expect(node, &script.replace('@', tag));
            let fence = node.run(&format!("DUMP {tag}fence"));
            assert!(rdb::restore(b"", None, fence.bytes(), 0).unwrap().is_pinned());
        }
        expect(node, "DBSIZE => 26");
    });
}
