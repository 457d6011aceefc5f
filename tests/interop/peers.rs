//! The outside programs, found where `scripts/interop.sh` says they are.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use mortise_slot_map::SLOT_COUNT;
use tempfile::TempDir;

use crate::support::{Node, Reply, repository, wait_until};

/// The path in an environment variable. A missing one fails the test.
#[track_caller]
pub fn installed(variable: &str) -> PathBuf {
    let Some(path) = env::var_os(variable) else {
        panic!("{variable} is not set: run these tests with scripts/interop.sh")
    };
    path.into()
}

/// Runs a script of `tests/interop/clients`.
pub fn python(script: &str) -> Command {
    let mut command = Command::new(installed("PYTHON_BIN").join("python"));
    command.arg("-B").arg(repository().join("tests/interop/clients").join(script));
    command
}

/// The latest version of each.
pub const PEERS: [Peer; 2] = [Peer::Redis, Peer::Valkey];

#[derive(Clone, Copy, Debug)]
pub enum Peer {
    Redis7,
    Redis,
    Valkey,
}

impl Peer {
    /// With these it stays on loopback, and takes no snapshots of its own accord.
    pub const FLAGS: [&str; 4] = ["--bind", "127.0.0.1", "--save", ""];

    /// One of its programs, named without the prefix: `server`, `cli`, `check-rdb`.
    pub fn program(self, name: &str) -> Command {
        let (variable, prefix) = match self {
            Self::Redis7 => ("REDIS_7_BIN", "redis"),
            Self::Redis => ("REDIS_BIN", "redis"),
            Self::Valkey => ("VALKEY_BIN", "valkey"),
        };
        Command::new(installed(variable).join(format!("{prefix}-{name}")))
    }

    /// A standalone server, unless `flags` say otherwise.
    pub fn start_in(self, dir: TempDir, flags: &[&str]) -> Node {
        let flags = [&Self::FLAGS, flags].concat();
        Node::start_program(move || self.program("server"), dir, &flags)
    }

    /// A cluster of one that owns every slot, as `mortise serve` is.
    pub fn start_cluster_of_one(self, flags: &[&str]) -> Node {
        let flags = [&["--cluster-enabled", "yes"], flags].concat();
        let node = self.start_in(TempDir::new().unwrap(), &flags);
        form(std::slice::from_ref(&node), 1);
        node
    }
}

/// Joins peers into a cluster, whose first `masters` get the slots that Mortise's would in a test.
pub fn form(nodes: &[Node], masters: usize) {
    for (index, node) in nodes.iter().enumerate() {
        node.ok(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
        if index < masters {
            let [first, end] = [index, index + 1].map(|it| it * SLOT_COUNT / masters);
            node.ok(&format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1));
        }
    }
    // Gossip alone would take a while to introduce everyone.
    for (index, node) in nodes.iter().enumerate() {
        let meet = |other: &Node| node.ok(&format!("CLUSTER MEET 127.0.0.1 {}", other.port()));
        nodes[..index].iter().for_each(meet);
    }
    let ids: Vec<_> = nodes.iter().map(Node::id).collect();
    wait_until("the peers serve, and know each other", || {
        nodes.iter().all(|node| {
            let known = node.run("CLUSTER NODES").text();
            node.info("cluster_state") == "ok" && ids.iter().all(|id| known.contains(id))
        })
    });
}
