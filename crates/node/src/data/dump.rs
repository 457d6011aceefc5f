//! The keys of one instant, as pieces of an RDB file, while commands go on changing them.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use mortise_commands::Journal;
use mortise_persistence::rdb::{self, Header, KeyCounts, PIECE_BYTES, Pieces};
use mortise_replication::Lineage;
use mortise_scripting::Catalog;
use mortise_slot_map::{SLOT_COUNT, SlotSet};
use mortise_store::{Entry, Kind, Snapshot, SnapshotSink};
use parking_lot::Mutex;

use super::stream::MAX_PRESERVED_BYTES;
use super::{Dataset, LINEAGE_AUX, Stream};

/// The field of a snapshot's header that lists its largest slots, as `slot:keys` between spaces.
pub(super) const LARGE_SLOTS_AUX: &str = "mortise-large-slots";
const LARGE_SLOT_KEYS: u64 = 10_000;
const MAX_LARGE_SLOTS: u64 = 1000;

/// Whether a snapshot keeps a copy of a key to encode later, rather than hold up its slot.
#[inline]
pub fn is_slow_to_encode(entry: &Entry) -> bool {
    const IN_PLACE_BYTES: usize = 16 << 10;
    entry.is_large() && entry.memory_bytes() > IN_PLACE_BYTES
}

/// How a snapshot for another program differs from the node's own.
#[derive(Clone, Default)]
pub struct Form {
    /// It holds only the keys of these.
    pub slots: Option<SlotSet>,
    /// The expiries of hashes' fields are written as Valkey reads them.
    pub is_for_valkey: bool,
}

/// Encoded keys, in pieces that must be written in order.
#[derive(Default)]
struct Encoded {
    form: Form,
    /// The key of one, if there was any.
    bloom_filter: Option<Box<[u8]>>,
    sealed: VecDeque<Bytes>,
    open: Vec<u8>,
    /// Still to be encoded. Each shares all of its memory that commands have not changed since.
    collections: Vec<Entry>,
    /// These go last. Writers would have to wait while one is written, if any could still overwrite
    /// a key that the walk has not reached.
    huge_collections: Vec<Entry>,
}

impl Encoded {
    /// Returns how many more bytes this keeps in memory.
    #[inline]
    fn push(&mut self, entry: &Entry) -> usize {
        if self.form.slots.is_some() && entry.kind() == Kind::Bloom {
            self.bloom_filter = Some(entry.key().into());
        }
        if let Some(shared) = entry.shared_string() {
            let length = shared.as_ref().len();
            rdb::encode_string_head(&mut self.open, entry);
            // Copied out, or each large value would keep a whole piece's buffer alive.
            self.sealed.push_back(Bytes::copy_from_slice(&self.open));
            self.open.clear();
            self.sealed.push_back(Bytes::from_owner(shared.clone()));
            return entry.key().len() + length;
        }
        if is_slow_to_encode(entry) || self.form.is_for_valkey && entry.has_field_expiries() {
            let is_huge = entry.memory_bytes() > MAX_PRESERVED_BYTES;
            let queue = if is_huge { &mut self.huge_collections } else { &mut self.collections };
            queue.push(entry.copy_as(entry.key(), entry.expiry()));
            return entry.key().len();
        }
        let before = self.open.len();
        rdb::encode_entry(&mut self.open, entry);
        let copied = self.open.len() - before;
        if self.open.len() >= PIECE_BYTES {
            self.seal();
            self.open.reserve(PIECE_BYTES + PIECE_BYTES / 4);
        }
        copied
    }

    /// Starts on enough collections to fill a piece, if there are any.
    fn start_collections(&mut self) -> Option<Pieces> {
        let (mut group, mut bytes) = (Vec::new(), 0);
        while bytes < PIECE_BYTES
            && let Some(entry) = self.collections.pop()
        {
            bytes += entry.memory_bytes();
            group.push(entry);
        }
        (!group.is_empty()).then(|| Pieces::in_dialect(group, self.form.is_for_valkey))
    }

    fn seal(&mut self) {
        if !self.open.is_empty() {
            self.sealed.push_back(mem::take(&mut self.open).into());
        }
    }
}

/// What commands overwrote before the walk reached it.
struct Preserved {
    encoded: Mutex<Encoded>,
    stream: Arc<Stream>,
}

impl SnapshotSink for Preserved {
    fn preserve(&self, entry: &Entry) {
        let mut encoded = self.encoded.lock();
        self.stream.preserved_bytes.fetch_add(encoded.push(entry), Relaxed);
        if entry.is_large() {
            self.stream.pinned_bytes.fetch_add(entry.memory_bytes(), Relaxed);
        }
    }
}

impl Preserved {
    fn move_to(&self, target: &mut Encoded, everything: bool) {
        let mut encoded = self.encoded.lock();
        if everything {
            encoded.seal();
        }
        target.bloom_filter = encoded.bloom_filter.take().or(target.bloom_filter.take());
        target.sealed.append(&mut encoded.sealed);
        target.collections.append(&mut encoded.collections);
        target.huge_collections.append(&mut encoded.huge_collections);
        if self.stream.preserved_bytes.swap(encoded.open.len(), Relaxed) > MAX_PRESERVED_BYTES {
            self.stream.progress.send_replace(());
        }
    }
}

impl Drop for Preserved {
    fn drop(&mut self) {
        self.stream.preserved_bytes.store(0, Relaxed);
        self.stream.pinned_bytes.store(0, Relaxed);
    }
}

