use std::thread;

use mortise_slot_map::key_slot;

use super::{expect, subscriber, words};
use crate::support::*;

#[test]
fn a_message_reaches_every_node_and_a_shard_message_only_its_shard() {
    let Cluster { nodes } = Cluster::replicated(2, 1, &[]);
    let channel = shard_tag(0, 2);
    let mut everywhere: Vec<_> =
        nodes.iter().map(|node| subscriber(node, &format!("SUBSCRIBE {channel}"))).collect();
    let shard = [&nodes[0], &nodes[2]];
    let mut in_shard = shard.map(|node| subscriber(node, &format!("SSUBSCRIBE {channel}")));

    let moved = format!("MOVED {} {}", key_slot(channel.as_bytes()), nodes[0].address());
    for node in [&nodes[1], &nodes[3]] {
        assert_eq!(node.run(&format!("SSUBSCRIBE {channel}")).error(), moved);
        assert_eq!(node.run(&format!("SPUBLISH {channel} lost")).error(), moved);
    }
    for node in shard {
        assert_eq!(node.run(&format!("SPUBLISH {channel} near")).integer(), 1);
        in_shard.iter_mut().for_each(|one| expect(one, &format!("smessage {channel} near")));
    }
    for (index, node) in nodes.iter().enumerate() {
        let payload = index.to_string().repeat(1 + index * 400_000);
        assert_eq!(node.connect().call(&["PUBLISH", &channel, &payload]).integer(), 1);
        everywhere.iter_mut().for_each(|one| expect(one, &format!("message {channel} {payload}")));
    }
    in_shard.iter_mut().for_each(|one| assert_eq!(words(&one.run("PING")), "pong "));
}

#[test]
fn shard_subscribers_are_told_when_the_slot_leaves() {
    let Cluster { nodes } = Cluster::replicated(1, 1, &[]);
    let mut subscribers: Vec<_> =
        nodes.iter().map(|node| subscriber(node, "SSUBSCRIBE a")).collect();
    subscribers
        .iter_mut()
        .for_each(|one| assert_eq!(words(&one.run("SSUBSCRIBE b")), "ssubscribe b 2"));
    nodes[0].commit(&format!("CLUSTER DELSLOTS {}", key_slot(b"a")));
    subscribers.iter_mut().for_each(|one| expect(one, "sunsubscribe a 1"));
    assert_eq!(nodes[0].run("SPUBLISH b kept").integer(), 1);
    subscribers.iter_mut().for_each(|one| expect(one, "smessage b kept"));
}

#[test]
fn a_replica_announces_the_writes_that_it_applies() {
    let Cluster { nodes } = Cluster::replicated(1, 1, &["--notify-keyspace-events", "KA"]);
    let line = "SUBSCRIBE __keyspace@0__:k";
    let mut subscribers: Vec<_> = nodes.iter().map(|node| subscriber(node, line)).collect();
    nodes[0].ok("SET k 1");
    nodes[0].run("INCR k");
    nodes[0].run("DEL k");
    for event in ["set", "incrby", "del"] {
        let message = format!("message __keyspace@0__:k {event}");
        subscribers.iter_mut().for_each(|one| expect(one, &message));
    }
}

#[test]
fn a_node_that_comes_back_hears_again() {
    let Cluster { mut nodes } = Cluster::start(3, &[]);
    for round in ["before", "after"] {
        let mut listening = subscriber(&nodes[1], "SUBSCRIBE c");
        nodes[0].run(&format!("PUBLISH c {round}"));
        expect(&mut listening, &format!("message c {round}"));
        nodes[1].restart();
    }
}

/// Publishes `count` numbered messages of 10 KB, as fast as the node takes them.
fn flood(node: &Node, count: usize) {
    let (mut publisher, padding) = (node.connect(), "x".repeat(10_000));
    (0..count).for_each(|n| publisher.send(&["PUBLISH", "flood", &format!("{n} {padding}")]));
    (0..count).for_each(|_| assert!(publisher.reply().integer() >= 0));
}

#[test]
fn a_flood_of_messages_loses_none_and_causes_no_failover() {
    const COUNT: usize = 20_000;
    let flags = ["--client-output-buffer-limit", "pubsub 0 0 0", "--cluster-node-timeout", "3s"];
    let [master, replica, witness] = master_replica_and_witness(&flags);
    let epoch = master.info("cluster_my_epoch");
    let mut listening = subscriber(&replica, "SUBSCRIBE flood");
    thread::scope(|scope| {
        let flooding = scope.spawn(|| flood(&master, COUNT));
        scope.spawn(move || {
            for n in 0..COUNT {
                assert!(listening.reply().items()[2].text().starts_with(&format!("{n} ")));
            }
        });
        while !flooding.is_finished() {
            master.ok("SET k v");
        }
    });
    wait_until_in_sync([&master, &replica, &witness], 1);
    assert!(master.is_master());
    assert_eq!(master.info("cluster_my_epoch"), epoch);
    assert_eq!(master.number("pubsub_dropped_bytes"), 0);
}

#[test]
fn a_frozen_node_neither_stops_publishers_nor_fills_their_memory() {
    let Cluster { mut nodes } = Cluster::start(3, &[]);
    nodes[2].freeze();
    heed_silence([&nodes[0]]);
    // More than a link's queue and the kernel's buffers hold.
    flood(&nodes[0], 9000);
    wait_until("messages are dropped", || nodes[0].number("pubsub_dropped_bytes") > 0);

    nodes[2].thaw();
    let mut listening = subscriber(&nodes[2], "SUBSCRIBE c");
    wait_until("the node hears again", || {
        nodes[0].run("PUBLISH c back");
        listening.has_input()
    });
    expect(&mut listening, "message c back");
}
