//! The commands about the node as a whole.

mod command_reports;
mod config;
mod info;
mod memory;
#[cfg(test)]
mod tests;

use std::time::{SystemTime, UNIX_EPOCH};

pub use info::InfoFields;
use mortise_resp::Args;

use crate::Error;
use crate::args::keyword;
use crate::call::NodeCall;
use crate::command::{Access, Categories, Command, Flags, KeySpec, NodeHandler, Tip};
use crate::error::Outcome;

pub(crate) const fn administrative(
    name: &'static str,
    arity: i32,
    handler: NodeHandler,
) -> Command {
    Command::node(name, arity, handler).flags(&[
        Flags::ADMIN,
        Flags::NOSCRIPT,
        Flags::LOADING,
        Flags::STALE,
    ])
}

/// A write to a whole database.
const fn sweeping(name: &'static str, arity: i32, handler: NodeHandler) -> Command {
    Command::node(name, arity, handler)
        .flags(&[Flags::WRITE, Flags::ANY_SLOT])
        .categories(Categories::KEYSPACE.union(Categories::DANGEROUS))
}

pub const COMMANDS: &[Command] = &[
    Command::node("dbsize", 1, dbsize)
        .flags(&[Flags::READONLY, Flags::FAST])
        .categories(Categories::KEYSPACE)
        .tips(&[Tip::ToAllShards, Tip::Sum])
        .docs("", "Counts this node's keys."),
    sweeping("flushall", -1, flush)
        .tips(&[Tip::ToAllShards, Tip::AllSucceeded])
        .docs("[ASYNC | SYNC]", "Deletes all of this node's keys."),
    sweeping("flushdb", -1, flush)
        .tips(&[Tip::ToAllShards, Tip::AllSucceeded])
        .docs("[ASYNC | SYNC]", "Deletes all of this node's keys, as FLUSHALL does."),
    sweeping("swapdb", 3, |_, _| Err(Error::fixed("ERR SWAPDB is not allowed in cluster mode")))
        .flags(&[Flags::FAST])
        .docs("database other-database", "Always fails: a cluster has one database."),
    Command::node("time", 1, time)
        .flags(&[Flags::LOADING, Flags::STALE, Flags::FAST])
        .tips(&[Tip::Nondeterministic])
        .docs("", "Returns the Unix time, as seconds and microseconds."),
    Command::node("info", -1, info::info)
        .flags(&[Flags::LOADING, Flags::STALE])
        .categories(Categories::DANGEROUS)
        .tips(&[Tip::Nondeterministic, Tip::ToAllShards, Tip::SpecialResponse])
        .docs("[section ...]", "Reports on this node."),
    Command::node("lolwut", -1, version)
        .flags(&[Flags::READONLY, Flags::FAST])
        .docs("[VERSION version]", "Names this server and its version."),
    Command::container(
        "module",
        &[
            Command::node("module|list", 2, list_modules)
                .flags(&[Flags::ADMIN, Flags::NOSCRIPT])
                .tips(&[Tip::Unordered])
                .docs("", "Lists the modules, of which there are none."),
            Command::help("module|help"),
        ],
    )
    .docs("", "Tells about modules."),
    administrative("shutdown", -1, shutdown)
        .flags(&[Flags::NO_MULTI, Flags::ALLOW_BUSY])
        .docs("[NOSAVE | SAVE] [NOW] [FORCE] [ABORT]", "Stops this node."),
    Command::container(
        "config",
        &[
            administrative("config|get", -3, config::get)
                .docs("pattern ...", "Returns the settings whose names match."),
            administrative("config|set", -4, config::set)
                .tips(&[Tip::ToAllNodes, Tip::AllSucceeded])
                .docs("<name value> ...", "Changes settings: all of them, or none."),
            administrative("config|resetstat", 2, config::reset_statistics)
                .tips(&[Tip::ToAllNodes, Tip::AllSucceeded])
                .docs("", "Starts the counts in INFO again from zero."),
            administrative("config|rewrite", 2, config::rewrite)
                .tips(&[Tip::ToAllNodes, Tip::AllSucceeded])
                .docs("", "Writes what CONFIG SET has changed to the file of settings."),
            Command::help("config|help"),
        ],
    )
    .docs("", "Reads and changes this node's settings."),
    Command::container(
        "memory",
        &[
            Command::node("memory|doctor", 2, memory::doctor)
                .tips(&[Tip::Nondeterministic, Tip::ToAllShards, Tip::SpecialResponse])
                .docs("", "Says whether the node holds much more memory than it uses."),
            Command::node("memory|purge", 2, memory::purge)
                .flags(&[Flags::LOADING])
                .tips(&[Tip::ToAllShards, Tip::AllSucceeded])
                .docs("", "Returns unused pages to the system now."),
            Command::node("memory|stats", 2, memory::statistics)
                .tips(&[Tip::Nondeterministic, Tip::ToAllShards, Tip::SpecialResponse])
                .docs("", "Returns the allocator's figures and the number of keys."),
            Command::slot("memory|usage", -3, memory::usage)
                .flags(&[Flags::READONLY])
                .keys(&[KeySpec::at(2).to(Access::INSPECT)])
                .docs("key [SAMPLES count]", "Returns the bytes that a key and its value take."),
            Command::help("memory|help"),
        ],
    )
    .docs("", "Reports on memory."),
];