/// Dropping one that is unfinished takes as long as a walk over the rest of the keys.
pub struct Dump<'a> {
    /// The keys show the stream up to here.
    pub offset: u64,
    pub lineage: Lineage,
    key_counts: KeyCounts,
    has_field_expiries: bool,
    large_slots: Vec<String>,
    pub libraries: Catalog,
    slot_memos: Vec<Vec<u8>>,
    snapshot: Snapshot<'a>,
    preserved: Arc<Preserved>,
    walked: Encoded,
    is_walk_over: bool,
    /// The collections that are being written.
    under_way: Option<Pieces>,
}

impl Dataset {
    /// The caller holds [`Self::snapshot_turn`]. `at_cut` gets the offset while nothing can append.
    pub fn dump(&self, at_cut: impl FnOnce(u64)) -> Dump<'_> {
        self.dump_as(|offset| {
            at_cut(offset);
            Form::default()
        })
    }

    /// As [`Self::dump`], in the form that `at_cut` chooses.
    pub fn dump_as(&self, at_cut: impl FnOnce(u64) -> Form) -> Dump<'_> {
        let applied = self.applied.lock();
        let mut all = self.keyspace.lock_all();
        let offset = applied.unwrap_or_else(|| self.stream.end());
        let form = at_cut(offset);
        let encoded = || Encoded { form: form.clone(), ..Encoded::default() };
        let preserved =
            Arc::new(Preserved { encoded: encoded().into(), stream: self.stream.clone() });
        let is_chosen = |slot| form.slots.as_ref().is_none_or(|slots| slots.contains(slot));
        let counts = (0..SLOT_COUNT as u16)
            .filter(|&slot| is_chosen(slot))
            .map(|slot| (slot, self.keyspace.key_count_in(slot)));
        let total = counts.clone().map(|(_, keys)| keys).sum();
        let large_slots = counts
            // Another node may hold the same keys in their own slots.
            .filter(|_| !self.keyspace.is_one_slot())
            .filter(|&(_, keys)| keys >= LARGE_SLOT_KEYS.max(total / MAX_LARGE_SLOTS))
            .map(|(slot, keys)| format!("{slot}:{keys}"));
        Dump {
            offset,
            large_slots: large_slots.collect(),
            libraries: self.libraries.load().catalog.with(&[]),
            // A stream does not account for only some of the keys.
            lineage: match form.slots {
                Some(_) => Lineage::default(),
                None => self.lineage.lock().through(offset),
            },
            key_counts: KeyCounts { total, expiring: self.keyspace.volatile_count().min(total) },
            slot_memos: self.keyspace.memos.encode(),
            has_field_expiries: self.keyspace.has_field_expiries(),
            snapshot: all
                .begin_snapshot_of(is_chosen, preserved.clone())
                .expect("snapshots take turns"),
            preserved,
            walked: encoded(),
            is_walk_over: false,
            under_way: None,
        }
    }
}

impl Drop for Dump<'_> {
    /// Writers need not wait for the walk that ends an unfinished snapshot.
    fn drop(&mut self) {
        self.preserved.move_to(&mut Encoded::default(), true);
    }
}

impl Dump<'_> {
    /// The key of a Bloom filter among those met so far, if the form names slots.
    pub fn bloom_filter(&self) -> Option<&[u8]> {
        self.walked.bloom_filter.as_deref()
    }

    pub fn header(&self, now_ms: u64) -> Header {
        let header = Header {
            key_counts: Some(self.key_counts),
            has_field_expiries: self.has_field_expiries,
            is_for_valkey: self.walked.form.is_for_valkey,
            libraries: self.libraries.codes().map(Vec::from).collect(),
            slot_memos: self.slot_memos.clone(),
            library_notes: self.libraries.revisions().map(|revision| revision.note()).collect(),
            ..Header::default()
        };
        header
            .with("ctime", now_ms / 1000)
            .with(LINEAGE_AUX, &self.lineage)
            .with(LARGE_SLOTS_AUX, self.large_slots.join(" "))
    }
}

impl Iterator for Dump<'_> {
    type Item = Bytes;

    /// Takes about as long as copying the piece. What is preserved goes first, since it takes memory.
    fn next(&mut self) -> Option<Bytes> {
        if let Some(piece) = self.under_way.as_mut().and_then(Pieces::next) {
            return Some(piece.into());
        }
        if self.walked.sealed.is_empty() {
            self.preserved.move_to(&mut self.walked, false);
        }
        // Where commands have been first, the walk finds nothing to encode.
        for _ in 0..256 {
            if let Some(piece) = self.walked.sealed.pop_front() {
                return Some(piece);
            }
            self.under_way = self.walked.start_collections();
            if self.under_way.is_some() || self.is_walk_over {
                return self.under_way.as_mut()?.next().map(Bytes::from);
            }
            let waiting = self.walked.huge_collections.len();
            let has_more = self.snapshot.step(|entry| _ = self.walked.push(entry));
            let kept = self.walked.huge_collections[waiting..].iter().map(Entry::memory_bytes);
            self.preserved.stream.pinned_bytes.fetch_add(kept.sum(), Relaxed);
            if !has_more {
                self.is_walk_over = true;
                self.walked.seal();
                self.preserved.move_to(&mut self.walked, true);
                self.walked.collections.append(&mut self.walked.huge_collections);
            }
        }
        Some(Bytes::new())
    }
}
