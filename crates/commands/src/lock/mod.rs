//! The `LOCK.*` commands. Any node takes them, and its control plane brings them to Raft's leader.

mod changes;
mod fence;
mod reports;

use std::pin::Pin;

pub(crate) use fence::LATE_FENCE;
use mortise_locks::{Bytes, limits};

use crate::Error;
use crate::command::{Access, Categories, Command, Flags, KeySpec, NodeHandler, Tip};

pub type LockReply<T> = Pin<Box<dyn Future<Output = Result<T, LockFailure>> + Send>>;
/// Completes once the client has left.
pub type Departure = Pin<Box<dyn Future<Output = ()> + Send>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LockFailure {
    #[error("CLUSTERDOWN No Raft quorum can be reached; nothing was changed")]
    NotDone,
    #[error("CLUSTERDOWN This node has no slots and is not in a cluster; nothing was changed")]
    NoCluster,
    #[error("UNKNOWN The command was not confirmed in time and may take effect; send it again")]
    Unknown,
}

impl From<LockFailure> for Error {
    fn from(failure: LockFailure) -> Self {
        Self::new(failure.to_string())
    }
}

pub(crate) const COMMANDS: &[Command] = &[
    change("lock.acquire", -4, changes::acquire).flags(&[Flags::BLOCKING]).docs(
        "key owner ttl-ms [WAIT ms] [SHARED | PERMITS permits] [HOLD id]",
        "Takes a lock, and returns its fencing token.",
    ),
    change("lock.extend", 5, changes::extend)
        .docs("key owner token ttl-ms", "Renews the lease of a grant."),
    change("lock.release", -4, changes::release)
        .docs("key owner token [HOLD id]", "Gives up one hold of a grant."),
    change("lock.break", 3, changes::force_release)
        .flags(&[Flags::ADMIN])
        .docs("key token", "Ends a grant, whoever holds it."),
    on_any_node("lock.advance", -2, changes::advance)
        .flags(&[Flags::ADMIN])
        .categories(Categories::WRITE)
        .docs("token [NOWAIT]", "Raises the token counter, as a restore needs."),
    read("lock.counter", 1, reports::counter)
        .docs("", "Returns a number that no token so far exceeds."),
    Command::slot("lock.fence", 3, fence::fence)
        .flags(&[Flags::WRITE, Flags::DENYOOM, Flags::FAST, Flags::FENCE])
        .keys(&[KeySpec::at(1).to(Access::READ_AND_CHANGE)])
        .docs(
            "key token",
            "Fails, and ends its transaction or script, if a higher token has been here.",
        ),
    read("lock.info", 2, reports::info)
        .keys(&[KeySpec::at(1).to(Access::READ)])
        .docs("key", "Lists the holders and waiters of a lock."),
    read("lock.scan", -2, reports::scan)
        .docs("cursor [MATCH pattern]", "Lists some of the locks that are held."),
];

/// Locks are not among the node's keys, so neither its role nor its loading matters.
const fn on_any_node(name: &'static str, arity: i32, handler: NodeHandler) -> Command {
    Command::node(name, arity, handler).flags(&[
        Flags::NOSCRIPT,
        Flags::LOADING,
        Flags::STALE,
        Flags::NO_MULTI,
    ])
}

const fn change(name: &'static str, arity: i32, handler: NodeHandler) -> Command {
    on_any_node(name, arity, handler)
        .keys(&const { [KeySpec::at(1).to(Access::READ_AND_CHANGE)] })
        .categories(Categories::WRITE)
}

const fn read(name: &'static str, arity: i32, handler: NodeHandler) -> Command {
    on_any_node(name, arity, handler).categories(Categories::READ).tips(&[Tip::Nondeterministic])
}

fn word(what: &str, word: &[u8], least: usize, most: usize) -> Result<Bytes, Error> {
    if !(least..=most).contains(&word.len()) {
        return Err(Error::new(format!("ERR {what} must have {least} to {most} bytes")));
    }
    Ok(word.into())
}

fn name(name: &[u8]) -> Result<Bytes, Error> {
    word("a lock's name", name, 1, limits::NAME_BYTES)
}
