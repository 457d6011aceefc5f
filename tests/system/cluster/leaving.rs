use super::*;

#[test]
fn a_removed_leader_hands_over_and_can_come_back() {
    let Cluster { mut nodes } = Cluster::start(3, &[]);
    let removed = nodes.remove(raft_leader(&nodes));
    let removed_id = removed.id();
    for node in &nodes {
        node.ok(&format!("CLUSTER FORGET {removed_id}"));
        assert_eq!(flags(node, &removed_id), None);
    }
    removed.ok("CLUSTER RESET SOFT");
    assert_eq!(removed.id(), removed_id);
    assert_eq!([info(&removed, "known_nodes"), info(&removed, "slots_assigned")], ["1", "0"]);
    wait_for_cluster_of(&nodes);
    assert!(!info(&nodes[0], "raft_voters").contains(&removed_id));

    removed.ok(&meet(&nodes[0]));
    wait_for_cluster_of(nodes.iter().chain([&removed]));
    let stranger = "0".repeat(40);
    let refusal = nodes[0].run(&format!("CLUSTER FORGET {stranger}"));
    assert_eq!(refusal.error(), format!("ERR Unknown node {stranger}"));
}

#[test]
fn a_forgotten_node_stops_serving_and_keeps_its_keys() {
    let cluster = Cluster::start(2, &[]);
    let owner = cluster.owner("foo");
    owner.ok("SET foo 1");
    cluster.nodes[0].ok(&format!("CLUSTER FORGET {}", owner.id()));
    wait_for_error(owner, "foo", "CLUSTERDOWN Hash slot not served");
    assert_eq!(owner.run("CLUSTER COUNTKEYSINSLOT 12182").integer(), 1);

    owner.ok("CLUSTER ADDSLOTS 12182");
    assert_eq!(owner.run("GET foo"), Value::Null);
}

#[test]
fn the_only_voter_resets_without_taking_the_cluster_with_it() {
    let Cluster { mut nodes } = Cluster::start(2, &[]);
    let mut voter = nodes.remove(raft_leader(&nodes));
    let old_id = voter.id();
    voter.ok("CLUSTER RESET HARD");
    let new_id = voter.id();
    assert_ne!(new_id, old_id);
    voter.kill();
    wait_for_cluster_of(&nodes);
    assert_eq!(nodes[0].run("CLUSTER ADDSLOTS 0 16383").error().matches("already busy").count(), 1);

    voter.restart_with(&[]);
    assert_eq!([voter.id(), info(&voter, "slots_assigned")], [new_id, "0".into()]);
    assert_eq!(std::fs::read_dir(voter.dir().join("cluster")).unwrap().count(), 2);
}

#[test]
fn without_a_quorum_only_a_hard_reset_leaves() {
    let Cluster { mut nodes } = Cluster::start(3, &[]);
    nodes[1..].iter_mut().for_each(Node::kill);
    assert!(nodes[0].run("CLUSTER RESET").error().contains("RESET HARD"));
    assert_eq!(nodes[0].run("GET bar"), Value::Null);
    nodes[0].ok("CLUSTER RESET HARD");
    assert_eq!(info(&nodes[0], "known_nodes"), "1");
}
