//! Checks on Mortise's whole command table.

use std::collections::BTreeSet;

use super::families::FAMILIES;
use crate::peers::Peer;
use crate::support::{Connection, Node, Reply, Value};

fn command_names(node: &Node) -> BTreeSet<String> {
    node.run("COMMAND LIST").items().iter().map(Reply::text).collect()
}

#[test]
fn every_command_has_a_generator_or_a_reason() {
    let names = command_names(&Node::start(&[]));
    let covered: BTreeSet<_> = FAMILIES.iter().flat_map(|family| family.commands()).collect();
    let is_container = |name| names.iter().any(|other| other.starts_with(&format!("{name}|")));
    let missing: Vec<_> = names
        .iter()
        .filter(|name| !covered.contains(name.as_str()) && !is_container(*name))
        .collect();
    assert!(missing.is_empty(), "add {missing:?} to a file in differential/families");
    let unknown: Vec<_> = covered.iter().filter(|name| !names.contains(**name)).collect();
    assert!(unknown.is_empty(), "{unknown:?} are not commands");
}

/// A command's entry without its subcommands, which are compared by themselves, or remarks in prose.
fn entry(connection: &mut Connection, name: &str) -> Vec<Value> {
    let mut entry = connection.call(&["COMMAND", "INFO", name]).items()[0].items().to_vec();
    assert_eq!(entry.len(), 10, "{name}");
    entry.pop();
    let Value::Set(key_specs) = &mut entry[8] else { panic!("{name} has no set of key specs") };
    for spec in key_specs {
        let Value::Map(fields) = spec else { panic!("{spec:?} is no key spec") };
        fields.retain(|(field, _)| field.text() != "notes");
    }
    entry
}

#[test]
fn every_command_is_described_as_valkey_describes_it() {
    let nodes = [Node::start(&[]), Peer::Valkey.start_cluster_of_one(&[])];
    let [mut ours, mut theirs] = nodes.each_ref().map(Node::connect);
    ours.run("HELLO 3");
    theirs.run("HELLO 3");
    let is_shared = |name: &String| !FAMILIES.iter().any(|family| family.is_unlike_valkey(name));
    for name in command_names(&nodes[0]).into_iter().filter(is_shared) {
        let mut expected = entry(&mut theirs, &name);
        let is_later =
            |flag: &Value| FAMILIES.iter().any(|family| family.is_later_flag(&name, &flag.text()));
        expected[2] = Value::Set(
            expected[2].items().iter().filter(|flag| !is_later(flag)).cloned().collect(),
        );
        assert_eq!(entry(&mut ours, &name), expected, "{name}");
    }
}
