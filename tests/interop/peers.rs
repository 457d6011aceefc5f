//! The outside programs, found where `scripts/interop.sh` says they are.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Node, Reply, Value, wait_until};

/// The path in an environment variable. A missing one fails the test.
#[track_caller]
pub fn installed(variable: &str) -> PathBuf {
    let Some(path) = env::var_os(variable) else {
        panic!("{variable} is not set: run these tests with scripts/interop.sh")
    };
    path.into()
}

#[derive(Clone, Copy, Debug)]
pub enum Peer {
    Redis,
    Valkey,
}

impl Peer {
    /// One of its programs, named without the prefix: `server`, `cli`, `check-rdb`.
    pub fn program(self, name: &str) -> Command {
        let (variable, prefix) = match self {
            Self::Redis => ("REDIS_BIN", "redis"),
            Self::Valkey => ("VALKEY_BIN", "valkey"),
        };
        Command::new(installed(variable).join(format!("{prefix}-{name}")))
    }

    /// A standalone server that takes no snapshots of its own accord.
    pub fn start_in(self, dir: TempDir, flags: &[&str]) -> Node {
        let flags = [&["--bind", "127.0.0.1", "--save", ""], flags].concat();
        Node::start_program(move || self.program("server"), dir, &flags)
    }

    /// A cluster of one that owns every slot, as `mortise serve` is.
    pub fn start_cluster_of_one(self, flags: &[&str]) -> Node {
        let flags = [&["--cluster-enabled", "yes"], flags].concat();
        let node = self.start_in(TempDir::new().unwrap(), &flags);
        assert_eq!(node.run("CLUSTER ADDSLOTSRANGE 0 16383"), Value::ok());
        wait_until("the peer serves", || node.run("CLUSTER INFO").field("cluster_state") == "ok");
        node
    }
}
