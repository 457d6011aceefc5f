//! The connected clients, as other connections may see them.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use crossbeam_utils::CachePadded;
use mortise_resp::{Protocol, Replies};
use parking_lot::Mutex;

use crate::Error;
use crate::cache::HotKeys;
use crate::cluster::farewell::Farewells;
use crate::command::Command;
use crate::connection::Pause;
use crate::pubsub::Inbox;
use crate::statistics::{Statistics, Trends};
use crate::tracking::Summary;

#[derive(Clone, Copy)]
pub enum Counter {
    Hits,
    Misses,
    Writes,
    ExpiredKeys,
    EvictedKeys,
    BytesIn,
    BytesOut,
    EvictedClients,
    Connections,
    RejectedConnections,
}

const COUNTERS: usize = Counter::RejectedConnections as usize + 1;

/// Counters with a single writer, so that adding needs no locked instruction and shares no cache line.
#[derive(Default)]
pub struct Counters([AtomicU64; COUNTERS]);

impl Counters {
    #[inline]
    pub fn add(&self, counter: Counter, amount: u64) {
        self.0[counter as usize].store(self.get(counter) + amount, Relaxed);
    }

    #[inline]
    pub fn get(&self, counter: Counter) -> u64 {
        self.0[counter as usize].load(Relaxed)
    }

    fn absorb(&self, other: &Self) {
        for (own, other) in self.0.iter().zip(&other.0) {
            own.fetch_add(other.load(Relaxed), Relaxed);
        }
    }
}

/// What a client has said about itself, for `CLIENT LIST`.
#[derive(Default)]
pub(crate) struct Profile {
    pub name: String,
    /// `None` until it has signed in.
    pub user: Option<Vec<u8>>,
    pub library_name: String,
    pub library_version: String,
    pub protocol: Protocol,
    pub no_touch: bool,
    pub readonly: bool,
    /// How many channels, patterns and shard channels it listens to.
    pub subscriptions: [usize; 3],
    pub tracking: Option<Summary>,
}

pub struct Client {
    pub id: u64,
    pub address: SocketAddr,
    pub local_address: SocketAddr,
    pub connected_at_ms: u64,
    pub active_at_ms: AtomicU64,
    /// It is in a command that waits, such as `WAIT`.
    pub is_blocked: AtomicBool,
    /// It is blocked, or a request or reply of its is held.
    pub is_waiting: AtomicBool,
    /// It has shut its sending side. A deferred reply is polled after this is set.
    pub has_left: AtomicBool,
    /// Bytes received and not yet run.
    pub input_bytes: AtomicUsize,
    /// Bytes of replies not yet sent.
    pub output_bytes: AtomicUsize,
    /// It is spared when clients are disconnected to free memory.
    pub no_evict: AtomicBool,
    /// It came through the TLS port.
    pub uses_tls: AtomicBool,
    pub counters: Counters,
    pub inbox: Inbox,
    pub(crate) is_monitor: AtomicBool,
    /// It awaits the reply to a change of users, which may take its own rights away.
    pub(crate) is_editing_users: AtomicBool,
    /// The node's.
    pub(crate) statistics: Arc<Statistics>,
    /// How many commands its transaction has, or -1.
    pub(crate) queued_commands: AtomicI64,
    pub(crate) profile: Mutex<LazyCell<Box<Profile>>>,
    pub(crate) last_command: Mutex<Option<&'static Command>>,
    /// It was told to close, which its own thread has yet to finish.
    disconnected: AtomicBool,
    line: OnceLock<Box<dyn Line>>,
}

/// A client's connection, as any thread may use it.
pub trait Line: Send + Sync {
    fn disconnect(&self);

    /// Whether the client has closed its side, even if its own thread has yet to notice.
    fn has_hung_up(&self) -> bool;
}

impl Client {
    pub fn attach(&self, line: impl Line + 'static) {
        self.line.get_or_init(|| Box::new(line));
    }

    pub fn disconnect(&self) {
        self.disconnected.store(true, Relaxed);
        self.line.get().inspect(|line| line.disconnect());
    }

    pub fn is_tls(&self) -> bool {
        self.uses_tls.load(Relaxed)
    }

    pub fn is_subscriber(&self) -> bool {
        LazyCell::get(&self.profile.lock()).is_some_and(|profile| profile.subscriptions != [0; 3])
    }

    /// Whether it waits for what others do, and so is never idle.
    pub fn is_audience(&self) -> bool {
        self.is_subscriber() || self.is_monitor.load(Relaxed)
    }

