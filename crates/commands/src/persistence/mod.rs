//! The commands that take snapshots. Saving and compacting the log are one and the same job.

#[cfg(test)]
mod tests;

use mortise_resp::Args;

use crate::Error;
use crate::args::keyword;
use crate::call::NodeCall;
use crate::command::{Categories, Command, Flags, NodeHandler, Tip};
use crate::error::Outcome;

const fn snapshotting(name: &'static str, arity: i32, handler: NodeHandler) -> Command {
    Command::node(name, arity, handler).flags(&[
        Flags::ADMIN,
        Flags::NOSCRIPT,
        Flags::NO_ASYNC_LOADING,
    ])
}

pub const COMMANDS: &[Command] = &[
    snapshotting("save", 1, save)
        .flags(&[Flags::NO_MULTI])
        .docs("", "Writes a snapshot, and replies once it is on disk."),
    snapshotting("bgsave", -1, save_in_background)
        .docs("[SCHEDULE]", "Starts a snapshot, and replies at once."),
    snapshotting("bgrewriteaof", 1, compact)
        .docs("", "Starts a snapshot, which replaces the log up to this moment."),
    Command::node("lastsave", 1, last_save)
        .flags(&[Flags::LOADING, Flags::STALE, Flags::FAST])
        .categories(Categories::ADMIN.union(Categories::DANGEROUS))
        .tips(&[Tip::Nondeterministic])
        .docs("", "Returns the Unix second at which the last snapshot was finished."),
];

fn save(call: &mut NodeCall, _: Args) -> Outcome {
    let saving = call.server.host.save();
    call.defer(saving);
    Ok(())
}

fn save_in_background(call: &mut NodeCall, args: Args) -> Outcome {
    let or_later = match args.get(1) {
        None => false,
        Some(word) if args.len() == 2 && *keyword(word) == *b"SCHEDULE" => true,
        Some(_) => return Err(Error::SYNTAX),
    };
    call.out.simple(match call.server.host.start_save(or_later) {
        true => "Background saving started",
        false if or_later => "Background saving scheduled",
        false => return Err(Error::fixed("ERR Background save already in progress")),
    });
    Ok(())
}

fn compact(call: &mut NodeCall, _: Args) -> Outcome {
    call.out.simple(match call.server.host.start_save(true) {
        true => "Background append only file rewriting started",
        false => "Background append only file rewriting scheduled",
    });
    Ok(())
}

fn last_save(call: &mut NodeCall, _: Args) -> Outcome {
    call.out.integer((call.server.host.last_save_ms() / 1000) as i64);
    Ok(())
}
