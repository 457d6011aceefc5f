use std::thread;

use mortise_slot_map::key_slot;

use super::{expect, subscriber, words};
use crate::support::*;

fn tracker(node: &Node) -> Connection {
    let mut connection = node.connect_readonly();
    connection.run("HELLO 3");
    assert_eq!(connection.run("CLIENT TRACKING ON"), Value::ok());
    connection
}

/// Were an invalidation lost, or to overtake its reply, the reader would wait for ever.
#[test]
fn a_cache_that_follows_invalidations_ends_with_the_last_value() {
    const WRITES: usize = 2000;
    let flags = ["--threads", "2", "--appendfsync", "no", "--tracking-table-max-keys", "2"];
    let Cluster { nodes } = Cluster::replicated(1, 1, &flags);
    thread::scope(|scope| {
        for mut reader in nodes.iter().flat_map(|node| [tracker(node), tracker(node)]) {
            scope.spawn(move || {
                let (mut cached, mut is_fetching) = (None, false);
                while cached != Some(WRITES.to_string()) {
                    if cached.is_none() && !std::mem::replace(&mut is_fetching, true) {
                        // The other key crowds the table.
                        reader.send(&["MGET", "{k}", &format!("{{k}}{}", fastrand::u8(..))]);
                    }
                    match reader.reply() {
                        Value::Array(values) => {
                            (cached, is_fetching) = (Some(words(&values[0])), false)
                        }
                        // On a busy machine the master may lose its lease.
                        push if matches!(&*words(&push), "invalidate {k}" | "invalidate null") => {
                            cached = None
                        }
                        push => assert!(words(&push).starts_with("invalidate {k}"), "{push:?}"),
                    }
                }
            });
        }
        let mut writer = nodes[0].connect();
        (1..=WRITES).for_each(|n| assert_eq!(writer.run("INCR {k}").integer(), n as i64));
    });
}

#[test]
fn an_expiry_reaches_the_connection_that_tracking_is_redirected_to() {
    let node = Node::start(&[]);
    // Waits until the node has become master, which invalidates every key.
    node.ok("SET other v");
    let mut target = subscriber(&node, "SUBSCRIBE __redis__:invalidate");
    let listed = node.run("CLIENT LIST TYPE pubsub").text();
    let id = listed.strip_prefix("id=").unwrap().split(' ').next().unwrap();
    let mut reader = node.connect();
    assert_eq!(reader.run(&format!("CLIENT TRACKING ON REDIRECT {id} BCAST NOLOOP")), Value::ok());
    assert_eq!(reader.run("SET brief v PX 1"), Value::ok());
    expect(&mut target, "message __redis__:invalidate brief");
}

#[test]
fn every_key_is_invalidated_by_a_flush_a_lost_slot_and_a_change_of_role() {
    let [master, replica, _witness] = master_replica_and_witness(&[]);
    let lose_slot = format!("CLUSTER DELSLOTS {}", key_slot(b"other"));
    for (node, line) in
        [(&master, "FLUSHALL"), (&master, &lose_slot), (&replica, "CLUSTER FAILOVER")]
    {
        let mut readers = [tracker(&master), tracker(&replica)];
        node.commit(line);
        readers.iter_mut().for_each(|reader| expect(reader, "invalidate null"));
    }
}

#[test]
fn a_replica_that_takes_a_full_copy_invalidates_every_key() {
    let [master, mut replica, _witness] =
        master_replica_and_witness(&["--repl-backlog-size", "16kb"]);
    let (mut reader, full_syncs) = (tracker(&replica), master.number("sync_full"));
    heed_silence([&master]);
    master.ok("SET acknowledged under-that-timeout");
    replica.freeze();
    wait_until("the link is given up", || master.number("connected_slaves") == 0);
    wait_until("writes go on", || master.run("SET k v") == Value::ok());
    tolerate_silence([&master]);
    master.fill("filler", 300, 10_000);
    replica.thaw();
    expect(&mut reader, "invalidate null");
    assert!(master.number("sync_full") > full_syncs);
}

#[test]
fn a_master_that_loses_its_lease_invalidates_every_key() {
    let [master, mut replica, mut witness] = master_replica_and_witness(&[]);
    let mut reader = tracker(&master);
    witness.freeze();
    replica.freeze();
    expect(&mut reader, "invalidate null");
}
