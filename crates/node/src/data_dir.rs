//! Keeps two nodes from sharing a data directory.

use std::fs::{File, TryLockError};
use std::path::Path;

use mortise_persistence::disk::create_private_dir;

use crate::NodeError;

/// Held until dropped, or until the process ends however it does.
pub struct DataDirLock {
    _directory: File,
}

impl DataDirLock {
    /// Creates the directory if it is missing, and keeps other users from its data.
    pub fn acquire(path: &Path) -> Result<Self, NodeError> {
        let failed = |cause| NodeError::Directory { path: path.into(), cause };
        if let Some(error) = create_private_dir(path, is_data).map_err(failed)? {
            tracing::warn!(?path, %error, "other users may be able to read the data directory");
        }
        let directory = File::open(path).map_err(failed)?;
        match directory.try_lock() {
            Ok(()) => Ok(Self { _directory: directory }),
            Err(TryLockError::WouldBlock) => Err(NodeError::DirectoryInUse(path.into())),
            Err(TryLockError::Error(cause)) => Err(failed(cause)),
        }
    }
}

fn is_data(name: &str) -> bool {
    name == "cluster"
        || ["dump.rdb", "log.", "sync.spool"].iter().any(|start| name.starts_with(start))
}
