//! Publishing, subscribing, keyspace events and client tracking.

mod across_nodes;
mod committing;
mod one_node;
mod tracking;

use crate::support::*;

/// A message or a reply, with spaces between its words.
#[track_caller]
fn words(value: &Value) -> String {
    match value {
        Value::Array(items) | Value::Push(items) => {
            items.iter().map(words).collect::<Vec<_>>().join(" ")
        }
        Value::Integer(number) => number.to_string(),
        Value::Null => "null".into(),
        text => text.text(),
    }
}

#[track_caller]
fn expect(connection: &mut Connection, expected: &str) {
    assert_eq!(words(&connection.reply()), expected);
}

/// A connection that has run `line`, which subscribes to one thing.
#[track_caller]
fn subscriber(node: &Node, line: &str) -> Connection {
    let mut connection = node.connect();
    assert_eq!(words(&connection.run(line)).to_lowercase(), format!("{line} 1").to_lowercase());
    connection
}
