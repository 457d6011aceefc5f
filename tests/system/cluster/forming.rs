use std::net::TcpListener;

use super::*;

#[test]
fn meet_sent_to_either_side_brings_the_lone_node_in_with_its_slots() {
    let Cluster { nodes } = Cluster::unformed(4, &[]);
    for (n, node) in nodes.iter().enumerate() {
        node.ok(&format!("CLUSTER ADDSLOTS {n}"));
        node.ok(&format!("CLUSTER SET-CONFIG-EPOCH {}", n + 1));
    }
    nodes[0].ok(&meet(&nodes[1]));
    wait_for_cluster_of(&nodes[..2]);
    nodes[2].ok(&meet(&nodes[1]));
    assert_eq!(info(&nodes[2], "slots_assigned"), "3");
    nodes[0].ok(&format!("{} {}", meet(&nodes[3]), nodes[3].port() + 10000));
    wait_for_cluster_of(&nodes);

    for (n, node) in nodes.iter().enumerate() {
        let ranges = nodes[0].run("CLUSTER SLOTS");
        assert_eq!(ranges.items()[n].items()[2].items()[2].text(), node.id());
        assert_eq!(info(node, "my_epoch"), (n + 1).to_string());
        assert_eq!(info(node, "raft_voters").split(',').count(), 3);
        node.ok(&meet(&nodes[0]));
    }
    assert!(nodes[0].run("CLUSTER SET-CONFIG-EPOCH 9").error().contains("does not know any other"));
}

#[test]
fn lone_nodes_that_all_meet_at_once_form_one_cluster() {
    let Cluster { nodes } = Cluster::unformed(6, &[]);
    let pairs = nodes.iter().flat_map(|node| nodes.iter().map(move |other| (node, other)));
    let mut meetings: Vec<_> = pairs.map(|(node, other)| (node.connect(), meet(other))).collect();
    for (connection, command) in &mut meetings {
        connection.send(&command.split(' ').collect::<Vec<_>>());
    }
    for (connection, _) in &mut meetings {
        assert_eq!(connection.reply(), Value::ok());
    }
    wait_for_cluster_of(&nodes);
    assert_eq!(info(&nodes[0], "raft_voters").split(',').count(), 5);
}

#[test]
fn formed_clusters_refuse_to_merge() {
    let Cluster { nodes } = Cluster::unformed(4, &[]);
    for pair in nodes.chunks(2) {
        pair[0].ok(&meet(&pair[1]));
    }
    nodes.chunks(2).for_each(wait_for_cluster_of);
    for (node, other) in [(0, 2), (3, 1)] {
        assert!(nodes[node].run(&meet(&nodes[other])).error().contains("cannot be merged"));
    }
    assert!(nodes.iter().all(|node| info(node, "known_nodes") == "2"));
}

#[test]
fn a_node_whose_slot_is_taken_stays_out_and_keeps_its_keys() {
    let (cluster, lone) = (Cluster::start(2, &[]), Node::start(&JOINABLE));
    lone.ok("CLUSTER ADDSLOTS 12182");
    lone.ok("SET foo kept");
    for (node, other) in [(&lone, &cluster.nodes[0]), (&cluster.nodes[1], &lone)] {
        assert_eq!(node.run(&meet(other)).error(), "ERR Slot 12182 is already busy");
    }
    assert_eq!(info(&lone, "known_nodes"), "1");
    assert_eq!(lone.run("GET foo").text(), "kept");
}

#[test]
fn a_bootstrapped_node_owns_every_slot_and_neither_joins_nor_admits() {
    let (whole, empty) = (Node::start(&[]), Node::start(&JOINABLE));
    assert_eq!([info(&whole, "state"), info(&empty, "state")], ["ok", "fail"]);
    assert_eq!(info(&whole, "raft_leader"), whole.id());
    assert!(whole.run(&meet(&empty)).error().starts_with("ERR This node joins or admits"));
    assert!(empty.run(&meet(&whole)).error().starts_with("ERR The other node joins or admits"));
}

#[test]
fn a_busy_bus_port_is_named() {
    let mut node = Node::start(&[]);
    node.kill();
    let bus_port = node.port() + 10000;
    let _squatter = TcpListener::bind(("127.0.0.1", bus_port)).unwrap();
    run(&mut node.command()).fails_with(&[&format!("port {bus_port} is already in use"), "bus"]);
}
