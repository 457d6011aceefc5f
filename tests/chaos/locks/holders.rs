//! Clients that contend for a few locks, some with bare commands and some with the guard.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle, sleep};
use std::time::{Duration, Instant};

use fastrand::Rng;
use mortise_client::{Error, Locks};

use super::counter::Counter;
use super::history::{Call, Mode, Request};
use crate::support::*;

pub const MUTEX: &str = "mutex";
const READ_WRITE: &str = "read-write";
const SEMAPHORE: &str = "semaphore";
const GUARDED: &str = "guarded";

/// Both shorter and longer than an election.
const LEASE_MS: Range<u64> = 300..3500;
const GUARD_LEASE: Duration = Duration::from_secs(3);
/// How long a client waits for a reply beyond its `WAIT`. The patient get the node's own errors.
const TIMEOUTS_MS: [u64; 3] = [10_000, 1000, 300];

/// A time for which a guard vouched for its lock.
#[derive(Clone, Copy, Debug)]
pub struct Tenure {
    pub token: u64,
    pub from: Duration,
    pub until: Duration,
}

#[derive(Default)]
pub struct Record {
    pub calls: Vec<Call>,
    pub tenures: Vec<Tenure>,
    /// Replies that no fault excuses.
    pub surprises: BTreeSet<String>,
}

struct Shared {
    addresses: Vec<SocketAddr>,
    began: Instant,
    record: Mutex<Record>,
    stopping: AtomicBool,
}

