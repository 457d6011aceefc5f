//! Function libraries reach every node, and stay there.

use crate::support::*;

/// Loads a library whose one function has the library's name, and returns `version`.
fn load(node: &Node, options: &[&str], name: &str, version: i64) -> Value {
    let code = format!(
        "#!lua name={name}
        redis.register_function{{
            function_name = '{name}', flags = {{'no-writes'}}, callback = function() return {version} end
        }}"
    );
    node.connect().call(&[&["FUNCTION", "LOAD"], options, &[&code]].concat())
}

fn version(node: &Node, name: &str) -> Option<i64> {
    match node.run(&format!("FCALL_RO {name} 0")) {
        Value::Integer(version) => Some(version),
        other => {
            assert!(other.error().contains("not found") || other.error().starts_with("LOADING"));
            None
        }
    }
}

fn wait_for_version<'a>(
    nodes: impl IntoIterator<Item = &'a Node>,
    name: &str,
    wanted: Option<i64>,
) {
    for node in nodes {
        wait_until("the library to spread", || version(node, name) == wanted);
    }
}

#[test]
fn libraries_survive_in_the_log_and_in_snapshots() {
    let mut node = Node::start(&["--threads", "3"]);
    for name in ["saved", "replaced", "deleted"] {
        load(&node, &[], name, 1);
    }
    node.ok("SAVE");
    load(&node, &["REPLACE"], "replaced", 2);
    load(&node, &[], "logged", 3);
    node.ok("FUNCTION DELETE deleted");
    node.ok("FLUSHALL");
    for _ in ["from the log", "from a snapshot"] {
        node.kill();
        node.restart();
        let versions = ["saved", "replaced", "logged", "deleted"].map(|name| version(&node, name));
        assert_eq!(versions, [Some(1), Some(2), Some(3), None]);
        node.ok("SAVE");
    }
}

#[test]
fn a_change_through_one_master_reaches_all_and_may_be_sent_to_all() {
    let cluster = Cluster::replicated(2, 1, &[]);
    let (masters, replicas): (Vec<_>, Vec<_>) =
        cluster.nodes.iter().partition(|node| node.is_master());
    assert_eq!(load(masters[0], &[], "f", 1).text(), "f");
    wait_for_version(&cluster.nodes, "f", Some(1));
    assert_eq!(load(masters[1], &[], "f", 1).text(), "f");
    assert!(load(masters[1], &[], "f", 2).error().contains("already exists"));
    assert!(load(replicas[0], &[], "g", 1).error().starts_with("READONLY"));

    load(masters[1], &["REPLACE"], "f", 2);
    wait_for_version(&cluster.nodes, "f", Some(2));
    masters.iter().for_each(|master| master.ok("FUNCTION DELETE f"));
    wait_for_version(&cluster.nodes, "f", None);
}

#[test]
fn a_master_that_was_away_catches_up_and_revives_nothing() {
    let mut cluster = Cluster::start(3, &[]);
    load(&cluster.nodes[0], &[], "old", 1);
    wait_for_version(&cluster.nodes, "old", Some(1));
    cluster.nodes[2].kill();
    cluster.nodes[0].ok("FUNCTION DELETE old");
    load(&cluster.nodes[1], &[], "new", 2);
    wait_for_version(&cluster.nodes[..2], "old", None);
    for node in &mut cluster.nodes[..2] {
        node.ok("SAVE");
        node.kill();
    }
    cluster.nodes.iter_mut().for_each(Node::restart);
    wait_for_version(&cluster.nodes, "new", Some(2));
    wait_for_version(&cluster.nodes, "old", None);
}

#[test]
fn nodes_that_join_later_get_the_libraries() {
    let cluster = Cluster::start(2, &[]);
    let (first, newcomers) = (&cluster.nodes[0], Cluster::unformed(2, &[]).nodes);
    load(first, &[], "f", 1);
    load(&newcomers[0], &[], "f", 2);
    load(&newcomers[0], &[], "brought", 3);
    newcomers.iter().for_each(|newcomer| newcomer.meet(first));
    newcomers[1].replicate(first);
    wait_for_version(newcomers.iter().chain([first]), "brought", Some(3));
    wait_for_version(newcomers.iter().chain([first]), "f", Some(1));
}
