//! Who on this node tracks what, and deciding whom a change concerns.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use mortise_slot_map::key_slot;
use parking_lot::RwLock;

use super::table::Table;
use super::{Invalidation, Reader};
use crate::InfoFields;
use crate::pubsub::{Condition, Name, Push};

/// Invalidations that wait for a connection's thread may take this much before it is closed.
const MAX_INBOX_BYTES: usize = 256 << 20;

/// What a command did to a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Touch {
    Read,
    Written,
    /// It expired, or a blocked client that the command woke has written it.
    Changed,
}

pub(crate) type Touched = Vec<(Box<[u8]>, Touch)>;

type ById = BTreeMap<u64, Arc<Reader>>;

#[derive(Default)]
struct Registry {
    readers: ById,
    /// By their length first, so that a key needs one lookup for each length that is in use.
    prefixes: BTreeMap<usize, BTreeMap<Name, ById>>,
}

#[derive(Default)]
pub struct Tracker {
    is_active: AtomicBool,
    /// 0 for no limit.
    max_keys: AtomicUsize,
    registry: RwLock<Registry>,
    table: Table,
}

impl Tracker {
    /// Whether any connection tracks.
    #[inline]
    pub(crate) fn is_active(&self) -> bool {
        self.is_active.load(SeqCst)
    }

    pub fn set_max_keys(&self, max_keys: usize) {
        self.max_keys.store(max_keys, Relaxed);
    }

    pub(super) fn enrol(&self, reader: &Arc<Reader>, prefixes: &[Name]) {
        let mut registry = self.registry.write();
        registry.readers.insert(reader.id(), reader.clone());
        for prefix in prefixes {
            let same_length = registry.prefixes.entry(prefix.len()).or_default();
            same_length.entry(prefix.clone()).or_default().insert(reader.id(), reader.clone());
        }
        self.is_active.store(true, SeqCst);
    }

    pub(super) fn dismiss<'a>(&self, reader: &Reader, prefixes: impl Iterator<Item = &'a Name>) {
        reader.is_active.store(false, Relaxed);
        let mut registry = self.registry.write();
        registry.readers.remove(&reader.id());
        for prefix in prefixes {
            let same_length = registry.prefixes.entry(prefix.len()).or_default();
            let readers = same_length.entry(prefix.clone()).or_default();
            readers.remove(&reader.id());
            if readers.is_empty() {
                same_length.remove(prefix);
            }
            if same_length.is_empty() {
                registry.prefixes.remove(&prefix.len());
            }
        }
        if registry.readers.is_empty() {
            self.is_active.store(false, SeqCst);
            self.table.clear();
        }
    }

    /// Takes what the commands of `author` did, while their slots are still locked.
    pub(crate) fn note(
        &self,
        touched: &Touched,
        author: Option<&Arc<Reader>>,
        condition: &Option<Condition>,
    ) {
        let is_told = |reader: &Reader, touch| {
            let is_own =
                touch == Touch::Written && author.is_some_and(|own| own.id() == reader.id());
            !(is_own && reader.no_loop.load(Relaxed))
        };
        for (key, touch) in touched {
            if let (Touch::Read, Some(reader)) = (touch, author) {
                self.table.add(key_slot(key), key, reader);
                self.evict_one();
            } else if let Some((key, mut readers)) = self.table.remove(key_slot(key), key) {
                readers.retain(|reader| is_told(reader, *touch));
                tell(&readers, Some(vec![key]), condition.clone());
            }
        }
        let changes = touched.iter().filter(|(_, touch)| *touch != Touch::Read);
        if changes.clone().next().is_some() {
            self.broadcast(changes, is_told, condition);
        }
    }

    /// Sends one message for each prefix, with all of its keys.
    fn broadcast<'a>(
        &self,
        changes: impl Iterator<Item = &'a (Box<[u8]>, Touch)>,
        is_told: impl Fn(&Reader, Touch) -> bool,
        condition: &Option<Condition>,
    ) {
        let registry = self.registry.read();
        let mut by_prefix = BTreeMap::<&Name, (&ById, Vec<(&[u8], Touch)>)>::new();
        for (key, touch) in changes {
            let candidates = registry.prefixes.range(..=key.len());
            for (prefix, readers) in
                candidates.flat_map(|(&len, all)| all.get_key_value(&key[..len]))
            {
                by_prefix.entry(prefix).or_insert((readers, Vec::new())).1.push((key, *touch));
            }
        }
        for (readers, changes) in by_prefix.into_values() {
            let (told, spared): (Vec<_>, Vec<_>) =
                readers.values().partition(|reader| is_told(reader, Touch::Written));
            for (readers, left_out) in [(told, Touch::Read), (spared, Touch::Written)] {
                let wanted = changes.iter().filter(|(_, touch)| *touch != left_out);
                let mut keys: Vec<Name> = match readers.is_empty() {
                    true => continue,
                    false => wanted.map(|&(key, _)| key.into()).collect(),
                };
                keys.sort_unstable();
                keys.dedup();
                if !keys.is_empty() {
                    tell(readers, Some(keys), condition.clone());
                }
            }
        }
    }

    /// Tells every client to drop all that it has cached. Call it after the change.
    pub fn flush(&self, condition: Option<Condition>) {
        if self.is_active() {
            self.table.clear();
            tell(self.registry.read().readers.values(), None, condition);
        }
    }

    /// Frees what flushes have left, and meets a limit that was lowered, for as long as `has_time`
    /// allows. Returns whether work is left.
    pub fn tidy(&self, mut has_time: impl FnMut() -> bool) -> bool {
        while has_time() {
            if !(self.evict_one() || self.table.free_one()) {
                return false;
            }
        }
        true
    }

    /// Returns whether the table was over its limit.
    fn evict_one(&self) -> bool {
        let is_over = (1..self.table.len()).contains(&self.max_keys.load(Relaxed));
        if is_over && let Some((key, readers)) = self.table.evict() {
            tell(&readers, Some(vec![key]), None);
        }
        is_over
    }

    pub(crate) fn client_count(&self) -> usize {
        self.registry.read().readers.len()
    }

    pub(crate) fn stats(&self, fields: &mut InfoFields) {
        fields.set("tracking_total_keys", self.table.len());
        fields.set("tracking_total_items", self.table.items());
        let prefixes: usize = self.registry.read().prefixes.values().map(BTreeMap::len).sum();
        fields.set("tracking_total_prefixes", prefixes);
    }
}

fn tell<'a>(
    readers: impl IntoIterator<Item = &'a Arc<Reader>>,
    keys: Option<Vec<Name>>,
    condition: Option<Condition>,
) {
    let invalidation = Arc::new(Invalidation { keys, condition });
    let bytes = invalidation.bytes();
    for reader in readers.into_iter().filter(|reader| reader.is_active()) {
        let push = Push::Invalidation(invalidation.clone());
        reader.client.inbox.post_within(push, bytes, MAX_INBOX_BYTES);
    }
}
