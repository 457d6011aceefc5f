//! What one connection remembers between commands.

use std::sync::Arc;

use mortise_resp::RequestParser;

use crate::Client;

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
    pub depends_on: u64,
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
            parser: RequestParser::default(),
            reply_mode: ReplyMode::On,
            no_touch: false,
            closing: false,
        }
    }
}
