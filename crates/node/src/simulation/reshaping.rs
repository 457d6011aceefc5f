//! Slots that move between shards, and nodes that leave and join, among the other faults.

use mortise_commands::cluster::{ClusterControl, LocalMap};
use mortise_commands::moving::Stage;
use mortise_slot_map::{ShardId, key_slot};

use super::clients::key_name;
use super::hazards::play;
use super::network::Weather;
use super::random::for_many_seeds;
use super::setup::Plan;
use super::{FIRST_PORT, FOREVER, Millis, Simulation};

/// How often an operator looks after the nodes that have left their shards.
const TENDING_PERIOD: Millis = 300;
const LAYOUTS: [&[usize]; 5] = [&[2, 2], &[2, 2], &[2, 1], &[1, 1, 1], &[3, 2]];

fn slot_of(key: usize) -> u16 {
    key_slot(key_name(key).as_bytes())
}

impl Simulation {
    /// Which shard has `key` by the newest map.
    pub fn owner(&self, key: usize) -> usize {
        let has_it = |&shard: &usize| self.shard(shard).slots.contains(slot_of(key));
        (0..self.shards.len()).find(has_it).expect("a slot never loses its owner")
    }

    pub fn shard_id(&self, shard: usize) -> ShardId {
        ShardId(self.nodes[self.shards[shard].start].id.0)
    }

    /// Whether `node` takes itself for a member of the shard that it started in.
    pub fn is_at_home(&self, node: usize) -> bool {
        let Some(process) = &self.nodes[node].process else { return false };
        let LocalMap { me, topology } = process.cluster.map();
        let home = self.shard_id(self.nodes[node].shard);
        topology.members().any(|(id, member)| id == me && member.shard == home)
    }

    /// Whether no move is under way, and no node has a key of another shard.
    pub fn is_at_rest(&self) -> bool {
        let is_tidy = |node| {
            let Some(parts) = self.parts(node) else { return false };
            let own = &self.shard(self.nodes[node].shard).slots;
            let own_keys = own.iter().map(|slot| parts.data.keyspace.key_count_in(slot));
            parts.server.moves.unfinished().is_empty()
                && own_keys.sum::<u64>() == parts.data.keyspace.key_count()
        };
        self.map.moves().next().is_none() && (0..self.data_nodes).all(is_tidy)
    }

    /// Brings back into their shards the nodes that have left.
    pub fn tend_strays(&mut self) {
        if self.now % TENDING_PERIOD >= self.grain {
            return;
        }
        for node in (0..self.data_nodes).filter(|&node| self.nodes[node].has_been_dismissed) {
            if !self.is_at_home(node) {
                let master = self.master(self.nodes[node].shard);
                self.send(
                    node,
                    &[&format!("CLUSTER MEET 127.0.0.1 {}", FIRST_PORT + master as u16)],
                );
                self.send(node, &[&format!("CLUSTER REPLICATE {}", self.nodes[master].id)]);
            }
        }
    }

    fn start_move(&mut self, keys: &[usize], to_shard: usize) {
        let ranges: String = keys.iter().map(|&key| format!(" {0} {0}", slot_of(key))).collect();
        let (source, target) = (self.master(self.owner(keys[0])), self.shard(to_shard).master);
        self.send(source, &[&format!("CLUSTER MIGRATESLOTS SLOTSRANGE{ranges} NODE {target}")]);
    }

    fn is_in_stage(&self, node: usize, stage: &Stage) -> bool {
        let jobs = self.parts(node).map(|parts| parts.server.moves.unfinished());
        jobs.into_iter().flatten().any(|job| *job.stage.lock() == *stage)
    }

    /// Starts a move, and runs until one side has reached some stage of it. Returns the two sides.
    fn move_some_keys(&mut self) -> [usize; 2] {
        let key_count = self.workload.histories.len();
        let first = self.rng.usize(..key_count);
        let from = self.owner(first);
        let to = (from + self.rng.usize(1..self.shards.len())) % self.shards.len();
        let mut keys: Vec<_> = (0..key_count).filter(|&key| self.owner(key) == from).collect();
        keys.retain(|&key| key == first || self.rng.bool());
        self.start_move(&keys, to);
        let sides = [self.master(from), self.master(to)];
        let stages = [Stage::Snapshot, Stage::Streaming, Stage::Handover, Stage::Handover];
        let (stage, side) = (&stages[self.rng.usize(..stages.len())], sides[self.rng.usize(..2)]);
        let end = self.now + 600;
        self.run_until("a stage", |sim| sim.now >= end || sim.is_in_stage(side, stage));
        sides
    }

