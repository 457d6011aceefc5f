//! The Raft log: held in memory, and mirrored in one append-only file that compaction rewrites.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::Arc;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogIdOptionExt, LogState, RaftLogReader};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use crate::records::{self, Format, in_file};
use crate::types::{Command, Entry, LogId, Types, Vote};
use crate::{Disk, codec};

const FORMAT: Format = Format(b"MRTSLOG", 1);
/// openraft limits a message by its count of entries. This keeps it within a bus frame too.
const MAX_BATCH_BYTES: usize = 512 * 1024;

/// Each record of the file is a list of these. Add variants at the end.
#[derive(Clone, Serialize, Deserialize)]
enum Edit {
    Vote(Vote),
    Append(Entry),
    TruncateAfter(Option<LogId>),
    Purge(LogId),
    Commit(Option<LogId>),
}

#[derive(Default)]
struct Contents {
    vote: Option<Vote>,
    purged: Option<LogId>,
    committed: Option<LogId>,
    entries: BTreeMap<u64, Entry>,
}

impl Contents {
    async fn read(disk: &dyn Disk, name: &str) -> io::Result<Self> {
        let file = disk.read(name).await?.ok_or_else(|| codec::invalid("it is missing"));
        let decoded = file.and_then(|file| FORMAT.decode_appended::<Vec<Edit>>(&file));
        let records = decoded.map_err(in_file(name))?;
        let mut contents = Self::default();
        records.into_iter().flatten().for_each(|edit| contents.apply(edit));
        Ok(contents)
    }

    fn apply(&mut self, edit: Edit) {
        match edit {
            Edit::Vote(vote) => self.vote = Some(vote),
            Edit::Append(entry) => drop(self.entries.insert(entry.log_id.index, entry)),
            Edit::TruncateAfter(last) => drop(self.entries.split_off(&last.next_index())),
            Edit::Purge(last) => {
                self.take_up_to(last);
                self.purged = Some(last);
            }
            Edit::Commit(committed) => self.committed = committed,
        }
    }

    fn take_up_to(&mut self, last: LogId) -> BTreeMap<u64, Entry> {
        let kept = self.entries.split_off(&Some(last).next_index());
        std::mem::replace(&mut self.entries, kept)
    }

    /// The shortest list of edits that gives these contents.
    fn edits(&self) -> Vec<Edit> {
        let marks = self.vote.map(Edit::Vote).into_iter().chain(self.purged.map(Edit::Purge));
        let entries = self.entries.values().cloned().map(Edit::Append);
        marks.chain(entries).chain([Edit::Commit(self.committed)]).collect()
    }

    fn last(&self) -> Option<LogId> {
        self.entries.values().next_back().map(|entry| entry.log_id).or(self.purged)
    }
}

struct Write {
    edits: Vec<Edit>,
    /// The edits stand for the whole log, and replace the file.
    is_whole: bool,
    done: Box<dyn FnOnce(io::Result<()>) + Send>,
}

#[derive(Clone)]
pub(crate) struct LogReader(Arc<Mutex<Contents>>);

impl LogReader {
    pub fn committed(&self) -> Option<LogId> {
        self.0.lock().committed
    }
}

pub(crate) struct Log {
    contents: Arc<Mutex<Contents>>,
    /// Unbounded, as what it holds is also in `contents`.
    writes: mpsc::UnboundedSender<Write>,
    disk: Arc<dyn Disk>,
}

impl Log {
    pub async fn create(disk: &dyn Disk, name: &str) -> io::Result<()> {
        disk.replace(name, FORMAT.encode(&Vec::<Edit>::new())).await
    }

    pub async fn check(disk: &dyn Disk, name: &str) -> io::Result<()> {
        Contents::read(disk, name).await.map(drop)
    }

    /// Fails if the file is missing: a voter that forgot its log could undo a commit.
    pub async fn open(disk: Arc<dyn Disk>, name: String) -> io::Result<Self> {
        let contents = Contents::read(&*disk, &name).await?;
        // Drops a torn record, and syncs what a killed process left only in the page cache.
        disk.replace(&name, FORMAT.encode(&contents.edits())).await?;
        let (writes, queue) = mpsc::unbounded_channel();
        tokio::spawn(write_in_groups(disk.clone(), name, queue));
        Ok(Self { contents: Arc::new(Mutex::new(contents)), writes, disk })
    }

