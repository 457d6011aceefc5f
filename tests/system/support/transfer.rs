//! What the tests of imports and backups share.

use std::process::Command;

use super::{Contents, Node, Reply, Value, expect_same_contents, mortise};

/// `mortise ACTION --address` with this node's.
pub fn transfer(action: &str, node: &Node) -> Command {
    let mut command = mortise();
    command.args([action, "--address", &node.address().to_string()]);
    command
}

/// Every type and form, but only a list of those that take a debug build long to decode.
pub fn write_sample(node: &Node) {
    node.write_every_type(0);
    for kind in ["set", "hash", "zset"] {
        node.run(&format!("DEL {kind}:many"));
    }
    super::work_on_stream(node, "jobs");
}

/// Runs a command at whichever of these nodes serves its keys.
#[track_caller]
pub fn run_at_owner(nodes: &[Node], line: &str) -> Value {
    let is_moved = |reply: &Value| matches!(reply, Value::Error(it) if it.starts_with("MOVED"));
    nodes.iter().map(|node| node.run(line)).find(|reply| !is_moved(reply)).unwrap()
}

/// All that these masters hold, with the expiries of fields and the groups of streams.
#[track_caller]
fn whole_contents<'a>(masters: impl IntoIterator<Item = &'a Node>) -> Contents {
    let mut all = Contents::new();
    for node in masters {
        let mut client = node.connect();
        for (key, mut facts) in node.contents().unwrap() {
            if facts[0].text() == "hash" && facts[2].items().len() < 1000 {
                for field in facts[2].clone().items().iter().step_by(2) {
                    let words = [&b"HPEXPIRETIME"[..], &key, b"FIELDS", b"1", field.bytes()];
                    // Before 7.4, Redis has no such command.
                    if let Value::Array(times) = client.call(&words) {
                        facts.extend(times.into_iter().filter(|time| time.integer() > 0));
                    }
                }
            } else if facts[0].text() == "stream" {
                for group in client.call(&[&b"XINFO"[..], b"GROUPS", &key]).items() {
                    // Its name, consumers, pending entries, last id and entries read.
                    facts.extend_from_slice(&group.items()[..10]);
                    let name = group.items()[1].bytes();
                    let pending =
                        client.call(&[b"XPENDING", &key[..], name, b"-", b"+", b"100000"]);
                    for entry in pending.items() {
                        facts.extend([0, 1, 3].map(|place| entry.items()[place].clone()));
                    }
                }
            }
            assert!(all.insert(key, facts).is_none(), "a key is on two masters");
        }
    }
    all
}

#[track_caller]
pub fn expect_same_data<'a>(
    source: impl IntoIterator<Item = &'a Node>,
    target: impl IntoIterator<Item = &'a Node>,
) {
    let expected = whole_contents(source);
    assert!(!expected.is_empty());
    expect_same_contents(&expected, &whole_contents(target));
}
