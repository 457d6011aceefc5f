//! What a failover takes, and what an idle node sends, as the cluster grows.

use super::clients::Action;
use super::random::number_from;
use super::setup::Plan;
use super::{FOREVER, Millis, Simulation};

const IDLE_TIME: Millis = 3000;

impl Simulation {
    /// The bytes that the median node and the busiest one send in a second, with no client at work.
    fn idle_traffic(&mut self) -> (u64, u64) {
        self.run_for(1000);
        self.network.lock().bytes_sent.fill(0);
        self.run_for(IDLE_TIME);
        let mut sent = self.network.lock().bytes_sent.clone();
        sent.sort_unstable();
        (sent[sent.len() / 2] * 1000 / IDLE_TIME, sent[sent.len() - 1] * 1000 / IDLE_TIME)
    }

    /// From the fault until the replica has acknowledged a write.
    fn outage(&mut self, fault: fn(&mut Self, usize, Millis)) -> Millis {
        let lull = self.rng.u64(300..500);
        self.run_for(lull);
        let (master, start, writes) = (self.master(0), self.now, self.workload.acknowledged_writes);
        fault(self, master, FOREVER);
        self.await_service(1 - master);
        self.begin(1 - master, 0, Action::Append);
        self.run_until("a write", |sim| sim.workload.acknowledged_writes > writes);
        let outage = self.now - start;
        self.heal();
        self.run_until("the old master to rejoin", Self::is_whole);
        outage
    }
}

/// One shard of two holds data. The other nodes run gossip and Raft.
#[test]
fn traffic_and_failover_time_hold_as_the_cluster_grows() {
    let most = number_from("SIMULATION_NODES").unwrap_or(10) as usize;
    let rounds = number_from("SIMULATION_SEEDS").unwrap_or(1) as usize;
    for nodes in [10, 100, 1000].into_iter().filter(|&nodes| nodes <= most) {
        let plan = Plan { shards: &[2], bystanders: nodes - 2, settings: &[], grain: 2 };
        let mut sim = Simulation::new(number_from("SIMULATION_SEED").unwrap_or(0), plan);
        sim.workload.is_paused = true;
        sim.run_until("the clients to finish", |sim| sim.workload.is_idle());
        let (median, busiest) = sim.idle_traffic();
        let [kills, freezes] = [Simulation::kill, Simulation::freeze].map(|fault| {
            let mut outages: Vec<_> = (0..rounds).map(|_| sim.outage(fault)).collect();
            outages.sort_unstable();
            (outages[rounds / 2], outages[rounds - 1])
        });
        println!(
            "{nodes} nodes: {median} / {busiest} B/s, kill {kills:?} ms, freeze {freezes:?} ms"
        );
        assert!(median < 12_000 && kills.0 <= 700 && freezes.0 <= 1300);
        assert!(kills.1.max(freezes.1) <= 2000);
        sim.workload.is_paused = false;
        assert_eq!(sim.verdict(), Ok(()));
    }
}
