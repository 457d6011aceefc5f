//! What one connection remembers between commands.

use std::sync::Arc;

use mortise_resp::RequestParser;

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

pub struct Session {
    pub client: Arc<Client>,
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
    pub(crate) parser: RequestParser,
    pub(crate) reply_mode: ReplyMode,
    /// Its commands do not count as uses of their keys.
    pub(crate) no_touch: bool,
    /// Close the connection once the replies so far are sent.
    pub(crate) closing: bool,
}

impl Session {
    pub fn new(client: Arc<Client>) -> Self {
        Self {
            client,
            depends_on: 0,
            gate: None,
            saw_keys: false,
            held_since_ms: None,
            readonly: false,
            parser: RequestParser::default(),
            reply_mode: ReplyMode::On,
            no_touch: false,
            closing: false,
        }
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
            (self.gate, self.depends_on) = (Some(gate.clone()), 0);
        }
        true
    }
}
