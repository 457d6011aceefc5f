//! Which connections have read which keys.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use super::Reader;
use crate::pubsub::Name;

/// Enough that threads seldom want the same one.
const PARTS: usize = 256;

/// In order of client id.
pub(super) type Readers = Vec<Arc<Reader>>;

#[derive(Default)]
struct Part {
    /// A tree, because a hash table would hold up its slots while it grew.
    keys: BTreeMap<Name, Readers>,
    items: usize,
    /// Evictions go round the keys from here.
    last_evicted: Name,
}

pub(super) struct Table {
    parts: Box<[Mutex<Part>]>,
    len: AtomicUsize,
    /// Evictions go round the parts too.
    next_part: AtomicUsize,
    /// What a flush has left to be freed.
    retired: Mutex<Vec<BTreeMap<Name, Readers>>>,
}

impl Default for Table {
    fn default() -> Self {
        let parts = (0..PARTS).map(|_| Mutex::default()).collect();
        Self { parts, len: 0.into(), next_part: 0.into(), retired: Mutex::default() }
    }
}

impl Table {
    pub fn len(&self) -> usize {
        self.len.load(Relaxed)
    }

    /// The number of pairs of a key and a reader.
    pub fn items(&self) -> usize {
        self.parts.iter().map(|part| part.lock().items).sum()
    }

    pub fn add(&self, slot: u16, key: &[u8], reader: &Arc<Reader>) {
        let Part { keys, items, .. } = &mut *self.parts[usize::from(slot) % PARTS].lock();
        let Some(readers) = keys.get_mut(key) else {
            keys.insert(key.into(), vec![reader.clone()]);
            self.len.fetch_add(1, Relaxed);
            return *items += 1;
        };
        let find = |readers: &Readers| readers.binary_search_by_key(&reader.id(), |one| one.id());
        if let Ok(place) = find(readers) {
            // It may have turned tracking off and on again.
            return readers[place].clone_from(reader);
        }
        *items -= readers.len();
        // A key that is never written would otherwise keep every connection that ever read it.
        if readers.len() == readers.capacity() {
            readers.retain(|one| one.is_active());
            readers.reserve(readers.len());
        }
        let (Ok(place) | Err(place)) = find(readers);
        readers.insert(place, reader.clone());
        *items += readers.len();
    }

    pub fn remove(&self, slot: u16, key: &[u8]) -> Option<(Name, Readers)> {
        self.remove_from(&mut self.parts[usize::from(slot) % PARTS].lock(), key)
    }

    /// Removes some key.
    pub fn evict(&self) -> Option<(Name, Readers)> {
        let first = self.next_part.load(Relaxed);
        (first..first + PARTS).map(|index| index % PARTS).find_map(|index| {
            let mut part = self.parts[index].lock();
            let after = (Bound::Excluded(&*part.last_evicted), Bound::Unbounded);
            let key = part.keys.range::<[u8], _>(after).chain(&part.keys).next()?.0.clone();
            self.next_part.store(index + 1, Relaxed);
            part.last_evicted = key.clone();
            self.remove_from(&mut part, &key)
        })
    }

    fn remove_from(&self, part: &mut Part, key: &[u8]) -> Option<(Name, Readers)> {
        let (key, readers) = part.keys.remove_entry(key)?;
        part.items -= readers.len();
        self.len.fetch_sub(1, Relaxed);
        Some((key, readers))
    }

    /// Takes no time in proportion to the keys: [`Self::free_one`] does the rest.
    pub fn clear(&self) {
        for part in &self.parts {
            let keys = mem::take(&mut *part.lock()).keys;
            if !keys.is_empty() {
                self.len.fetch_sub(keys.len(), Relaxed);
                self.retired.lock().push(keys);
            }
        }
    }

    /// Returns whether there was anything to free.
    pub fn free_one(&self) -> bool {
        let mut retired = self.retired.lock();
        retired.last_mut().and_then(BTreeMap::pop_last).is_some() || retired.pop().is_some()
    }
}
