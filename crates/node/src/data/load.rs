//! Reads the snapshot and the log into memory, on several threads.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use mortise_commands::{ReplayError, Replayed, Replayer};
use mortise_persistence::disk::{Disk, FileReader};
use mortise_persistence::rdb::{self, Batch};
use mortise_persistence::{Chunk, Event, Options, Recovery};
use mortise_replication::{Backlog, Lineage};
use mortise_scripting::{Catalog, Failure};
use mortise_slot_map::SLOT_COUNT;
use mortise_store::{Activity, Entry, ExpiryMode, KeyHash, Now};
use parking_lot::Mutex;

use super::dump::LARGE_SLOTS_AUX;
use super::{Dataset, LINEAGE_AUX};

/// Keys that are built, prefetched and inserted together.
const GROUP_KEYS: usize = 64;
const PROGRESS_PERIOD: Duration = Duration::from_secs(1);

pub type Reader = rdb::Reader<FileReader>;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Files(#[from] mortise_persistence::Error),
    #[error("cannot replay the log from offset {offset}: {cause}")]
    Replay { offset: u64, cause: ReplayError },
    #[error("the stored replication ids are not valid")]
    Lineage,
    #[error("a stored memo of an open slot is not valid")]
    Memo,
    #[error("a stored function library is not valid: {0:?}")]
    Library(String),
}

/// Logs how far a load has got, once a second.
struct Progress {
    what: &'static str,
    total_bytes: Option<u64>,
    due_at: Duration,
}

impl Progress {
    fn report(&mut self, now: Duration, bytes: u64) {
        if now >= self.due_at {
            self.due_at = now + PROGRESS_PERIOD;
            let percent = self.total_bytes.map(|total| bytes * 100 / total.max(1));
            tracing::info!(bytes, percent, "loading the {}", self.what);
        }
    }
}

impl Dataset {
    /// Loads the data directory and starts its log. `on_failure` hears if the files ever fail.
    pub fn load(
        &self,
        disk: impl Disk + 'static,
        options: &Options,
        on_failure: impl Fn(&mortise_persistence::Error) + Send + Sync + 'static,
    ) -> Result<(), LoadError> {
        let started_at = self.machine.monotonic();
        let mut recovery = Recovery::open(disk)?;
        let backlog = match self.read_files(&mut recovery) {
            Err(LoadError::Replay { cause, .. }) if cause.problem.starts_with("CROSSSLOT") => {
                recovery = recovery.reopen()?;
                self.load_across_slots(&mut recovery)?
            }
            backlog => backlog?,
        };
        let on_failure = self.on_failure.get_or_init(|| Arc::new(on_failure)).clone();
        let stream = Arc::downgrade(&self.stream);
        let storage = recovery.finish(options, move |event| match event {
            Event::Progress { .. } => {
                stream.upgrade().iter().for_each(|stream| stream.note_progress())
            }
            Event::Failed(error) => on_failure(error),
        })?;
        self.intact.store(!storage.status().tail_may_be_lost, SeqCst);
        self.stream.set_backlog(Some(backlog));
        self.stream.attach(storage.log().clone());
        self.storage.get_or_init(|| storage);
        self.loading.store(false, SeqCst);
        let (keys, took) = (self.keyspace.key_count(), self.machine.monotonic() - started_at);
        tracing::info!(keys, ?took, "loaded the data");
        Ok(())
    }

    pub(super) fn read_files(&self, recovery: &mut Recovery) -> Result<Backlog, LoadError> {
        if let Some(reader) = recovery.snapshot()? {
            self.load_snapshot(reader, Some(recovery.snapshot_bytes()))?;
        }
        self.replay_log(recovery)
    }

    fn progress(&self, what: &'static str, total_bytes: Option<u64>) -> Progress {
        Progress { what, total_bytes, due_at: self.machine.monotonic() + PROGRESS_PERIOD }
    }

    fn set_lineage(&self, text: &[u8]) -> Result<(), LoadError> {
        *self.lineage.lock() = Lineage::parse(text).ok_or(LoadError::Lineage)?;
        Ok(())
    }

