//! Several nodes that share the slots.

use mortise_slot_map::{SLOT_COUNT, key_slot};

use super::{Node, Reply, Value, wait_until};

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
        let cluster = Self::unformed(masters, flags);
        for (index, node) in cluster.nodes.iter().enumerate() {
            let (first, last) = (cluster.first_slot(index), cluster.first_slot(index + 1) - 1);
            assert_eq!(node.run(&format!("CLUSTER ADDSLOTSRANGE {first} {last}")), Value::ok());
        }
        let meet = format!("CLUSTER MEET 127.0.0.1 {}", cluster.nodes[0].port());
        for node in &cluster.nodes[1..] {
            assert_eq!(node.run(&meet), Value::ok());
        }
        cluster.wait_until_settled();
        cluster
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
        let slot = usize::from(key_slot(key.as_bytes()));
        &self.nodes[(0..self.nodes.len()).rfind(|&index| self.first_slot(index) <= slot).unwrap()]
    }

    /// `host:port` of each node, for a command line.
    pub fn addresses(&self) -> Vec<String> {
        self.nodes.iter().map(|node| node.address().to_string()).collect()
    }

    fn first_slot(&self, index: usize) -> usize {
        index * SLOT_COUNT / self.nodes.len()
    }
}
