//! Function libraries move between Mortise, Redis and Valkey, and past their tools.

use crate::peers::PEERS;
use crate::rdb::export;
use crate::support::*;

/// Long and repetitive enough for the peers to compress.
const CODE: &str = "#!lua name=l
    redis.register_function('f', function() return 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 + 1 end)";

#[test]
fn snapshots_carry_libraries_in_both_directions() {
    for peer in PEERS {
        let ours = Node::start(&[]);
        ours.connect().call(&["FUNCTION", "LOAD", CODE]);
        let theirs = peer.start_in(export(&ours), &[]);
        assert_eq!(theirs.run("FCALL f 0").integer(), 10);
        assert_eq!(Node::start_in(export(&theirs), &[]).run("FCALL f 0").integer(), 10);
    }
}

#[test]
fn the_tools_load_on_every_master_and_add_a_node() {
    for peer in PEERS {
        let (cluster, newcomer) = (Cluster::start(3, &[]), Cluster::unformed(1, &[]));
        let tool = |words: &[&str]| run(peer.program("cli").arg("--cluster").args(words)).success();
        let entry = &cluster.addresses()[0];
        let report = tool(&["call", entry, "FUNCTION", "LOAD", CODE]);
        assert_eq!(report.lines().filter(|line| line.ends_with(": l")).count(), 3, "{report}");
        let report = tool(&["add-node", &newcomer.addresses()[0], entry]);
        assert!(report.contains("New node added correctly"), "{report}");
        assert_eq!(newcomer.nodes[0].run("FCALL f 0").integer(), 10);
        cluster.nodes[1].ok("FUNCTION DELETE l");
        wait_until("the newcomer drops it", || {
            newcomer.nodes[0].run("FUNCTION LIST").items().is_empty()
        });
    }
}
