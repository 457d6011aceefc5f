//! Keeps two nodes from sharing a data directory.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use crate::NodeError;

/// Held until dropped, or until the process ends however it does.
pub struct DataDirLock {
    _directory: File,
}

impl DataDirLock {
    /// Creates the directory if it is missing.
    pub fn acquire(path: &Path) -> Result<Self, NodeError> {
        let failed = |cause| NodeError::Directory { path: path.into(), cause };
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(failed)?;
        let directory = File::open(path).map_err(failed)?;
        match directory.try_lock() {
            Ok(()) => Ok(Self { _directory: directory }),
            Err(TryLockError::WouldBlock) => Err(NodeError::DirectoryInUse(path.into())),
            Err(TryLockError::Error(cause)) => Err(failed(cause)),
        }
    }
}
