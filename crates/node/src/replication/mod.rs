//! Plays this node's part in its shard, as the slot map assigns it.
//!
//! ```text
//! succession   a master's start: compare logs, fence old proposals
//! master       a term in office: the in-sync set, leases and handing over
//! hung_log     a master making way, when its disk hangs
//! feed         the master's end of one link
//! replica      following a master, and taking over from it
//! intake       the replica's end of the link, with `spool` for the stream during a full sync
//! followers    Redis and Valkey servers and tools, on the client port
//! ```
//!
//! All but the last runs on one thread. The decisions are in `mortise_replication`.

mod feed;
mod followers;
pub mod frames;
mod hung_log;
mod intake;
mod master;
mod replica;
mod requests;
mod spool;
mod succession;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use arc_swap::ArcSwap;
use mortise_commands::Role;
use mortise_commands::replication::{FailoverMode, LinkState};
use mortise_persistence::disk::Disk;
use mortise_replication::{Answer, LEASE_PROMISE, PING_PERIOD};
use mortise_slot_map::Change;
use parking_lot::Mutex;
pub use requests::Requests;
use tokio::time::sleep;

use self::followers::Followers;
use self::master::Term;
use crate::cluster::{Peers, Post};
use crate::config::Config;
use crate::data::Dataset;

/// How often a shard with replicas looks at health and deadlines.
const TICK: Duration = Duration::from_millis(25);

pub struct Replicator {
    data: Arc<Dataset>,
    peers: Peers,
    config: Arc<ArcSwap<Config>>,
    /// For spool files.
    disk: Arc<dyn Disk>,
    /// Until then, a former master may be answering reads on this node's word.
    promised_until: Mutex<Duration>,
    /// What an operator has asked for, and until when.
    wish: Mutex<Option<(FailoverMode, Duration)>>,
    /// The shard's epoch at which this replica last proposed to take over. Held while it proposes.
    candidacy: tokio::sync::Mutex<Option<u64>>,
    /// The node is about to stop.
    retiring: AtomicBool,
    /// On a replica: all that it has applied is known to be committed.
    readable: AtomicBool,
    term: Mutex<Option<Arc<Term>>>,
    link_state: Mutex<LinkState>,
    led_until_ms: Mutex<Option<u64>>,
    followers: Followers,
    full_syncs: AtomicU64,
    partial_syncs: AtomicU64,
    refused_partial_syncs: AtomicU64,
    /// Of snapshots and streams.
    received_bytes: AtomicU64,
    sent_bytes: AtomicU64,
}

impl Replicator {
    pub fn new(
        data: Arc<Dataset>,
        peers: Peers,
        config: Arc<ArcSwap<Config>>,
        disk: Arc<dyn Disk>,
    ) -> Self {
        Self {
            // The last process may have granted a lease just before it died.
            promised_until: Mutex::new(data.machine.monotonic() + LEASE_PROMISE),
            data,
            peers,
            config,
            disk,
            wish: Mutex::new(None),
            candidacy: None.into(),
            retiring: false.into(),
            readable: false.into(),
            term: Mutex::new(None),
            link_state: Mutex::default(),
            led_until_ms: Mutex::new(None),
            followers: Followers::default(),
            full_syncs: 0.into(),
            partial_syncs: 0.into(),
            refused_partial_syncs: 0.into(),
            received_bytes: 0.into(),
            sent_bytes: 0.into(),
        }
    }

    /// Runs for the life of the node, from before `loaded` says that its data is in memory.
    pub async fn run(self: Arc<Self>, loaded: impl Future<Output = ()>) -> Infallible {
        tokio::select! {
            biased;
            () = loaded => {}
            never = self.dismiss_callers(|| Answer::Loading) => match never {},
        }
        let mut followed = None;
        loop {
            self.data.outlast_scripts().await;
            self.data.stand_down(Role::Changing);
            let Some(post) = self.peers.wait_for(|post| post.is_some()).await else { continue };
            let was_following = followed.take() == Some(post.shard);
            self.readable.fetch_and(was_following, SeqCst);
            let job = async {
                if post.master == post.me {
                    self.readable.store(false, SeqCst);
                    self.lead(&post, was_following).await;
                } else {
                    followed = Some(post.shard);
                    match self.follow(&post).await {}
                }
            };
            tokio::select! {
                biased;
                _ = self.peers.wait_for(|now| !now.is_some_and(|now| now.is_same_job(&post))) => {}
                () = job => {}
            }
            let has_led = self.term.lock().take().is_some();
            if has_led && self.peers.post().is_some_and(|now| now.shard == post.shard) {
                *self.led_until_ms.lock() = Some(self.data.machine.unix_ms());
            }
            *self.link_state.lock() = LinkState::Connecting;
            *self.wish.lock() = None;
        }
    }

    /// The latest post for the same job as `post`. If there is none, the job is about to be cancelled.
    async fn refresh(&self, post: &Post) -> Post {
        match self.peers.post().filter(|now| now.is_same_job(post)) {
            Some(now) => now,
            None => std::future::pending().await,
        }
    }

    /// Raises the shard's epoch, so that no proposal made at it can be committed later.
    async fn fence(&self, &Post { shard, epoch, ref in_sync, .. }: &Post) -> bool {
        self.peers.propose(Change::SetInSync { shard, epoch, in_sync: in_sync.clone() }).await
    }

    fn now(&self) -> Duration {
        self.data.machine.monotonic()
    }

    /// A link that is silent for this long is given up.
    fn link_patience(&self) -> Duration {
        self.peers.node_timeout().max(PING_PERIOD * 5)
    }

    fn wish(&self) -> Option<FailoverMode> {
        self.wish.lock().filter(|&(_, until)| self.now() < until).map(|(mode, _)| mode)
    }

    async fn wait_out_promise(&self) {
        loop {
            let left = self.promised_until.lock().saturating_sub(self.now());
            if left.is_zero() {
                return;
            }
            sleep(left).await;
        }
    }

    async fn dismiss_callers(&self, answer: impl Fn() -> Answer) -> Infallible {
        loop {
            let caller = self.peers.next_caller().await;
            caller.dismiss(answer()).await;
        }
    }
}
