//! The client's lock guard, and `mortise lock`.

mod command;
mod example;
mod library;

use std::time::Duration;

use crate::support::*;

/// Long enough that a loaded machine renews it in time, and short enough to wait out.
const LEASE: Duration = Duration::from_secs(8);
const LEASE_TEXT: &str = "8s";

/// A field of `LOCK.INFO job`.
fn lock_info(node: &Node, field: &str) -> Value {
    let info = node.run("LOCK.INFO job");
    info.items().chunks(2).find(|pair| pair[0].text() == field).unwrap()[1].clone()
}

fn is_free(node: &Node) -> bool {
    lock_info(node, "mode").text() == "free"
}

fn wait_for_waiters(node: &Node, count: usize) {
    wait_until("the queue has its length", || lock_info(node, "waiters").items().len() == count);
}

/// Returns at the moment that the lock `job` passes to someone else.
fn take_over(node: &Node) -> u64 {
    let reply = node.run("LOCK.ACQUIRE job rival 600000 WAIT 50000");
    reply.integer().try_into().unwrap()
}

fn break_lock(node: &Node, token: u64) {
    assert_eq!(node.run(&format!("LOCK.BREAK job {token}")), Value::Integer(1));
}
