//! No message tells of a write that is not committed.

use std::io::ErrorKind;
use std::time::Duration;

use super::{expect, subscriber, words};
use crate::support::*;

/// A master whose last write waits for the frozen one of its two replicas.
struct Stuck {
    nodes: Vec<Node>,
    writer: Connection,
    /// To `c` on the master and on the running replica, and to events on the master.
    subscribers: [Connection; 3],
}

impl Stuck {
    /// `request` must write `k` and publish `done` on `c`.
    fn after(request: &str) -> Self {
        let Cluster { mut nodes } = Cluster::replicated(1, 2, &["--notify-keyspace-events", "E$"]);
        loop {
            let subscribers = [(0, "c"), (1, "c"), (0, "__keyevent@0__:set")]
                .map(|(node, channel)| subscriber(&nodes[node], &format!("SUBSCRIBE {channel}")));
            let [master, _, replica] = &mut nodes[..] else { unreachable!() };
            let mut writer = master.connect();
            if leave_uncommitted(master, replica, || writer.send_bytes(request.as_bytes())) {
                return Self { nodes, writer, subscribers }.checked();
            }
            subscribers.into_iter().for_each(|mut one| drop(one.reply()));
        }
    }

    fn checked(mut self) -> Self {
        for subscriber in &mut self.subscribers {
            subscriber.stream.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
            assert_eq!(subscriber.try_reply().unwrap_err().kind(), ErrorKind::WouldBlock);
            subscriber.stream.set_read_timeout(Some(PATIENCE)).unwrap();
        }
        self
    }
}

fn is_heard_after_the_commit(request: &str) {
    let mut stuck = Stuck::after(request);
    stuck.nodes[2].thaw();
    let [here, there, events] = &mut stuck.subscribers;
    expect(here, "message c done");
    expect(there, "message c done");
    expect(events, "message __keyevent@0__:set k");
}

#[test]
fn a_message_pipelined_after_a_write_waits_for_it() {
    is_heard_after_the_commit("SET k v\r\nPUBLISH c done\r\n");
}

#[test]
fn a_message_in_a_transaction_waits_even_for_a_later_write() {
    is_heard_after_the_commit("MULTI\r\nPUBLISH c done\r\nSET k v\r\nEXEC\r\n");
}

#[test]
fn a_message_in_a_script_waits_for_its_write() {
    let script = "redis.call('set', KEYS[1], 'v') redis.call('publish', 'c', 'done')";
    is_heard_after_the_commit(&format!("EVAL \"{script}\" 1 k\r\n"));
}

#[test]
fn a_message_is_dropped_if_the_term_ends_first() {
    let Stuck { nodes, writer, subscribers: [mut here, mut there, mut events] } =
        Stuck::after("SET k v\r\nPUBLISH c done\r\n");
    wait_until("the replica takes over", || {
        nodes[1].run("CLUSTER FAILOVER TAKEOVER");
        !nodes[0].is_master()
    });
    assert_eq!(writer.until_closed(), b"");
    nodes[0].run("PUBLISH c later");
    expect(&mut here, "message c later");
    expect(&mut there, "message c later");
    assert_eq!(words(&events.run("PING")), "pong ");
}
