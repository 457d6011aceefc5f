//! Checks on Mortise's whole command table.

use std::collections::BTreeSet;

use super::families::{EXEMPT, generators};
use crate::support::{Node, Reply};

fn command_names(node: &Node) -> BTreeSet<String> {
    node.run("COMMAND LIST").items().iter().map(Reply::text).collect()
}

#[test]
fn every_command_has_a_generator_or_a_reason() {
    let names = command_names(&Node::start(&[]));
    let generated = generators().map(|generator| generator.name);
    let covered: BTreeSet<_> = generated.chain(EXEMPT.iter().map(|&(name, _)| name)).collect();
    let is_container = |name| names.iter().any(|other| other.starts_with(&format!("{name}|")));
    let missing: Vec<_> = names
        .iter()
        .filter(|name| !covered.contains(name.as_str()) && !is_container(*name))
        .collect();
    assert!(missing.is_empty(), "add {missing:?} to differential/families.rs");
    let unknown: Vec<_> = covered.iter().filter(|name| !names.contains(**name)).collect();
    assert!(unknown.is_empty(), "{unknown:?} are not commands");
}
