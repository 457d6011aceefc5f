//! The little that this crate needs from a file system.

mod named;
mod orphan;
mod private;
mod real;
#[cfg(feature = "sim")]
mod sim;

use std::io;
use std::path::Path;

pub use named::FileReader;
pub(crate) use named::{Dir, File};
pub use private::{create_durably, create_private_dir};
pub use real::RealDisk;
#[cfg(feature = "sim")]
pub use sim::SimDisk;

/// A write within one sector reaches the disk whole or not at all, and never harms the bytes
/// around it. Nothing else is assumed of data that has not been synced.
pub(crate) const SECTOR_BYTES: u64 = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// A new, empty file that only its user can read. The name must be free.
    Create,
}

/// One directory. Changes to its names are durable only after [`Disk::sync`].
pub trait Disk: Send + Sync {
    /// Where the directory is, for messages.
    fn path(&self) -> &Path;
    fn list(&self) -> io::Result<Vec<String>>;
    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn DiskFile>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Changes whenever unsynced writes may have been lost. `None` if the system cannot tell.
    fn boot_id(&self) -> Option<u64>;
    /// A number that clients cannot guess.
    fn random(&self) -> io::Result<u64>;
}

/// An open file. Changes to its bytes and size are durable only after [`DiskFile::sync`].
pub trait DiskFile: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize>;
    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()>;
    /// Grows the file from its size `from` to `to`, with zeros that own their disk space.
    fn reserve(&self, from: u64, to: u64) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// A hint that the cached pages before `position` will not be read.
    fn drop_cache(&self, position: u64);
    /// Whether the file certainly has no name and no other open handle.
    fn is_orphan(&self) -> bool;
}
