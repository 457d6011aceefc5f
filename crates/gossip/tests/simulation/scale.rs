//! Cost and speed from 10 to 1,000 nodes. With `--nocapture` this prints the table in the docs.

use std::time::Duration;

use mortise_gossip::Health::{Failed, Healthy};

use crate::network::{Network, ms};
use crate::{on_clusters, seeds, with_seed};

const COLUMNS: [&str; 7] = [
    "Idle bytes/s per node",
    "Kill: shard knows",
    "Kill: all know",
    "Restart: all know",
    "Freeze: shard knows",
    "Freeze: all know",
    "New epoch: all have it",
];

/// The first figure is in bytes, the others in milliseconds.
fn measure(size: usize, seed: u64) -> [u128; COLUMNS.len()] {
    let mut net = Network::settled(size, seed);
    net.bytes_sent = 0;
    net.run(ms(1000));
    let idle = (net.bytes_sent / size) as u128;

    net.commit_epoch(1, 1);
    let epoch = net.within(ms(100), |net| net.nodes.iter().all(|node| node.epoch == 1));

    let detect = |net: &mut Network, victim, shard_limit, limit: Duration| {
        let shard = net.within(shard_limit, |net| net.agree(net.shard(victim), victim, Failed));
        (shard, shard + net.within(limit - shard, |net| net.agree(net.all(), victim, Failed)))
    };
    net.kill(0);
    let (kill_shard, kill_all) = detect(&mut net, 0, ms(15), ms(300));
    net.restart(0);
    let restart = net.within(ms(300), |net| net.agree(net.all(), 0, Healthy));
    net.freeze(3, ms(60_000));
    let (freeze_shard, freeze_all) = detect(&mut net, 3, ms(1130), ms(3000));
    assert_eq!(net.condemned(), [0, 3]);

    let [a, b, c, d, e, f] =
        [kill_shard, kill_all, restart, freeze_shard, freeze_all, epoch].map(|t| t.as_millis());
    [idle, a, b, c, d, e, f]
}

#[test]
fn cost_and_detection_time_hold_as_the_cluster_grows() {
    println!("| Nodes | {} |", COLUMNS.join(" | "));
    let idle_bytes = [10, 100, 1000].map(|size| {
        let runs: Vec<_> = seeds(1).map(|seed| with_seed(seed, |s| measure(size, s))).collect();
        print!("| {size} |");
        for column in 0..COLUMNS.len() {
            let mut values: Vec<_> = runs.iter().map(|run| run[column]).collect();
            values.sort_unstable();
            print!(" {} / {} |", values[values.len() / 2], values[values.len() - 1]);
        }
        println!();
        runs[0][0]
    });
    assert!(idle_bytes[2] < idle_bytes[0] * 5 / 4, "{idle_bytes:?}");
}

#[test]
fn a_fifth_of_a_large_cluster_can_fail_at_once() {
    on_clusters(&[150], |net| {
        let masters = || (0..90).step_by(3);
        masters().for_each(|master| net.freeze(master, ms(8000)));
        net.bytes_sent = 0;
        net.within(ms(1400), |net| masters().all(|node| net.agree(net.shard(node), node, Failed)));
        net.run(ms(6000));
        let replicas = || net.all().filter(|node| node % 3 != 0);
        assert!(replicas().all(|node| masters().all(|master| net.health(node, master) == Failed)));
        assert!(net.bytes_sent / 150 < 100_000, "{} bytes in all", net.bytes_sent);
        net.run(ms(5000));
        assert!(net.all_healthy());
        assert_eq!(net.condemned(), masters().collect::<Vec<_>>());
    });
}

/// The few cannot tell in time that they are the few, so they do reach verdicts of their own.
#[test]
fn verdicts_reached_by_a_few_cut_off_nodes_convince_nobody_else() {
    let scenario = |net: &mut Network| {
        let few = 1..5;
        net.partition(few.clone());
        let outage = ms(net.rng.u64(1000..5000));
        net.run(outage);
        net.cuts.clear();
        net.within(ms(200), |net| net.agree(1..3, 0, Healthy));
        net.run(ms(3000));
        assert!(net.all_healthy());
        let mut verdicts = net.changes.iter().filter(|change| change.health == Failed);
        assert!(verdicts.all(|v| few.contains(&v.observer) != few.contains(&v.subject)));
    };
    on_clusters(&[100], scenario);
    // This one leaves a suspect waiting behind many others for its retry.
    scenario(&mut Network::settled(100, 11));
}
