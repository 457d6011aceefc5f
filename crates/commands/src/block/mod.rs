//! Blocking commands. Whoever changes a key runs the requests that wait on it, in order of arrival
//! and before its slot is unlocked, so no other client can take the element first.

mod blocked;
#[cfg(test)]
mod tests;
mod waiter;

use std::ops::Range;
use std::time::Duration;

pub use blocked::{Blocked, Place, Unserved};
use mortise_resp::{OwnedRequest, Replies};
use mortise_store::Kind;
pub use waiter::{Answer, Waiter};

/// What a command that has nothing to take waits for.
pub struct Block {
    /// Where the keys to wait on are among the request's words.
    pub keys: Range<usize>,
    /// The handler runs again whenever one of them has changed and holds this type of value.
    pub kind: Kind,
    /// It also runs again if one of them is removed, or comes to hold another type.
    pub wakes_on_removal: bool,
    /// `None` is for ever.
    pub timeout: Option<Duration>,
    /// The reply in a transaction or script, where nothing blocks.
    pub at_once: fn(&mut Replies),
    pub on_timeout: fn(&mut Replies),
    /// The request to run again, if not the one that blocked. It has the same keys.
    pub retry: Option<OwnedRequest>,
}

impl Block {
    pub fn on(keys: Range<usize>, kind: Kind, timeout: Option<Duration>) -> Self {
        let (at_once, on_timeout) = (Replies::null_array, Replies::null_array);
        Self { keys, kind, wakes_on_removal: false, timeout, at_once, on_timeout, retry: None }
    }
}
