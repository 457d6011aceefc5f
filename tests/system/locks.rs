//! The `LOCK.*` commands, on one node and across a cluster's failures.

mod commands;
mod failures;
mod formats;

use crate::support::*;

const ONE: Value = Value::Integer(1);
const ZERO: Value = Value::Integer(0);

/// The owners that hold `name`, and those that wait for it.
fn owners(node: &Node, name: &str) -> [Vec<String>; 2] {
    let info = node.run(&format!("LOCK.INFO {name}"));
    [5, 7].map(|at| info.items()[at].items().iter().map(|it| it.items()[1].text()).collect())
}

/// A connection on which `owner` has joined the queue for `name`.
fn waiter(node: &Node, name: &str, owner: &str, mode: &[&str]) -> Connection {
    let mut connection = node.connect();
    connection.send(&[&["LOCK.ACQUIRE", name, owner, "600000", "WAIT", "600000"], mode].concat());
    wait_until("the waiter is queued", || owners(node, name)[1].iter().any(|it| it == owner));
    connection
}

/// Sends `command` until it gets no error, as a client does during an election.
fn insist(node: &Node, command: &str) -> Value {
    wait_for(command, || Some(node.run(command)).filter(|it| !matches!(it, Value::Error(_))))
}