fn version(call: &mut NodeCall, _: Args) -> Outcome {
    call.out.verbatim(concat!("Mortise ver. ", env!("CARGO_PKG_VERSION"), "\n").as_bytes());
    Ok(())
}

fn list_modules(call: &mut NodeCall, _: Args) -> Outcome {
    call.out.array(0);
    Ok(())
}

fn dbsize(call: &mut NodeCall, _: Args) -> Outcome {
    let (keyspace, routes) = (&call.server.keyspace, call.server.routes.load());
    let incoming: u64 = routes.incoming().iter().map(|slot| keyspace.key_count_in(slot)).sum();
    call.out.integer(keyspace.key_count().saturating_sub(incoming) as i64);
    Ok(())
}

/// The keys are gone at once and freed in the background, whether or not the client said ASYNC.
fn flush(call: &mut NodeCall, args: Args) -> Outcome {
    if args.len() > 2
        || args.get(1).is_some_and(|mode| !matches!(&*keyword(mode), b"SYNC" | b"ASYNC"))
    {
        return Err(Error::SYNTAX);
    }
    call.flush_all()?;
    call.out.ok();
    Ok(())
}

/// Reads the clock itself: a batch's instant has only milliseconds.
fn time(call: &mut NodeCall, _: Args) -> Outcome {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    call.out.array(2);
    for part in [now.as_secs(), now.subsec_micros().into()] {
        call.out.bulk(itoa::Buffer::new().format(part).as_bytes());
    }
    Ok(())
}

fn shutdown(call: &mut NodeCall, args: Args) -> Outcome {
    let (mut save, mut aborts) = (None, 0);
    for word in args.from(1) {
        match (&*keyword(word), save) {
            (b"SAVE", None | Some(true)) => save = Some(true),
            (b"NOSAVE", None | Some(false)) => save = Some(false),
            (b"NOW" | b"FORCE", _) => {}
            (b"ABORT", _) => aborts += 1,
            _ => return Err(Error::SYNTAX),
        }
    }
    if aborts > 0 {
        let alone = aborts == args.len() - 1;
        return Err(if alone {
            Error::fixed("ERR No shutdown in progress.")
        } else {
            Error::SYNTAX
        });
    }
    // Success has no reply: the client learns of it when the node stops and the connection closes.
    let refusal = call.server.host.shut_down(save);
    call.defer(refusal);
    Ok(())
}
