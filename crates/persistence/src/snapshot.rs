//! Writing a snapshot beside the running log.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use crate::catalog::{Catalog, remove_segments_outside};
use crate::disk::{Access, File, FileReader};
use crate::error::{Error, Result};
use crate::manifest::{Fingerprint, SNAPSHOT, SNAPSHOT_TEMP};
use crate::rdb::{self, Header};
use crate::storage::Shared;

/// The aux field that holds the stream offset of a snapshot, in decimal.
pub const OFFSET_AUX: &str = "mortise-offset";

/// The right to the temporary file's name.
struct Turn(Arc<Shared>);

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.dir.discard(SNAPSHOT_TEMP);
        self.0.snapshot_running.store(false, SeqCst);
    }
}

/// A temporary file that can become the snapshot. Dropping it removes the file.
///
/// Either [`start`](Self::start) a snapshot of this node's data, or write a peer's RDB file to it
/// and [`install`](Self::install) that.
pub struct SnapshotFile {
    /// Before `turn`, so that it is closed by the time that removes it.
    file: File,
    turn: Turn,
    size: u64,
    generation: u64,
    /// A file with a lost write or a failed sync must never be put in place.
    failure: Option<Error>,
}

impl SnapshotFile {
    pub(crate) fn begin(shared: Arc<Shared>) -> Result<Self> {
        if shared.snapshot_running.swap(true, SeqCst) {
            return Err(Error::SnapshotInProgress);
        }
        let turn = Turn(shared);
        let generation = turn.0.with_catalog(|catalog| match catalog.roll() {
            // A small snapshot may still fit, and it is what frees the older segments.
            Err(error) if !error.is_disk_full() => Err(error),
            _ => Ok(catalog.generation),
        })?;
        let file = turn.0.dir.create(SNAPSHOT_TEMP)?;
        Ok(Self { turn, file, size: 0, generation, failure: None })
    }

    /// Starts a snapshot that holds exactly the writes before `offset`, a batch boundary.
    pub fn start(self, offset: u64, header: Header) -> Result<Snapshot> {
        let path = self.file.path.clone();
        let writer = rdb::Writer::new(self, &header.with(OFFSET_AUX, offset));
        Ok(Snapshot { writer: writer.map_err(|cause| recover_error(&path, cause))?, offset, path })
    }

    /// Reads what has been written.
    pub fn reader(&self) -> Result<rdb::Reader<FileReader>> {
        self.check_failure()?;
        rdb::Reader::new(self.file.one_pass_reader(), &self.file.path)
    }

    /// Checks the file, then atomically makes it all of the node's data and restarts the log at
    /// `offset`. Nothing may append meanwhile.
    pub fn install(self, offset: u64) -> Result<()> {
        self.reader()?.verify()?;
        self.put_in_place(|catalog, fingerprint| catalog.replace(fingerprint, offset))
    }

    fn check_failure(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn put_in_place(
        self,
        switch: impl FnOnce(&mut Catalog, Fingerprint) -> Result<()>,
    ) -> Result<()> {
        self.check_failure()?;
        self.file.sync()?;
        let fingerprint = Fingerprint::of(&self.file)?;
        let shared = &self.turn.0;
        // While this is open the rename frees nothing, and so is quick.
        let replaced = shared.dir.open(SNAPSHOT, Access::Write);
        let kept = shared.with_catalog(|catalog| {
            switch(catalog, fingerprint)?;
            Ok(catalog.kept_segments())
        })?;
        if let Ok(replaced) = replaced {
            replaced.release();
        }
        let tidied = remove_segments_outside(&shared.dir, kept)
            .and_then(|()| shared.with_catalog(Catalog::remove_unused_manifest));
        if let Err(error) = tidied {
            tracing::warn!("the snapshot is saved, but old files remain: {error}");
        }
        Ok(())
    }

    /// Syncing in steps keeps a large flush from getting ahead of the log's own syncs.
    fn write_step(&mut self, bytes: &[u8]) -> Result<usize> {
        let step = self.turn.0.snapshot_step;
        let count = (step - self.size % step).min(bytes.len() as u64);
        self.file.write_at(&bytes[..count as usize], self.size)?;
        self.size += count;
        if self.size.is_multiple_of(step) {
            self.file.sync()?;
            self.file.drop_cache(self.size);
        }
        Ok(count as usize)
    }
}

impl Write for SnapshotFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let outcome = self.check_failure().and_then(|()| self.write_step(bytes));
        outcome.map_err(|error| io::Error::other(self.failure.insert(error).clone()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn recover_error(path: &str, cause: io::Error) -> Error {
    cause.downcast().unwrap_or_else(|cause| Error::io("write", path, cause))
}

/// A snapshot under way. Dropping it leaves the directory as it was.
pub struct Snapshot {
    writer: rdb::Writer<SnapshotFile>,
    offset: u64,
    path: Arc<str>,
}

impl Snapshot {
    /// Writes keys from [`rdb::encode_entry`]. Each call is a system call.
    pub fn write(&mut self, chunk: &[u8]) -> Result<()> {
        self.writer.write(chunk).map_err(|cause| recover_error(&self.path, cause))
    }

    /// Makes this `dump.rdb`, and deletes the segments that it covers.
    pub fn commit(self) -> Result<()> {
        let file = self.writer.finish().map_err(|cause| recover_error(&self.path, cause))?;
        let generation = file.generation;
        file.put_in_place(|catalog, snapshot| catalog.compact(snapshot, self.offset, generation))
    }
}
