//! A real file system that fills up. It needs `unshare` and user namespaces.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

/// A 16 MB file system that lasts as long as the process whose private mount it is.
struct SmallDisk {
    _holder: Process,
    _mount_point: TempDir,
    path: PathBuf,
}

impl SmallDisk {
    fn mount() -> Self {
        let mount_point = TempDir::new().unwrap();
        let mut command = Command::new("unshare");
        command.args(["--user", "--map-root-user", "--mount", "sh", "-c"]);
        command.arg(r#"mount -t tmpfs -o size=16m small "$0" && echo mounted && read -r _"#);
        let mut holder = Process::spawn(command.arg(mount_point.path()));
        holder.wait_until("a tmpfs is mounted, which needs user namespaces", |holder| {
            holder.output().ends_with("mounted\n")
        });
        let path = format!("/proc/{}/root{}", holder.pid(), mount_point.path().display()).into();
        Self { _holder: holder, _mount_point: mount_point, path }
    }
}

#[test]
fn a_full_disk_refuses_writes_until_there_is_room() {
    const PIECE_BYTES: i64 = 20_000;
    let disk = SmallDisk::mount();
    let mut node = Node::start(&["--dir", disk.path.to_str().unwrap()]);
    assert_eq!(node.run("SET early 1"), Value::ok());
    let stored = |node: &Node| (node.run("GET early").text(), node.run("STRLEN k").integer());
    let write_status = |node: &Node| node.run("INFO persistence").field("aof_last_write_status");
    let hog = disk.path.join("hog");
    let filled = io::copy(&mut io::repeat(1), &mut File::create(&hog).unwrap());
    assert_eq!(filled.unwrap_err().kind(), ErrorKind::StorageFull);

    let (mut client, piece) = (node.connect(), "x".repeat(PIECE_BYTES as usize));
    let (mut append, mut length) = (|| client.call(&["APPEND", "k", &piece]), 0);
    // The space that the log has reserved is used up first.
    let refusal = loop {
        match append() {
            Value::Error(refusal) => break refusal,
            reply => length = reply.integer(),
        }
    };
    assert!(refusal.starts_with("MISCONF") && refusal.contains("No space left"), "{refusal}");
    assert_eq!(stored(&node), ("1".into(), length));
    assert_eq!(write_status(&node), "err");
    assert!(node.run("SAVE").error().contains("No space left"));

    fs::remove_file(hog).unwrap();
    wait_until("writes resume", || append() == Value::Integer(length + PIECE_BYTES));
    assert_eq!(write_status(&node), "ok");
    node.restart();
    assert_eq!(stored(&node), ("1".into(), length + PIECE_BYTES));
}
