//! Handles whose errors name the file.

use std::io::{self, Read};
use std::sync::Arc;

use super::{Access, Disk, DiskFile};
use crate::error::{Error, Result};

const RELEASE_STEP_BYTES: u64 = 16 << 20;
const DROP_BEHIND_BYTES: u64 = 8 << 20;

#[derive(Clone)]
pub(crate) struct Dir(pub Arc<dyn Disk>);

impl Dir {
    pub fn path_of(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn named<T>(&self, action: &'static str, name: &str, outcome: io::Result<T>) -> Result<T> {
        outcome.map_err(|cause| Error::io(action, &self.path_of(name), cause))
    }

    pub fn list(&self) -> Result<Vec<String>> {
        self.named("list", "", self.0.list())
    }

    pub fn open(&self, name: &str, access: Access) -> Result<File> {
        let handle = self.named("open", name, self.0.open(name, access))?;
        Ok(File { handle: handle.into(), path: self.path_of(name).into() })
    }

    /// Replaces whatever a failed attempt left under this name.
    pub fn create(&self, name: &str) -> Result<File> {
        self.remove(name)?;
        self.open(name, Access::Create)
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.named("replace", to, self.0.rename(from, to))
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        let file = self.open(name, Access::Write);
        match self.0.remove(name) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => self.named("remove", name, outcome).map(|()| _ = file.map(File::release)),
        }
    }

    /// Removes a file that nothing refers to. The next start tries again, so failing is harmless.
    pub fn discard(&self, name: &str) {
        if let Err(error) = self.remove(name) {
            tracing::warn!("{error}");
        }
    }

    pub fn sync(&self) -> Result<()> {
        self.named("sync", "", self.0.sync())
    }

    pub fn random(&self) -> Result<u64> {
        self.named("draw a random number for", "", self.0.random())
    }
}

#[derive(Clone)]
pub(crate) struct File {
    handle: Arc<dyn DiskFile>,
    pub path: Arc<str>,
}

impl File {
    fn named<T>(&self, action: &'static str, outcome: io::Result<T>) -> Result<T> {
        outcome.map_err(|cause| Error::io(action, &self.path, cause))
    }

    pub fn size(&self) -> Result<u64> {
        self.named("inspect", self.handle.size())
    }

    pub fn reader(&self, position: u64) -> FileReader {
        FileReader { file: self.clone(), position, drops_cache: false }
    }

    /// For a file that is read once: it reuses a few pages, rather than filling memory with a copy.
    pub fn one_pass_reader(&self) -> FileReader {
        FileReader { drops_cache: true, ..self.reader(0) }
    }

    /// Returns fewer than `limit` bytes only where the file ends.
    pub fn read_at(&self, position: u64, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(limit as usize);
        self.named("read", self.reader(position).take(limit).read_to_end(&mut bytes))?;
        Ok(bytes)
    }

    pub fn write_at(&self, bytes: &[u8], position: u64) -> Result<()> {
        self.named("write", self.handle.write_at(bytes, position))
    }

    pub fn reserve(&self, from: u64, to: u64) -> Result<()> {
        self.named("reserve space for", self.handle.reserve(from, to))
    }

    pub fn truncate(&self, size: u64) -> Result<()> {
        self.named("truncate", self.handle.truncate(size))
    }

    pub fn sync(&self) -> Result<()> {
        self.named("sync", self.handle.sync())
    }

    pub fn drop_cache(&self, position: u64) {
        self.handle.drop_cache(position);
    }

    /// Closes a deleted file. A large one is shrunk in steps first, if nobody else can see it,
    /// since freeing it all at once would hold up the log's syncs.
    pub fn release(self) {
        let steps = self.size().unwrap_or(0) / RELEASE_STEP_BYTES;
        if steps > 0 && self.handle.is_orphan() {
            // Closing frees whatever an error leaves.
            let _ = (1..=steps).rev().try_for_each(|step| self.truncate(step * RELEASE_STEP_BYTES));
        }
    }
}

/// Reads one file of a data directory in order.
pub struct FileReader {
    file: File,
    position: u64,
    drops_cache: bool,
}

impl Read for FileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.handle.read_at(buffer, self.position)?;
        let before = self.position;
        self.position += count as u64;
        if self.drops_cache && before / DROP_BEHIND_BYTES < self.position / DROP_BEHIND_BYTES {
            self.file.drop_cache(self.position);
        }
        Ok(count)
    }
}
