//! Under steady load and endless faults, no node's memory, descriptors or disk may grow.

mod gauges;
mod load;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;

use self::gauges::Record;
use crate::lab::Lab;
use crate::setting;
use crate::support::*;

const SHARDS: usize = 3;
const CLIENTS: u64 = 4;
/// Seconds, and so samples, from one fault to the next.
const CALM_SECONDS: usize = 8;
/// What would take hours to fill or to be compacted then does so in the first minutes.
const FLAGS: [&str; 4] = ["--repl-backlog-size", "1mb", "--auto-aof-rewrite-min-size", "2mb"];

type Fault = (&'static str, fn(&mut Lab, usize));

/// Only a shard's second node is ever killed, so that a leak has time to show in its first.
const FAULTS: &[Fault] = &[
    ("kill -9", |lab, shard| {
        lab.nodes[SHARDS + shard].process.signal(Signal::KILL);
        sleep(Duration::from_secs(1));
        lab.nodes[SHARDS + shard].restart();
    }),
    ("data files deleted", |lab, shard| {
        lab.nodes[SHARDS + shard].process.signal(Signal::KILL);
        lab.nodes[SHARDS + shard].lose_data();
        lab.nodes[SHARDS + shard].restart();
    }),
    ("master frozen", |lab, shard| {
        let master = lab.master(shard);
        lab.nodes[master].freeze();
        sleep(Duration::from_secs(2));
        lab.nodes[master].thaw();
    }),
    ("Raft leader cut off", |lab, _| {
        lab.network.isolate(&[lab.raft_leader()]);
        sleep(Duration::from_secs(2));
        lab.network.heal();
    }),
    ("slot moved away and back", |lab, shard| {
        let slot = mortise_slot_map::key_slot(shard_tag(shard, SHARDS).as_bytes());
        for (from, to) in [(shard, (shard + 1) % SHARDS), ((shard + 1) % SHARDS, shard)] {
            // A move fails if either shard changes meanwhile.
            wait_until("the slot moves", || {
                lab.wait_until_in_sync();
                let source = &lab.nodes[lab.master(from)];
                source.start_move(&format!("{slot} {slot}"), &lab.nodes[lab.master(to)]);
                source.await_move()[0] == "success"
            });
        }
    }),
    ("planned failover", |lab, shard| {
        let replica = &lab.nodes[lab.replicas(shard)[0]];
        replica.ok("CLUSTER FAILOVER");
        wait_until("the replica takes over", || replica.is_master());
    }),
];

/// Ends the load even if the test fails.
struct Running<'a>(&'a AtomicBool);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.store(false, Relaxed);
    }
}

#[test]
fn memory_descriptors_and_disk_stay_flat() {
    let (mut lab, mut rng) = (Lab::start(SHARDS, 1, &FLAGS), Rng::with_seed(setting("CHAOS_SEED")));
    let addresses: Vec<_> = lab.nodes.iter().map(Node::address).collect();
    let (start, length) = (Instant::now(), Duration::from_secs(setting("CHAOS_SECONDS")));
    let (mut record, is_running) = (Record::default(), AtomicBool::new(true));
    scope(|scope| {
        let running = Running(&is_running);
        let (addresses, is_running) = (&addresses, &is_running);
        let client = |seed| scope.spawn(move || load::run(addresses, seed, is_running));
        let clients: Vec<_> = (0..CLIENTS).map(client).collect();
        let mut faults = 0;
        while start.elapsed() < length && !clients.iter().any(|client| client.is_finished()) {
            for _ in 0..CALM_SECONDS {
                sleep(Duration::from_secs(1));
                record.sample(&lab.nodes);
            }
            let ((name, fault), shard) = (FAULTS[faults % FAULTS.len()], rng.usize(..SHARDS));
            println!("{:6.0?} {name}, shard {shard}", start.elapsed());
            fault(&mut lab, shard);
            lab.wait_until_in_sync();
            faults += 1;
        }
        drop(running);
        let answered: u64 = clients.into_iter().map(|client| client.join().unwrap()).sum();
        println!("{answered} commands answered, {faults} faults, {:.0?}", start.elapsed());
        assert!(answered > 100 * length.as_secs(), "too little load to show a leak");
    });
    assert_eq!(record.report(SHARDS), Vec::<String>::new(), "these grew");
}

#[test]
fn a_client_that_vanishes_without_a_word_is_closed() {
    let (network, cluster) = crate::network::Network::with_nodes(1, &["--tcp-keepalive", "3"]);
    let (node, mut client) = (&cluster.nodes[0], cluster.nodes[0].connect());
    assert_eq!(client.run("PING").text(), "PONG");
    network.drop_packets_to_port(client.stream.local_addr().unwrap().port());
    wait_until("only the asker is left", || node.number("connected_clients") == 1);
}
