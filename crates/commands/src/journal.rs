//! The stream of write effects, as commands see it.

use std::pin::Pin;

use crate::Error;

/// Whether writes may run now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Admission {
    /// Yes, and nothing reads their effects.
    Unlogged,
    /// Yes; append their effects.
    Open,
    /// Not until the log has caught up, or a pause has ended.
    Backlogged,
    Refused(Error),
}

pub type Wait = Pin<Box<dyn Future<Output = ()> + Send>>;

/// Its methods are called under slot locks, so none may wait for I/O.
pub trait Journal: Send + Sync {
    /// Asked before writes of about `bytes` run. It moves to or from [`Admission::Unlogged`] only
    /// while every slot is locked.
    fn admit(&self, bytes: usize) -> Admission;

    /// Adds whole commands, which survive a crash together or not at all. Returns the offset after them.
    fn append(&self, effects: &[u8]) -> u64;

    /// The offset after everything appended so far.
    fn end(&self) -> u64;

    /// Starts what has been appended on its way. Call it after a round of work, holding no slot.
    fn flush(&self) {}

    /// Completes when it is worth trying again a request that had to wait.
    fn next_change(&self) -> Wait {
        Box::pin(std::future::ready(()))
    }

    /// Completes once everything appended so far is committed and, if there is a log, fsynced.
    fn settled(&self) -> Wait {
        Box::pin(std::future::ready(()))
    }
}
