//! Error replies.

use std::borrow::Cow;

use mortise_store::WrongType;

/// The text of an error reply, starting with its code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Cow<'static, [u8]>);

/// A handler that fails has changed nothing and written no reply.
pub type Outcome = Result<(), Error>;

/// How much of a client's own words an error repeats.
const QUOTED_BYTES: usize = 128;

impl Error {
    pub const SYNTAX: Self = Self::fixed("ERR syntax error");
    pub const NOT_AN_INTEGER: Self = Self::fixed("ERR value is not an integer or out of range");
    pub const NOT_A_FLOAT: Self = Self::fixed("ERR value is not a valid float");
    pub const NOT_POSITIVE: Self = Self::fixed("ERR value is out of range, must be positive");
    pub const NO_SUCH_KEY: Self = Self::fixed("ERR no such key");
    pub const WRONG_TYPE: Self =
        Self::fixed("WRONGTYPE Operation against a key holding the wrong kind of value");
    /// Not a reply: how [`crate::call::SlotCall::block`] leaves a handler.
    pub(crate) const BLOCKED: Self = Self::fixed("ERR the command would block");
    /// Not a reply either: the request is abandoned, and will run again.
    pub(crate) const RETRY: Self = Self::fixed("ERR the request must run again");
    pub const CROSS_SLOT: Self =
        Self::fixed("CROSSSLOT Keys in request don't hash to the same slot");
    pub const TOO_LONG: Self =
        Self::fixed("ERR string exceeds maximum allowed size (proto-max-bulk-len)");
    pub const OUT_OF_MEMORY: Self =
        Self::fixed("OOM command not allowed when used memory > 'maxmemory'.");
    pub const NO_SETTINGS_FILE: Self =
        Self::fixed("ERR The server is running without a config file");
    pub const LOADING: Self = Self::fixed("LOADING Redis is loading the dataset in memory");

    pub const fn fixed(message: &'static str) -> Self {
        Self(Cow::Borrowed(message.as_bytes()))
    }

    pub fn new(message: impl Into<Vec<u8>>) -> Self {
        Self(Cow::Owned(message.into()))
    }

    /// A message around the start of a word that the client sent.
    pub fn quoting(before: &str, word: &[u8], after: &str) -> Self {
        Self::new([before.as_bytes(), excerpt(word, QUOTED_BYTES), after.as_bytes()].concat())
    }

    pub fn arity(command: &str) -> Self {
        Self::new(format!("ERR wrong number of arguments for '{command}' command"))
    }

    pub fn subcommand_syntax(parent: &str, subcommand: &[u8]) -> Self {
        let before = "ERR unknown subcommand or wrong number of arguments for '";
        Self::quoting(before, subcommand, &format!("'. Try {parent} HELP."))
    }

    pub fn invalid_expiry(command: &str) -> Self {
        Self::new(format!("ERR invalid expire time in '{command}' command"))
    }

    pub fn unknown_command<'a>(name: &[u8], arguments: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut listed = Vec::new();
        for argument in arguments {
            let Some(room @ 1..) = QUOTED_BYTES.checked_sub(listed.len()) else { break };
            listed.extend([b"'", excerpt(argument, room), b"' "].concat());
        }
        let start = Self::quoting("ERR unknown command '", name, "', with args beginning with: ");
        Self::new([start.message(), &listed].concat())
    }

    /// Whether it says that there is no such command or subcommand.
    pub(crate) fn is_unknown_name(&self) -> bool {
        self.0.starts_with(b"ERR unknown command")
            || self.0.starts_with(b"ERR unknown subcommand '")
    }

    pub fn message(&self) -> &[u8] {
        &self.0
    }
}

impl From<WrongType> for Error {
    fn from(_: WrongType) -> Self {
        Self::WRONG_TYPE
    }
}

/// As Redis does, this stops at a NUL.
pub(crate) fn excerpt(word: &[u8], most: usize) -> &[u8] {
    &word[..word.iter().take(most).take_while(|&&byte| byte != 0).count()]
}
