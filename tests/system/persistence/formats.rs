//! A data directory of each format version, which every later release must open.

use std::process::Command;

use tempfile::TempDir;

use super::{check, expect};
use crate::support::*;

#[test]
fn a_directory_of_version_1_opens() {
    let dir = TempDir::new().unwrap();
    let fixture = repository().join("tests/fixtures/data-v1/.");
    run(Command::new("cp").arg("-R").arg(fixture).arg(dir.path())).success();
    // Without this flag a node that lost its slots could take them anew.
    let mut node = Node::start_in(dir, &["--bootstrap", "no"]);
    for _ in 0..2 {
        expect(
            &node,
            "CLUSTER MYID => 21f51759c9cf28a7d3ab7c1af0137469c3e7b66a
             GET saved => in-the-snapshot
             GET counter => 42
             PEXPIRETIME expiring => 9000000000000
             GET deleted => nil
             GET logged => in-the-log
             PEXPIRETIME restored => 9000000000001
             GET restored => in-the-snapshot
             DBSIZE => 5",
        );
        assert!(node.stop().success());
        check(&node).success();
        node.restart();
    }
}
