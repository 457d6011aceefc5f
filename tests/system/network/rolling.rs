//! Restarting every node in turn, under clients that do what a cluster client does and no more.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::thread;

use super::*;

const SHARDS: usize = 2;
const CLIENTS: usize = 4;

/// Follows redirections. Any other error, a lost connection, or a count that is off fails the test.
fn count(key: &str, mut at: SocketAddr, done: &AtomicI64, stop: &AtomicBool) {
    let mut connection = Connection::open(at).unwrap();
    while !stop.load(SeqCst) {
        match connection.call(&["INCR", key]) {
            Value::Error(error) if error.starts_with("MOVED ") => {
                at = error.rsplit(' ').next().unwrap().parse().unwrap();
                connection = Connection::open(at).unwrap();
            }
            reply => assert_eq!(reply, Value::Integer(done.fetch_add(1, SeqCst) + 1), "from {at}"),
        }
    }
}

#[test]
fn two_rolling_restarts_change_the_secret_and_show_clients_no_error() {
    const NEW: &str = "the secret that takes its place";
    let common = ["--bootstrap=no", "--cluster-secret"];
    let Cluster { mut nodes } = Cluster::replicated(SHARDS, 1, &[&common[1..], &[SECRET]].concat());
    let (counts, stop) = ([const { AtomicI64::new(0) }; CLIENTS], AtomicBool::new(false));
    thread::scope(|scope| {
        let _stop = StopOnDrop(&stop);
        let clients = [0, 1, 2, 3].map(|client| {
            let key = format!("{}{client}", shard_tag(client % SHARDS, SHARDS));
            let (first, done, stop) = (nodes[0].address(), &counts[client], &stop);
            scope.spawn(move || count(&key, first, done, stop))
        });
        let await_progress = || {
            let before = counts.each_ref().map(|done| done.load(SeqCst));
            wait_until("every client is served", || {
                assert!(!clients.iter().any(|client| client.is_finished()), "a client failed");
                counts.iter().zip(before).all(|(done, before)| done.load(SeqCst) > before + 10)
            });
        };
        await_progress();
        for secrets in [&[NEW, "--cluster-previous-secret", SECRET][..], &[NEW]] {
            for node in &mut nodes {
                assert!(node.stop().success());
                await_progress();
                node.restart_with(&[&common, secrets].concat());
                let mut status = mortise();
                status.args(["cluster", "status", &node.address().to_string()]);
                wait_until("the cluster is healthy", || run(&mut status).status.success());
            }
        }
    });
}