    pub(super) fn load_snapshot(
        &self,
        reader: Reader,
        total_bytes: Option<u64>,
    ) -> Result<(), LoadError> {
        self.set_lineage(reader.header().get(LINEAGE_AUX).unwrap_or_default())?;
        let rdb::Header { libraries, library_notes, .. } = reader.header();
        let invalid = |Failure(why)| LoadError::Library(String::from_utf8_lossy(&why).into());
        self.libraries.replace(Catalog::from_snapshot(libraries, library_notes).map_err(invalid)?);
        if !self.keyspace.is_one_slot() {
            self.size_large_slots(reader.header(), total_bytes.unwrap_or(0));
        }
        self.keyspace.memos.load(&reader.header().slot_memos).ok_or(LoadError::Memo)?;
        let source = Mutex::new((reader, self.progress("snapshot", total_bytes)));
        let work = || {
            let (mut batch, mut group) = (Batch::default(), Vec::new());
            let read = |batch: &mut Batch| {
                let (reader, progress) = &mut *source.lock();
                progress.report(self.machine.monotonic(), reader.position());
                reader.read_batch(batch)
            };
            while read(&mut batch)? {
                while let Some(entry) = batch.next_entry()? {
                    group.push((
                        self.keyspace.slot_of(entry.key()),
                        self.keyspace.hash(entry.key()),
                        entry,
                    ));
                    if group.len() == GROUP_KEYS {
                        self.insert(&mut group);
                    }
                }
            }
            self.insert(&mut group);
            Ok(())
        };
        thread::scope(|scope| {
            let helpers: Vec<_> = (1..self.load_threads).map(|_| scope.spawn(work)).collect();
            helpers.into_iter().fold(work(), |outcome, helper| {
                outcome.and(helper.join().expect("a panic ends the process"))
            })
        })
    }

    /// Threads cannot share the work of growing one slot's table. The list is only a hint, and counts
    /// for as many keys as a file of this size could hold.
    fn size_large_slots(&self, header: &rdb::Header, file_bytes: u64) -> Option<()> {
        const LEAST_KEY_BYTES: u64 = 3;
        let mut keys_left = file_bytes / LEAST_KEY_BYTES;
        for item in str::from_utf8(header.get(LARGE_SLOTS_AUX)?).ok()?.split(' ') {
            let (slot, keys) = item.split_once(':')?;
            let slot = slot.parse().ok().filter(|&slot| usize::from(slot) < SLOT_COUNT)?;
            let keys: u64 = keys.parse().ok()?;
            keys_left = keys_left.checked_sub(keys)?;
            self.keyspace.lock(slot).reserve(keys as usize);
        }
        Some(())
    }

    /// A key that has expired is loaded too: the log may go on to renew it.
    pub(super) fn insert(&self, group: &mut Vec<(u16, KeyHash, Entry)>) {
        let now = Now { unix_ms: self.machine.unix_ms(), expiry_mode: ExpiryMode::Ignore };
        let mut activity = Activity::default();
        // Snapshots of cluster nodes are mostly in order of slot.
        while let Some(&(number, ..)) = group.last() {
            let first =
                group.iter().rposition(|(other, ..)| *other != number).map_or(0, |other| other + 1);
            let mut slot = self.keyspace.lock(number);
            group[first..].iter().for_each(|&(_, hash, _)| slot.prefetch_cells(hash));
            let mut db = slot.db(now, &mut activity);
            group.drain(first..).for_each(|(.., entry)| db.insert(entry));
        }
    }

    /// Each thread reads the whole log, and applies the writes to its own share of the slots.
    fn replay_log(&self, recovery: &mut Recovery) -> Result<Backlog, LoadError> {
        let (first, mut progress) =
            (recovery.offset(), self.progress("log", Some(recovery.log_bytes())));
        let boundary = |share: usize| (SLOT_COUNT * share / self.load_threads) as u16;
        let replayer = |share| Replayer::new(boundary(share)..boundary(share + 1));
        let replay = |replayer: &mut Replayer, chunk: &Chunk| {
            let replayed = replayer.run(&self.keyspace, &chunk.bytes, self.machine.unix_ms());
            let replayed =
                replayed.map_err(|cause| LoadError::Replay { offset: chunk.offset, cause })?;
            self.replayed_writes.fetch_add(replayed.writes, Relaxed);
            Ok::<_, LoadError>(replayed)
        };
        thread::scope(|scope| {
            let start_helper = |share| {
                let ((sender, chunks), mut own) =
                    (mpsc::sync_channel::<Arc<Chunk>>(4), replayer(share));
                (
                    sender,
                    scope.spawn(move || {
                        chunks.iter().try_for_each(|chunk| replay(&mut own, &chunk).map(drop))
                    }),
                )
            };
            let (senders, helpers): (Vec<_>, Vec<_>) =
                (1..self.load_threads).map(start_helper).unzip();
            let (mut backlog, mut own) = (Backlog::starting_at(first), replayer(0));
            while let Some(chunk) = recovery.next_chunk()?.map(Arc::new) {
                if senders.iter().any(|sender| sender.send(chunk.clone()).is_err()) {
                    break;
                }
                let Replayed { note, revisions, .. } = replay(&mut own, &chunk)?;
                self.libraries.replay(&revisions, 0);
                note.map_or(Ok(()), |note| self.set_lineage(&note))?;
                backlog.push(&chunk.bytes);
                backlog.trim(self.stream.backlog_size(), u64::MAX);
                progress.report(self.machine.monotonic(), chunk.offset - first);
            }
            drop(senders);
            helpers
                .into_iter()
                .try_for_each(|helper| helper.join().expect("a panic ends the process"))?;
            Ok(backlog)
        })
    }
}