    /// Replies with `error` to its last command, which had been waiting, and counts that.
    pub fn fail_late(&self, error: &Error, out: &mut Replies) {
        self.statistics.count_failure(*self.last_command.lock(), error);
        out.error(error.message());
    }

    pub fn is_disconnected(&self) -> bool {
        self.disconnected.load(Relaxed)
    }

    /// Whether a reply could still reach it. This may take a system call.
    pub(crate) fn is_listening(&self) -> bool {
        !self.is_disconnected()
            && !self.has_left.load(Relaxed)
            && !self.line.get().is_some_and(|line| line.has_hung_up())
    }
}

#[derive(Default)]
struct Registry {
    connected: BTreeMap<u64, Arc<Client>>,
    last_id: u64,
    /// Work that belongs to no connected client.
    counters: Counters,
    /// The totals at the last `CONFIG RESETSTAT`. A counter has one writer, so none can be zeroed.
    totals_at_reset: [u64; COUNTERS],
}

impl Registry {
    fn total(&self, index: usize) -> u64 {
        let connected = self.connected.values().map(|client| &client.counters);
        connected.chain([&self.counters]).map(|counters| counters.0[index].load(Relaxed)).sum()
    }
}

#[derive(Default)]
pub struct Clients {
    registry: CachePadded<Mutex<Registry>>,
    pub statistics: Arc<Statistics>,
    pub(crate) pause: Pause,
    pub(crate) trends: Mutex<Trends>,
    pub(crate) hot_keys: HotKeys,
    pub(crate) farewells: Farewells,
}

impl Clients {
    /// Registers a client, unless `most` are connected already.
    pub fn admit(
        &self,
        address: SocketAddr,
        local_address: SocketAddr,
        now_ms: u64,
        most: usize,
    ) -> Option<Arc<Client>> {
        let mut registry = self.registry.lock();
        if registry.connected.len() >= most {
            registry.counters.add(Counter::RejectedConnections, 1);
            return None;
        }
        registry.counters.add(Counter::Connections, 1);
        registry.last_id += 1;
        let client = Arc::new(Client {
            id: registry.last_id,
            address,
            local_address,
            connected_at_ms: now_ms,
            active_at_ms: now_ms.into(),
            is_blocked: false.into(),
            is_waiting: false.into(),
            has_left: false.into(),
            input_bytes: 0.into(),
            output_bytes: 0.into(),
            no_evict: false.into(),
            uses_tls: false.into(),
            counters: Counters::default(),
            inbox: Inbox::default(),
            is_monitor: false.into(),
            is_editing_users: false.into(),
            statistics: self.statistics.clone(),
            queued_commands: (-1).into(),
            profile: Mutex::default(),
            last_command: Mutex::new(None),
            disconnected: false.into(),
            line: OnceLock::new(),
        });
        registry.connected.insert(client.id, client.clone());
        Some(client)
    }

    pub fn remove(&self, client: &Client) {
        let mut registry = self.registry.lock();
        registry.connected.remove(&client.id);
        registry.counters.absorb(&client.counters);
    }

    pub(crate) fn find(&self, id: u64) -> Option<Arc<Client>> {
        self.registry.lock().connected.get(&id).filter(|client| !client.is_disconnected()).cloned()
    }

    /// The connected clients, in order of id.
    pub fn list(&self) -> Vec<Arc<Client>> {
        let is_open = |client: &&Arc<Client>| !client.is_disconnected();
        self.registry.lock().connected.values().filter(is_open).cloned().collect()
    }

    /// Counts work that the node did by itself.
    pub fn count(&self, counter: Counter, amount: u64) {
        self.registry.lock().counters.add(counter, amount);
    }

    /// The sum over the node and every client, past or present.
    pub fn total(&self, counter: Counter) -> u64 {
        self.registry.lock().total(counter as usize)
    }

    /// The part of [`Self::total`] that came after the last `CONFIG RESETSTAT`.
    pub fn statistic(&self, counter: Counter) -> u64 {
        let registry = self.registry.lock();
        registry.total(counter as usize) - registry.totals_at_reset[counter as usize]
    }

    pub(crate) fn reset_statistics(&self) {
        self.statistics.reset();
        *self.trends.lock() = Trends::default();
        let mut registry = self.registry.lock();
        registry.totals_at_reset = std::array::from_fn(|index| registry.total(index));
    }
}
