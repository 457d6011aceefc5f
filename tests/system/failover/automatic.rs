use super::*;

#[test]
fn a_dead_or_frozen_master_is_replaced_and_rejoins_as_a_replica() {
    let [mut master, mut replica, witness] = master_replica_and_witness(&[]);
    type Fault = fn(&mut Node);
    let faults: [(Fault, Fault); 2] = [(Node::kill, Node::restart), (Node::freeze, Node::thaw)];
    for (round, (fail, recover)) in faults.into_iter().enumerate() {
        let prefix = format!("{{k}}{round}:");
        master.fill(&prefix, KEYS, 1);
        master.ok("SET k old");
        fail(&mut master);
        heed_silence([&replica, &witness]);
        assert_serves(&replica, &prefix);
        tolerate_silence([&replica, &witness]);
        replica.ok("SET k new");
        let moved = Value::Error(format!("MOVED 7629 {}", replica.address()));
        wait_until("others redirect to it", || witness.run("GET k") == moved);

        recover(&mut master);
        assert_only_redirects(&master, "GET k", &replica);
        wait_until_rejoined(&master, &replica);
        wait_until_in_sync([&master, &replica, &witness], 1);
        (master, replica) = (replica, master);
    }
}

#[test]
fn a_write_that_only_the_old_master_had_is_discarded() {
    let [mut master, mut replica, _witness] = master_replica_and_witness(&[]);
    master.fill("{k}", KEYS, 1);
    let mut writer = master.connect();
    while !leave_uncommitted(&master, &mut replica, || writer.send(&["SET", "unconfirmed", "1"])) {
        assert_eq!((writer.reply(), writer.run("DEL unconfirmed").integer()), (Value::ok(), 1));
    }
    master.kill();
    assert_eq!(writer.until_closed(), b"");
    // Killed, it forgets the write, which waits in its socket.
    replica.restart();

    assert_serves(&replica, "{k}");
    master.restart();
    wait_until_rejoined(&master, &replica);
    assert_eq!(master.connect_readonly().run("GET unconfirmed"), Value::Null);
}

#[test]
fn two_masters_fail_at_once() {
    let Cluster { mut nodes } = Cluster::replicated(3, 1, &[]);
    let tags = [0, 1, 2].map(|shard| shard_tag(shard, 3));
    tags.iter().zip(&nodes).for_each(|(tag, master)| master.fill(tag, KEYS, 1));
    nodes[0].kill();
    nodes[1].freeze();
    heed_silence(&nodes[3..5]);
    for (tag, serving) in tags.iter().zip([3, 4, 2]) {
        assert_serves(&nodes[serving], tag);
    }
    tolerate_silence(&nodes[3..5]);
    nodes[0].restart();
    nodes[1].thaw();
    for shard in 0..2 {
        wait_until_rejoined(&nodes[shard], &nodes[3 + shard]);
    }
}

#[test]
fn under_async_the_most_advanced_replica_is_promoted() {
    for (ahead, behind) in [(1, 2), (2, 1)] {
        let Cluster { mut nodes } = Cluster::replicated(1, 2, &["--replication-ack", "async"]);
        nodes[behind].freeze();
        // More than the sockets hold.
        nodes[0].fill("ballast", 24, 1 << 20);
        nodes[0].fill("{k}", KEYS, 1);
        let offset = |node: &Node| node.number("master_repl_offset");
        wait_until("one replica has it all", || offset(&nodes[ahead]) == offset(&nodes[0]));
        nodes[0].freeze();
        nodes[behind].thaw();
        assert_eq!(nodes[behind].number("in_sync"), 1);
        assert!(offset(&nodes[behind]) < offset(&nodes[ahead]));

        nodes[0].kill();
        let heir = wait_for("a replica takes over", || (1..3).find(|&at| nodes[at].is_master()));
        assert_eq!(heir, ahead);
        assert_serves(&nodes[ahead], "{k}");
    }
}

#[test]
fn a_voter_that_lost_its_disk_returns_under_a_new_id() {
    let [mut master, mut replica, witness] = master_replica_and_witness(&[]);
    master.fill("{k}", KEYS, 1);
    let old_id = master.id();
    master.lose_disk();
    master.restart();
    assert_ne!(master.id(), old_id);
    assert_serves(&replica, "{k}");

    master.meet(&replica);
    master.replicate(&replica);
    replica.commit(&format!("CLUSTER FORGET {old_id}"));
    wait_until_in_sync([&master, &replica, &witness], 1);
    let voters = witness.info("cluster_raft_voters");
    assert!(voters.contains(&master.id()) && !voters.contains(&old_id), "{voters}");
    // This failover needs its vote.
    replica.kill();
    assert_serves(&master, "{k}");
}
