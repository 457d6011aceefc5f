//! `CLIENT TRACKING`: telling clients when keys that they may have cached change.
//!
//! Reads and changes reach the [`Tracker`] in order, while their slot is locked. An invalidation goes
//! to the inbox of the connection that read the key even if it is redirected, so that it follows the
//! reply that it invalidates.

pub mod commands;
mod invalidation;
mod table;
#[cfg(test)]
mod tests;
mod tracker;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use mortise_resp::Args;

pub(crate) use self::invalidation::Invalidation;
pub use self::tracker::Tracker;
pub(crate) use self::tracker::{Touch, Touched};
use crate::command::{Command, Flags};
use crate::outbox::Outbox;
use crate::pubsub::{Name, Push};
use crate::{Client, Session};

/// A connection, from when it turns tracking on until it turns it off.
pub(crate) struct Reader {
    client: Arc<Client>,
    is_active: AtomicBool,
    /// It is not told of its own writes.
    no_loop: AtomicBool,
}

impl Reader {
    fn id(&self) -> u64 {
        self.client.id
    }

    fn is_active(&self) -> bool {
        self.is_active.load(Relaxed)
    }
}

/// Which keys a connection is told about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    AllReads,
    OptIn,
    OptOut,
    /// Those with one of its prefixes, whether or not it has read them.
    Broadcast,
}

/// How a connection tracks, as `CLIENT LIST` shows it too.
#[derive(Clone, Copy)]
pub(crate) struct Summary {
    pub mode: Mode,
    /// 0 for none.
    pub redirect_id: u64,
    pub is_redirect_broken: bool,
}

pub(crate) struct Tracking {
    reader: Arc<Reader>,
    mode: Mode,
    prefixes: BTreeSet<Name>,
    redirect: Option<Arc<Client>>,
    is_redirect_broken: bool,
    /// `CLIENT CACHING` has reversed the mode's rule for the next command or transaction.
    pub has_exception: bool,
}

impl Tracking {
    /// Whether the keys that the next command reads are remembered.
    fn remembers_reads(&self) -> bool {
        match self.mode {
            Mode::AllReads => true,
            Mode::OptIn => self.has_exception,
            Mode::OptOut => !self.has_exception,
            Mode::Broadcast => false,
        }
    }

    fn summary(&self) -> Summary {
        let redirect_id = self.redirect.as_ref().map_or(0, |target| target.id);
        Summary { mode: self.mode, redirect_id, is_redirect_broken: self.is_redirect_broken }
    }
}

impl Session {
    /// Whether its client may cache the reply to `command`, and expects to hear of the keys.
    pub(crate) fn caches_reply_to(&self, command: &Command) -> bool {
        let tracking = self.listener.tracking.as_ref();
        command.flags.contains(Flags::READONLY) && tracking.is_some_and(Tracking::remembers_reads)
    }

    /// Call after one of its commands has run, while the slot is locked.
    #[inline(never)]
    pub(crate) fn track(&self, command: &Command, args: Args, outbox: &mut Outbox) {
        if let Some(tracking) = &self.listener.tracking {
            let keys = self.caches_reply_to(command).then(|| command.keys_of(args));
            outbox.note_reads(&tracking.reader, keys.into_iter().flatten());
        }
    }

    /// Tells its client to drop `keys`, after the replies so far.
    pub(crate) fn invalidate<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) {
        let invalidation =
            Invalidation { keys: Some(keys.map(Name::from).collect()), condition: None };
        self.client.inbox.post(Push::Invalidation(invalidation.into()));
    }
}
