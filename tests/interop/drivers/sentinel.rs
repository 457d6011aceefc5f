//! Sentinel's clients follow the failovers of a single-shard cluster.

use super::{Driver, Report};
use crate::support::*;

/// `complaint` is in every error that the library lets a planned failover cause.
fn follows_failovers(subject: &'static str, complaint: Option<&str>) {
    let mut cluster = Cluster::replicated(1, 2, &["--single-shard", "yes"]);
    tolerate_silence(&cluster.nodes);
    // The client is told only of the third node, and its tasks use two hash tags.
    let mut driver = Driver::start(subject, &cluster.nodes[2..], &["{a}".into(), "{b}".into()]);
    driver.wait("every lock to change hands", Report::every_lock_changed_hands);

    cluster.nodes[1].ok("CLUSTER FAILOVER");
    wait_until("the replica leads", || cluster.nodes[1].is_master());
    wait_until_in_sync(&cluster.nodes, 2);
    driver.make_progress();
    let errors = driver.take_errors();
    let is_expected = |error: &String| complaint.is_some_and(|text| error.contains(text));
    assert!(errors.keys().all(is_expected), "{errors:#?}");

    cluster.nodes[1].kill();
    let survivors = [&cluster.nodes[0], &cluster.nodes[2]];
    let master = wait_for("a replica to lead", || survivors.into_iter().find(|it| it.is_master()));
    driver.make_progress();
    driver.settle_debts();
    let report = &driver.report;

    assert!(!report.written.is_empty());
    let mut master = master.connect();
    for key in &report.written {
        assert_eq!(master.call(&["EXISTS", key]).integer(), 1, "{key} was acknowledged");
    }
    println!("{subject}: {} writes; errors: {:#?}", report.written.len(), report.errors);
}

#[test]
fn redis_py() {
    follows_failovers("sentinel-redis-py", Some("ConnectionError"));
}

#[test]
fn lettuce() {
    follows_failovers("sentinel-lettuce", None);
}

#[test]
fn lettuce_with_replicas() {
    follows_failovers("sentinel-lettuce-replicas", Some("READONLY"));
}

#[test]
fn redisson() {
    follows_failovers("sentinel-redisson", None);
}
