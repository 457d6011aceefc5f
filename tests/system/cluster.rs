//! Forming a cluster, routing across it, and noticing failures.

mod bus;
mod failures;
mod forming;
mod leaving;
mod replicas;
mod slots;

use crate::support::*;

const JOINABLE: [&str; 2] = ["--bootstrap", "no"];

fn info(node: &Node, field: &str) -> String {
    node.run("CLUSTER INFO").field(&format!("cluster_{field}"))
}

fn meet(other: &Node) -> String {
    format!("CLUSTER MEET 127.0.0.1 {}", other.port())
}

/// The flags that `CLUSTER NODES` on `node` shows for the node `id`.
fn flags(node: &Node, id: &str) -> Option<String> {
    let text = node.run("CLUSTER NODES").text();
    Some(text.lines().find(|line| line.starts_with(id))?.split(' ').nth(2)?.to_owned())
}

/// Waits until `nodes` are the whole of one cluster, with one map and its voters in place.
#[track_caller]
fn wait_for_cluster_of<'a>(nodes: impl IntoIterator<Item = &'a Node>) {
    let nodes: Vec<_> = nodes.into_iter().collect();
    wait_until("the nodes agree", || {
        let shared = |node| (info(node, "raft_voters"), info(node, "current_epoch"));
        nodes.iter().all(|node| {
            info(node, "known_nodes") == nodes.len().to_string()
                && info(node, "raft_settled") == "1"
                && shared(node) == shared(nodes[0])
        })
    });
}

/// Waits until `GET key` on `node` gives an error that starts with `expected`.
#[track_caller]
fn wait_for_error(node: &Node, key: &str, expected: &str) {
    wait_until(
        expected,
        || matches!(node.run(&format!("GET {key}")), Value::Error(error) if error.starts_with(expected)),
    );
}
