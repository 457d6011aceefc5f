//! The replicated state, rebuilt at each start from its last snapshot and the log.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use mortise_slot_map::{Council, Refusal, Topology};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::{EntryPayload, RaftSnapshotBuilder};
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};

use crate::Disk;
use crate::records::{Format, in_file};
use crate::types::{Command, Entry, LogId, Snapshot, SnapshotMeta, StoredMembership, Types};

const FORMAT: Format = Format(b"MRTSSNP");

/// Also the contents of a snapshot.
#[derive(Clone, Default, Serialize, Deserialize)]
struct State {
    applied: Option<LogId>,
    membership: StoredMembership,
    topology: Option<Arc<Topology>>,
}

impl State {
    fn apply(&mut self, entry: Entry) -> Result<(), Refusal> {
        self.applied = Some(entry.log_id);
        match entry.payload {
            EntryPayload::Normal(Command::Found(first)) => {
                self.topology.get_or_insert_with(|| first.into());
            }
            EntryPayload::Normal(Command::Change(change)) => {
                let topology = self.topology.as_mut().ok_or(Refusal::Stale)?;
                Arc::make_mut(topology).apply(&change)?;
            }
            EntryPayload::Membership(membership) => {
                self.membership = StoredMembership::new(self.applied, membership);
                self.record_council(entry.log_id);
            }
            // Each new leader starts with one of these.
            EntryPayload::Blank => self.record_council(entry.log_id),
        }
        Ok(())
    }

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

    fn snapshot(&self) -> Snapshot {
        let meta =
            SnapshotMeta { last_log_id: self.applied, last_membership: self.membership.clone() };
        Snapshot { meta, snapshot: FORMAT.encode(self) }
    }
}

/// Checks the bytes of a snapshot, and reads what they cover.
pub(crate) fn parse_snapshot(bytes: &[u8]) -> io::Result<Snapshot> {
    Ok(FORMAT.decode::<State>(bytes)?.snapshot())
}

struct SnapshotFile {
    disk: Arc<dyn Disk>,
    name: String,
    saved: Mutex<Option<State>>,
}

impl SnapshotFile {
    /// A snapshot that was slow to build must not replace a later one from the leader.
    async fn save_if_newer(&self, state: &State) -> io::Result<()> {
        let mut saved = self.saved.lock().await;
        if saved.as_ref().is_none_or(|saved| saved.applied <= state.applied) {
            self.disk.replace(&self.name, FORMAT.encode(state)).await?;
            *saved = Some(state.clone());
        }
        Ok(())
    }
}

pub(crate) struct Machine {
    state: State,
    file: Arc<SnapshotFile>,
    published: watch::Sender<Option<Arc<Topology>>>,
}

impl Machine {
    pub async fn open(disk: Arc<dyn Disk>, name: String) -> io::Result<Self> {
        let saved = disk.read(&name).await?.map(|file| FORMAT.decode::<State>(&file));
        let saved = saved.transpose().map_err(in_file(&name))?;
        let state = saved.clone().unwrap_or_default();
        let published = watch::Sender::new(state.topology.clone());
        let file = Arc::new(SnapshotFile { disk, name, saved: Mutex::new(saved) });
        Ok(Self { state, file, published })
    }

    pub fn subscribe(&self) -> watch::Receiver<Option<Arc<Topology>>> {
        self.published.subscribe()
    }

    fn publish(&self) {
        let epoch = |topology: &Option<Arc<Topology>>| topology.as_ref().map(|map| map.epoch());
        if epoch(&self.state.topology) != epoch(&self.published.borrow()) {
            self.published.send_replace(self.state.topology.clone());
        }
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Vec<u8>;
    type SnapshotBuilder = SnapshotBuilder;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        Ok((self.state.applied, self.state.membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let outcome = self.state.apply(entry);
            // First, so that the proposer finds its change in the map.
            self.publish();
            if let Some(responder) = responder {
                responder.send(outcome);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> SnapshotBuilder {
        SnapshotBuilder { state: self.state.clone(), file: self.file.clone() }
    }

    async fn install_snapshot(&mut self, _: &SnapshotMeta, bytes: Vec<u8>) -> io::Result<()> {
        let state = FORMAT.decode(&bytes)?;
        self.file.save_if_newer(&state).await?;
        self.state = state;
        self.publish();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        Ok(self.file.saved.lock().await.as_ref().map(State::snapshot))
    }
}

pub(crate) struct SnapshotBuilder {
    state: State,
    file: Arc<SnapshotFile>,
}

impl RaftSnapshotBuilder<Types> for SnapshotBuilder {
    type SnapshotData = Vec<u8>;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        self.file.save_if_newer(&self.state).await?;
        Ok(self.state.snapshot())
    }
}
