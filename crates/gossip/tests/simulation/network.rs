//! Runs the production state machine and encoding under loss, delay, cuts, pauses and drift.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use mortise_gossip::{Action, Gossip, Health, MAX_MESSAGE_BYTES, Now};
use mortise_slot_map::NodeId;

/// Nodes 0 to 2 are one shard and watch each other closely, as do 3 to 5, and so on.
const SHARD_SIZE: usize = 3;
const MAP_FETCH: Duration = Duration::from_millis(2);

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

enum Input {
    Tick,
    Timeout(Duration),
    Packet { from: usize, bytes: Vec<u8> },
    Refused(usize),
    LinkLost(usize),
    Fetched(u64),
}

pub struct Node {
    pub gossip: Gossip,
    pub epoch: u64,
    pub wall_offset_ms: u64,
    clock_rate: f64,
    started_at: Duration,
    killed: bool,
    frozen_until: Duration,
    tick_due: Option<Duration>,
}

#[derive(Debug, PartialEq)]
pub struct Change {
    pub at: Duration,
    pub observer: usize,
    pub subject: usize,
    pub health: Health,
}

pub struct Network {
    pub time: Duration,
    pub rng: fastrand::Rng,
    pub ids: Vec<NodeId>,
    pub nodes: Vec<Node>,
    pub loss: f64,
    pub delay_us: Range<u64>,
    /// Directed links that drop everything.
    pub cuts: BTreeSet<(usize, usize)>,
    /// Directed links on which a firewall refuses connections.
    pub rejects: BTreeSet<(usize, usize)>,
    pub changes: Vec<Change>,
    pub bytes_sent: usize,
    indexes: BTreeMap<NodeId, usize>,
    events: BTreeMap<(Duration, u64), (usize, Input)>,
    scheduled: u64,
}

impl Network {
    /// A cluster whose nodes have all started, out of step with each other.
    pub fn settled(size: usize, seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let ids: Vec<_> = (0..size).map(|_| NodeId(std::array::from_fn(|_| rng.u8(..)))).collect();
        let mut network = Self {
            time: Duration::ZERO,
            rng,
            indexes: ids.iter().copied().zip(0..).collect(),
            ids,
            nodes: Vec::new(),
            loss: 0.0,
            delay_us: 100..2000,
            cuts: BTreeSet::new(),
            rejects: BTreeSet::new(),
            changes: Vec::new(),
            bytes_sent: 0,
            events: BTreeMap::new(),
            scheduled: 0,
        };
        for index in 0..size {
            let node = network.boot(index);
            network.nodes.push(node);
        }
        let warm_up = ms(network.rng.u64(100..200));
        network.run(warm_up);
        network
    }

    fn boot(&mut self, index: usize) -> Node {
        let origin = Now { monotonic: Duration::ZERO, wall_ms: 0 };
        let mut gossip = Gossip::new(self.ids[index], self.rng.u64(..), origin);
        gossip.set_members(self.indexes.keys().copied(), self.shard(index).map(|i| self.ids[i]));
        let first_tick = self.time + Duration::from_micros(self.rng.u64(..100_000));
        self.schedule(first_tick, index, Input::Tick);
        Node {
            gossip,
            epoch: 0,
            wall_offset_ms: 1_800_000_000_000,
            clock_rate: 0.99 + 0.02 * self.rng.f64(),
            started_at: self.time,
            killed: false,
            frozen_until: first_tick,
            tick_due: Some(first_tick),
        }
    }

    pub fn all(&self) -> Range<usize> {
        0..self.ids.len()
    }

    pub fn shard(&self, node: usize) -> Range<usize> {
        let first = node - node % SHARD_SIZE;
        first..self.ids.len().min(first + SHARD_SIZE)
    }

    /// Like `kill -9`: open connections break, and new ones are refused.
    pub fn kill(&mut self, node: usize) {
        self.nodes[node].killed = true;
        for peer in self.shard(node) {
            self.transmit(peer, Input::LinkLost(node));
        }
    }

    /// The node keeps its id and nothing else. Even its monotonic clock starts again.
    pub fn restart(&mut self, node: usize) {
        self.nodes[node] = self.boot(node);
    }

    /// Like SIGSTOP: input waits in the node's buffers.
    pub fn freeze(&mut self, node: usize, span: Duration) {
        let until = &mut self.nodes[node].frozen_until;
        *until = (*until).max(self.time + span);
    }

    pub fn partition(&mut self, side: Range<usize>) {
        for outside in self.all().filter(|node| !side.contains(node)) {
            self.cuts.extend(side.clone().flat_map(|node| [(node, outside), (outside, node)]));
        }
    }

    pub fn commit_epoch(&mut self, node: usize, epoch: u64) {
        self.schedule(self.time, node, Input::Fetched(epoch));
    }

