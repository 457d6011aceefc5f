//! What passes between a script and the node that runs it.

use std::time::{Duration, Instant};

use mortise_resp::{Args, Replies};

/// Ends a script at once with this error, which the script cannot catch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stop(pub &'static str);

/// The node, as a running script sees it.
pub trait Host {
    /// Runs a command and writes its one reply, or its error, to `out`.
    fn call(&mut self, command: Args<'_>, out: &mut Replies) -> Result<(), Stop>;

    /// Whether the caller may run this command, or `None` if there is no such command.
    fn permits(&mut self, command: Args<'_>) -> Option<bool>;

    /// Called after about every 100 µs of a script's work, and so never by a short script.
    fn tick(&mut self) -> Result<(), Stop>;
}

/// The keys and arguments of one run: the words of `request` from `first_key` on.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    pub request: Args<'a>,
    pub first_key: usize,
    pub keys: usize,
}

/// An error reply, starting with its code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure(pub Vec<u8>);

impl Failure {
    pub(crate) fn new(text: impl std::fmt::Display) -> Self {
        Self(format!("ERR {text}").into_bytes())
    }
}

/// The start of a user's text, for an error that repeats it.
pub(crate) fn excerpt(text: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(&text[..text.len().min(128)])
}

/// The host of work that runs no commands and that nobody can kill, such as compiling.
pub(crate) struct Deadline {
    /// `None` is never.
    at: Option<Instant>,
    stop: Stop,
}

impl Deadline {
    pub fn never() -> Self {
        Self { at: None, stop: Stop("") }
    }

    pub fn after(time: Duration, stop: Stop) -> Self {
        Self { at: Instant::now().checked_add(time), stop }
    }
}

impl Host for Deadline {
    fn call(&mut self, _: Args<'_>, _: &mut Replies) -> Result<(), Stop> {
        Err(Stop("ERR commands cannot run while a library loads"))
    }

    fn permits(&mut self, _: Args<'_>) -> Option<bool> {
        Some(false)
    }

    fn tick(&mut self) -> Result<(), Stop> {
        if self.at.is_some_and(|at| Instant::now() > at) { Err(self.stop) } else { Ok(()) }
    }
}