    pub fn reader(&self) -> LogReader {
        LogReader(self.contents.clone())
    }

    /// Makes `edits` readable now, and calls `done` once they are durable.
    fn submit(
        &self,
        mut edits: Vec<Edit>,
        done: impl FnOnce(io::Result<()>) + Send + 'static,
    ) -> io::Result<()> {
        let mut contents = self.contents.lock();
        edits.iter().for_each(|edit| contents.apply(edit.clone()));
        let is_whole = matches!(edits[..], [Edit::Purge(_)]);
        if is_whole {
            edits = contents.edits();
        } else {
            edits.push(Edit::Commit(contents.committed));
        }
        let write = Write { edits, is_whole, done: Box::new(done) };
        self.writes.send(write).map_err(|_| io::Error::other("an earlier write failed"))
    }

    async fn write(&self, edit: Edit) -> io::Result<()> {
        let (done, durable) = oneshot::channel();
        self.submit(vec![edit], |result| drop(done.send(result)))?;
        durable.await.map_err(io::Error::other)?
    }
}

/// Writes all that queued up during the last sync as one record. Stops at the first failure,
/// after which the end of the file is unknown.
async fn write_in_groups(
    disk: Arc<dyn Disk>,
    name: String,
    mut queue: mpsc::UnboundedReceiver<Write>,
) {
    let mut group = Vec::new();
    while queue.recv_many(&mut group, usize::MAX).await > 0 {
        let whole_at = group.iter().rposition(|write| write.is_whole);
        let edits: Vec<_> =
            group[whole_at.unwrap_or(0)..].iter().flat_map(|write| &write.edits).collect();
        let written = match whole_at {
            Some(_) => disk.replace(&name, FORMAT.encode(&edits)),
            None => disk.append(&name, records::record(&edits)),
        };
        let failure = written.await.err().map(|error| format!("{name}: {error}"));
        for write in group.drain(..) {
            (write.done)(failure.clone().map_or(Ok(()), |why| Err(io::Error::other(why))));
        }
        if failure.is_some() {
            return;
        }
    }
}

impl RaftLogReader<Types> for LogReader {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let contents = self.0.lock();
        // `BTreeMap::range` would panic on a range that runs backwards.
        let from_start = contents.entries.range((range.start_bound(), std::ops::Bound::Unbounded));
        let within = from_start.take_while(|(index, _)| range.contains(index));
        Ok(within.map(|(_, entry)| entry.clone()).collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.0.lock().vote)
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let mut entries = self.try_get_log_entries(start..end).await?;
        let mut bytes = 0;
        let is_last = |entry: &Entry| {
            bytes += match &entry.payload {
                EntryPayload::Normal(Command::Lock(entry)) => entry.weight(),
                _ => codec::encode(entry).len(),
            };
            bytes >= MAX_BATCH_BYTES
        };
        if let Some(last) = entries.iter().position(is_last) {
            entries.truncate(last + 1);
        }
        Ok(entries)
    }
}

impl RaftLogStorage<Types> for Log {
    type LogReader = LogReader;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let contents = self.contents.lock();
        Ok(LogState { last_purged_log_id: contents.purged, last_log_id: contents.last() })
    }

    async fn get_log_reader(&mut self) -> LogReader {
        self.reader()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.write(Edit::Vote(*vote)).await
    }

    /// Reaches the file with the next write. That it may lag after a crash is harmless: reads
    /// wait for a fresh commit, and a node never takes a slot map older than the one it has.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.contents.lock().committed = committed;
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        let contents = self.contents.lock();
        Ok(contents.committed.filter(|&committed| Some(committed) <= contents.last()))
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
    {
        let edits = entries.into_iter().map(Edit::Append).collect();
        self.submit(edits, |result| callback.io_completed(result))
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.write(Edit::TruncateAfter(last)).await
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        self.disk.drop_aside(self.contents.lock().take_up_to(last));
        self.write(Edit::Purge(last)).await
    }
}
