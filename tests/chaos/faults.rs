//! The kinds of fault, none of which may lose an acknowledged write.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;

use crate::lab::Lab;
use crate::network::Network;
use crate::support::*;

/// Around the times that matter: a lease, a replica's drop, a master's failure, a held request.
const DURATION_MS: std::ops::Range<u64> = 200..2600;

/// One fault in progress.
pub struct Strike<'a> {
    lab: &'a mut Lab,
    rng: &'a mut Rng,
    /// Of the shard under attack.
    master: usize,
    replica: usize,
    leader: usize,
    /// One of those three, most often the master.
    victim: usize,
    killed: Vec<usize>,
}

pub type Fault = (&'static str, fn(&mut Strike));

pub const FAULTS: [Fault; 18] = [
    ("kill -9", |it| it.kill(&[it.victim]).wait()),
    ("freeze", |it| it.freeze(&[it.victim]).wait()),
    ("restart at once", |it| _ = it.kill(&[it.victim])),
    ("SIGTERM", |it| it.terminate()),
    ("data files deleted", |it| {
        it.kill(&[it.victim]);
        it.lab.nodes[it.victim].lose_data();
    }),
    ("directory wiped", |it| it.replace_disk()),
    ("planned failover", |it| it.fail_over("CLUSTER FAILOVER")),
    ("forced failover", |it| it.fail_over("CLUSTER FAILOVER FORCE")),
    ("node cut off", |it| it.cut(|net, victim, _| net.isolate(victim))),
    ("node cannot send", |it| it.cut(|net, victim, rest| net.drop_packets(victim, rest))),
    ("node cannot receive", |it| it.cut(|net, victim, rest| net.drop_packets(rest, victim))),
    ("node cannot be called", |it| it.cut(|net, victim, rest| net.drop_calls(rest, victim))),
    ("network split in two", |it| it.split()),
    ("link to a replica cut", |it| {
        it.lab.network.separate(&[it.master], &[it.replica]);
        it.wait();
    }),
    ("master and Raft leader killed", |it| it.kill(&[it.master, it.leader]).wait()),
    ("master and Raft leader frozen", |it| it.freeze(&[it.master, it.leader]).wait()),
    ("replica cut off, then master killed", |it| {
        it.lab.network.isolate(&[it.replica]);
        it.wait();
        it.kill(&[it.master]).lab.network.heal();
        it.wait();
    }),
    ("every process killed", |it| _ = it.kill(&it.lab.network.all_but(&[]))),
];

/// Inflicts a fault on a healthy cluster, and then takes its cause away.
pub fn inflict(lab: &mut Lab, fault: Fault, rng: &mut Rng, now: Duration) {
    let shard = rng.usize(..lab.shards);
    let (master, leader) = (lab.master(shard), lab.raft_leader());
    let replica = rng.choice(lab.replicas(shard)).unwrap();
    let victim = rng.choice([master, master, master, replica, leader]).unwrap();
    inflict_on(lab, fault, [victim, master, replica, leader], rng, now);
}

/// The same, with its nodes chosen: the victim, a master, its replica, and the Raft leader.
pub fn inflict_on(
    lab: &mut Lab,
    (name, fault): Fault,
    nodes: [usize; 4],
    rng: &mut Rng,
    now: Duration,
) {
    let ([victim, master, replica, leader], ports) = (nodes, nodes.map(|it| lab.nodes[it].port()));
    println!("{now:6.2?} {name}: [victim, master, replica, Raft leader] = {ports:?}");
    let mut strike = Strike { lab, rng, master, replica, leader, victim, killed: Vec::new() };
    fault(&mut strike);
    strike.heal();
}

impl Strike<'_> {
    fn wait(&mut self) {
        sleep(Duration::from_millis(self.rng.u64(DURATION_MS)));
    }

    fn heal(&mut self) {
        self.lab.heal(&std::mem::take(&mut self.killed));
    }

    fn kill(&mut self, nodes: &[usize]) -> &mut Self {
        let mut nodes = nodes.to_vec();
        nodes.dedup();
        // The signal fails the test if a node has crashed already.
        nodes.iter().for_each(|&node| self.lab.nodes[node].process.signal(Signal::KILL));
        nodes.iter().for_each(|&node| self.lab.nodes[node].kill());
        self.killed.extend(nodes);
        self
    }

    fn freeze(&mut self, nodes: &[usize]) -> &mut Self {
        nodes.iter().for_each(|&node| self.lab.nodes[node].freeze());
        self
    }

    fn terminate(&mut self) {
        assert!(self.lab.nodes[self.victim].stop().success());
        self.killed.push(self.victim);
    }

    fn cut(&mut self, rule: fn(&Network, &[usize], &[usize])) {
        let network = &self.lab.network;
        rule(network, &[self.victim], &network.all_but(&[self.victim]));
        self.wait();
    }

    /// The master and its replica end up on different sides, either of which may have the quorum.
    fn split(&mut self) {
        let mut side = self.lab.network.all_but(&[self.master, self.replica]);
        side.retain(|_| self.rng.bool());
        side.push(self.master);
        self.lab.network.isolate(&side);
        self.wait();
    }

    fn fail_over(&mut self, command: &str) {
        let replica = &self.lab.nodes[self.replica];
        // On a busy machine it may be out of sync for a moment, and refuse.
        wait_until("the replica agrees", || {
            replica.is_master() || replica.run(command) == Value::ok()
        });
        wait_until("the replica takes over", || replica.is_master());
    }

    /// Does what an operator would: the stranger joins the shard, and its former self is forgotten.
    fn replace_disk(&mut self) {
        let (victim, shard) = (self.victim, self.victim % self.lab.shards);
        let old_id = self.lab.nodes[victim].id();
        self.kill(&[victim]).lab.nodes[victim].lose_disk();
        self.heal();
        let (nodes, lab) = (&self.lab.nodes, &*self.lab);
        let master = &nodes[wait_for("another member is master", || {
            lab.members(shard).find(|&node| node != victim && nodes[node].is_master())
        })];
        master.commit(&format!("CLUSTER FORGET {old_id}"));
        nodes[victim].meet(master);
        // The reply to MEET may come before the node has joined.
        let id = master.id();
        wait_until("it knows its master", || {
            nodes[victim].run("CLUSTER NODES").text().contains(&id)
        });
        nodes[victim].replicate(master);
    }
}
