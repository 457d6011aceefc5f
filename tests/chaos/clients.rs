//! Clients that keep reading and writing a few keys, and record what they are told.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, RwLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use fastrand::Rng;
use mortise_chaos::{Answer, Call, Request, Verdict, check, describe};

use crate::support::*;

const PAUSE_MS: std::ops::Range<u64> = 0..30;
const LANES_PER_SHARD: usize = 3;
/// The search grows with a key's calls, and doubles with each open write. So a lane moves on to a
/// new key after this many calls, of which an open write counts as a quarter.
const CALLS_PER_KEY: u64 = 1000;

/// Each shard has one client of each habit.
#[derive(Clone, Copy)]
struct Habit {
    timeout: Duration,
    writes: bool,
}

/// The patient stay with a master that is being replaced, while the hasty find its successor.
const HABITS: [Habit; 4] = [
    Habit { timeout: Duration::from_secs(10), writes: true },
    Habit { timeout: Duration::from_secs(10), writes: false },
    Habit { timeout: Duration::from_millis(700), writes: true },
    Habit { timeout: Duration::from_millis(300), writes: true },
];

struct Shared {
    addresses: Vec<SocketAddr>,
    began: Instant,
    history: Mutex<Vec<Call>>,
    /// Errors that no fault excuses.
    surprises: Mutex<BTreeSet<String>>,
    /// Every value written is new, and out of reach of increments to the others.
    next_value: AtomicI64,
    turn: RwLock<()>,
    stopping: AtomicBool,
}

pub struct Clients {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

impl Clients {
    pub fn start(nodes: &[Node], shards: usize, rng: &mut Rng) -> Self {
        let shared = Arc::new(Shared {
            addresses: nodes.iter().map(Node::address).collect(),
            began: Instant::now(),
            history: Mutex::default(),
            surprises: Mutex::default(),
            next_value: 1.into(),
            turn: RwLock::default(),
            stopping: false.into(),
        });
        let mut threads = Vec::new();
        for shard in 0..shards {
            let lanes = Arc::<[AtomicU64; LANES_PER_SHARD]>::default();
            for habit in HABITS {
                let client = Client::new(shared.clone(), habit, rng.fork());
                let (tag, lanes) = (shard_tag(shard, shards), lanes.clone());
                threads.push(thread::spawn(move || client.work(&tag, &*lanes)));
            }
        }
        Self { shared, threads }
    }

    /// The time by the history's clock.
    pub fn now(&self) -> Duration {
        self.shared.began.elapsed()
    }

    /// Adds a read of every key ever used to the history, which also waits for every shard to serve.
    pub fn read_every_key(&self) {
        let keys: BTreeSet<_> =
            self.shared.history.lock().unwrap().iter().map(|call| call.key.clone()).collect();
        let mut client = Client::new(self.shared.clone(), HABITS[0], Rng::new());
        for key in keys {
            wait_until(&format!("{key} can be read"), || {
                client.call(&key, Request::Get) == Some(true)
            });
        }
    }

    pub fn while_paused(&self, action: impl FnOnce()) {
        let _turn = self.shared.turn.write().unwrap();
        action();
    }

    /// Stops the clients, and returns what they saw.
    pub fn finish(mut self) -> Vec<Call> {
        self.read_every_key();
        self.shared.stopping.store(true, SeqCst);
        self.threads.drain(..).for_each(|thread| thread.join().unwrap());
        assert_eq!(*self.shared.surprises.lock().unwrap(), BTreeSet::new(), "unexpected replies");
        std::mem::take(&mut self.shared.history.lock().unwrap())
    }
}

impl Drop for Clients {
    fn drop(&mut self) {
        self.shared.stopping.store(true, SeqCst);
    }
}

#[track_caller]
pub fn assert_linearizable(history: &[Call]) {
    let verdict = check(history, PATIENCE);
    if let Verdict::Violated { key } | Verdict::Undecided { key } = &verdict {
        panic!("{}{verdict:?}", describe(history, key));
    }
}

struct Client {
    shared: Arc<Shared>,
    habit: Habit,
    rng: Rng,
    /// Where the last reply pointed.
    moved_to: Option<SocketAddr>,
    connection: Option<(u16, Connection)>,
}

impl Client {
    fn new(shared: Arc<Shared>, habit: Habit, rng: Rng) -> Self {
        Self { shared, habit, rng, moved_to: None, connection: None }
    }

