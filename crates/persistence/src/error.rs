//! What can go wrong with a data directory or an RDB file.

use std::io;
use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Every message is one line, fit to show to an operator as it is.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {file}: {cause}")]
    Io { action: &'static str, file: String, cause: Arc<io::Error> },
    #[error("{file} is damaged at byte {position}: {problem}")]
    Damaged { file: String, position: u64, problem: String },
    #[error("{file} holds {what} at byte {position}, which this release cannot load")]
    Unsupported { file: String, position: u64, what: String },
    #[error(
        "{file} has format version {found}, and this release reads up to {known}: \
         use a newer release"
    )]
    NewerVersion { file: String, found: u64, known: u64 },
    /// The files are sound one by one, but one is missing or does not belong with the others.
    #[error("{0}")]
    Inconsistent(String),
    #[error("a snapshot is already in progress")]
    SnapshotInProgress,
    #[error("the snapshot was abandoned because the log was switched on or off, or cut back")]
    SnapshotSuperseded,
    #[error("offset {offset} is outside the range {first} to {last} that the log allows")]
    OffsetOutOfRange { offset: u64, first: u64, last: u64 },
    #[error("the log is not running")]
    LogStopped,
}

impl Error {
    pub(crate) fn io(action: &'static str, file: &str, cause: io::Error) -> Self {
        Self::Io { action, file: file.to_owned(), cause: Arc::new(cause) }
    }

    pub(crate) fn damaged(file: &str, position: u64, problem: impl Into<String>) -> Self {
        Self::Damaged { file: file.to_owned(), position, problem: problem.into() }
    }

    pub(crate) fn check_version(file: &str, found: u64, known: u64) -> Result<()> {
        if found > known {
            return Err(Self::NewerVersion { file: file.to_owned(), found, known });
        }
        Ok(())
    }

    pub(crate) fn check_offset(offset: u64, first: u64, last: u64) -> Result<()> {
        if !(first..=last).contains(&offset) {
            return Err(Self::OffsetOutOfRange { offset, first, last });
        }
        Ok(())
    }

    /// Whether freeing space would cure this error.
    pub fn is_disk_full(&self) -> bool {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        matches!(self, Self::Io { cause, .. }
            if matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge))
    }
}
