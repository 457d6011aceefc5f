//! Several nodes that share the slots.

use mortise_slot_map::{SLOT_COUNT, key_slot};

use super::{Node, Reply, Value, shard_tag, wait_for, wait_until, wait_until_in_sync};

pub struct Cluster {
    pub nodes: Vec<Node>,
}

impl Cluster {
    /// Nodes that own no slots and have not met.
    pub fn unformed(count: usize, flags: &[&str]) -> Self {
        let flags = [&["--bootstrap", "no"], flags].concat();
        Self { nodes: (0..count).map(|_| Node::start(&flags)).collect() }
    }

    /// Masters with equal ranges of slots in the order of `nodes`, ready for use.
    pub fn start(masters: usize, flags: &[&str]) -> Self {
        Self::replicated(masters, 0, flags)
    }

    /// The same, followed by `replicas` in-sync replicas for each, dealt out in turn.
    pub fn replicated(masters: usize, replicas: usize, flags: &[&str]) -> Self {
        Self::unformed(masters * (1 + replicas), flags).form(masters)
    }

    /// Makes the first nodes masters, and deals the others out to them.
    pub fn form(self, masters: usize) -> Self {
        for (index, node) in self.nodes[..masters].iter().enumerate() {
            let (first, last) = (first_slot(index, masters), first_slot(index + 1, masters) - 1);
            node.ok(&format!("CLUSTER ADDSLOTSRANGE {first} {last}"));
        }
        self.nodes[1..].iter().for_each(|node| node.meet(&self.nodes[0]));
        self.wait_until_settled();
        if masters < self.nodes.len() {
            for (index, node) in self.nodes.iter().enumerate().skip(masters) {
                node.replicate(&self.nodes[index % masters]);
            }
            wait_until_in_sync(&self.nodes, self.nodes.len() - masters);
            // A replica redirects its readers until it has heard that its copy is committed.
            for (index, node) in self.nodes.iter().enumerate().skip(masters) {
                let read = format!("TYPE {}", shard_tag(index % masters, masters));
                wait_until("the replica answers reads", || {
                    !matches!(node.connect_readonly().run(&read), Value::Error(_))
                });
            }
        }
        self
    }

    /// Waits until every node knows the others, serves, and sees the Raft voters in place.
    #[track_caller]
    pub fn wait_until_settled(&self) {
        wait_until("the cluster settles", || {
            self.nodes.iter().map(|node| node.run("CLUSTER INFO")).all(|info| {
                info.field("cluster_state") == "ok"
                    && info.field("cluster_known_nodes") == self.nodes.len().to_string()
                    && info.field("cluster_raft_settled") == "1"
            })
        });
    }

    /// The node to which [`Cluster::start`] gave the slot of `key`.
    pub fn owner(&self, key: &str) -> &Node {
        &self.nodes[shard_of(key, self.nodes.len())]
    }

    /// `host:port` of each node, for a command line.
    pub fn addresses(&self) -> Vec<String> {
        self.nodes.iter().map(|node| node.address().to_string()).collect()
    }
}

/// The place among `nodes` of the one that leads Raft.
#[track_caller]
pub fn raft_leader(nodes: &[Node]) -> usize {
    let leads = |node: &Node| node.info("cluster_raft_leader") == node.id();
    wait_for("a Raft leader", || nodes.iter().position(leads))
}

/// Which of so many shards [`Cluster::form`] gives the slot of `key`.
pub fn shard_of(key: &str, shards: usize) -> usize {
    let slot = usize::from(key_slot(key.as_bytes()));
    (0..shards).rfind(|&index| first_slot(index, shards) <= slot).unwrap()
}

fn first_slot(index: usize, shards: usize) -> usize {
    index * SLOT_COUNT / shards
}
