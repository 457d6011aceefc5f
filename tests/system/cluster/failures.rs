use std::fs;

use tempfile::TempDir;

use super::*;

#[track_caller]
fn wait_for_flags(node: &Node, id: &str, expected: &str) {
    wait_until(expected, || flags(node, id).as_deref() == Some(expected));
}

#[test]
fn a_dead_or_frozen_node_is_failed_until_it_answers_again() {
    let mut cluster = Cluster::start(3, &[]);
    let [watcher, witness, victim] = &mut cluster.nodes[..] else { unreachable!() };
    let victim_id = victim.id();
    heed_silence([&*watcher, &*witness]);
    type Fault = fn(&mut Node);
    let faults: [(Fault, Fault); 2] = [(Node::kill, Node::restart), (Node::freeze, Node::thaw)];
    for (fail, recover) in faults {
        fail(victim);
        wait_for_flags(watcher, &victim_id, "master,fail");
        wait_for_error(watcher, "foo", "CLUSTERDOWN The cluster is down");
        assert_eq!(watcher.run("CLUSTER SLOTS").items().len(), 3);
        watcher.ok("SET bar 1");

        recover(victim);
        wait_for_flags(watcher, &victim_id, "master");
        wait_for_error(watcher, "foo", "MOVED");
        assert_eq!(victim.id(), victim_id);
    }
}

#[test]
fn without_a_witness_a_node_is_only_suspected() {
    let Cluster { mut nodes } = Cluster::start(2, &[]);
    let victim = nodes[1].id();
    nodes[1].kill();
    wait_for_flags(&nodes[0], &victim, "master,fail?");
    assert_eq!(info(&nodes[0], "slots_pfail"), "8192");
}

#[test]
fn a_shard_serves_without_a_quorum_even_after_a_restart() {
    let Cluster { mut nodes } = Cluster::start(3, &[]);
    nodes[1..].iter_mut().for_each(Node::kill);
    nodes[0].ok("SET bar 1");
    nodes[0].restart();
    assert_eq!(nodes[0].run("CLUSTER SLOTS").items().len(), 3);
    let refusal = nodes[0].run("CLUSTER DELSLOTS 5061");
    assert_eq!(refusal.error(), "CLUSTERDOWN No Raft quorum can be reached; nothing was changed");
    nodes[0].ok("SET bar 2");

    nodes[1].restart();
    nodes[0].commit("CLUSTER DELSLOTS 5061");
}

#[test]
fn a_cluster_killed_at_once_comes_back_as_it_was() {
    let mut cluster = Cluster::start(4, &[]);
    let before = cluster.nodes[0].run("CLUSTER SLOTS");
    cluster.nodes.iter_mut().for_each(Node::kill);
    for node in &mut cluster.nodes {
        node.restart();
        assert_eq!(node.run("CLUSTER SLOTS"), before);
    }
    cluster.wait_until_settled();
    for node in &cluster.nodes {
        let slot = before.items()[0].items()[0].integer();
        assert_eq!(
            node.run(&format!("CLUSTER ADDSLOTS {slot}")).error(),
            "ERR Slot 0 is already busy"
        );
    }
    cluster.nodes[3].ok("CLUSTER DELSLOTS 16383");
}

#[test]
fn a_voter_is_found_on_a_new_port() {
    let Cluster { mut nodes } = Cluster::start(3, &[]);
    let (old_id, dir) = (nodes[2].id(), TempDir::new().unwrap());
    nodes[1..].iter_mut().for_each(Node::kill);
    fs::rename(nodes[2].dir().join("cluster"), dir.path().join("cluster")).unwrap();
    let moved = Node::start_in(dir, &JOINABLE);
    assert_eq!(moved.id(), old_id);
    wait_for_error(&nodes[0], "foo", &format!("MOVED 12182 {}", moved.address()));
}

#[test]
fn a_wiped_node_is_a_stranger_at_its_old_address() {
    let Cluster { mut nodes } = Cluster::start(3, &[]);
    let old_id = nodes[2].id();
    nodes[2].kill();
    fs::remove_dir_all(nodes[2].dir()).unwrap();
    nodes[2].restart();
    wait_for_flags(&nodes[0], &old_id, "master,fail");
    assert_eq!(nodes[2].run("GET foo").error(), "CLUSTERDOWN Hash slot not served");

    nodes[2].meet(&nodes[0]);
    nodes[0].commit(&format!("CLUSTER FORGET {old_id}"));
    wait_for_cluster_of(&nodes);
    assert!(info(&nodes[0], "raft_voters").contains(&nodes[2].id()));
}

#[test]
fn damaged_or_missing_state_stops_the_start() {
    let mut node = Node::start(&[]);
    node.kill();
    let dir = node.dir().join("cluster");
    let paths = fs::read_dir(&dir).unwrap().map(|entry| entry.unwrap().path());
    let logs: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|end| end == "log")).collect();
    fs::remove_file(&logs[0]).unwrap();
    run(&mut node.command()).fails_with(&["cluster state", ".log: it is missing"]);

    let mut bytes = fs::read(dir.join("node")).unwrap();
    bytes[30] ^= 1;
    fs::write(dir.join("node"), &bytes).unwrap();
    run(&mut node.command()).fails_with(&["node: its checksum does not match"]);
    assert_eq!(fs::read(dir.join("node")).unwrap(), bytes);
}
