//! The replica is frozen while its master restarts, so that no ordinary failover comes first.

use std::fs;

use super::*;

fn an_empty_master_yields(flags: &[&str], empty: fn(&mut Node)) {
    let [mut master, mut replica, witness] = master_replica_and_witness(flags);
    master.fill("{k}", KEYS, 1);
    replica.freeze();
    empty(&mut master);
    master.restart();
    heed_silence([&master, &witness]);
    wait_until("the replica has failed", || {
        master.run("CLUSTER NODES").text().contains("slave,fail ")
    });
    assert_stays_down(&master);
    tolerate_silence([&witness]);
    replica.thaw();
    assert_serves(&replica, "{k}");
    wait_until_rejoined(&master, &replica);
}

#[test]
fn a_master_without_a_log_never_empties_its_replica() {
    an_empty_master_yields(&["--appendonly", "no"], Node::kill);
}

#[test]
fn a_master_whose_files_were_deleted_never_empties_its_replica() {
    an_empty_master_yields(&[], Node::lose_data);
}

#[test]
fn a_master_with_a_shorter_log_never_overwrites_its_replica() {
    let [mut master, mut replica, _witness] = master_replica_and_witness(&[]);
    master.ok("SET early 1");
    master.freeze();
    let read = |path| (fs::read(&path).unwrap(), path);
    let old_files: Vec<_> = master.data_files().into_iter().map(read).collect();
    master.thaw();
    master.fill("{k}", KEYS, 1);

    replica.freeze();
    master.lose_data();
    old_files.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
    // These files look whole, so the master waits for its replica only until the timeout.
    master.restart();
    replica.thaw();
    assert_serves(&replica, "{k}");
    wait_until_rejoined(&master, &replica);
}

#[test]
fn a_replica_that_lost_its_data_is_not_promoted() {
    let [mut master, mut replica, _witness] = master_replica_and_witness(&[]);
    master.fill("{k}", KEYS, 1);
    replica.freeze();
    master.kill();
    replica.lose_data();
    replica.restart();
    wait_until("the master has failed", || replica.info("cluster_state") == "fail");
    assert_stays_down(&replica);
    assert_eq!(replica.number("in_sync"), 1);
    master.restart();
    assert_serves(&master, "{k}");
    wait_until_rejoined(&replica, &master);
}

#[test]
fn killing_every_process_at_once_loses_nothing() {
    let Cluster { mut nodes } = Cluster::replicated(3, 1, &[]);
    let tags = [0, 1, 2].map(|shard| shard_tag(shard, 3));
    tags.iter().zip(&nodes).for_each(|(tag, master)| master.fill(tag, KEYS, 1));
    kill_at_once(&mut nodes);
    nodes.iter_mut().rev().for_each(Node::restart);
    wait_until_in_sync(&nodes, 3);
    for (shard, tag) in tags.iter().enumerate() {
        let mut pair = [&nodes[shard], &nodes[3 + shard]];
        pair.sort_by_key(|node| !node.is_master());
        assert_serves(pair[0], tag);
        wait_until_equal(pair[0], pair[1]);
    }
}
