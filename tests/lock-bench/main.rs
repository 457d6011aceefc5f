//! Measures `LOCK.*` beside etcd, and failover under lock load. Run it with `scripts/bench-locks.sh`.

#[path = "../system/support/mod.rs"]
pub mod support;

mod etcd;
mod failover;
mod load;
mod mortise;

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use self::etcd::{Etcd, EtcdClient};
use self::load::{Figures, measure};
use self::mortise::{DEFAULT_TIMEOUT, MortiseClient, hold_locks};
use self::support::{Cluster, raft_leader};

const HELD_LOCKS: usize = 1_000_000;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["speed", seconds] => speed(Duration::from_secs_f64(seconds.parse()?)).await,
        ["failover", trials, held] => failover::run(trials.parse()?, held.parse()?).await,
        _ => bail!("usage: lock-bench speed SECONDS | failover TRIALS HELD-LOCKS"),
    }
}

async fn speed(time: Duration) -> Result<()> {
    println!("{}", Figures::HEADING);
    let etcd = Etcd::start();
    let theirs = measure::<EtcdClient>(etcd.leader(), time).await?;
    theirs.print("etcd, at its leader");
    drop(etcd);

    let Cluster { nodes } = Cluster::start(3, &DEFAULT_TIMEOUT);
    let leader = raft_leader(&nodes);
    let [at_leader, elsewhere] = [leader, (leader + 1) % 3].map(|node| nodes[node].address());
    let ours = measure::<MortiseClient>(at_leader, time).await?;
    ours.print("Mortise, at the leader");
    measure::<MortiseClient>(elsewhere, time).await?.print("Mortise, at another node");
    hold_locks(at_leader, HELD_LOCKS).await?;
    measure::<MortiseClient>(at_leader, time).await?.print("Mortise, 1M locks held");
    ensure!(raft_leader(&nodes) == leader, "the load caused an election");
    println!("The leader's resident memory: {} MB", nodes[leader].number("used_memory_rss") >> 20);

    let (cycles, hand_overs) = (ours.cycles / theirs.cycles, ours.hand_overs / theirs.hand_overs);
    let latency = ours.latency.div_duration_f64(theirs.latency);
    println!(
        "Against etcd: cycles {cycles:.1}x, hand-overs {hand_overs:.1}x, latency {latency:.2}x"
    );
    ensure!(cycles >= 10.0 && hand_overs >= 10.0 && latency <= 0.5, "goals: 10x, 10x and 0.5x");
    Ok(())
}
