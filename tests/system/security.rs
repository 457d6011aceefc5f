//! Passwords, users and safe defaults.

mod defaults;
mod signing_in;
mod users;

use crate::support::*;

const NO_AUTH: &str = "NOAUTH Authentication required.";

fn stranger(node: &Node) -> Connection {
    Connection::open(node.address()).unwrap()
}

#[track_caller]
fn assert_closed(node: &Node) {
    assert_eq!(stranger(node).run("PING").error(), NO_AUTH);
}

fn accepts(node: &Node, credentials: &str) -> bool {
    stranger(node).run(&format!("AUTH {credentials}")) == Value::ok()
}

#[track_caller]
fn signed_in(node: &Node, credentials: &str) -> Connection {
    let mut connection = stranger(node);
    assert_eq!(connection.run(&format!("AUTH {credentials}")), Value::ok());
    connection
}
