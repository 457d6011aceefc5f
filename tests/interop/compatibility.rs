//! Generates docs/compatibility.md from the command tables of Mortise and Redis 7.2.

use std::collections::{BTreeMap, BTreeSet};
use std::{env, fs};

use tempfile::TempDir;

use crate::peers::Peer;
use crate::support::*;

/// Names, each of which stands for its subcommands too, and why Mortise lacks them.
const REASONS: &[(&str, &str)] = &[
    (
        "cluster|count-failure-reports cluster|links",
        "They describe Redis's own gossip. Mortise's is [different](failure-detection.md).",
    ),
    (
        "debug memory|malloc-stats pfdebug pfselftest",
        "They expose Redis's internals to its developers.",
    ),
    (
        "module|load module|loadex module|unload",
        "Mortise loads no native code. Bloom filters and `CL.THROTTLE` are [built in](caching.md).",
    ),
];

const INTRODUCTION: &str = "# Command support

Every command of Redis 7.2, and those that Mortise adds. [Commands](commands.md) lists the differences in behaviour. `MORTISE_REWRITE=1 scripts/interop.sh compatibility` generates this page from both servers' command tables.
";

/// The names of commands and subcommands, each with its group, but not those that only contain others.
fn commands(node: &Node) -> BTreeMap<String, String> {
    let names: BTreeSet<_> = node.run("COMMAND LIST").items().iter().map(Reply::text).collect();
    let is_container = |name: &str| names.contains(&format!("{name}|help")) && name != "command";
    let group = |name: &str| {
        let docs = node.run(&format!("COMMAND DOCS {name}"));
        let mut fields = docs.items()[1].items().chunks(2);
        fields.find(|field| field[0].text() == "group").unwrap()[1].text()
    };
    names
        .iter()
        .filter(|name| !is_container(name))
        .map(|name| (name.clone(), group(name)))
        .collect()
}

fn table<'a>(
    title: &str,
    headings: &str,
    rows: impl Iterator<Item = (&'a String, &'a str)>,
) -> String {
    let mut by_label = BTreeMap::<_, Vec<_>>::new();
    for (name, label) in rows {
        by_label.entry(label).or_default().push(name.to_uppercase().replace('|', " "));
    }
    let rows =
        by_label.iter().map(|(label, names)| format!("| {label} | {} |\n", names.join(", ")));
    format!("\n## {title}\n\n| {headings} | Commands |\n|---|---|\n{}", rows.collect::<String>())
}

#[test]
fn the_page_lists_every_command_as_it_is() {
    let redis = Peer::Redis7.start_in(TempDir::new().unwrap(), &[]);
    let (theirs, ours) = (commands(&redis), commands(&Node::start(&[])));
    let reason = |name: &str| {
        let covers = |listed| name == listed || name.split('|').next() == Some(listed);
        let reason = REASONS.iter().find(|(names, _)| names.split(' ').any(covers));
        reason.unwrap_or_else(|| panic!("say why {name} is not supported")).1
    };
    let shared = theirs.iter().filter(|(name, _)| ours.contains_key(*name));
    let lacking = theirs.keys().filter(|name| !ours.contains_key(*name));
    let added = ours.iter().filter(|(name, _)| !theirs.contains_key(*name));
    let page = INTRODUCTION.to_owned()
        + &table("Supported", "Group", shared.map(|(name, group)| (name, &**group)))
        + &table("Not supported", "Why", lacking.map(|name| (name, reason(name))))
        + &table("Not in Redis 7.2", "Group", added.map(|(name, group)| (name, &**group)));
    let path = repository().join("docs/compatibility.md");
    if env::var_os("MORTISE_REWRITE").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "run this again with MORTISE_REWRITE=1");
}
