//! Who is held failed, how soon, and who never is.

use mortise_gossip::Health::{Failed, Healthy, Suspected};

use crate::network::{Network, ms};
use crate::{on_clusters, seeds, with_seed};

const SIZES: &[usize] = &[3, 6, 10];

/// Node 0 has just gone silent.
fn expect_verdict_on_silence(net: &mut Network) {
    let took = net.within(ms(1130), |net| net.agree(net.shard(0), 0, Failed));
    assert!(took >= ms(980), "condemned after only {took:?}");
    net.within(ms(2000), |net| net.agree(net.all(), 0, Failed));
}

fn expect_recovery(net: &mut Network, condemned: &[usize]) {
    net.within(ms(3000), Network::all_healthy);
    net.run(ms(2000));
    assert!(net.all_healthy());
    assert_eq!(net.condemned(), condemned);
}

#[test]
fn a_killed_node_fails_at_once_and_clears_after_each_restart() {
    on_clusters(SIZES, |net| {
        for _ in 0..3 {
            net.kill(0);
            net.within(ms(15), |net| net.agree(net.shard(0), 0, Failed));
            net.within(ms(200), |net| net.agree(net.all(), 0, Failed));
            net.run(ms(2000));
            net.restart(0);
            net.within(ms(300), Network::all_healthy);
            net.run(ms(500));
        }
        assert_eq!(net.condemned(), [0]);
    });
}

#[test]
fn a_frozen_node_fails_at_the_timeout_and_blames_nobody_when_it_thaws() {
    on_clusters(SIZES, |net| {
        net.freeze(0, ms(5000));
        let thaw = net.time + ms(5000);
        expect_verdict_on_silence(net);
        net.run(thaw - net.time);
        expect_recovery(net, &[0]);
        assert!(net.changes.iter().all(|change| change.observer != 0));
    });
}

#[test]
fn a_node_that_cannot_send_or_cannot_receive_fails_and_condemns_nobody() {
    for (mute, deaf) in [(true, false), (false, true), (true, true)] {
        on_clusters(SIZES, |net| {
            for other in net.all() {
                net.cuts.extend(mute.then_some((0, other)));
                net.cuts.extend(deaf.then_some((other, 0)));
            }
            expect_verdict_on_silence(net);
            net.run(ms(3000));
            assert!(net.changes.iter().all(|change| change.health != Healthy));
            net.cuts.clear();
            expect_recovery(net, &[0]);
        });
    }
}

#[test]
fn one_broken_link_is_only_suspected_even_with_loss_and_stalls() {
    for refusing in [false, true] {
        on_clusters(SIZES, |net| {
            if refusing { &mut net.rejects } else { &mut net.cuts }.insert((0, 1));
            net.loss = 0.02;
            for _ in 0..10 {
                let stalled = net.rng.usize(net.all());
                net.freeze(stalled, ms(400));
                net.run(ms(1500));
            }
            assert_eq!((net.health(0, 1), net.health(1, 0)), (Suspected, Suspected));
            assert_eq!(net.condemned(), []);
        });
    }
}

#[test]
fn a_broken_link_neither_hides_a_failure_nor_prolongs_it() {
    on_clusters(&[6, 10], |net| {
        net.cuts.insert((1, 0));
        net.run(ms(3000));
        net.freeze(0, ms(3000));
        net.within(ms(1250), |net| net.agree(net.shard(0), 0, Failed));
        net.within(ms(2500), |net| (net.health(1, 0), net.health(2, 0)) == (Suspected, Healthy));
    });
}

#[test]
fn a_minority_holds_no_verdict_and_spreads_none_when_it_returns() {
    on_clusters(&[5, 10, 30], |net| {
        let minority = 0..net.ids.len() * 2 / 5;
        let majority = minority.end..net.ids.len();
        net.partition(minority.clone());
        net.within(ms(5000), |net| {
            minority.clone().all(|node| net.agree(majority.clone(), node, Failed))
        });
        net.run(ms(2000));
        assert!(minority.clone().all(|a| majority.clone().all(|b| net.health(a, b) != Failed)));
        net.changes.clear();
        net.cuts.clear();
        net.within(ms(4000), Network::all_healthy);
        assert!(net.condemned().iter().all(|node| minority.contains(node)));
    });
}

#[test]
fn half_the_nodes_can_fail_together() {
    on_clusters(&[6], |net| {
        for victim in [0, 1, 3] {
            net.freeze(victim, ms(60_000));
        }
        let verdicts = [(2, 0), (2, 1), (4, 3), (5, 3)];
        net.within(ms(1500), |net| verdicts.iter().all(|&(a, b)| net.health(a, b) == Failed));
    });
}

#[test]
fn two_nodes_can_only_suspect() {
    on_clusters(&[2], |net| {
        net.kill(0);
        net.within(ms(10), |net| net.health(1, 0) == Suspected);
        net.run(ms(3000));
        net.restart(0);
        net.within(ms(300), Network::all_healthy);
        net.freeze(0, ms(3000));
        net.within(ms(1130), |net| net.health(1, 0) == Suspected);
        expect_recovery(net, &[]);
    });
}

#[test]
fn ten_minutes_of_starvation_fail_nobody() {
    for seed in seeds(1) {
        with_seed(seed, |seed| {
            let mut net = Network::settled(6, seed);
            net.delay_us = 100..30_000;
            while net.time < ms(600_000) {
                for node in net.all() {
                    let stall = net.rng.u64(..750);
                    net.freeze(node, ms(stall));
                }
                // Now and then the whole machine stops.
                if net.rng.u32(..20) == 0 {
                    let stall = ms(net.rng.u64(750..5000));
                    net.all().for_each(|node| net.freeze(node, stall));
                    net.run(stall);
                }
                net.run(ms(800));
            }
            assert_eq!(net.condemned(), []);
        });
    }
}

#[test]
fn a_lossy_slow_network_fails_only_the_dead() {
    on_clusters(SIZES, |net| {
        net.loss = 0.1;
        net.delay_us = 100..80_000;
        net.run(ms(15_000));
        net.freeze(0, ms(60_000));
        net.within(ms(1700), |net| net.agree(net.shard(0), 0, Failed));
        net.within(ms(4000), |net| net.agree(net.all(), 0, Failed));
        assert_eq!(net.condemned(), [0]);
    });
}

#[test]
fn the_timeout_can_change_while_running() {
    on_clusters(&[6], |net| {
        for timeout in [5000, 300] {
            net.set_node_timeout(ms(timeout));
            net.run(ms(1000));
            net.freeze(0, ms(timeout * 2));
            let took = net.within(ms(timeout * 115 / 100), |net| net.health(1, 0) == Failed);
            assert!(took >= ms(timeout * 97 / 100));
            net.within(ms(timeout * 2), Network::all_healthy);
        }
    });
}

#[test]
fn a_seed_gives_one_history() {
    let history = |seed| {
        let mut net = Network::settled(10, seed);
        net.loss = 0.1;
        net.kill(0);
        net.freeze(4, ms(2000));
        net.run(ms(3000));
        (net.changes, net.bytes_sent)
    };
    assert_eq!(history(1), history(1));
    assert_ne!(history(1), history(2));
}
