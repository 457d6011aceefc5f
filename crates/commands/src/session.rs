//! What one connection remembers between commands.

use std::cell::LazyCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use mortise_resp::{OwnedRequest, Replies, RequestParser};

use crate::acl::Rights;
use crate::block::Place;
use crate::pubsub::{Condition, Listener};
use crate::transaction::{Transaction, Watch};
use crate::{Client, Gate};

/// Set by `CLIENT REPLY`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReplyMode {
    #[default]
    On,
    Off,
    /// The next command gets no reply.
    SkipNext,
}

/// What is left to do of a request that has left the input.
pub enum Unfinished {
    Request(OwnedRequest),
    Replies(Replies),
}

pub struct Session {
    pub client: Arc<Client>,
    pub(crate) rights: Rights,
    /// The log offset that must be committed before the replies so far may leave.
    pub(crate) depends_on: u64,
    /// The term that `depends_on` belongs to.
    gate: Option<Arc<Gate>>,
    /// A reply since the last [`Self::take_condition`] tells something about keys.
    saw_keys: bool,
    /// When the requests at hand began to wait for a failover.
    pub(crate) held_since_ms: Option<u64>,
    /// It accepts reads from a replica.
    pub(crate) readonly: bool,
    pub parser: RequestParser,
    pub(crate) reply_mode: ReplyMode,
    /// Its commands do not count as uses of their keys.
    pub(crate) no_touch: bool,
    /// While expiry is held, its commands see expired keys as live.
    pub(crate) is_importing: bool,
    /// Close the connection once the replies so far are sent.
    pub(crate) closing: bool,
    pub(crate) transaction: Option<Box<Transaction>>,
    pub(crate) watch: Option<Box<Watch>>,
    pub(crate) unfinished: VecDeque<Unfinished>,
    pub(crate) unfinished_is_muted: bool,
    /// The unfinished request was blocked before.
    pub(crate) blocked_place: Option<Place>,
    /// It may be a subscriber or be tracking, so its requests run one at a time.
    pub(crate) is_attended: bool,
    /// Most connections never need one.
    pub(crate) listener: LazyCell<Box<Listener>>,
    /// What it saw in an earlier term, which ended before that was committed.
    left_behind: Option<Condition>,
}

impl Session {
    pub fn new(client: Arc<Client>) -> Self {
        Self {
            client,
            rights: Rights::default(),
            depends_on: 0,
            gate: None,
            saw_keys: false,
            held_since_ms: None,
            readonly: false,
            parser: RequestParser::default(),
            reply_mode: ReplyMode::On,
            no_touch: false,
            is_importing: false,
            closing: false,
            transaction: None,
            watch: None,
            unfinished: VecDeque::new(),
            unfinished_is_muted: false,
            blocked_place: None,
            is_attended: false,
            listener: LazyCell::default(),
            left_behind: None,
        }
    }

    /// Whether there is something to run even with no input.
    #[inline]
    pub fn has_unfinished(&self) -> bool {
        !self.unfinished.is_empty()
    }

    /// The memory that its queued commands and watched keys take.
    #[inline]
    pub fn held_bytes(&self) -> usize {
        self.transaction.as_ref().map_or(0, |transaction| transaction.memory_bytes)
            + self.watch.as_ref().map_or(0, |watch| watch.memory_bytes)
    }

    pub fn discard_transaction(&mut self) {
        (self.transaction, self.watch) = (None, None);
        self.client.queued_commands.store(-1, Relaxed);
    }

    /// The term that it is served in, and the offset of all that it has seen in that term.
    #[inline]
    pub(crate) fn dependency(&self) -> Option<(&Arc<Gate>, u64)> {
        Some((self.gate.as_ref()?, self.depends_on))
    }

    /// What it has seen in this term, unless that is committed.
    pub(crate) fn uncommitted(&self) -> Option<Condition> {
        let (gate, offset) = self.dependency()?;
        (gate.committed() < offset).then(|| Condition::new(gate, offset))
    }

    /// Whether it has seen writes that may be undone. If so, its connection is about to close.
    pub(crate) fn has_lost_writes(&self) -> bool {
        self.left_behind.as_ref().is_some_and(|condition| !condition.is_committed())
    }

    /// Whether it has sent only part of the reply to a transaction.
    pub(crate) fn is_inside_reply(&self) -> bool {
        matches!(self.unfinished.back(), Some(Unfinished::Replies(_)))
    }

    pub(crate) fn set_readonly(&mut self, on: bool) {
        self.readonly = on;
        self.client.profile.lock().readonly = on;
    }

    /// The gate and offset that the replies since the last call must wait for, if any.
    #[inline]
    pub fn take_condition(&mut self) -> Option<(&Arc<Gate>, u64)> {
        let saw_keys = std::mem::take(&mut self.saw_keys);
        Some((self.gate.as_ref().filter(|_| saw_keys)?, self.depends_on))
    }

    #[inline]
    pub(crate) fn depend_on(&mut self, offset: u64) {
        (self.depends_on, self.saw_keys) = (self.depends_on.max(offset), true);
    }

    /// Moves to the term of `gate`, unless replies from another have yet to take their condition.
    #[inline]
    pub(crate) fn serve_under(&mut self, gate: &Arc<Gate>) -> bool {
        if !self.gate.as_ref().is_some_and(|own| Arc::ptr_eq(own, gate)) {
            if self.saw_keys {
                return false;
            }
            self.enter_term(gate);
        }
        true
    }

    #[cold]
    fn enter_term(&mut self, gate: &Arc<Gate>) {
        if !self.has_lost_writes() {
            self.left_behind = self.uncommitted();
        }
        (self.gate, self.depends_on) = (Some(gate.clone()), 0);
    }
}
