//! Faults while slots move, and while a fourth shard joins and leaves.

mod census;

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use mortise_slot_map::key_slot;

use crate::clients::{Clients, assert_linearizable};
use crate::faults::{FAULTS, Fault, inflict_on};
use crate::lab::Lab;
use crate::network::Network;
use crate::setting;
use crate::support::*;
use census::{Ballast, members, owns};

/// The master and the replica of the shard that comes and goes.
const GUESTS: [usize; 2] = [3, 7];
const ROUNDS_PER_CLUSTER: u64 = 12;
const ENDS: [&str; 3] = ["success", "failed", "cancelled"];

/// These need an operator, or a replica that is known to be in sync.
const UNFIT_FAULTS: [&str; 4] =
    ["data files deleted", "directory wiped", "planned failover", "forced failover"];

struct Run {
    lab: Lab,
    clients: Clients,
    tags: Vec<String>,
    has_guests: bool,
    rng: Rng,
}

#[test]
fn no_fault_during_a_move_loses_or_doubles_a_key() {
    let (mut left, mut seed) = (setting("CHAOS_FAULTS"), setting("CHAOS_SEED"));
    let mut counts = BTreeMap::<_, usize>::new();
    while left > 0 {
        println!("seed {seed}");
        let rounds = left.min(ROUNDS_PER_CLUSTER);
        endure(rounds, Rng::with_seed(seed))
            .into_iter()
            .for_each(|it| *counts.entry(it).or_default() += 1);
        (left, seed) = (left - rounds, seed + 1);
    }
    counts.iter().for_each(|(what, count)| println!("{count:5}  {what}"));
}

/// Returns what each round came to.
fn endure(rounds: u64, mut rng: Rng) -> Vec<String> {
    let (network, Cluster { mut nodes }) = Network::with_nodes(8, &[]);
    let guests = [nodes.remove(GUESTS[0]), nodes.remove(GUESTS[1] - 1)];
    let mut nodes = Cluster { nodes }.form(3).nodes;
    GUESTS.into_iter().zip(guests).for_each(|(index, guest)| nodes.insert(index, guest));
    let tags: Vec<_> = (0..3).map(|shard| shard_tag(shard, 3)).collect();
    let (ballast, clients) = (Ballast::load(&nodes, &tags), Clients::start(&nodes, 3, &mut rng));
    let mut run =
        Run { lab: Lab { network, nodes, shards: 4 }, clients, tags, has_guests: false, rng };
    let mut outcomes = Vec::new();
    for round in 0..rounds {
        let outcome = match round % 6 {
            1 | 4 => run.change_members(),
            2 => run.disturb_a_move(Run::cancel),
            _ => run.disturb_a_move(Run::strike),
        };
        println!("{:6.2?} {outcome}", run.clients.now());
        outcomes.push(outcome);
        run.settle();
        run.clients.read_every_key();
        run.clients.while_paused(|| {
            ballast.assert_in_place(&run.lab.nodes);
            (0..run.shards()).for_each(|shard| run.lab.assert_replicas_equal_master(shard));
        });
    }
    ballast.assert_intact(&run.lab.nodes);
    let history = run.clients.finish();
    assert_linearizable(&history);
    let answered = history.iter().filter(|call| call.answered.is_some()).count();
    assert!(answered as u64 > rounds * 10, "only {answered} calls were answered");
    println!("{answered} calls and {} open writes are linearizable", history.len() - answered);
    outcomes
}

/// The state of each move that a node takes part in or remembers, the newest first.
fn states(node: &Node) -> Vec<String> {
    let state = |fields: &Value| {
        fields.items().chunks(2).find(|pair| pair[0] == Value::bulk("state")).unwrap()[1].text()
    };
    node.run("CLUSTER GETSLOTMIGRATIONS").items().iter().map(state).collect()
}

fn state_under_way(node: &Node) -> Option<String> {
    states(node).into_iter().find(|state| !ENDS.contains(&state.as_str()))
}

impl Run {
    fn shards(&self) -> usize {
        3 + usize::from(self.has_guests)
    }

    fn settle(&self) {
        let nodes = self.lab.nodes.iter().enumerate();
        let nodes = nodes.filter(|(index, _)| self.has_guests || !GUESTS.contains(index));
        let nodes: Vec<_> = nodes.map(|(_, node)| node).collect();
        wait_until("every move has ended", || {
            wait_until_in_sync(nodes.iter().copied(), self.shards());
            nodes.iter().all(|node| state_under_way(node).is_none())
        });
        wait_until_in_sync(nodes, self.shards());
    }

    fn shard_with(&self, slot: u16) -> usize {
        let owner = members(&self.lab.nodes[0]).into_iter().find(|it| owns(it, slot)).unwrap();
        self.lab.nodes.iter().position(|node| node.port() == owner.address.port).unwrap()
            % self.lab.shards
    }

