//! The stream that arrives during a full sync. It waits on the replica's disk, so that the master need
//! not keep it however long the snapshot takes.

use std::collections::VecDeque;
use std::io;

use mortise_persistence::disk::{Access, Disk, DiskFile};

const NAME: &str = "sync.spool";
/// Small batches are written and read back together, up to this size.
const GROUP_BYTES: usize = 256 * 1024;

pub struct Spool {
    file: Box<dyn DiskFile>,
    /// The lengths of the groups in the file that have yet to be read.
    groups: VecDeque<usize>,
    read: u64,
    written: u64,
    open: Vec<u8>,
}

impl Spool {
    pub fn create(disk: &dyn Disk) -> io::Result<Self> {
        let file = unnamed_file(disk, NAME)?;
        Ok(Self { file, groups: VecDeque::new(), read: 0, written: 0, open: Vec::new() })
    }

    pub fn push(&mut self, batches: &[u8]) -> io::Result<()> {
        self.open.extend_from_slice(batches);
        if self.open.len() >= GROUP_BYTES {
            self.file.write_at(&self.open, self.written)?;
            self.written += self.open.len() as u64;
            self.groups.push_back(self.open.len());
            self.open.clear();
        }
        Ok(())
    }

    /// The next whole batches.
    pub fn pop(&mut self) -> io::Result<Option<Vec<u8>>> {
        let Some(length) = self.groups.pop_front() else {
            return Ok(Some(std::mem::take(&mut self.open)).filter(|rest| !rest.is_empty()));
        };
        let group = read_exactly(&*self.file, self.read, length)?;
        self.read += length as u64;
        Ok(Some(group))
    }
}

/// A file that has `name` only for a moment, so that it leaves nothing behind.
pub fn unnamed_file(disk: &dyn Disk, name: &str) -> io::Result<Box<dyn DiskFile>> {
    if disk.list()?.iter().any(|found| found == name) {
        disk.remove(name)?;
    }
    let file = disk.open(name, Access::Create)?;
    disk.remove(name)?;
    Ok(file)
}

pub fn read_exactly(file: &dyn DiskFile, position: u64, length: usize) -> io::Result<Vec<u8>> {
    let (mut bytes, mut filled) = (vec![0; length], 0);
    while filled < length {
        match file.read_at(&mut bytes[filled..], position + filled as u64)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            count => filled += count,
        }
    }
    Ok(bytes)
}
