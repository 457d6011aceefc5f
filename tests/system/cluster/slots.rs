use super::*;

#[test]
fn a_key_is_served_by_its_owner_and_redirected_by_the_rest() {
    let cluster = Cluster::start(3, &[]);
    let (owner, other) = (cluster.owner("foo"), &cluster.nodes[0]);
    owner.ok("SET foo 1");
    assert_eq!(other.run("GET foo").error(), format!("MOVED 12182 {}", owner.address()));
    for command in ["READONLY", "READWRITE", "ASKING"] {
        other.ok(command);
    }

    assert!(other.run("CLUSTER DELSLOTS 12182").error().contains("belongs to another node"));
    owner.ok("CLUSTER DELSLOTS 12182");
    assert_eq!(owner.run("GET foo").error(), "CLUSTERDOWN Hash slot not served");
    assert_eq!(info(owner, "state"), "fail");
    wait_for_error(other, "foo", "CLUSTERDOWN Hash slot not served");
    owner.ok("SET a still-served");
}

#[test]
fn slot_changes_are_checked_against_the_whole_cluster() {
    let Cluster { nodes } = Cluster::start(2, &[]);
    nodes[0].ok("CLUSTER DELSLOTSRANGE 0 9 20 29");
    for (command, error) in [
        ("ADDSLOTS 9 10", "Slot 10 is already busy"),
        ("ADDSLOTSRANGE 0 5 5 9", "Slot 5 specified multiple times"),
        ("DELSLOTS 16383 20", "Slot 20 is already unassigned"),
    ] {
        assert_eq!(nodes[1].run(&format!("CLUSTER {command}")).error(), format!("ERR {error}"));
    }
    assert_eq!(info(&nodes[1], "slots_assigned"), "16364");

    let mut rivals = [nodes[0].connect(), nodes[1].connect()];
    rivals.iter_mut().for_each(|rival| rival.send(&["CLUSTER", "ADDSLOTS", "0"]));
    let replies = rivals.map(|mut rival| rival.reply());
    assert!(replies.contains(&Value::ok()));
    assert!(replies.contains(&Value::Error("ERR Slot 0 is already busy".into())), "{replies:?}");
}

#[test]
fn keys_outlive_a_released_slot_only_until_another_node_owns_it() {
    let cluster = Cluster::start(2, &[]);
    let (owner, other) = (cluster.owner("foo"), &cluster.nodes[0]);
    owner.ok("SET foo old");
    owner.ok("CLUSTER DELSLOTS 12182");
    owner.ok("CLUSTER ADDSLOTS 12182");
    assert_eq!(owner.run("GET foo").text(), "old");

    owner.ok("CLUSTER DELSLOTS 12182");
    other.ok("CLUSTER ADDSLOTS 12182");
    other.ok("CLUSTER DELSLOTS 12182");
    owner.ok("CLUSTER ADDSLOTS 12182");
    assert_eq!(owner.run("GET foo"), Value::Null);
}

#[test]
fn a_node_without_keys_can_give_up_all_its_slots() {
    let node = Node::start(&[]);
    node.ok("SET a 1");
    assert!(node.run("CLUSTER FLUSHSLOTS").error().starts_with("ERR DB must be empty"));
    for command in ["DEL a", "CLUSTER FLUSHSLOTS"] {
        node.run(command);
    }
    assert_eq!(info(&node, "slots_assigned"), "0");
}
