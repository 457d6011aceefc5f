//! Torn writes and damage.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{check, expect};
use crate::support::*;

const SEGMENT: &str = "log.00000001.aof";

/// Hands `change` the file's bytes from `marker` on.
fn alter(path: &Path, marker: &str, change: impl FnOnce(&mut [u8])) {
    let mut bytes = fs::read(path).unwrap();
    let at = bytes.windows(marker.len()).position(|window| window == marker.as_bytes()).unwrap();
    change(&mut bytes[at..]);
    fs::write(path, bytes).unwrap();
}

fn files(node: &Node) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(node.dir()).unwrap().map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.is_file())
        .map(|path| (path.clone(), fs::read(path).unwrap()))
        .collect()
}

#[track_caller]
fn expect_refusal(node: &Node, phrases: &[&str]) {
    let before = files(node);
    run(&mut node.command()).fails_with(phrases);
    check(node).fails_with(phrases);
    assert!(files(node) == before, "a file was changed");
}

#[test]
fn a_torn_last_write_is_cut_off() {
    let mut node = Node::start(&[]);
    expect(&node, "SET whole 1 => OK\nSET torn halfway => OK");
    node.kill();
    alter(&node.dir().join(SEGMENT), "halfway", |rest| rest.fill(0));
    assert!(check(&node).success().contains("torn write"));
    node.restart();
    assert!(node.process.output().contains("cut a torn write off"));
    expect(&node, "GET whole => 1\nGET torn => nil\nSET later 1 => OK");
    node.restart();
    expect(&node, "DBSIZE => 2");
}

#[test]
fn damage_refuses_the_start_and_changes_nothing() {
    for (file, last_command) in [(SEGMENT, "SET later 1"), ("dump.rdb", "SAVE")] {
        let mut node = Node::start(&[]);
        expect(&node, &format!("SET k precious => OK\n{last_command} => OK"));
        node.kill();
        let path = node.dir().join(file);
        alter(&path, "precious", |rest| rest[0] = b'P');
        expect_refusal(&node, &[&format!("{file} is damaged at byte ")]);
        alter(&path, "Precious", |rest| rest[0] = b'p');
        node.restart();
        expect(&node, "GET k => precious");
    }
}

#[test]
fn a_missing_file_refuses_the_start() {
    let mut node = Node::start(&[]);
    expect(&node, "SET k v => OK\nSAVE => OK");
    node.kill();
    fs::remove_file(node.dir().join("dump.rdb")).unwrap();
    expect_refusal(&node, &["dump.rdb is missing"]);
}

#[test]
fn check_passes_only_a_data_directory() {
    let empty = TempDir::new().unwrap();
    run(mortise().arg("check").arg(empty.path())).fails_with(&["neither a snapshot nor a log"]);
    run(mortise().arg("check").arg(empty.path().join("absent"))).fails_with(&["absent"]);
}

#[test]
fn check_reads_the_cluster_files_too() {
    let mut node = Node::start(&[]);
    assert!(node.stop().success());
    let files: Vec<_> = fs::read_dir(node.dir().join("cluster")).unwrap().flatten().collect();
    assert_eq!(files.len(), 2);
    for file in files {
        let intact = fs::read(file.path()).unwrap();
        fs::write(file.path(), [&intact[..9], &intact[10..]].concat()).unwrap();
        check(&node).fails_with(&["cluster", file.file_name().to_str().unwrap()]);
        fs::write(file.path(), &intact).unwrap();
        check(&node).success();
        assert_eq!(fs::read(file.path()).unwrap(), intact);
    }
}

#[test]
fn a_failed_load_gives_its_cause_once() {
    let mut node = Node::start(&[]);
    node.kill();
    fs::write(node.dir().join("log.manifest"), "nonsense").unwrap();
    let output = run(&mut node.command()).output;
    assert_eq!(output.matches("log.manifest is damaged").count(), 1, "{output}");
}
