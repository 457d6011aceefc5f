//! What survives a crash or a restart.

mod faults;
mod formats;
mod kills;
mod restarts;
mod snapshots;
mod types;

use crate::support::*;

#[track_caller]
fn expect(node: &Node, script: &str) {
    let mut client = node.connect();
    for (command, expected) in script.lines().map(|line| line.split_once(" => ").unwrap()) {
        assert_eq!(show(&client.run(command.trim())), expected, "{command}");
    }
}

fn show(reply: &Value) -> String {
    match reply {
        Value::Null => "nil".into(),
        Value::Integer(number) => number.to_string(),
        Value::Error(message) => message.clone(),
        Value::Array(items) => items.iter().map(show).collect::<Vec<_>>().join(" "),
        text => text.text(),
    }
}

#[track_caller]
fn info(node: &Node, field: &str) -> String {
    node.run("INFO persistence").field(field)
}

#[track_caller]
fn wait_for_info(node: &Node, field: &str, value: &str) {
    wait_until(&format!("{field} is {value}"), || info(node, field) == value);
}

#[track_caller]
fn check(node: &Node) -> Finished {
    run(mortise().arg("check").arg(node.dir()))
}

/// Writes the keys `filler:0` and on.
fn fill(node: &Node, count: usize) {
    let mut client = node.connect();
    for chunk in Vec::from_iter(0..count).chunks(1000) {
        chunk.iter().for_each(|n| client.send(&["SET", &format!("filler:{n}"), "0123456789"]));
        chunk.iter().for_each(|_| assert_eq!(client.reply(), Value::ok()));
    }
}
