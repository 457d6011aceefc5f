//! Inline commands, one to a line, through the executor. What they log must replay.

use std::fs;
use std::path::Path;

use mortise_commands::Replayer;
use mortise_commands::testing::TestClient;

use crate::{Target, mutation};

pub const TARGET: Target =
    Target { name: "commands", run, seeds, mutation: mutation::text, allowed_megabytes: 64 };

/// With low limits on what a command may ask for, so that any large allocation is a fault.
pub fn client() -> TestClient {
    let mut client = TestClient::new();
    client.server.limits.set_bulk_bytes(256 << 10);
    client.server.limits.set_script_bytes(16 << 20);
    client.server.limits.set_stream_node_entries(4);
    client.out.limit_bytes = 256 << 10;
    client
}

fn run(input: &[u8]) {
    let mut client = client();
    for line in input.split_inclusive(|&byte| byte == b'\n').take(64) {
        client.send_bytes(line);
        client.now_ms += 7;
        if client.is_blocked() {
            client.time_out();
        }
        if client.out.overflowed() {
            break;
        }
    }
    let effects = client.journal.bytes.lock();
    if !effects.is_empty() {
        Replayer::default()
            .run(&TestClient::new().server.keyspace, &effects, client.now_ms)
            .unwrap();
    }
}

/// The commands of each unit test, which writes them as `command => reply`.
fn seeds() -> Vec<Vec<u8>> {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../crates/commands/src");
    let mut seeds = Vec::new();
    for family in fs::read_dir(sources).unwrap() {
        let files = fs::read_dir(family.unwrap().path()).into_iter().flatten();
        let paths = files.map(|file| file.unwrap().path());
        for path in paths.filter(|path| path.to_string_lossy().ends_with("tests.rs")) {
            seeds.extend(
                fs::read_to_string(path).unwrap().split("#[test]").skip(1).map(commands_of),
            );
        }
    }
    assert!(seeds.len() > 50, "the unit tests have moved");
    seeds
}

fn commands_of(test: &str) -> Vec<u8> {
    let commands = test.lines().filter_map(|line| line.split_once(" =>"));
    let bare = commands.map(|(command, _)| command.trim().trim_start_matches(['r', '#', '"']));
    bare.filter(|command| !command.contains("while "))
        .flat_map(|command| command.bytes().chain(*b"\n"))
        .collect()
}
