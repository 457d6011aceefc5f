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
    /// The file has no name, so it leaves nothing behind.
    pub fn create(disk: &dyn Disk) -> io::Result<Self> {
        if disk.list()?.iter().any(|name| name == NAME) {
            disk.remove(NAME)?;
        }
        let file = disk.open(NAME, Access::Create)?;
        disk.remove(NAME)?;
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
        let (mut group, mut filled) = (vec![0; length], 0);
        while filled < length {
            match self.file.read_at(&mut group[filled..], self.read + filled as u64)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => filled += count,
            }
        }
        self.read += length as u64;
        Ok(Some(group))
    }
}
