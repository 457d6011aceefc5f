//! Snapshots of the replicated state, and their file.

use std::io;
use std::sync::Arc;

use mortise_locks::Image;
use mortise_slot_map::Topology;
use openraft::RaftSnapshotBuilder;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Disk;
use crate::records::{Format, in_file};
use crate::types::{LogId, Snapshot, SnapshotMeta, StoredMembership, Types};

const FORMAT: Format = Format(b"MRTSSNP", 2);

/// The replicated state apart from the locks.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Head {
    pub applied: Option<LogId>,
    pub membership: StoredMembership,
    pub topology: Option<Arc<Topology>>,
}

/// Quick to copy. To encode, decode or free it takes time in proportion to the locks.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Contents {
    pub head: Head,
    pub locks: Image,
}

impl Contents {
    pub fn encode(&self) -> Vec<u8> {
        FORMAT.encode(self)
    }

    pub fn decode(file: &[u8]) -> io::Result<Self> {
        FORMAT.decode(file)
    }

    pub async fn read(disk: &dyn Disk, name: &str) -> io::Result<Option<Self>> {
        disk.read(name).await?.map(|file| Self::decode(&file)).transpose().map_err(in_file(name))
    }

    pub fn into_snapshot(self) -> Snapshot {
        let (last_log_id, last_membership) = (self.head.applied, self.head.membership.clone());
        Snapshot { meta: SnapshotMeta { last_log_id, last_membership }, snapshot: self }
    }
}

pub(crate) struct SnapshotFile {
    disk: Arc<dyn Disk>,
    name: String,
    saved: Mutex<Option<Contents>>,
    writing: tokio::sync::Mutex<()>,
}

impl SnapshotFile {
    pub async fn open(disk: Arc<dyn Disk>, name: String) -> io::Result<Self> {
        let saved = Contents::read(&*disk, &name).await?.into();
        Ok(Self { disk, name, saved, writing: ().into() })
    }

    pub fn saved(&self) -> Option<Contents> {
        self.saved.lock().clone()
    }

    /// A snapshot that was slow to build must not replace a later one from the leader.
    pub async fn save_if_newer(&self, contents: &Contents) -> io::Result<()> {
        let _writing = self.writing.lock().await;
        if self.saved.lock().as_ref().is_none_or(|old| old.head.applied <= contents.head.applied) {
            let copy = contents.clone();
            let file = self.disk.aside(move || copy.encode()).await?;
            self.disk.replace(&self.name, file).await?;
            self.disk.drop_aside(self.saved.lock().replace(contents.clone()));
        }
        Ok(())
    }
}

pub(crate) struct SnapshotBuilder {
    pub contents: Contents,
    pub file: Arc<SnapshotFile>,
}

impl RaftSnapshotBuilder<Types> for SnapshotBuilder {
    type SnapshotData = Contents;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        self.file.save_if_newer(&self.contents).await?;
        Ok(self.contents.clone().into_snapshot())
    }
}
