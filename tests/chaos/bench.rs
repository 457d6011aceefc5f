//! What failures and the commit rule cost in time. Only a release build on an idle machine counts.

mod takeover;

use std::thread::sleep;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::lab::{Harm, Lab};
use crate::peers::PEERS;
use crate::setting;
use crate::support::*;

const WORST_OUTAGE: Duration = Duration::from_secs(2);
const WORST_STALL: Duration = Duration::from_millis(1500);
const LATENCY_SAMPLES: usize = 10_000;

/// Given the Raft leader, names the nodes to fail, and the one that must then accept a write.
type Casting = fn(&Lab, usize) -> (Vec<usize>, usize);

#[test]
fn time_without_writes() {
    let cases: [(&str, Duration, Casting); 3] = [
        ("master and Raft leader", WORST_OUTAGE, |lab, leader| {
            let shard = (leader + 1) % lab.shards;
            (vec![lab.master(shard), leader], lab.replicas(shard)[0])
        }),
        ("replica", WORST_STALL, |lab, leader| {
            let shard = (leader + 1) % lab.shards;
            (lab.replicas(shard), lab.master(shard))
        }),
        ("replica that leads Raft", WORST_STALL, |lab, leader| {
            (vec![leader], lab.master(leader % lab.shards))
        }),
    ];
    let (mut lab, mut missed) = (Lab::start(3, 1, &[]), Vec::new());
    for (who, bound, casting) in cases {
        for harm in [Harm::Killed, Harm::Frozen] {
            let trials = 0..setting("CHAOS_TRIALS");
            let mut times: Vec<_> = trials.map(|_| trial(&mut lab, casting, harm)).collect();
            times.sort();
            println!("{who}, {harm:?}: {times:.2?} (bound {bound:?})");
            missed.extend(times.iter().any(|&time| time > bound).then_some((who, harm)));
        }
    }
    assert_eq!(missed, []);
}

fn trial(lab: &mut Lab, casting: Casting, harm: Harm) -> Duration {
    let leader = wait_for("a replica leads Raft", || {
        Some(lab.raft_leader()).filter(|&leader| !lab.nodes[leader].is_master())
    });
    let (victims, writer) = casting(lab, leader);
    let time = time_until_written(lab, harm, &victims, writer);
    lab.wait_until_in_sync();
    time
}

/// From the fault until `writer` acknowledges a write. The victims are then brought back.
fn time_until_written(lab: &mut Lab, harm: Harm, victims: &[usize], writer: usize) -> Duration {
    // Out of step with the heartbeats.
    sleep(Duration::from_millis(fastrand::u64(500..700)));
    let write = format!("SET {} 1", shard_tag(writer % lab.shards, lab.shards));
    let (mut connection, began) = (lab.nodes[writer].connect(), Instant::now());
    lab.harm(harm, victims, || {
        wait_until("a write is acknowledged", || connection.run(&write) == Value::ok());
        began.elapsed()
    })
}

#[test]
fn latency_of_a_replicated_write() {
    let (set, wait) = (&["SET", "key", "value"][..], &["WAIT", "1", "0"][..]);
    let ours = Cluster::replicated(1, 1, &[]);
    let mut connection = ours.nodes[0].connect();
    report("Mortise: SET", || assert_eq!(connection.call(set), Value::ok()));
    drop(ours);
    for peer in PEERS {
        let flags = ["--appendonly", "yes", "--repl-diskless-sync-delay", "0"];
        let [master, replica] = [(); 2].map(|()| peer.start_in(TempDir::new().unwrap(), &flags));
        replica.ok(&format!("REPLICAOF 127.0.0.1 {}", master.port()));
        let mut connection = master.connect();
        wait_until("the replica follows", || {
            connection.call(set) == Value::ok() && connection.run("WAIT 1 100").integer() == 1
        });
        report(&format!("{peer:?}: SET alone"), || assert_eq!(connection.call(set), Value::ok()));
        report(&format!("{peer:?}: SET, then WAIT 1"), || {
            assert_eq!((connection.call(set), connection.call(wait).integer()), (Value::ok(), 1));
        });
        report(&format!("{peer:?}: SET and WAIT 1 in one packet"), || {
            connection.send_bytes(b"SET key value\r\nWAIT 1 0\r\n");
            connection.expect_bytes(b"+OK\r\n:1\r\n");
        });
    }
}

fn report(what: &str, mut write: impl FnMut()) {
    let time = |_| {
        let began = Instant::now();
        write();
        began.elapsed()
    };
    let mut times: Vec<_> = (0..LATENCY_SAMPLES).map(time).collect();
    times.sort();
    let [median, p99] = [50, 99].map(|percent| times[LATENCY_SAMPLES * percent / 100]);
    println!("{what}: median {median:.0?}, p99 {p99:.0?}");
}
