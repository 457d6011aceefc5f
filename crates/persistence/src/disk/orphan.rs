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
    is_local && is_last_reference(file)
}

/// Invariant: `file` is left as it was found, holding no lease.
fn is_last_reference(file: &File) -> bool {
    // A write lease is granted only to a file's sole handle. Losing one raises a signal, so
    // choose one that is ignored by default.
    file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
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

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_file_is_an_orphan_only_without_names_and_other_handles() {
        let mut orphans = 0;
        for seed in 0..100 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let dir = tempfile::tempdir().unwrap();
            let mut names = vec![dir.path().join("first")];
            let (file, mut handles) = (File::create_new(&names[0]).unwrap(), Vec::new());
            for step in 0..16 {
                match (rng.u8(..6), names.last()) {
                    (0, Some(name)) => {
                        let link = dir.path().join(step.to_string());
                        fs::hard_link(name, &link).unwrap();
                        names.push(link);
                    }
                    (1 | 2, Some(name)) => {
                        handles
                            .push(File::options().read(true).write(rng.bool()).open(name).unwrap());
                    }
                    (3 | 4, Some(_)) => fs::remove_file(names.pop().unwrap()).unwrap(),
                    _ => drop(handles.pop()),
                }
                let expected = names.is_empty() && handles.is_empty();
                assert_eq!(is_last_reference(&file), expected, "seed {seed}, step {step}");
                assert!(expected || !is_orphan(&file), "seed {seed}, step {step}");
                let status = fs::read_to_string(format!("/proc/self/fdinfo/{}", file.as_raw_fd()));
                assert!(!status.unwrap().contains("LEASE"), "seed {seed}, step {step}");
                orphans += usize::from(expected);
            }
        }
        assert!((100..1500).contains(&orphans));
    }
}
