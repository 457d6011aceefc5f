//! How long a shard takes no writes after its master fails, while 64 clients lock and unlock.

use std::cell::Cell;
use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::join_all;

use crate::load::Client;
use crate::mortise::{DEFAULT_TIMEOUT, MortiseClient, hold_locks};
use crate::support::*;

const SHARDS: usize = 3;
const CLIENTS: usize = 64;
const WORST_OUTAGE: Duration = Duration::from_secs(2);

pub async fn run(trials: usize, held: usize) -> Result<()> {
    let Cluster { mut nodes } = Cluster::replicated(SHARDS, 1, &DEFAULT_TIMEOUT);
    hold_locks(nodes[raft_leader(&nodes)].address(), held).await?;
    let (addresses, cycles) = (nodes.iter().map(Node::address).collect::<Vec<_>>(), Cell::new(0));
    let load = join_all(addresses.iter().cycle().take(CLIENTS).map(|&at| keep_busy(at, &cycles)));
    let began = Instant::now();
    let faults = tokio::task::spawn_blocking(move || {
        [("killed", true, 700), ("frozen", false, 1300)].map(|(how, kills, goal_ms)| {
            let mut times: Vec<_> = (0..trials).map(|_| trial(&mut nodes, kills)).collect();
            times.sort();
            println!("master {how}: {times:.2?} (goal for the median: {goal_ms} ms)");
            times[trials / 2].as_millis() <= goal_ms && times[trials - 1] <= WORST_OUTAGE
        })
    });
    let are_met = tokio::select! {
        _ = load => unreachable!("the clients never stop"),
        are_met = faults => are_met?,
    };
    println!("meanwhile: {:.0} cycles/s", f64::from(cycles.get()) / began.elapsed().as_secs_f64());
    ensure!(are_met == [true; 2], "a goal was missed");
    Ok(())
}

/// After an error it starts afresh, on a lock that its old self cannot hold.
async fn keep_busy(address: SocketAddr, cycles: &Cell<u32>) {
    loop {
        let name = format!("busy:{}", fastrand::u64(..));
        if let Ok(mut client) = MortiseClient::connect(address).await {
            while client.lock(&name).await.is_ok() && client.unlock(&name).await.is_ok() {
                cycles.update(|count| count + 1);
            }
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

fn trial(nodes: &mut [Node], kills: bool) -> Duration {
    // Out of step with the heartbeats.
    thread::sleep(Duration::from_millis(fastrand::u64(500..700)));
    let leader = wait_for("a replica leads Raft", || {
        Some(raft_leader(nodes)).filter(|&leader| !nodes[leader].is_master())
    });
    let shard = (leader + 1) % SHARDS;
    let mut pair = [shard, shard + SHARDS];
    pair.sort_by_key(|&node| nodes[node].is_master());
    let [replica, master] = pair;
    let write = format!("SET {} 1", shard_tag(shard, SHARDS));
    let (mut connection, began) = (nodes[replica].connect(), Instant::now());
    if kills {
        nodes[master].kill()
    } else {
        nodes[master].freeze()
    }
    wait_until("a write is acknowledged", || connection.run(&write) == Value::ok());
    let time = began.elapsed();
    if kills {
        nodes[master].restart()
    } else {
        nodes[master].thaw()
    }
    let suspects = |node: &Node| node.run("CLUSTER NODES").text().contains("fail");
    wait_until("no node is suspected", || !nodes.iter().any(suspects));
    wait_until_in_sync(&*nodes, SHARDS);
    time
}
