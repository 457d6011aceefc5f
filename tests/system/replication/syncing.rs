use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::support::*;

const TINY_BACKLOG: [&str; 2] = ["--repl-backlog-size", "16kb"];

/// A master with every slot, and a node that is ready to become its replica.
fn master_and_newcomer(flags: &[&str]) -> [Node; 2] {
    let mut cluster = Cluster::start(1, flags);
    cluster.nodes.append(&mut Cluster::unformed(1, flags).nodes);
    cluster.nodes[1].meet(&cluster.nodes[0]);
    cluster.wait_until_settled();
    cluster.nodes.try_into().ok().unwrap()
}

#[test]
fn a_new_replica_gets_every_key_and_then_every_change() {
    let [master, replica] = &master_and_newcomer(&[]);
    master.fill("small", 1000, 10);
    master.fill("large", 2, 3 << 20);
    master.ok("SET lasting 1 EX 1000");
    replica.replicate(master);
    wait_until_in_sync([master, replica], 1);
    wait_until_equal(master, replica);

    for change in
        ["INCRBYFLOAT lasting 0.1", "PEXPIRE small1 900000", "DEL small2", "APPEND large0 x"]
    {
        assert!(!matches!(master.run(change), Value::Error(_)), "{change}");
    }
    wait_until_equal(master, replica);
    assert_eq!(replica.run("DBSIZE").integer(), 1002);
    master.ok("FLUSHALL");
    wait_until_equal(master, replica);
    assert_eq!([replica.run("DBSIZE").integer() as u64, master.number("sync_full")], [0, 1]);
}

#[test]
fn one_full_sync_is_enough_under_writes_that_overrun_the_backlog() {
    let [master, replica] = &master_and_newcomer(&TINY_BACKLOG);
    master.fill("old", 2000, 4000);
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            replica.replicate(master);
            wait_until("it is admitted", || master.number("in_sync_replicas") == 1);
            done.store(true, SeqCst);
        });
        // Each round alone is many times the backlog, and overwrites keys that are being copied.
        let mut value_bytes = (1000..2000).cycle();
        wait_until("the sync ends under load", || {
            master.fill("old", 400, value_bytes.next().unwrap());
            done.load(SeqCst)
        });
    });
    wait_until_equal(master, replica);
    assert_eq!(master.number("sync_full"), 1);
}

#[test]
fn a_replica_keeps_its_old_data_until_the_new_copy_is_whole() {
    // A copy that arrives before the master can be killed shows nothing, and is tried again.
    wait_until("a copy is interrupted", || {
        let [mut master, mut replica, witness] = master_replica_and_witness(&TINY_BACKLOG);
        master.ok("SET old 1");
        replica.kill();
        master.ok("FLUSHALL");
        master.fill("new", 400, 100_000);
        replica.restart();
        wait_until("the copy begins", || master.number("sync_partial_err") > 0);
        master.kill();
        wait_until("the link ends", || {
            let info = replica.run("INFO");
            ["master_sync_in_progress", "loading"].map(|name| info.field(name)) == ["0", "0"]
        });
        let keys = replica.run("KEYS *");
        if keys.items().len() == 400 {
            return false;
        }
        assert_eq!(keys.items(), [Value::bulk("old")]);
        replica.restart();
        assert_eq!(replica.run("KEYS *").items().len(), 1);

        master.restart();
        wait_until_in_sync([&master, &replica, &witness], 1);
        wait_until_equal(&master, &replica);
        assert_eq!(replica.run("DBSIZE").integer(), 400);
        true
    });
}

#[test]
fn a_full_sync_that_stands_still_does_not_keep_its_master_from_stopping() {
    let [mut master, mut replica] = master_and_newcomer(&["--cluster-node-timeout", "600000"]);
    // More than the sockets hold.
    master.fill("k", 600, 100_000);
    replica.replicate(&master);
    wait_until("the copy begins", || master.number("sync_full") > 0);
    replica.freeze();
    assert!(master.stop().success());
    assert!(master.process.output().contains("saved a snapshot"));
}

#[test]
fn a_replica_resumes_after_a_broken_link_or_a_restart() {
    let [master, mut replica, witness] = master_replica_and_witness(&[]);
    type Fault = fn(&mut Node);
    let faults: [(Fault, Fault); 3] = [
        (Node::freeze, Node::thaw),
        (Node::kill, Node::restart),
        (|node| assert!(node.stop().success()), Node::restart),
    ];
    for (round, (fail, recover)) in faults.into_iter().enumerate() {
        heed_silence([&master]);
        master.fill(&format!("before{round}:"), 100, 10);
        let resumed = master.number("sync_partial_ok");
        fail(&mut replica);
        wait_until("the link is closed", || master.number("connected_slaves") == 0);
        master.fill(&format!("after{round}:"), 100, 10);
        tolerate_silence([&master]);
        recover(&mut replica);
        wait_until_in_sync([&master, &replica, &witness], 1);
        wait_until_equal(&master, &replica);
        assert!(master.number("sync_partial_ok") > resumed);
        assert_eq!(["sync_full", "sync_partial_err"].map(|name| master.number(name)), [1, 0]);
    }
}

#[test]
fn the_others_resume_after_a_failover() {
    let Cluster { mut nodes } = Cluster::replicated(1, 2, &[]);
    nodes[0].fill("before", 100, 10);
    let old_id = nodes[0].info("master_replid");
    nodes[0].kill();
    let heir = wait_for("a replica takes over", || (1..3).find(|&at| nodes[at].is_master()));
    nodes[heir].fill("after", 100, 10);
    nodes[0].restart();
    wait_until_in_sync(&nodes, 2);
    for replica in [0, 3 - heir] {
        wait_until_equal(&nodes[heir], &nodes[replica]);
    }
    assert_eq!(nodes[heir].info("master_replid2"), old_id);
    assert_eq!(nodes[heir].number("sync_full"), 0);
    assert!(nodes[heir].number("sync_partial_ok") >= 2);
}

#[test]
fn a_replica_hides_an_expired_key_that_its_master_has_yet_to_delete() {
    let Cluster { mut nodes } = Cluster::replicated(1, 1, &[]);
    let [master, replica] = &mut nodes[..] else { unreachable!() };
    let mut reader = replica.connect_readonly();
    let now_ms = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis();
    // Tried again if the key expires before the master is frozen.
    wait_until("the replica holds an expired key", || {
        let (mut writer, expiry) = (master.connect(), now_ms() + 500);
        assert_eq!(writer.run(&format!("SET k v PXAT {expiry}")), Value::ok());
        assert_eq!(writer.run("WAIT 1 0").integer(), 1);
        master.freeze();
        wait_until("the key expires", || now_ms() > expiry);
        assert_eq!(reader.run("GET k"), Value::Null);
        assert_eq!(["EXISTS k", "PTTL k"].map(|line| reader.run(line).integer()), [0, -2]);
        assert_eq!(reader.run("KEYS *").items(), []);
        let is_held = reader.run("DBSIZE").integer() == 1;
        master.thaw();
        is_held
    });
    wait_until("the master deletes it", || reader.run("DBSIZE").integer() == 0);
}
