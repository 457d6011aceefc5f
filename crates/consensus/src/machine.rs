//! The replicated state, rebuilt at each start from its last snapshot and the log.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, TryStreamExt};
use mortise_locks::Locks;
use mortise_slot_map::{Council, Refusal, Topology};
use openraft::EntryPayload;
use openraft::storage::{EntryResponder, RaftStateMachine};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::Disk;
use crate::keyspace::Keyspace;
use crate::snapshot::{Contents, Head, SnapshotBuilder, SnapshotFile};
use crate::types::{
    Applied, Command, Entry, LogId, Snapshot, SnapshotMeta, StoredMembership, Types,
};

/// How often a snapshot is considered.
pub(crate) const ENTRIES_PER_SNAPSHOT: u64 = if cfg!(test) { 20 } else { 1000 };
/// What an entry about the slot map counts as, in bytes of memory.
const CHANGE_WEIGHT: usize = 16 * 1024;
/// A snapshot waits until the log outweighs this, and half of the locks. So its cost for each
/// request is constant, and the log's size is bounded by the state's.
const LEAST_LOG_WEIGHT: usize = CHANGE_WEIGHT * ENTRIES_PER_SNAPSHOT as usize / 2;
/// After this long half of the locks is enough: a snapshot so seldom costs next to nothing, and a
/// light load then holds a light log.
const PATIENCE: Duration = Duration::from_secs(10);

impl Head {
    fn record_council(&mut self, written: LogId) {
        let Some(topology) = &mut self.topology else { return };
        let group = self.membership.membership();
        let node = |seat: u64| group.get_node(&seat).copied();
        let council = Council {
            leader: node(written.leader_id.node_id).unwrap_or(topology.council().leader),
            voters: group.voter_ids().filter_map(node).collect(),
            learners: group.non_write_voter_ids().filter_map(node).collect(),
            joint: group.get_joint_config().len() > 1,
        };
        Arc::make_mut(topology).set_council(council);
    }
}

pub(crate) struct Machine {
    head: Head,
    keyspace: Arc<Keyspace>,
    /// Of the entries since the last snapshot.
    log_weight: usize,
    snapshot_at: Instant,
    disk: Arc<dyn Disk>,
    file: Arc<SnapshotFile>,
    published: watch::Sender<Option<Arc<Topology>>>,
}

impl Machine {
    pub async fn open(disk: Arc<dyn Disk>, name: String) -> io::Result<Self> {
        let file = Arc::new(SnapshotFile::open(disk.clone(), name).await?);
        let (head, keyspace, published) = Default::default();
        let snapshot_at = Instant::now();
        let mut machine =
            Self { head, keyspace, log_weight: 0, snapshot_at, disk, file, published };
        if let Some(saved) = machine.file.saved() {
            machine.load(saved).await?;
        }
        Ok(machine)
    }

    pub fn subscribe(&self) -> watch::Receiver<Option<Arc<Topology>>> {
        self.published.subscribe()
    }

    pub fn keyspace(&self) -> Arc<Keyspace> {
        self.keyspace.clone()
    }

    async fn load(&mut self, Contents { head, locks }: Contents) -> io::Result<()> {
        let locks = self.disk.aside(|| Locks::from(locks)).await?;
        self.disk.drop_aside(self.keyspace.replace(locks));
        (self.head, self.log_weight) = (head, 0);
        self.publish();
        Ok(())
    }

    fn apply_entry(&mut self, entry: Entry) -> Applied {
        let head = &mut self.head;
        head.applied = Some(entry.log_id);
        self.log_weight += match &entry.payload {
            EntryPayload::Normal(Command::Lock(entry)) => entry.weight(),
            _ => CHANGE_WEIGHT,
        };
        match entry.payload {
            EntryPayload::Normal(Command::Found(first)) if head.topology.is_none() => {
                if first.founded_at() > 0 {
                    self.keyspace.succeed_lost_group(first.founded_at());
                }
                head.topology = Some(first.into());
            }
            EntryPayload::Normal(Command::Found(_)) => {}
            EntryPayload::Normal(Command::Change(change)) => {
                let topology = head.topology.as_mut().ok_or(Refusal::Stale);
                return Applied::Change(topology.and_then(|map| Arc::make_mut(map).apply(&change)));
            }
            EntryPayload::Normal(Command::Lock(entry)) => {
                let nodes = head.topology.iter().flat_map(|map| map.nodes().values());
                let seats = || nodes.map(|node| node.seat_number).collect();
                return Applied::Lock(self.keyspace.apply(&entry, seats));
            }
            EntryPayload::Membership(membership) => {
                head.membership = StoredMembership::new(head.applied, membership);
                head.record_council(entry.log_id);
            }
            // Each new leader starts with one of these.
            EntryPayload::Blank => head.record_council(entry.log_id),
        }
        Applied::Change(Ok(()))
    }

    fn publish(&self) {
        let epoch = |topology: &Option<Arc<Topology>>| topology.as_ref().map(|map| map.epoch());
        if epoch(&self.head.topology) != epoch(&self.published.borrow()) {
            self.published.send_replace(self.head.topology.clone());
        }
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Contents;
    type SnapshotBuilder = SnapshotBuilder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        Ok((self.head.applied, self.head.membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut rested_at = self.log_weight;
        while let Some((entry, responder)) = entries.try_next().await? {
            let outcome = self.apply_entry(entry);
            // First, so that the proposer finds its change in the map.
            self.publish();
            if let Some(responder) = responder {
                responder.send(outcome);
            }
            // A long backlog must not keep heartbeats from this thread.
            if self.log_weight - rested_at > 8 * CHANGE_WEIGHT {
                rested_at = self.log_weight;
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }

    async fn try_create_snapshot_builder(&mut self, force: bool) -> Option<SnapshotBuilder> {
        let least = if self.snapshot_at.elapsed() < PATIENCE { LEAST_LOG_WEIGHT } else { 0 };
        let due_at = least.max(self.keyspace.state().locks.weight() / 2);
        if force || self.log_weight >= due_at {
            return Some(self.get_snapshot_builder().await);
        }
        None
    }

    async fn get_snapshot_builder(&mut self) -> SnapshotBuilder {
        (self.log_weight, self.snapshot_at) = (0, Instant::now());
        let locks = self.keyspace.state().locks.image().clone();
        let contents = Contents { head: self.head.clone(), locks };
        SnapshotBuilder { contents, file: self.file.clone() }
    }

    async fn install_snapshot(&mut self, _: &SnapshotMeta, contents: Contents) -> io::Result<()> {
        self.file.save_if_newer(&contents).await?;
        self.load(contents).await
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.file.saved().map(Contents::into_snapshot))
    }
}
