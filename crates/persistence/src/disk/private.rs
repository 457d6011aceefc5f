//! Keeps a directory and its files from other users.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{self, Path};

const STICKY: u32 = 0o1000;
const GROUP_AND_OTHERS: u32 = 0o077;

/// Creates `dir` if it is missing, and makes private the entries whose names `is_own` picks, with
/// all that is in them. So it does with `dir` itself, unless that is plainly shared, as `/tmp` or
/// one with other subdirectories is. Returns why something had to stay as it was, if it did.
pub fn create_private_dir(dir: &Path, is_own: fn(&str) -> bool) -> io::Result<Option<io::Error>> {
    create_durably(dir)?;
    let (mut is_shared, mut failure) =
        (fs::metadata(dir)?.permissions().mode() & STICKY != 0, None);
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let name = entry.file_name();
        if name.to_str().is_some_and(is_own) {
            // A running node may remove a file meanwhile.
            let error = restrict_all(&entry.path()).err();
            failure = error.filter(|error| error.kind() != io::ErrorKind::NotFound).or(failure);
        } else {
            is_shared |= entry.file_type()?.is_dir() && name != "lost+found";
        }
    }
    Ok(if is_shared { failure } else { restrict(dir).err().or(failure) })
}

/// A new directory survives a loss of power only once its parent is synced.
pub fn create_durably(dir: &Path) -> io::Result<()> {
    let dir = path::absolute(dir)?;
    let missing = dir.ancestors().take_while(|level| !level.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
    dir.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}

/// What a link leads to is somebody else's choice.
fn restrict_all(path: &Path) -> io::Result<()> {
    let kind = fs::symlink_metadata(path)?.file_type();
    if kind.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| restrict_all(&entry?.path()))?;
    }
    if kind.is_symlink() { Ok(()) } else { restrict(path) }
}

fn restrict(path: &Path) -> io::Result<()> {
    match fs::metadata(path)?.permissions().mode() {
        mode if mode & GROUP_AND_OTHERS == 0 => Ok(()),
        mode => fs::set_permissions(path, Permissions::from_mode(mode & !GROUP_AND_OTHERS)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_ours_is_made_private() {
        let top = tempfile::tempdir().unwrap();
        let (dir, paths) = (top.path(), ["", "own", "own/file", "notes"]);
        fs::create_dir(dir.join("own")).unwrap();
        paths[2..].iter().for_each(|file| fs::write(dir.join(file), "").unwrap());
        std::os::unix::fs::symlink(dir.join("notes"), dir.join("own/link")).unwrap();
        let modes_after = |mode| {
            paths.iter().for_each(|path| {
                fs::set_permissions(dir.join(path), Permissions::from_mode(mode)).unwrap()
            });
            assert!(create_private_dir(dir, |name| name == "own").unwrap().is_none());
            paths.map(|path| fs::metadata(dir.join(path)).unwrap().permissions().mode() & 0o777)
        };
        assert_eq!(modes_after(0o755), [0o700, 0o700, 0o700, 0o755]);
        assert_eq!(modes_after(0o1777), [0o777, 0o700, 0o700, 0o777]);
        fs::create_dir(dir.join("src")).unwrap();
        assert_eq!(modes_after(0o755), [0o755, 0o700, 0o700, 0o755]);
    }
}
