//! The commands about the node as a whole.

use mortise_resp::Args;

use crate::Error;
use crate::args::keyword;
use crate::call::NodeCall;
use crate::command::{Command, Flags};
use crate::error::Outcome;

pub const COMMANDS: &[Command] = &[
    Command::node("dbsize", 1, dbsize).flags(&[Flags::READONLY, Flags::FAST]),
    Command::node("flushall", -1, flush).flags(&[Flags::WRITE]),
    Command::node("flushdb", -1, flush).flags(&[Flags::WRITE]),
];

fn dbsize(call: &mut NodeCall, _: Args) -> Outcome {
    call.out.integer(call.server.keyspace.key_count() as i64);
    Ok(())
}

/// The keys are gone at once and freed in the background, whether or not the client said ASYNC.
fn flush(call: &mut NodeCall, args: Args) -> Outcome {
    if args.len() > 2
        || args.get(1).is_some_and(|mode| !matches!(&*keyword(mode), b"SYNC" | b"ASYNC"))
    {
        return Err(Error::SYNTAX);
    }
    call.server.flush_all()?;
    call.out.ok();
    Ok(())
}
