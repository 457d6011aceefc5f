//! The operating system's files.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek};
use std::num::NonZeroU64;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Advice, FallocateFlags, fadvise, fallocate};
use rustix::io::Errno;

use super::{Access, Disk, DiskFile};
use crate::error::{Error, Result};

/// A directory of the operating system.
pub struct RealDisk {
    path: PathBuf,
    /// Kept open, so that running out of descriptors cannot fail a sync.
    handle: File,
}

impl RealDisk {
    /// Opens a directory that exists.
    pub fn new(path: impl Into<PathBuf>) -> Result<Self> {
        let path = path.into();
        match File::open(&path) {
            Ok(handle) => Ok(Self { path, handle }),
            Err(cause) => Err(Error::io("open", &path.display().to_string(), cause)),
        }
    }
}

impl Disk for RealDisk {
    fn path(&self) -> &Path {
        &self.path
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let file = OpenOptions::new()
            .read(true)
            .write(access != Access::Read)
            .create_new(access == Access::Create)
            .mode(0o600)
            .open(self.path.join(name))?;
        if access == Access::Read {
            // Only a hint, for more read-ahead.
            let _ = fadvise(&file, 0, None, Advice::Sequential);
        }
        Ok(Box::new(file))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    fn boot_id(&self) -> Option<u64> {
        fs::read("/proc/sys/kernel/random/boot_id").ok().map(|id| crc_fast::crc64_nvme(&id))
    }

    fn random(&self) -> io::Result<u64> {
        Ok(getrandom::u64()?)
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        FileExt::read_at(self, buffer, position)
    }

    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.write_all_at(bytes, position)
    }

    fn reserve(&self, from: u64, to: u64) -> io::Result<()> {
        let allocate = || fallocate(self, FallocateFlags::empty(), from, to - from);
        match rustix::io::retry_on_intr(allocate) {
            // NFS before 4.2, for one, has no other way to claim space.
            Err(Errno::OPNOTSUPP) => {
                let mut file = self;
                file.seek(io::SeekFrom::Start(from))?;
                io::copy(&mut io::repeat(0).take(to - from), &mut file).map(drop)
            }
            outcome => Ok(outcome?),
        }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn drop_cache(&self, position: u64) {
        let _ = fadvise(self, 0, NonZeroU64::new(position), Advice::DontNeed);
    }

    fn is_orphan(&self) -> bool {
        super::orphan::is_orphan(self)
    }
}
