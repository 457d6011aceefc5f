//! Error replies, counted by their code and by their command.

use std::collections::BTreeMap;

use super::Statistics;
use crate::Error;
use crate::command::Command;

/// These say that a command was not tried.
const REFUSALS: &[&str] = &[
    "ASK",
    "BUSY",
    "CLUSTERDOWN",
    "CROSSSLOT",
    "LOADING",
    "MISCONF",
    "MOVED",
    "NOAUTH",
    "NOPERM",
    "OOM",
    "READONLY",
    "TRYAGAIN",
];
const FAILURES: &[&str] = &[
    "BUSYGROUP",
    "BUSYKEY",
    "ERR",
    "EXECABORT",
    "FENCED",
    "INVALIDOBJ",
    "IOERR",
    "NOGROUP",
    "NOPROTO",
    "NOSCRIPT",
    "NOTBUSY",
    "UNBLOCKED",
    "UNKILLABLE",
    "UNKNOWN",
    "WRONGPASS",
    "WRONGTYPE",
];
/// Scripts can make up codes. Past this many, new ones are counted together.
const MAX_CODES: usize = 128;
const MAX_CODE_BYTES: usize = 32;

/// Whether the node itself uses this code. Any other is a script's own text.
pub fn is_own_code(code: &str) -> bool {
    REFUSALS.contains(&code) || FAILURES.contains(&code)
}

impl Error {
    /// Its first word, or `ERR` if that is no code.
    fn code(&self) -> &str {
        let start = &self.message()[..self.message().len().min(MAX_CODE_BYTES)];
        let word = start.iter().position(|&byte| byte == b' ').map(|end| &start[..end]);
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.".contains(byte);
        word.filter(|word| !word.is_empty() && word.iter().all(is_plain))
            .and_then(|word| str::from_utf8(word).ok())
            .unwrap_or("ERR")
    }

    pub(crate) fn is_refusal(&self) -> bool {
        REFUSALS.contains(&self.code())
    }
}

/// How far a command got before its error.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Fate {
    #[default]
    Rejected,
    Failed,
}

#[derive(Default)]
pub(super) struct Errors {
    pub by_code: BTreeMap<String, u64>,
    /// For each [`Fate`].
    pub by_command: BTreeMap<&'static str, [u64; 2]>,
}

impl Statistics {
    /// Counts the error of a command that had been waiting.
    pub(crate) fn count_failure(&self, command: Option<&Command>, error: &Error) {
        self.count_error(error);
        command.inspect(|command| self.count_fate(command, Fate::Failed));
    }

    pub(super) fn count_error(&self, error: &Error) {
        let (codes, mut code) = (&mut self.errors.lock().by_code, error.code());
        if codes.len() >= MAX_CODES && !codes.contains_key(code) && !is_own_code(code) {
            code = "ERRORSTATS_OVERFLOW";
        }
        match codes.get_mut(code) {
            Some(count) => *count += 1,
            None => _ = codes.insert(code.into(), 1),
        }
    }

    pub(super) fn count_fate(&self, command: &Command, fate: Fate) {
        self.errors.lock().by_command.entry(command.name).or_default()[fate as usize] += 1;
    }
}