    fn work(mut self, tag: &str, lanes: &[AtomicU64]) {
        let shared = self.shared.clone();
        while !shared.stopping.load(SeqCst) {
            thread::sleep(Duration::from_millis(self.rng.u64(PAUSE_MS)));
            let Ok(_turn) = shared.turn.read() else { return };
            let lane = self.rng.usize(..lanes.len());
            let key = format!("{tag}{lane}:{}", lanes[lane].fetch_add(1, SeqCst) / CALLS_PER_KEY);
            let request = self.choose(lane);
            if self.call(&key, request) == Some(false) {
                lanes[lane].fetch_add(CALLS_PER_KEY / 4, SeqCst);
            }
        }
    }

    /// The first lane is a counter, where no later write can hide a lost one. The second is a lock.
    fn choose(&mut self, lane: usize) -> Request {
        use Request::*;
        let value = self.shared.next_value.fetch_add(1, SeqCst) * 10_000;
        let choices: &[_] = match lane {
            _ if !self.habit.writes => &[Get],
            0 => &[Get, Incr, Incr],
            1 => &[Get, SetIfAbsent(value), SetIfAbsent(value), Del],
            _ => &[Get, Set(value), GetSet(value), SetIfAbsent(value), Incr, Del],
        };
        choices[self.rng.usize(..choices.len())]
    }

    /// Returns whether the call was answered, or `None` if it cannot have had an effect.
    fn call(&mut self, key: &str, request: Request) -> Option<bool> {
        let line = match request {
            Request::Get => format!("GET {key}"),
            Request::Set(value) => format!("SET {key} {value}"),
            Request::SetIfAbsent(value) => format!("SET {key} {value} NX PX 86400000"),
            Request::GetSet(value) => format!("GETSET {key} {value}"),
            Request::Incr => format!("INCR {key}"),
            Request::Del => format!("DEL {key}"),
        };
        let (port, mut connection) = self.connection.take().or_else(|| self.connect())?;
        let sent_at = self.shared.began.elapsed();
        let answered = match connection.try_call(&line.split(' ').collect::<Vec<_>>()) {
            Ok(reply) => Some((self.shared.began.elapsed(), self.interpret(reply)?)),
            Err(_) if request == Request::Get => return None,
            Err(_) => None,
        };
        self.connection = answered.map(|_| (port, connection));
        let call = Call { key: key.into(), port, request, sent_at, answered };
        self.shared.history.lock().unwrap().push(call);
        Some(answered.is_some())
    }

    fn connect(&mut self) -> Option<(u16, Connection)> {
        let address = self.moved_to.take().or(self.rng.choice(&self.shared.addresses).copied())?;
        let connection = Connection::open(address).ok()?;
        connection.stream.set_read_timeout(Some(self.habit.timeout)).unwrap();
        Some((address.port(), connection))
    }

    fn interpret(&mut self, reply: Value) -> Option<Answer> {
        let number = |bytes| str::from_utf8(bytes).ok()?.parse().ok();
        match &reply {
            Value::Null => return Some(Answer::Null),
            Value::Simple(text) if text == "OK" => return Some(Answer::Ok),
            Value::Integer(number) => return Some(Answer::Number(*number)),
            Value::Bulk(bytes) if number(bytes).is_some() => {
                return number(bytes).map(Answer::Number);
            }
            Value::Error(error) if error.starts_with("MOVED ") => {
                self.moved_to = Some(error.rsplit(' ').next()?.parse().unwrap());
            }
            Value::Error(error)
                if error.starts_with("CLUSTERDOWN") || error.starts_with("LOADING") => {}
            _ => _ = self.shared.surprises.lock().unwrap().insert(format!("{reply:?}")),
        }
        None
    }
}
