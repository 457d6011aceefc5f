use std::io::ErrorKind;
use std::time::Duration;

use crate::support::*;

#[test]
fn a_write_waits_for_a_frozen_replica_until_raft_has_dropped_it() {
    let [master, mut replica, mut witness] = master_replica_and_witness(&[]);
    // Without a quorum the replica cannot be dropped.
    replica.freeze();
    witness.freeze();
    heed_silence([&master]);
    let (mut writer, mut reader) = (master.connect(), master.connect());
    writer.send(&["SET", "k", "v"]);
    reader.send(&["GET", "k"]);
    for (connection, wait_ms) in [(&mut writer, 1200), (&mut reader, 1)] {
        connection.stream.set_read_timeout(Some(Duration::from_millis(wait_ms))).unwrap();
        match connection.try_reply() {
            Err(error) => assert_eq!(error.kind(), ErrorKind::WouldBlock),
            // The read may have come first, and a command may be refused without running.
            Ok(reply) => assert!(reply == Value::Null || reply.error().starts_with("CLUSTERDOWN")),
        }
    }

    witness.thaw();
    wait_until("a write is acknowledged", || master.run("SET k w") == Value::ok());
    assert_eq!(master.number("in_sync_replicas"), 0);
    tolerate_silence([&master]);
    replica.thaw();
    wait_until_in_sync([&master, &replica, &witness], 1);
    wait_until_equal(&master, &replica);
}

#[test]
fn wait_and_waitaof_count_only_the_replicas_that_have_the_write() {
    let Cluster { mut nodes } = Cluster::replicated(1, 2, &["--replication-ack", "async"]);
    let mut writer = nodes[0].connect();
    let copies = |reply: Value| reply.items().iter().map(Reply::integer).collect::<Vec<_>>();
    assert_eq!(writer.run("SET k 1"), Value::ok());
    assert_eq!(writer.run("WAIT 2 0").integer(), 2);
    assert_eq!(copies(writer.run("WAITAOF 1 2 0")), [1, 2]);

    nodes[2].freeze();
    assert_eq!(writer.run("SET k 2"), Value::ok());
    assert_eq!(writer.run("WAIT 1 0").integer(), 1);
    assert_eq!(nodes[1].connect_readonly().run("GET k").text(), "2");
    assert_eq!(copies(writer.run("WAITAOF 1 1 0")), [1, 1]);
    assert_eq!(writer.run("WAIT 2 50").integer(), 1);
    assert_eq!(copies(writer.run("WAITAOF 1 2 50")), [1, 1]);

    writer.send(&["WAIT", "2", "0"]);
    nodes[2].thaw();
    assert_eq!(writer.reply().integer(), 2);
    assert_eq!(nodes[2].connect_readonly().run("GET k").text(), "2");
}

#[test]
fn waitaof_does_not_count_a_replica_without_a_log() {
    let [master, mut replica, witness] = master_replica_and_witness(&[]);
    replica.restart_with(&["--bootstrap", "no", "--appendonly", "no"]);
    wait_until_in_sync([&master, &replica, &witness], 1);
    let mut writer = master.connect();
    assert_eq!(writer.run("SET k v"), Value::ok());
    assert_eq!(writer.run("WAIT 1 0").integer(), 1);
    assert_eq!(writer.run("WAITAOF 1 1 200").items()[1].integer(), 0);
}
