//! Finding out whether anyone else can still read a deleted file.
//!
//! Freeing a 1.2 GB file at once held the log's syncs up for 12 ms; shrinking it in steps, for
//! under 3 ms. But shrinking a snapshot that a backup is copying would ruin the backup.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

/// Not in the `libc` crate for every target, but the same on all that Linux and Rust share.
const F_SETSIG: libc::c_int = 10;

/// Whether `file` has no name and no other open handle. In doubt, it says no.
pub fn is_orphan(file: &File) -> bool {
    // Network and overlay file systems can have readers that this kernel does not count.
    let is_local = rustix::fs::fstatfs(file).is_ok_and(|fs| {
        [libc::EXT4_SUPER_MAGIC as u64, libc::XFS_SUPER_MAGIC as u64].contains(&(fs.f_type as u64))
    });
    // A write lease is granted only to a file's sole handle. Losing one raises a signal, so
    // choose one that is ignored by default.
    is_local
        && file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
        && [
            (F_SETSIG, libc::SIGURG),
            (libc::F_SETLEASE, libc::F_WRLCK),
            (libc::F_SETLEASE, libc::F_UNLCK),
        ]
        .into_iter()
        .all(|(command, argument)| {
            // SAFETY: the borrow keeps the descriptor open, and these three commands take an
            // integer and touch no memory of this process.
            #[allow(unsafe_code)]
            let outcome = unsafe { libc::fcntl(file.as_raw_fd(), command, argument) };
            outcome == 0
        })
}
