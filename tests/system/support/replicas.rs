//! Making replicas, and seeing how they stand.

use std::fs;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use super::cluster::shard_of;
use super::node::LONG_NODE_TIMEOUT;
use super::{Cluster, Connection, Node, Reply, Value, expect_same_contents, wait_for, wait_until};

impl Node {
    #[track_caller]
    pub fn ok(&self, line: &str) {
        assert_eq!(self.run(line), Value::ok(), "{line}");
    }

    /// Repeats a change to the map while Raft is between leaders, as an operator would.
    #[track_caller]
    pub fn commit(&self, line: &str) {
        let passing = ["CLUSTERDOWN No Raft quorum", "ERR The change was not confirmed"];
        let reply = wait_for("a Raft leader", || match self.run(line) {
            Value::Error(error) if passing.iter().any(|start| error.starts_with(start)) => None,
            reply => Some(reply),
        });
        assert_eq!(reply, Value::ok(), "{line}");
    }

    #[track_caller]
    pub fn id(&self) -> String {
        self.run("CLUSTER MYID").text()
    }

    /// A field of INFO or, if its name starts with `cluster_`, of CLUSTER INFO.
    #[track_caller]
    pub fn info(&self, field: &str) -> String {
        self.run(if field.starts_with("cluster_") { "CLUSTER INFO" } else { "INFO" }).field(field)
    }

    #[track_caller]
    pub fn number(&self, field: &str) -> u64 {
        self.info(field).parse().unwrap()
    }

    /// In its own opinion.
    #[track_caller]
    pub fn is_master(&self) -> bool {
        self.info("role") == "master"
    }

    #[track_caller]
    pub fn meet(&self, other: &Node) {
        self.commit(&format!("CLUSTER MEET 127.0.0.1 {}", other.port()));
    }

    #[track_caller]
    pub fn replicate(&self, master: &Node) {
        self.commit(&format!("CLUSTER REPLICATE {}", master.id()));
    }

    /// A connection that a replica answers reads on.
    #[track_caller]
    pub fn connect_readonly(&self) -> Connection {
        let mut connection = self.connect();
        assert_eq!(connection.run("READONLY"), Value::ok());
        connection
    }

    /// A connection on which `line` has blocked.
    #[track_caller]
    pub fn connect_blocked(&self, line: &str) -> Connection {
        let (mut connection, before) = (self.connect(), self.number("blocked_clients"));
        connection.send(&line.split(' ').collect::<Vec<_>>());
        wait_until("it blocks", || self.number("blocked_clients") > before);
        connection
    }

    /// Sets `count` keys, which must all be acknowledged. They share a slot if `prefix` has a hash tag.
    #[track_caller]
    pub fn fill(&self, prefix: &str, count: usize, value_bytes: usize) {
        let (mut connection, value) = (self.connect(), "v".repeat(value_bytes));
        (0..count).for_each(|n| connection.send(&["SET", &format!("{prefix}{n}"), &value]));
        (0..count).for_each(|_| assert_eq!(connection.reply(), Value::ok()));
    }

    /// Its snapshot and its log.
    pub fn data_files(&self) -> Vec<PathBuf> {
        let paths = fs::read_dir(self.dir()).unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.is_file()).collect()
    }

    /// Kills the node and deletes its data files. It keeps its id and its place in the cluster.
    pub fn lose_data(&mut self) {
        self.kill();
        self.data_files().iter().for_each(|path| fs::remove_file(path).unwrap());
    }

    /// Kills the node and deletes all its files, so that it comes back as a stranger.
    pub fn lose_disk(&mut self) {
        self.lose_data();
        fs::remove_dir_all(self.dir().join("cluster")).unwrap();
    }
}

/// A master with every slot, its in-sync replica, and a third voter that has no data.
pub fn master_replica_and_witness(flags: &[&str]) -> [Node; 3] {
    let mut nodes = Cluster::replicated(1, 1, flags).nodes;
    nodes.append(&mut Cluster::unformed(1, flags).nodes);
    nodes[2].meet(&nodes[0]);
    let cluster = Cluster { nodes };
    cluster.wait_until_settled();
    wait_until_in_sync(&cluster.nodes, 1);
    cluster.nodes.try_into().ok().unwrap()
}