    /// Takes a replica out of the cluster. For the rest of the run it counts as no copy.
    fn dismiss_a_replica(&mut self) {
        let node = self.rng.usize(..self.data_nodes);
        let master = self.master(self.nodes[node].shard);
        if node != master && self.are_others_sound(node) {
            self.nodes[node].has_been_dismissed = true;
            match self.rng.bool() {
                true => self.send(node, &["CLUSTER RESET"]),
                false => self.send(master, &[&format!("CLUSTER FORGET {}", self.nodes[node].id)]),
            };
        }
    }
}

#[test]
fn moves_and_changes_of_members_keep_every_key_linearizable() {
    let (mut arrivals, mut returns) = (0, 0);
    for_many_seeds(150, |seed| {
        let mut rng = fastrand::Rng::with_seed(!seed);
        let (shards, grain) = (LAYOUTS[rng.usize(..LAYOUTS.len())], [3, 5, 10][rng.usize(..3)]);
        let mut sim = Simulation::new(seed, Plan { shards, bystanders: 0, settings: &[], grain });
        sim.workload.tries_every_shard = true;
        sim.network.lock().weather = Weather::random(&mut rng);
        let first_map = sim.map.clone();
        for _ in 0..rng.usize(3..8) {
            sim.pause();
            let side = sim.move_some_keys()[rng.usize(..2)];
            match rng.u8(..8) {
                0 => drop(sim.send(side, &["CLUSTER CANCELSLOTMIGRATIONS"])),
                1 => sim.dismiss_a_replica(),
                2 => sim.strike(),
                3 => {}
                _ => sim.strike_at(side),
            }
        }
        assert_eq!(sim.verdict(), Ok(()), "seed {seed}");
        let first_slots = |shard| &first_map.shards()[&sim.shard_id(shard)].slots;
        arrivals += (0..shards.len()).filter(|&at| sim.shard(at).slots != *first_slots(at)).count();
        returns +=
            sim.nodes.iter().filter(|it| sim.map.seat(it.id) != first_map.seat(it.id)).count();
    });
    println!("{arrivals} shards ended with other slots, and {returns} nodes had left and joined");
}

/// Raft keeps its majority without either shard.
const TWO_MASTERS: Plan = Plan { shards: &[1, 1], bystanders: 6, settings: &[], grain: 2 };

#[test]
fn a_source_that_is_cut_off_after_its_seal_never_serves_again_even_if_restarted() {
    play(TWO_MASTERS, |sim| {
        sim.workload.tries_every_shard = true;
        sim.start_move(&[0], 1);
        sim.run_until("the seal", |sim| sim.is_in_stage(1, &Stage::Handover));
        sim.isolate(&[0], FOREVER);
        sim.run_until("the hand-over", |sim| sim.owner(0) == 1);
        sim.run_for(4000);
        sim.kill(0, 0);
        sim.run_for(4000);
        assert!(sim.is_serving(0), "its other slots need no quorum");
    });
}

#[test]
fn a_source_serves_again_once_the_abort_is_committed() {
    play(TWO_MASTERS, |sim| {
        sim.workload.tries_every_shard = true;
        sim.start_move(&[0], 1);
        sim.run_until("the seal", |sim| sim.is_in_stage(0, &Stage::Handover));
        sim.block(&[1], &sim.all_but(&[1]), FOREVER);
        sim.run_until("the target to have the seal", |sim| sim.is_in_stage(1, &Stage::Handover));
        sim.run_until("the abort", |sim| sim.map.moves().next().is_none());
        assert_eq!(sim.ask(0, &["EXISTS key0"]), Some(mortise_resp::Value::Integer(1)));
        // The target's proposal to finish has been held back, and arrives now.
        sim.heal();
        sim.run_for(2000);
        assert_eq!(sim.owner(0), 0);
    });
}

#[test]
fn a_target_that_loses_power_right_after_the_hand_over_has_every_key() {
    play(Plan { shards: &[2, 2], bystanders: 4, ..TWO_MASTERS }, |sim| {
        sim.workload.tries_every_shard = true;
        sim.start_move(&[0, 1, 2], 1);
        sim.run_until("the hand-over", |sim| sim.owner(0) == 1);
        sim.cut_power(2, 3000);
        sim.await_service(3);
    });
}