    /// A shard's master and its replica.
    fn pair(&self, shard: usize) -> [usize; 2] {
        let master = self.lab.master(shard);
        [master, self.lab.members(shard).find(|&node| node != master).unwrap()]
    }

    /// Moves the slots around one that the clients use, and calls `disturb` at a random stage.
    fn disturb_a_move(
        &mut self,
        disturb: fn(&mut Self, [usize; 2], usize) -> &'static str,
    ) -> String {
        let slot = key_slot(self.rng.choice(&self.tags).unwrap().as_bytes());
        let from = self.shard_with(slot);
        let to = (from + self.rng.usize(1..self.shards())) % self.shards();
        let reach = self.rng.u16(..300);
        let (source, target, leader) = wait_for("the move begins", || {
            let (source, target, leader) = (self.pair(from), self.pair(to), self.lab.raft_leader());
            let node = &self.lab.nodes[source[0]];
            let owned = members(node).into_iter().find(|it| it.myself)?.slots;
            let range = owned.into_iter().find(|range| range.contains(&slot))?;
            let first = slot.saturating_sub(reach).max(*range.start());
            let last = (slot + reach).min(*range.end());
            let id = self.lab.nodes[target[0]].id();
            let reply =
                node.run(&format!("CLUSTER MIGRATESLOTS SLOTSRANGE {first} {last} NODE {id}"));
            (reply == Value::ok()).then_some((source, target, leader))
        });
        // Its replica's silence holds a master up, which draws the short stages out.
        let stalled = self.rng.choice([None, Some(source[1]), Some(target[1])]).unwrap();
        stalled.inspect(|&node| self.lab.nodes[node].freeze());
        let wanted = self.rng.choice(["snapshot", "streaming", "handover"]).unwrap();
        let order = |state: &str| {
            ["waiting", "snapshot", "streaming", "handover"].iter().position(|it| *it == state)
        };
        let stage = loop {
            match state_under_way(&self.lab.nodes[source[0]]) {
                Some(state) if order(&state) < order(wanted) => {}
                state => break state.unwrap_or("aftermath".into()),
            }
        };
        let side = if self.rng.bool() { source } else { target };
        let what = disturb(self, side, leader);
        self.settle();
        let end = if self.shard_with(slot) == to { "moved" } else { "stayed" };
        format!("{what} in the {stage} of a move: the slots {end}")
    }

    fn cancel(&mut self, [master, _]: [usize; 2], _leader: usize) -> &'static str {
        let reply = self.lab.nodes[master].run("CLUSTER CANCELSLOTMIGRATIONS");
        println!("cancelled on {}: {reply:?}", self.lab.nodes[master].port());
        self.lab.heal(&[]);
        "cancellation"
    }

    fn strike(&mut self, [master, replica]: [usize; 2], leader: usize) -> &'static str {
        let faults: Vec<Fault> =
            FAULTS.into_iter().filter(|(name, _)| !UNFIT_FAULTS.contains(name)).collect();
        let fault = self.rng.choice(faults).unwrap();
        let victim = self.rng.choice([master, master, master, leader]).unwrap();
        // A frozen node would not act on SIGTERM.
        self.lab.nodes[victim].thaw();
        inflict_on(
            &mut self.lab,
            fault,
            [victim, master, replica, leader],
            &mut self.rng,
            self.clients.now(),
        );
        "fault"
    }

    /// Adds or removes the guests, with a fault in one of the tool's steps.
    fn change_members(&mut self) -> String {
        let verb: &[_] =
            if self.has_guests { &["remove", "--grace", "0"] } else { &["add", "--grace", "0"] };
        let [entry, first, second] =
            [0, GUESTS[0], GUESTS[1]].map(|it| self.lab.nodes[it].port().to_string());
        let start = || {
            Process::spawn(
                mortise().arg("cluster").args(verb).args(["-a", &entry, &first, &second]),
            )
        };
        let side = match self.rng.usize(..5) {
            shard @ ..3 => self.pair(shard),
            _ if self.has_guests => self.pair(3),
            _ => GUESTS,
        };
        let (leader, step) = (self.lab.raft_leader(), format!("[{}/", self.rng.u8(1..=5)));
        let mut tool = start();
        wait_until("the tool gets to its step", || {
            tool.output().contains(&step) || !tool.is_running()
        });
        sleep(Duration::from_millis(self.rng.u64(..50)));
        self.strike(side, leader);
        let mut runs = 1;
        while !tool.wait().success() {
            println!("{}", tool.output());
            assert!(runs < 3, "the tool keeps failing");
            // It refuses to start while a node has yet to come back.
            self.lab.wait_until_none_is_suspected();
            (tool, runs) = (start(), runs + 1);
        }
        self.has_guests ^= true;
        format!("fault in `cluster {}`: done in {runs} run(s)", verb[0])
    }
}