    pub fn health(&self, observer: usize, subject: usize) -> Health {
        self.nodes[observer].gossip.status(self.ids[subject]).unwrap().health
    }

    /// Whether the observers, other than `subject` itself, all see it in that health.
    pub fn agree(&self, mut observers: Range<usize>, subject: usize, health: Health) -> bool {
        observers.all(|observer| observer == subject || self.health(observer, subject) == health)
    }

    pub fn all_healthy(&self) -> bool {
        self.all().all(|subject| self.agree(self.all(), subject, Health::Healthy))
    }

    /// Every node that anyone has ever held failed.
    pub fn condemned(&self) -> Vec<usize> {
        let verdicts = self.changes.iter().filter(|change| change.health == Health::Failed);
        verdicts.map(|change| change.subject).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Returns how long the condition took to hold.
    #[track_caller]
    pub fn within(&mut self, limit: Duration, holds: impl Fn(&Self) -> bool) -> Duration {
        let start = self.time;
        while !holds(self) {
            assert!(self.time - start < limit, "not within {limit:?}, {} nodes", self.ids.len());
            self.run(ms(1).max((self.time - start) / 200));
        }
        self.time - start
    }

    pub fn run(&mut self, span: Duration) {
        let end = self.time + span;
        while let Some(next) = self.events.first_entry().filter(|next| next.key().0 <= end) {
            let ((at, _), (node, input)) = next.remove_entry();
            self.time = at;
            self.deliver(node, input);
        }
        self.time = end;
    }

    fn schedule(&mut self, at: Duration, node: usize, input: Input) {
        self.scheduled += 1;
        self.events.insert((at, self.scheduled), (node, input));
    }

    fn transmit(&mut self, to: usize, input: Input) {
        let delay = Duration::from_micros(self.rng.u64(self.delay_us.clone()));
        self.schedule(self.time + delay, to, input);
    }

    pub fn set_node_timeout(&mut self, timeout: Duration) {
        (0..self.nodes.len()).for_each(|index| self.deliver(index, Input::Timeout(timeout)));
    }

    fn deliver(&mut self, index: usize, input: Input) {
        let node = &mut self.nodes[index];
        if node.killed {
            return;
        }
        if self.time < node.frozen_until {
            let thaw = node.frozen_until;
            return self.schedule(thaw, index, input);
        }
        let now = Now {
            monotonic: (self.time - node.started_at).mul_f64(node.clock_rate),
            wall_ms: node.wall_offset_ms + self.time.as_millis() as u64,
        };
        match input {
            Input::Tick if node.tick_due.take_if(|due| *due <= self.time).is_none() => return,
            Input::Tick => node.gossip.tick(now),
            Input::Packet { from, bytes } => {
                let decoded =
                    bincode::serde::decode_from_slice(&bytes, bincode::config::standard());
                node.gossip.receive(now, self.ids[from], decoded.unwrap().0);
            }
            Input::Timeout(timeout) => node.gossip.set_node_timeout(now, timeout),
            Input::Refused(peer) => node.gossip.connection_refused(now, self.ids[peer]),
            Input::LinkLost(peer) => node.gossip.check(now, self.ids[peer]),
            Input::Fetched(epoch) => {
                node.epoch = node.epoch.max(epoch);
                node.gossip.set_epoch(node.epoch);
            }
        }
        let actions = node.gossip.actions();
        if node.tick_due.is_none() {
            // Timers fire late, never early.
            let wait = node.gossip.next_deadline().saturating_sub(now.monotonic);
            let due = self.time + wait.div_f64(node.clock_rate) + ms(1);
            node.tick_due = Some(due);
            self.schedule(due, index, Input::Tick);
        }
        for action in actions {
            self.perform(index, action);
        }
    }

    fn perform(&mut self, from: usize, action: Action) {
        match action {
            Action::Send { to, message } => {
                let to = self.indexes[&to];
                let bytes = bincode::serde::encode_to_vec(message, bincode::config::standard());
                let bytes = bytes.unwrap();
                assert!(bytes.len() <= MAX_MESSAGE_BYTES);
                self.bytes_sent += bytes.len();
                if self.cuts.contains(&(from, to)) || self.rng.f64() < self.loss {
                    return;
                }
                if self.nodes[to].killed || self.rejects.contains(&(from, to)) {
                    self.transmit(from, Input::Refused(to));
                } else {
                    self.transmit(to, Input::Packet { from, bytes });
                }
            }
            Action::HealthChanged { node, health } => {
                let subject = self.indexes[&node];
                self.changes.push(Change { at: self.time, observer: from, subject, health });
            }
            Action::NewerEpoch { epoch, holder } => {
                assert!(self.nodes[self.indexes[&holder]].epoch >= epoch);
                self.schedule(self.time + MAP_FETCH, from, Input::Fetched(epoch));
            }
        }
    }
}