pub struct Holders {
    pub counters: [(&'static str, Arc<Counter>); 4],
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

impl Holders {
    pub fn start(nodes: &[Node], rng: &mut Rng) -> Self {
        let shared = Arc::new(Shared {
            addresses: nodes.iter().map(Node::address).collect(),
            began: Instant::now(),
            record: Mutex::default(),
            stopping: false.into(),
        });
        let counters = [MUTEX, READ_WRITE, SEMAPHORE, GUARDED].map(|lock| (lock, Arc::default()));
        let mut threads = Vec::new();
        for (lock, counter) in &counters {
            for timeout in TIMEOUTS_MS.map(Duration::from_millis) {
                let (shared, counter, rng) = (shared.clone(), Arc::clone(counter), rng.fork());
                let holder = Holder { shared, lock, counter, timeout, rng, connection: None };
                threads.push(thread::spawn(move || holder.work()));
            }
        }
        Self { counters, shared, threads }
    }

    /// The time by the record's clock.
    pub fn now(&self) -> Duration {
        self.shared.began.elapsed()
    }

    /// Waits for an update under each lock, so none is stuck with a holder that has gone.
    pub fn wait_for_progress(&self) {
        let updates = |counter: &Counter| counter.tally().fenced.updates;
        let before = self.counters.each_ref().map(|(_, counter)| updates(counter));
        for ((lock, counter), before) in self.counters.iter().zip(before) {
            wait_until(&format!("an update under {lock}"), || updates(counter) > before);
        }
    }

    pub fn finish(&mut self) -> Record {
        self.shared.stopping.store(true, SeqCst);
        self.threads.drain(..).for_each(|thread| thread.join().unwrap());
        std::mem::take(&mut self.shared.record.lock().unwrap())
    }
}

impl Drop for Holders {
    fn drop(&mut self) {
        self.shared.stopping.store(true, SeqCst);
    }
}

/// What a holder does with its turn. The rare kinds are long, so most faults strike during one.
#[derive(PartialEq)]
enum Turn {
    Brief,
    /// Stays for most of a lease, and renews it.
    Long,
    /// Stops between its read and its write until the lease has lapsed.
    Paused,
    /// Never releases the lock.
    Abandoned,
}

struct Holder {
    shared: Arc<Shared>,
    lock: &'static str,
    counter: Arc<Counter>,
    timeout: Duration,
    rng: Rng,
    connection: Option<Connection>,
}

impl Holder {
    fn work(mut self) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let locks = Locks::new([self.any_node().into()]);
        while !self.shared.stopping.load(SeqCst) {
            sleep(self.millis(0..60));
            let turn = match self.rng.u8(..50) {
                0..3 => Turn::Long,
                3 => Turn::Paused,
                4 => Turn::Abandoned,
                _ => Turn::Brief,
            };
            match self.lock {
                GUARDED => runtime.block_on(self.take_guarded_turn(&locks, turn)),
                _ => self.take_turn(turn),
            }
        }
    }

    fn take_turn(&mut self, turn: Turn) {
        let (owner, lease) = (self.rng.u64(..), self.millis(LEASE_MS));
        let mode = match self.lock {
            SEMAPHORE => Mode::Permits(TIMEOUTS_MS.len() - 1),
            READ_WRITE if self.rng.bool() => Mode::Shared,
            _ => Mode::Exclusive,
        };
        let wait_ms = self.rng.choice([0, 50, 1000, 4000]).unwrap();
        let first = Request::Acquire(mode, 0);
        let Some(token @ 1..) = self.insist(owner, lease, first, wait_ms) else { return };
        let mut hold = 0;
        if self.rng.u8(..3) == 0
            && self.insist(owner, lease, Request::Acquire(mode, 1), 0) == Some(token)
        {
            // Either hold must keep the lock without the other.
            hold = self.rng.u8(..2);
            self.insist(owner, lease, Request::Release(token, 1 - hold), 0);
        }
        let acquire = Request::Acquire(mode, hold);

        let counter = self.counter.clone();
        let mut stay = || match turn {
            Turn::Paused => sleep(lease + self.millis(100..500)),
            Turn::Long => {
                for _ in 0..2 {
                    sleep(lease.mul_f64(self.rng.f64()));
                    let renew = self.rng.choice([acquire, Request::Extend(token)]).unwrap();
                    self.insist(owner, lease, renew, 0);
                }
            }
            Turn::Brief | Turn::Abandoned => sleep(self.millis(0..10)),
        };
        match mode {
            Mode::Exclusive => counter.increment(token, stay),
            Mode::Shared => stay(),
            Mode::Permits(_) => {
                stay();
                counter.increment_at_once();
            }
        }
        if turn != Turn::Abandoned {
            self.insist(owner, lease, Request::Release(token, hold), 0);
        }
    }

    /// The runtime has one thread, so a pause stops the watchdog too.
    async fn take_guarded_turn(&mut self, locks: &Locks, turn: Turn) {
        let wait = self.millis(0..4000);
        let request = mortise_client::Request::new(GUARDED).lease(GUARD_LEASE).wait(wait);
        let guard = match locks.acquire(&request).await {
            Ok(Some(guard)) => guard,
            Err(Error::Refused(text)) if !is_excused(&text) => return self.surprise(text),
            Ok(None) | Err(_) => return,
        };
        let (from, mut deadline) = (self.shared.began.elapsed(), guard.deadline());
        if turn == Turn::Long {
            let stay = self.millis(1000..6000);
            let follow_renewals = async {
                loop {
                    deadline = deadline.max(guard.deadline_moved_from(guard.deadline()).await);
                }
            };
            _ = tokio::time::timeout(stay, follow_renewals).await;
        }
        let pause = if turn == Turn::Paused { GUARD_LEASE } else { Duration::ZERO };
        let delay = pause + self.millis(0..100);
        self.counter.increment(guard.token(), || sleep(delay));
        let until = deadline.min(Instant::now()).duration_since(self.shared.began);
        self.record().tenures.push(Tenure { token: guard.token(), from, until });
        _ = guard.release().await;
    }

    /// Resends a request, each time to any node, and gives up after a few tries.
    fn insist(
        &mut self,
        owner: u64,
        lease: Duration,
        request: Request,
        wait_ms: u64,
    ) -> Option<u64> {
        let (lock, ttl) = (self.lock, lease.as_millis());
        let line = match request {
            Request::Acquire(mode, hold) => {
                let mode = match mode {
                    Mode::Exclusive => String::new(),
                    Mode::Shared => " SHARED".into(),
                    Mode::Permits(permits) => format!(" PERMITS {permits}"),
                };
                format!("LOCK.ACQUIRE {lock} {owner} {ttl} WAIT {wait_ms} HOLD {hold}{mode}")
            }
            Request::Extend(token) => format!("LOCK.EXTEND {lock} {owner} {token} {ttl}"),
            Request::Release(token, hold) => {
                format!("LOCK.RELEASE {lock} {owner} {token} HOLD {hold}")
            }
        };
        (0..4).find_map(|_| {
            let kept = self.connection.take().filter(|_| self.rng.u8(..10) > 0);
            let mut connection = kept.or_else(|| Connection::open(self.any_node()).ok())?;
            let timeout = self.timeout + Duration::from_millis(wait_ms);
            connection.stream.set_read_timeout(Some(timeout)).unwrap();
            let sent_at = self.shared.began.elapsed();
            let answer = match connection.try_call(&line.split(' ').collect::<Vec<_>>()) {
                Ok(Value::Integer(number)) => Some(number.try_into().unwrap()),
                Ok(Value::Null) => Some(0),
                Err(_) => None,
                Ok(Value::Error(text)) if text.starts_with("UNKNOWN ") => None,
                Ok(Value::Error(text)) if is_excused(&text) => return None,
                Ok(other) => {
                    self.surprise(format!("{other:?}"));
                    return None;
                }
            };
            let answered = answer.map(|answer| (self.shared.began.elapsed(), answer));
            self.connection = answer.map(|_| connection);
            self.record().calls.push(Call { lock, owner, lease, request, sent_at, answered });
            answer
        })
    }

    fn any_node(&mut self) -> SocketAddr {
        *self.rng.choice(&self.shared.addresses).unwrap()
    }

    fn millis(&mut self, range: Range<u64>) -> Duration {
        Duration::from_millis(self.rng.u64(range))
    }

    fn record(&self) -> std::sync::MutexGuard<'_, Record> {
        self.shared.record.lock().unwrap()
    }

    fn surprise(&self, reply: String) {
        self.record().surprises.insert(reply);
    }
}

fn is_excused(error: &str) -> bool {
    ["CLUSTERDOWN ", "UNKNOWN ", "LOADING "].iter().any(|code| error.starts_with(code))
}
