//! A node's keys together with the stream and the files that hold them.
//!
//! Lock order: `applied`, the slots, `lineage`, then the stream's own locks.

mod dump;
mod load;
mod regroup;
mod saver;
mod stream;
mod tail;
mod tap;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, Weak};

use arc_swap::ArcSwap;
pub use dump::{Form, is_slow_to_encode};
pub use load::LoadError;
use mortise_commands::pubsub::Hub;
use mortise_commands::{Duty, Journal, NOTE_COMMAND, Role, Server, Shelf};
use mortise_persistence::Storage;
use mortise_replication::{Backlog, Lineage, Reign, ReplicationId, Standing};
use mortise_resp::encode_command;
use mortise_slot_map::ShardId;
use mortise_store::{AllSlots, Keyspace};
use parking_lot::Mutex;
pub use saver::{SaveError, Saver};
pub use stream::{CommitRule, Stream};
pub use tap::Tap;

use crate::config::Config;
use crate::machine::Machine;

/// The field of a snapshot's header that holds its [`Lineage`].
const LINEAGE_AUX: &str = "mortise-lineage";

type FailureListener = dyn Fn(&mortise_persistence::Error) + Send + Sync;

pub struct Dataset {
    pub keyspace: Arc<Keyspace>,
    pub libraries: Arc<Shelf>,
    pub stream: Arc<Stream>,
    pub duty: Arc<ArcSwap<Duty>>,
    /// Who is told when keys change.
    pub hub: Arc<Hub>,
    /// Set while keys are being read in from a file.
    pub loading: Arc<AtomicBool>,
    pub machine: Arc<dyn Machine>,
    /// Held by whoever takes a snapshot or replaces the data with one.
    pub snapshot_turn: Arc<tokio::sync::Mutex<()>>,
    /// Whoever needs the turn holds a clone while waiting, and a snapshot being saved gives up.
    turn_claims: Arc<()>,
    /// Writes that came from a log or a master rather than from a client.
    pub replayed_writes: AtomicU64,
    /// Whose clients read these keys.
    server: OnceLock<Weak<Server>>,
    storage: OnceLock<Storage>,
    /// Stops the node, when its files fail in a way that only a restart can mend.
    on_failure: OnceLock<Arc<FailureListener>>,
    lineage: Mutex<Lineage>,
    /// On a replica, how far its keys have followed its stream. Held while they follow it further.
    applied: Mutex<Option<u64>>,
    /// Its latest value, for readers, as whoever holds it may be waiting for a script.
    last_applied: Mutex<Option<u64>>,
    /// Its shard has other members. Changes only while every slot is locked.
    has_replicas: AtomicBool,
    /// The log is on, or about to be. Changes likewise.
    feeds_log: AtomicBool,
    /// It has everything that it ever acknowledged.
    intact: AtomicBool,
    /// Held while the log is cut back or replaced, which goes on even if its caller is cancelled.
    surgery: Arc<tokio::sync::Mutex<()>>,
    load_threads: usize,
}

impl Dataset {
    /// An empty dataset that is still to be loaded.
    pub fn new(keyspace: Keyspace, machine: Arc<dyn Machine>, config: &Config) -> Self {
        Self {
            keyspace: keyspace.into(),
            libraries: Arc::default(),
            stream: Stream::new(config).into(),
            duty: ArcSwap::from_pointee(Duty::ungated(Role::Changing)).into(),
            hub: Arc::default(),
            loading: Arc::new(true.into()),
            machine,
            snapshot_turn: Arc::default(),
            turn_claims: Arc::default(),
            replayed_writes: 0.into(),
            server: OnceLock::new(),
            storage: OnceLock::new(),
            on_failure: OnceLock::new(),
            lineage: Mutex::default(),
            applied: Mutex::new(None),
            last_applied: Mutex::new(None),
            has_replicas: true.into(),
            feeds_log: config.appendonly.into(),
            intact: false.into(),
            surgery: Arc::default(),
            load_threads: config.threads,
        }
    }

    pub fn set_server(&self, server: &Arc<Server>) {
        self.server.get_or_init(|| Arc::downgrade(server));
    }

    pub fn server(&self) -> Option<Arc<Server>> {
        self.server.get()?.upgrade()
    }

    /// `None` until the data is loaded.
    pub fn try_storage(&self) -> Option<&Storage> {
        self.storage.get()
    }

    pub fn storage(&self) -> &Storage {
        self.try_storage().expect("nothing uses the files before the data is loaded")
    }

    /// Takes the turn without waiting for a snapshot that is being saved to end.
    pub async fn claim_snapshot_turn(&self) -> tokio::sync::OwnedMutexGuard<()> {
        let _claim = self.turn_claims.clone();
        self.snapshot_turn.clone().lock_owned().await
    }

    pub fn is_turn_wanted(&self) -> bool {
        Arc::strong_count(&self.turn_claims) > 1
    }

    /// How far the stream would survive a loss of power. A log that has just been switched on counts
    /// only from its first snapshot.
    pub fn fsynced(&self) -> Option<u64> {
        let log = self.stream.log();
        (log.is_on() && !self.storage().status().needs_snapshot).then(|| log.synced())
    }

    pub fn lineage(&self) -> Lineage {
        self.lineage.lock().clone()
    }

