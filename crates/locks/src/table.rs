//! The locks by name, in buckets that a snapshot shares until they change.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use serde::ser::SerializeSeq;
use serde::{Deserialize, Serialize, Serializer};

use crate::Bytes;
use crate::lock::Lock;

const BUCKETS: usize = 4096;
/// Eight times the average of a full table. Only names chosen to collide reach it, and it keeps a
/// page of a scan within a bus frame.
const BUCKET_LOCKS: usize = 4096;
const PAGE_LOCKS: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "Vec<(Bytes, Arc<Lock>)>")]
pub(crate) struct Table(Vec<Arc<BTreeMap<Bytes, Arc<Lock>>>>);

fn bucket_of(name: &[u8]) -> usize {
    crc_fast::crc32_iscsi(name) as usize % BUCKETS
}

impl Table {
    pub fn get(&self, name: &[u8]) -> Option<&Lock> {
        self.0[bucket_of(name)].get(name).map(|lock| &**lock)
    }

    /// Edits a lock, which is kept only while it is held. `None` if there is no room for a new one.
    pub fn edit<T>(&mut self, name: &Bytes, edit: impl FnOnce(&mut Lock) -> T) -> Option<T> {
        let bucket = Arc::make_mut(&mut self.0[bucket_of(name)]);
        let is_full = bucket.len() >= BUCKET_LOCKS;
        let mut entry = match bucket.entry(name.clone()) {
            Entry::Occupied(entry) => entry,
            Entry::Vacant(_) if is_full => return None,
            Entry::Vacant(entry) => entry.insert_entry(Arc::default()),
        };
        let result = edit(Arc::make_mut(entry.get_mut()));
        if entry.get().grants.is_empty() {
            entry.remove();
        }
        Some(result)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Bytes, &Lock)> {
        self.0.iter().flat_map(|bucket| bucket.iter()).map(|(name, lock)| (name, &**lock))
    }

    /// The names in some buckets from `cursor` on, and the next cursor, which is 0 at the end.
    pub fn page(&self, cursor: u64) -> (u64, Vec<Bytes>) {
        let mut names = Vec::new();
        for at in cursor..BUCKETS as u64 {
            if names.len() >= PAGE_LOCKS {
                return (at, names);
            }
            names.extend(self.0[at as usize].keys().cloned());
        }
        (0, names)
    }
}

impl Default for Table {
    fn default() -> Self {
        let empty = Arc::default();
        Self(vec![empty; BUCKETS])
    }
}

impl From<Vec<(Bytes, Arc<Lock>)>> for Table {
    fn from(locks: Vec<(Bytes, Arc<Lock>)>) -> Self {
        let mut table = Self::default();
        for (name, lock) in locks {
            Arc::make_mut(&mut table.0[bucket_of(&name)]).insert(name, lock);
        }
        table
    }
}

impl Serialize for Table {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let count = self.0.iter().map(|bucket| bucket.len()).sum();
        let mut locks = serializer.serialize_seq(Some(count))?;
        self.iter().try_for_each(|lock| locks.serialize_element(&lock))?;
        locks.end()
    }
}
