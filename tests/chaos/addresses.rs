//! Clusters across machines, whose every address changes.

use std::net::SocketAddr;
use std::process::Command;

use tempfile::TempDir;

use crate::hosts::Hosts;
use crate::support::*;

const NODES: usize = 4;
const PASSWORD: &str = "password";

struct Site {
    nodes: Vec<Process>,
    hosts: Hosts,
    dir: TempDir,
    /// Where `{n}` stands for the machine's number.
    flags: &'static [&'static str],
}

impl Site {
    /// Two masters with a replica each, formed by name.
    fn form(subnet: &'static str, flags: &'static [&'static str]) -> Self {
        let (hosts, dir) = (Hosts::create(NODES, subnet), TempDir::new().unwrap());
        let mut site = Self { nodes: Vec::new(), hosts, dir, flags };
        site.start();
        let names = (0..NODES).map(|n| format!("node{n}:6379"));
        run(site.mortise(0).args(["cluster", "create", "--replicas=1"]).args(names)).success();
        site.count_to(1);
        site
    }

    fn mortise(&self, machine: usize) -> Command {
        let mut command = self.hosts.enter(machine, &mortise());
        command.env("MORTISE_PASSWORD", PASSWORD).env("MORTISE_REQUIREPASS", PASSWORD);
        command.env("MORTISE_CLUSTER_SECRET", "a secret of sixteen bytes or more");
        command
    }

    fn start(&mut self) {
        let start = |n: usize| {
            let mut serve = self.mortise(n);
            serve.args(["serve", "--bootstrap=no", "--bind=* -::*", "--dir"]);
            serve.arg(self.dir.path().join(n.to_string()));
            serve.args(self.flags.iter().map(|flag| flag.replace("{n}", &n.to_string())));
            let mut node = Process::spawn(&mut serve);
            for phrase in ["ready to accept", "loaded the data"] {
                node.wait_until(phrase, |node| node.output().contains(phrase));
            }
            node
        };
        self.nodes = (0..NODES).map(start).collect();
    }

    /// `None` for an error, or for a write that a failover has left unconfirmed.
    fn run(&self, machine: usize, words: &[&str]) -> Option<Value> {
        let address = SocketAddr::new(self.hosts.address(machine), 6379);
        let mut connection = Connection::open(address).unwrap();
        assert_eq!(connection.call(&["AUTH", PASSWORD]), Value::ok());
        connection.try_call(words).ok().filter(|reply| !matches!(reply, Value::Error(_)))
    }

    /// Waits until the cluster is whole at its present addresses, and adds one to a set in each shard.
    fn count_to(&self, expected: i64) {
        let listed = |n| format!(" {}:6379@16379", self.hosts.address(n));
        for machine in 0..NODES {
            wait_until("every address is committed", || {
                let nodes = self.run(machine, &["CLUSTER", "NODES"]).unwrap().text();
                (0..NODES).all(|n| nodes.contains(&listed(n)))
            });
        }
        let mut status = self.mortise(0);
        status.args(["cluster", "status", "node0:6379"]);
        wait_until("the cluster is healthy", || run(&mut status).status.success());
        for key in [0, 1].map(|shard| shard_tag(shard, 2)) {
            let at_master = |words: &[&str]| {
                wait_for("a master", || (0..NODES).find_map(|n| self.run(n, words)))
            };
            // Unlike INCR, this is safe to repeat.
            at_master(&["SADD", &key, &expected.to_string()]);
            assert_eq!(at_master(&["SCARD", &key]).integer(), expected);
        }
    }

    fn move_while_down(&mut self, subnet: &'static str) {
        self.nodes.clear();
        self.hosts.renumber(subnet);
        self.start();
    }
}

#[test]
fn host_names_bring_a_cluster_back_even_over_ipv6() {
    let mut site = Site::form("10.1.0.", &["--cluster-announce-hostname=node{n}"]);
    site.move_while_down("fd02::");
    site.count_to(2);
}

#[test]
fn one_seed_brings_a_cluster_back() {
    let mut site = Site::form("fd01::", &["--cluster-seeds=node3:6379"]);
    site.move_while_down("10.2.0.");
    site.count_to(2);
}

#[test]
fn running_nodes_follow_their_names() {
    let mut site = Site::form("10.1.0.", &["--cluster-announce-ip=node{n}"]);
    site.hosts.renumber("10.2.0.");
    site.count_to(2);
}
