//! Real commands, snapshots and recovery on a disk that drops whatever was not synced.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use fastrand::Rng;
use mortise_commands::replication::ReplicationStatus;
use mortise_commands::{Duty, Executor, Gate, Role, Server, Session, Status, cluster};
use mortise_persistence::disk::SimDisk;
use mortise_persistence::{Limits, Options};
use mortise_resp::Replies;
use mortise_slot_map::{Route, Routes, ShardId, key_slot};
use mortise_store::{Activity, ExpiryMode, Keyspace, Now};

use super::Saver;
use crate::config::Config;
use crate::data::{CommitRule, Dataset};
use crate::host::NodeHost;
use crate::machine::Machine;

const KEYS: [&str; 6] = ["{a}1", "{a}2", "{a}3", "{b}1", "c", "d"];
const COMMANDS: [&str; 12] = [
    "SET # @",
    "SET # @ PX 20",
    "APPEND # @",
    "SETRANGE # 700 @",
    "INCRBY # @",
    "INCRBYFLOAT # 0.@",
    "PEXPIRE # 30",
    "PERSIST #",
    "GETDEL #",
    "GET #",
    "MSET {a}1 @ {a}2 @",
    "RENAME {a}2 {a}3",
];

/// Its time moves when the test says so, and it runs background work at once.
struct Clock(AtomicU64);

impl Machine for Clock {
    fn monotonic(&self) -> Duration {
        Duration::from_millis(self.unix_ms())
    }

    fn unix_ms(&self) -> u64 {
        self.0.load(Relaxed)
    }

    fn random_id(&self) -> [u8; 20] {
        [self.unix_ms() as u8 | 1; 20]
    }

    fn run_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        work();
    }
}

type Contents = [Option<(Vec<u8>, Option<u64>)>; KEYS.len()];

/// A master without replicas, under the default settings, with one client.
struct Node {
    data: Arc<Dataset>,
    server: Arc<Server>,
    session: Session,
}

impl Node {
    fn start(disk: &SimDisk, clock: Arc<Clock>) -> Self {
        let config = Config { threads: 2, ..Config::default() };
        let data = Arc::new(Dataset::new(Keyspace::new(1), clock, &config));
        let (segment, reserve_min, headroom) = (2000, 4000, 1000);
        let limits = Limits { segment, reserve_min, headroom, ..Limits::default() };
        let options = Options { threads: false, limits, ..config.storage_options() };
        data.load(disk.clone(), &options, |_| {}).unwrap();
        let gate = Arc::new(Gate::default());
        let rule = CommitRule { gate: Some(gate.clone()), replica_floor: u64::MAX, is_alone: true };
        data.stream.set_rule(rule);
        data.take_office(Duty { role: Role::Master, gate }, ShardId([0; 20]), 0, false);
        let config = Arc::new(ArcSwap::from_pointee(config));
        let host = NodeHost {
            acl: Arc::default(),
            saver: Arc::new(Saver::new(data.clone(), config.clone(), || 0)),
            config,
            limits: Arc::default(),
            changed: Default::default(),
            statistics: Default::default(),
            shutdown: tokio::sync::mpsc::unbounded_channel().0,
            cluster: cluster::standalone(),
            data: data.clone(),
            started: Instant::now(),
            empty_bytes: 0,
        };
        let server = Arc::new(Server {
            libraries: data.libraries.clone(),
            scripts: Default::default(),
            keyspace: data.keyspace.clone(),
            routes: Arc::new(ArcSwap::from_pointee(Routes::from_fn(|_| Route::Here))),
            duty: data.duty.clone(),
            hub: Arc::default(),
            observers: Arc::default(),
            long_work: Default::default(),
            moves: Default::default(),
            acl: Arc::default(),
            transfers: Default::default(),
            replication: Arc::new(ReplicationStatus::default()),
            journal: data.stream.clone(),
            cluster: host.cluster.clone(),
            clients: Arc::default(),
            limits: host.limits.clone(),
            host: Arc::new(host),
            loading: data.loading.clone(),
        });
        let address = ([127, 0, 0, 1], 1).into();
        let session = Session::new(server.clients.admit(address, address, 0, 1).unwrap());
        Self { data, server, session }
    }

    /// Returns the offset that the reply waits for, if it waits.
    fn run(&mut self, command: &str) -> Option<u64> {
        let (input, now_ms) = (format!("{command}\r\n"), self.data.machine.unix_ms());
        let (session, out) = (&mut self.session, &mut Replies::default());
        let progress =
            Executor::default().run(&self.server, session, input.as_bytes(), out, now_ms);
        if matches!(progress.status, Status::Waiting(_)) {
            self.data.storage().step();
        }
        session.take_condition().map(|(_, offset)| offset)
    }

    fn contents(&self) -> Contents {
        let now = Now { unix_ms: 0, expiry_mode: ExpiryMode::Ignore };
        KEYS.map(str::as_bytes).map(|key| {
            let mut slot = self.data.keyspace.lock(key_slot(key));
            slot.db(now, &mut Activity::default()).peek(key).map(|entry| {
                let bytes = entry.as_string().unwrap();
                (bytes.to_vec(), entry.expiry())
            })
        })
    }
}

#[test]
fn every_acknowledged_write_survives_a_loss_of_power() {
    let (mut acknowledged, mut rolled_back) = (0, 0);
    for seed in 0..12 {
        let (disk, mut rng) = (SimDisk::new(seed), Rng::with_seed(seed));
        let clock = Arc::new(Clock(1_000_000.into()));
        let mut node = Node::start(&disk, clock.clone());
        for life in 0..5 {
            // The contents after each command, and the offset that its reply waits for.
            let mut history = vec![(node.contents(), Some(0))];
            disk.crash_after(rng.u64(..90));
            while !disk.is_dead() {
                clock.0.fetch_add(rng.u64(..5), Relaxed);
                let template = match rng.u8(..100) {
                    0 => "FLUSHALL",
                    1..3 => "BGREWRITEAOF",
                    _ => rng.choice(COMMANDS).unwrap(),
                };
                let command = template.replace('#', rng.choice(KEYS).unwrap());
                let offset = node.run(&command.replace('@', &rng.u16(..).to_string()));
                history.push((node.contents(), offset));
                if rng.u8(..4) == 0 {
                    node.data.storage().step();
                }
            }
            let committed = node.data.duty.load().gate.committed();
            let is_answered =
                |(_, offset): &(_, Option<u64>)| offset.is_some_and(|at| at <= committed);
            // Replies leave in order.
            let first_held = history.iter().position(|step| step.1.is_some() && !is_answered(step));
            let answered =
                history[..first_held.unwrap_or(history.len())].iter().rposition(is_answered);
            let allowed = &history[answered.unwrap()..];
            drop(node);
            disk.power_cycle();
            node = Node::start(&disk, clock.clone());
            let found = node.contents();
            assert!(allowed.iter().any(|(state, _)| *state == found), "seed {seed}, life {life}");
            acknowledged += history.len() - allowed.len();
            rolled_back += usize::from(found != history[history.len() - 1].0);
        }
    }
    assert!(acknowledged > 1000 && rolled_back > 10, "{acknowledged} {rolled_back}");
}
