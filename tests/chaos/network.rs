//! Drops packets between chosen nodes. Clients always get through.
//!
//! All nodes share one address, so each runs under a group id of its own, which marks the
//! connections that it opens.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use mortise_slot_map::BUS_PORT_OFFSET;
use tempfile::TempDir;

use crate::support::*;

/// Nodes are named by their place in the cluster.
pub struct Network {
    table: String,
    ports: Vec<u16>,
}

fn group(node: usize) -> u32 {
    50_000 + node as u32
}

/// Keeps a test from changing a real network.
pub fn assert_isolated() {
    let interfaces = fs::read_to_string("/proc/net/route").unwrap();
    assert_eq!(interfaces.lines().skip(1).count(), 0, "run this with scripts/chaos.sh");
}

impl Network {
    /// Starts nodes that have not met, on a network that can be cut.
    pub fn with_nodes(count: usize, flags: &[&str]) -> (Self, Cluster) {
        Self::with(count, |group| {
            let serve = move || {
                let mut command = mortise();
                command.args(["serve", "--bootstrap", "no"]).gid(group);
                command
            };
            Node::start_program(serve, TempDir::new().unwrap(), flags)
        })
    }

    /// The same for any server, which `start` must run under the group id that it is given.
    pub fn with(count: usize, start: impl Fn(u32) -> Node) -> (Self, Cluster) {
        assert_isolated();
        let nodes: Vec<_> = (0..count).map(group).map(start).collect();
        let network = Self {
            table: format!("ip chaos{}", nodes[0].port()),
            ports: nodes.iter().map(Node::port).collect(),
        };
        let marks: String = (0..count)
            .map(group)
            .map(|id| format!("ct state new meta skgid {id} ct mark set {id};"))
            .collect();
        // Dropping on the way in gives the sender no sign.
        nft(&format!(
            "table {} {{ chain marks {{ type filter hook output priority 0; {marks} }}; \
             chain cuts {{ type filter hook input priority 0; }}; }}",
            network.table
        ));
        (network, Cluster { nodes })
    }

    /// Loses every packet from one of `senders` to one of `receivers`.
    pub fn drop_packets(&self, senders: &[usize], receivers: &[usize]) {
        self.add(
            self.rules(senders, "dport", receivers) + &self.rules(receivers, "sport", senders),
        );
    }

    /// `callers` cannot use connections that they open to `callees`. Those opened the other way work.
    pub fn drop_calls(&self, callers: &[usize], callees: &[usize]) {
        self.add(self.rules(callers, "dport", callees) + &self.rules(callers, "sport", callees));
    }

    /// As if the client at that port had lost power.
    pub fn drop_packets_to_port(&self, port: u16) {
        self.add(format!("tcp dport {port} drop;"));
    }

    pub fn separate(&self, some: &[usize], others: &[usize]) {
        self.drop_packets(some, others);
        self.drop_packets(others, some);
    }

    pub fn all_but(&self, nodes: &[usize]) -> Vec<usize> {
        (0..self.ports.len()).filter(|node| !nodes.contains(node)).collect()
    }

    pub fn isolate(&self, nodes: &[usize]) {
        self.separate(nodes, &self.all_but(nodes));
    }

    pub fn heal(&self) {
        nft(&format!("flush chain {} cuts", self.table));
    }

    fn rules(&self, callers: &[usize], end: &str, callees: &[usize]) -> String {
        let rule = |caller, callee: usize| {
            // Redis and Valkey replicate over the clients' port.
            let (port, bus_port) = (self.ports[callee], self.ports[callee] + BUS_PORT_OFFSET);
            format!("ct mark {} tcp {end} {{ {port}, {bus_port} }} drop;", group(caller))
        };
        callers.iter().flat_map(|&a| callees.iter().map(move |&b| rule(a, b))).collect()
    }

    fn add(&self, rules: String) {
        nft(&format!("table {} {{ chain cuts {{ {rules} }}; }}", self.table));
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        nft(&format!("delete table {}", self.table));
    }
}

fn nft(script: &str) {
    run(Command::new("nft").arg(script)).success();
}
