//! Scripts and function libraries.

mod cache;
mod function;
mod run;
mod running;
mod shelf;

#[cfg(test)]
mod tests;

pub use cache::memory_info;
use mortise_resp::Args;
use mortise_scripting::Failure;
pub use shelf::Shelf;

use crate::Error;
use crate::args::keyword;
use crate::command::{Access, AtomicHandler, Command, Flags, KeySpec, Tip};

const TO_EVERY_SHARD: &[Tip] = &[Tip::ToAllShards, Tip::AllSucceeded];
const TO_EVERY_NODE: &[Tip] = &[Tip::ToAllNodes, Tip::AllSucceeded];
const KILL_TIPS: &[Tip] = &[Tip::ToAllShards, Tip::OneSucceeded];

const EVAL_USAGE: &str = "script numkeys [key ...] [arg ...]";
const EVALSHA_USAGE: &str = "sha1 numkeys [key ...] [arg ...]";
const FCALL_USAGE: &str = "function numkeys [key ...] [arg ...]";

/// A command that runs Lua.
const fn runner(name: &'static str, handler: AtomicHandler) -> Command {
    Command::atomic(name, -3, handler)
        .flags(&[Flags::NOSCRIPT, Flags::STALE, Flags::SKIP_MONITOR, Flags::NO_MANDATORY_KEYS])
        .flags(&[Flags::UNTIMED])
        .keys(&const { [KeySpec::counted(2).to(Access::READ_AND_CHANGE)] })
}

const fn read_only_runner(name: &'static str, handler: AtomicHandler) -> Command {
    runner(name, handler)
        .flags(&[Flags::READONLY])
        .keys(&const { [KeySpec::counted(2).to(Access::READ)] })
}

pub const COMMANDS: &[Command] = &[
    runner("eval", run::eval::<false>).docs(EVAL_USAGE, "Runs a Lua script."),
    read_only_runner("eval_ro", run::eval::<true>)
        .docs(EVAL_USAGE, "Runs a Lua script that may only read."),
    runner("evalsha", run::evalsha::<false>).docs(EVALSHA_USAGE, "Runs a cached script."),
    read_only_runner("evalsha_ro", run::evalsha::<true>)
        .docs(EVALSHA_USAGE, "Runs a cached script that may only read."),
    runner("fcall", run::fcall::<false>).docs(FCALL_USAGE, "Calls a library's function."),
    read_only_runner("fcall_ro", run::fcall::<true>)
        .docs(FCALL_USAGE, "Calls a function that has the no-writes flag."),
    Command::container("script", SCRIPT).docs("", "Manages the node's cached scripts."),
    Command::container("function", FUNCTION).docs("", "Manages function libraries."),
];

const SCRIPT: &[Command] = &[
    Command::node("script|load", 3, cache::load)
        .flags(&[Flags::NOSCRIPT, Flags::STALE])
        .tips(TO_EVERY_NODE)
        .docs("script", "Caches a script until the next flush, and returns its SHA-1."),
    Command::node("script|exists", -3, cache::exists)
        .flags(&[Flags::NOSCRIPT])
        .tips(&[Tip::ToAllShards, Tip::LogicalAnd])
        .docs("sha1 ...", "Says which of these scripts are cached."),
    Command::node("script|show", 3, cache::show)
        .flags(&[Flags::NOSCRIPT, Flags::STALE])
        .docs("sha1", "Returns a cached script."),
    Command::node("script|flush", -2, cache::flush)
        .flags(&[Flags::NOSCRIPT])
        .tips(TO_EVERY_NODE)
        .docs("[ASYNC | SYNC]", "Empties the cache."),
    Command::node("script|kill", 2, running::kill_script)
        .flags(&[Flags::NOSCRIPT, Flags::ALLOW_BUSY])
        .tips(KILL_TIPS)
        .docs("", "Stops the long-running scripts that have not written."),
    Command::node("script|debug", 3, cache::debug)
        .flags(&[Flags::NOSCRIPT])
        .docs("<YES | SYNC | NO>", "Accepts only NO, as there is no debugger."),
    Command::help("script|help"),
];

const FUNCTION: &[Command] = &[
    Command::node("function|load", -3, function::load)
        .flags(&[Flags::WRITE, Flags::DENYOOM, Flags::NOSCRIPT])
        .tips(TO_EVERY_SHARD)
        .docs("[REPLACE] function-code", "Adds a library to every node."),
    Command::node("function|delete", 3, function::delete)
        .flags(&[Flags::WRITE, Flags::NOSCRIPT])
        .tips(TO_EVERY_SHARD)
        .docs("library-name", "Removes a library from every node."),
    Command::node("function|flush", -2, function::flush)
        .flags(&[Flags::WRITE, Flags::NOSCRIPT])
        .tips(TO_EVERY_SHARD)
        .docs("[ASYNC | SYNC]", "Removes all libraries from every node."),
    Command::node("function|list", -2, function::list)
        .flags(&[Flags::NOSCRIPT])
        .tips(&[Tip::Unordered])
        .docs("[LIBRARYNAME library-name-pattern] [WITHCODE]", "Describes the libraries."),
    Command::node("function|dump", 2, function::dump)
        .flags(&[Flags::NOSCRIPT])
        .docs("", "Returns all libraries as a payload for FUNCTION RESTORE."),
    Command::node("function|restore", -3, function::restore)
        .flags(&[Flags::WRITE, Flags::DENYOOM, Flags::NOSCRIPT])
        .tips(TO_EVERY_SHARD)
        .docs("serialized-value [FLUSH | APPEND | REPLACE]", "Adds the libraries of a payload."),
    Command::node("function|kill", 2, running::kill_function)
        .flags(&[Flags::NOSCRIPT, Flags::ALLOW_BUSY])
        .tips(KILL_TIPS)
        .docs("", "Stops the long-running functions that have not written."),
    Command::node("function|stats", 2, running::stats)
        .flags(&[Flags::NOSCRIPT, Flags::ALLOW_BUSY])
        .tips(&[Tip::Nondeterministic, Tip::ToAllShards, Tip::SpecialResponse])
        .docs("", "Describes the function that has run longest, and counts the libraries."),
    Command::help("function|help"),
];

impl From<Failure> for Error {
    fn from(Failure(text): Failure) -> Self {
        Self::new(text)
    }
}

/// Whether the words after a FLUSH subcommand are valid. The modes do the same.
fn is_flush_mode(args: Args) -> bool {
    args.len() <= 3 && args.from(2).all(|mode| matches!(&*keyword(mode), b"SYNC" | b"ASYNC"))
}
