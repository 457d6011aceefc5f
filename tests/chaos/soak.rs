//! A busy machine must not look like a failed one.

use std::time::Duration;

use fastrand::Rng;

use crate::clients::{Clients, assert_linearizable};
use crate::lab::Lab;
use crate::setting;

#[test]
fn a_saturated_machine_changes_no_shard() {
    let lab = Lab::start(3, 1, &[]);
    let map_epoch = || lab.nodes[0].number("cluster_current_epoch");
    let (shards_before, map_before) = (lab.shard_epochs(), map_epoch());
    let clients = Clients::start(&lab.nodes, 3, &mut Rng::with_seed(1));
    std::thread::sleep(Duration::from_secs(setting("CHAOS_SECONDS")));
    let history = clients.finish();

    let waits = history.iter().filter_map(|call| Some(call.answered?.0 - call.sent_at));
    println!("{} calls; the slowest answer took {:.0?}", history.len(), waits.max().unwrap());
    println!("{} changes to the map, Raft elections included", map_epoch() - map_before);
    assert_eq!(lab.shard_epochs(), shards_before, "a failover or a change to an in-sync set");
    assert_linearizable(&history);
    lab.assert_replicas_equal_masters();
}
