//! What else gossip carries: epochs, clocks and old verdicts.

use mortise_gossip::Health;

use crate::network::ms;
use crate::on_clusters;

#[test]
fn a_node_that_missed_an_epoch_catches_up() {
    on_clusters(&[3, 10], |net| {
        net.partition(0..1);
        net.commit_epoch(1, 7);
        net.within(ms(30), |net| net.nodes[1..].iter().all(|node| node.epoch == 7));
        net.run(ms(2000));
        assert_eq!(net.nodes[0].epoch, 0);
        net.cuts.clear();
        net.within(ms(150), |net| net.nodes[0].epoch == 7);
    });
}

#[test]
fn a_restarted_node_learns_who_has_failed() {
    on_clusters(&[30], |net| {
        net.freeze(0, ms(60_000));
        net.run(ms(3000));
        net.restart(20);
        net.within(ms(6000), |net| net.health(20, 0) == Health::Failed);
    });
}

#[test]
fn status_shows_skew_and_ping_times() {
    on_clusters(&[3], |net| {
        net.nodes[0].wall_offset_ms += 5000;
        net.run(ms(500));
        let skew = |a: usize, b: usize| net.nodes[a].gossip.status(net.ids[b])?.clock_skew_ms;
        assert!(skew(1, 0).unwrap().abs_diff(5000) <= 2);
        assert!(skew(0, 1).unwrap().abs_diff(-5000) <= 2);

        let frozen_at = net.nodes[1].wall_offset_ms + net.time.as_millis() as u64;
        net.freeze(0, ms(2000));
        net.run(ms(1500));
        let status = net.nodes[1].gossip.status(net.ids[0]).unwrap();
        assert!(status.pong_received_ms.abs_diff(frozen_at) <= 110);
        assert!((0..=110).contains(&(status.ping_sent_ms - status.pong_received_ms)));
        net.within(ms(600), |net| {
            net.nodes[1].gossip.status(net.ids[0]).unwrap().ping_sent_ms == 0
        });
    });
}
