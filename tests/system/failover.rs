//! Replacing a master without losing what it acknowledged.

mod automatic;
mod requested;
mod restarts;

use crate::support::*;

const KEYS: usize = 50;

/// Waits until `node` serves as master, and asserts that it has the keys of `fill(prefix, KEYS, 1)`.
#[track_caller]
fn assert_serves(node: &Node, prefix: &str) {
    let exists = (0..KEYS).fold("EXISTS".to_owned(), |line, n| format!("{line} {prefix}{n}"));
    let count = wait_for("the node serves", || match node.run(&exists) {
        Value::Error(_) => None,
        count => Some(count.integer()),
    });
    assert_eq!(count, KEYS as i64);
}

/// Waits until `replica` is in sync with `master` again, and holds the same.
#[track_caller]
fn wait_until_rejoined(replica: &Node, master: &Node) {
    wait_until("it rejoins", || !replica.is_master() && replica.number("in_sync") == 1);
    wait_until_equal(master, replica);
}

/// Until a deposed master redirects a command on `k`, it may refuse it or hang up, but never answer.
#[track_caller]
fn assert_only_redirects(deposed: &Node, line: &str, successor: &Node) {
    let moved = format!("MOVED 7629 {}", successor.address());
    wait_until("the old master redirects", || {
        let reply = deposed.connect().try_call(&line.split(' ').collect::<Vec<_>>());
        reply.is_ok_and(|reply| reply.error() == moved)
    });
}

/// A request is held for longer than a failover takes, and then refused.
#[track_caller]
fn assert_stays_down(node: &Node) {
    heed_silence([node]);
    assert!(node.run("GET {k}0").error().starts_with("CLUSTERDOWN"));
    tolerate_silence([node]);
}