    pub fn standing(&self) -> Standing {
        let (applied, end) = (self.applied(), self.stream.end());
        Standing { lineage: self.lineage(), end, applied, intact: self.is_intact() }
    }

    pub fn applied(&self) -> u64 {
        self.last_applied.lock().unwrap_or_else(|| self.stream.end())
    }

    /// Takes the guard of the field `applied`.
    fn set_applied(&self, applied: &mut Option<u64>, offset: u64) {
        (*applied, *self.last_applied.lock()) = (Some(offset), Some(offset));
        self.stream.set_needed_from(offset);
    }

    pub fn is_intact(&self) -> bool {
        self.intact.load(SeqCst)
    }

    /// Records that the node is known to lack nothing.
    pub fn confirm_intact(self: &Arc<Self>) {
        self.intact.store(true, SeqCst);
        if self.storage().status().tail_may_be_lost {
            let this = self.clone();
            // If this fails, the next start only compares logs once more.
            self.machine.run_blocking(Box::new(move || drop(this.storage().confirm_tail())));
        }
    }

    /// Call before locking every slot on a thread that leases and commits depend on. It waits, on
    /// another, for the long scripts that are running.
    pub async fn outlast_scripts(&self) {
        if self.server().is_some_and(|server| !server.long_work.is_idle()) {
            let keyspace = self.keyspace.clone();
            self.machine.blocking(move || drop(keyspace.lock_all())).await;
        }
    }

    /// Once this returns, no command is running under the old duty. The gate of a term that has ended is closed.
    pub fn set_duty(&self, duty: Duty) {
        self.set_duty_in(&mut self.keyspace.lock_all(), duty);
    }

    fn set_duty_in(&self, _stopped: &mut AllSlots<'_>, duty: Duty) {
        let gate = duty.gate.clone();
        let old = self.duty.swap(duty.into());
        if !Arc::ptr_eq(&old.gate, &gate) {
            old.gate.close();
            // Keys may have changed, or be about to, without a word to those who cache them.
            self.hub.tracker.flush(None);
        }
        self.stream.progress.send_replace(());
    }

    /// Starts serving as master. No reply leaves until the stream as it stands is committed, since
    /// the keys may show writes that never were.
    pub fn take_office(&self, duty: Duty, shard: ShardId, epoch: u64, has_replicas: bool) {
        let mut applied = self.applied.lock();
        assert!(
            applied.take().is_none_or(|applied| applied == self.stream.end()),
            "the tail is applied first"
        );
        *self.last_applied.lock() = None;
        let mut all = self.keyspace.lock_all();
        self.set_readers(&mut all, self.stream.log().is_on(), has_replicas);
        self.begin_reign(shard, epoch);
        let end = self.stream.end();
        all.slots().iter_mut().for_each(|slot| slot.set_last_write(end));
        self.libraries.replay(&[], end);
        self.set_duty_in(&mut all, duty);
        drop(all);
        self.stream.flush();
    }

    /// On a master, starts or stops keeping the backlog.
    pub fn set_has_replicas(&self, has_replicas: bool, shard: ShardId, epoch: u64) {
        let mut all = self.keyspace.lock_all();
        self.set_readers(&mut all, self.stream.log().is_on(), has_replicas);
        if self.lineage.lock().reigns().last().is_none_or(|reign| reign.shard != shard) {
            self.begin_reign(shard, epoch);
        }
        drop(all);
        self.stream.flush();
    }

    /// Switches the log on or off, which waits for the disk.
    pub fn set_appendonly(&self, on: bool) -> mortise_persistence::Result<()> {
        let set_log = |log| {
            let mut all = self.keyspace.lock_all();
            self.set_readers(&mut all, log, self.has_replicas.load(SeqCst));
        };
        if on {
            // The snapshot that the log continues must not be cut before effects are being appended.
            set_log(true);
        }
        let outcome = self.storage().set_appendonly(on);
        set_log(self.stream.log().is_on());
        self.stream.note_progress();
        outcome
    }

    /// With nobody to read them, effects are not even encoded, and the stream stops describing the keys.
    fn set_readers(&self, stopped: &mut AllSlots<'_>, log: bool, replicas: bool) {
        self.has_replicas.store(replicas, SeqCst);
        self.feeds_log.store(log, SeqCst);
        self.review_readers(stopped);
    }

    fn review_readers(&self, _stopped: &mut AllSlots<'_>) {
        let is_read = self.has_replicas.load(SeqCst) || self.stream.is_tapped();
        if is_read != self.stream.has_backlog() {
            self.stream.set_backlog(is_read.then(|| Backlog::starting_at(self.stream.end())));
        }
        self.stream.set_logged(is_read || self.feeds_log.load(SeqCst));
        if !self.stream.is_logged() {
            *self.lineage.lock() = Lineage::default();
        }
    }

    /// Every slot must be locked.
    fn begin_reign(&self, shard: ShardId, epoch: u64) {
        if self.stream.is_logged() {
            let (mut lineage, mut note) = (self.lineage.lock(), Vec::new());
            let id = ReplicationId(self.machine.random_id());
            lineage.begin(Reign { id, shard, epoch, start: self.stream.end() });
            encode_command(&mut note, &[NOTE_COMMAND, b"LINEAGE", lineage.to_string().as_bytes()]);
            self.stream.append(&note);
        }
    }
}