/// Gives `nodes` the default timeout, so that they soon act on a frozen node, and give up on a request
/// that they hold. Name only those that must, and as late as can be: they act on a slow node too.
#[track_caller]
pub fn heed_silence<'a>(nodes: impl IntoIterator<Item = &'a Node>) {
    nodes.into_iter().for_each(|node| node.ok("CONFIG SET cluster-node-timeout 1000"));
}

/// Undoes [`heed_silence`].
#[track_caller]
pub fn tolerate_silence<'a>(nodes: impl IntoIterator<Item = &'a Node>) {
    let line = format!("CONFIG SET cluster-node-timeout {LONG_NODE_TIMEOUT}");
    nodes.into_iter().for_each(|node| node.ok(&line));
}

/// Freezes `replica` and calls `send`, whose write then runs on `master` but cannot commit. If the
/// master's lease runs out first, this thaws the replica, so that the write is made, and returns false.
#[track_caller]
pub fn leave_uncommitted(master: &Node, replica: &mut Node, send: impl FnOnce()) -> bool {
    let offset = master.number("master_repl_offset");
    replica.freeze();
    send();
    let deadline = Instant::now() + Duration::from_secs(1);
    while Instant::now() < deadline {
        if master.number("master_repl_offset") > offset {
            return true;
        }
        thread::sleep(Duration::from_millis(1));
    }
    replica.thaw();
    false
}

/// No node gets to act on the death of another.
pub fn kill_at_once(nodes: &mut [Node]) {
    nodes.iter_mut().for_each(Node::freeze);
    nodes.iter_mut().for_each(Node::kill);
}

/// A hash tag that [`Cluster::form`] places in shard `shard` of `shards`.
pub fn shard_tag(shard: usize, shards: usize) -> String {
    (0..).map(|number| format!("{{{number}}}")).find(|tag| shard_of(tag, shards) == shard).unwrap()
}

/// Waits until `nodes` hold one map, with its voters in place and `replicas` in sync and linked.
#[track_caller]
pub fn wait_until_in_sync<'a>(nodes: impl IntoIterator<Item = &'a Node>, replicas: usize) {
    let nodes: Vec<_> = nodes.into_iter().collect();
    wait_until("the replicas are in sync", || {
        let epoch = nodes[0].info("cluster_current_epoch");
        // A replica may have yet to notice that its link was to an earlier process.
        let mut links = 0;
        let agree = nodes.iter().all(|node| {
            let (cluster, own) = (node.run("CLUSTER INFO"), node.run("INFO replication"));
            links += own.field("connected_slaves").parse::<usize>().unwrap();
            let fields = ["state", "raft_settled", "replicas_in_sync", "current_epoch"];
            fields.map(|name| cluster.field(&format!("cluster_{name}")))
                == ["ok", "1", &replicas.to_string(), &epoch]
                && (own.field("role") == "master" || own.field("master_link_status") == "up")
        });
        agree && links >= replicas
    });
}

#[track_caller]
pub fn wait_until_equal(master: &Node, replica: &Node) {
    wait_until("the replica equals its master", || is_caught_up_and_equal(master, replica));
}

/// Whether `replica` has applied all of its master's stream. If so, it must hold the same.
#[track_caller]
pub fn is_caught_up_and_equal(master: &Node, replica: &Node) -> bool {
    let position = |node: &Node, role, offset| {
        let info = node.run("INFO replication");
        (info.field("role") == role).then(|| [info.field("master_replid"), info.field(offset)])
    };
    let positions = || {
        let end = position(master, "master", "master_repl_offset")?;
        position(replica, "slave", "slave_repl_offset").filter(|applied| *applied == end)
    };
    let Some(before) = positions() else { return false };
    let (Some(ours), Some(theirs)) = (master.contents(), replica.contents()) else { return false };
    if positions() != Some(before) {
        return false;
    }
    expect_same_contents(&ours, &theirs);
    true
}
