//! A master fails while clients take `SET NX PX` locks on it: on Mortise, Redis and Valkey.

use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::Duration;

use tempfile::TempDir;

use super::{WORST_OUTAGE, time_until_written};
use crate::lab::{Harm, Lab};
use crate::network::Network;
use crate::peers::Peer;
use crate::support::*;

const SHARDS: usize = 3;
const TRIALS: usize = 3;
const CLIENTS: usize = 4;
/// Mortise's own timeout and log, and no pause before a full sync.
const PEER_FLAGS: &str = "--cluster-enabled yes --cluster-node-timeout 1000 --appendonly yes \
    --repl-diskless-sync-delay 0";

#[test]
fn outages_and_locks_granted_twice() {
    let mut missed = Vec::new();
    for peer in [None, Some(Peer::Redis), Some(Peer::Valkey)] {
        let name = peer.map_or("Mortise".into(), |peer| format!("{peer:?}"));
        let mut lab = peer.map_or_else(|| Lab::start(SHARDS, 1, &[]), lab_of);
        let settle = if peer.is_some() { wait_until_peers_settle } else { Lab::wait_until_in_sync };
        for harm in Harm::ALL {
            let (mut outages, mut granted, mut twice) = (Vec::new(), 0, 0);
            for trial in 0..TRIALS {
                // The loss of Raft's leader is timed apart.
                let shard = if peer.is_some() { trial } else { lab.raft_leader() + 1 } % SHARDS;
                let (outage, locks) = fail_master(&mut lab, shard, harm, settle);
                outages.push(outage);
                granted += locks.len();
                twice += count_free(&lab.nodes[lab.master(shard)], &locks);
            }
            outages.sort();
            println!("{name}, {harm:?}: {outages:.2?}, {twice} of {granted} locks granted twice");
            if peer.is_none() && (twice > 0 || outages[TRIALS - 1] > WORST_OUTAGE) {
                missed.push(harm);
            }
        }
    }
    assert_eq!(missed, []);
}

/// Returns the outage, and the locks that the old master granted before it became a replica.
fn fail_master(
    lab: &mut Lab,
    shard: usize,
    harm: Harm,
    settle: fn(&Lab),
) -> (Duration, Vec<String>) {
    let (master, heir) = (lab.master(shard), lab.replicas(shard)[0]);
    let (address, is_over) = (lab.nodes[master].address(), Arc::<AtomicBool>::default());
    let clients = [(); CLIENTS].map(|()| {
        let (tag, is_over) = (shard_tag(shard, SHARDS), is_over.clone());
        thread::spawn(move || take_locks(address, &tag, &is_over))
    });
    let outage = time_until_written(lab, harm, &[master], heir);
    wait_until("the old master steps down", || !lab.nodes[master].is_master());
    is_over.store(true, Relaxed);
    let locks = clients.map(|client| client.join().unwrap()).concat();
    assert!(!locks.is_empty(), "no lock was granted");
    settle(lab);
    (outage, locks)
}

/// Stays with one node whatever it says. Every lock is new, and outlasts the run.
fn take_locks(address: SocketAddr, tag: &str, is_over: &AtomicBool) -> Vec<String> {
    let (mut locks, mut connection) = (Vec::new(), None);
    while !is_over.load(Relaxed) {
        connection = connection.or_else(|| Connection::open(address).ok());
        let lock = format!("{tag}{:x}", fastrand::u64(..));
        let request = ["SET", &lock, "first", "NX", "PX", "3600000"];
        if connection.as_mut().and_then(|it| it.try_call(&request).ok()) == Some(Value::ok()) {
            locks.push(lock);
        } else {
            connection = None;
            sleep(Duration::from_millis(20));
        }
    }
    locks
}

/// How many of `locks` a second client can take.
fn count_free(master: &Node, locks: &[String]) -> usize {
    let mut connection = master.connect();
    let count = |locks: &[String]| {
        locks.iter().for_each(|lock| connection.send(&["SET", lock, "second", "NX"]));
        let replies = locks.iter().map(|_| connection.reply());
        let grants = replies.filter(|reply| *reply != Value::Null);
        grants.inspect(|reply| assert_eq!(*reply, Value::ok())).count()
    };
    locks.chunks(500).map(count).sum()
}

fn lab_of(peer: Peer) -> Lab {
    let flags: Vec<_> = PEER_FLAGS.split(' ').chain(Peer::FLAGS).collect();
    let (network, Cluster { nodes }) = Network::with(2 * SHARDS, |group| {
        let server = move || {
            let mut command = peer.program("server");
            command.gid(group);
            command
        };
        Node::start_program(server, TempDir::new().unwrap(), &flags)
    });
    crate::peers::form(&nodes, SHARDS);
    for (master, replica) in nodes.iter().zip(&nodes[SHARDS..]) {
        replica.ok(&format!("CLUSTER REPLICATE {}", master.id()));
    }
    let lab = Lab { network, nodes, shards: SHARDS };
    wait_until_peers_settle(&lab);
    lab
}

fn wait_until_peers_settle(lab: &Lab) {
    lab.wait_until_none_is_suspected();
    wait_until("every peer serves, and knows the replicas", || {
        lab.nodes.iter().all(|node| {
            node.info("cluster_state") == "ok"
                && node.run("CLUSTER NODES").text().matches("slave").count() == SHARDS
                && (node.is_master() || node.info("master_link_status") == "up")
        })
    });
}
