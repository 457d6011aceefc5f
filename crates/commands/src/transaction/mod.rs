//! Transactions.

mod exec;
mod queue;
#[cfg(test)]
mod tests;
mod watch;

use std::sync::atomic::Ordering::Relaxed;

use mortise_resp::Args;
pub use queue::{Queued, Transaction, queue, refusal};
pub use watch::Watch;

use crate::Error;
use crate::call::NodeCall;
use crate::command::{Access, Command, Flags, KeySpec};
use crate::error::Outcome;

const ANY_TIME: Flags = Flags::NOSCRIPT.union(Flags::LOADING).union(Flags::STALE);
const QUICK: Flags = ANY_TIME.union(Flags::FAST).union(Flags::ALLOW_BUSY);

pub const COMMANDS: &[Command] = &[
    Command::node("multi", 1, multi)
        .flags(&[QUICK, Flags::UNQUEUED])
        .docs("", "Starts a transaction: commands queue up until EXEC."),
    Command::atomic("exec", 1, exec::exec)
        .flags(&[ANY_TIME, Flags::SKIP_SLOWLOG, Flags::UNQUEUED])
        .docs("", "Runs the queued commands as one, unless a watched key has changed."),
    Command::node("discard", 1, discard)
        .flags(&[QUICK, Flags::UNQUEUED])
        .docs("", "Abandons the transaction, and stops watching keys."),
    Command::atomic("watch", -2, watch::watch)
        .flags(&[QUICK, Flags::UNQUEUED])
        .keys(&[KeySpec::rest(1, 1).to(Access::INSPECT)])
        .docs("key ...", "Makes the next EXEC do nothing if any of the keys changes first."),
    Command::node("unwatch", 1, watch::unwatch).flags(&[QUICK]).docs("", "Stops watching keys."),
];

fn multi(call: &mut NodeCall, _: Args) -> Outcome {
    if call.session.transaction.is_some() {
        return Err(Error::fixed("ERR MULTI calls can not be nested"));
    }
    call.session.transaction = Some(Box::default());
    call.session.client.queued_commands.store(0, Relaxed);
    call.out.ok();
    Ok(())
}

fn discard(call: &mut NodeCall, _: Args) -> Outcome {
    call.session.transaction.as_ref().ok_or(Error::fixed("ERR DISCARD without MULTI"))?;
    call.session.discard_transaction();
    call.out.ok();
    Ok(())
}
