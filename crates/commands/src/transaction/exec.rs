//! `EXEC`.

use std::sync::atomic::Ordering::Acquire;

use mortise_resp::{Args, OwnedRequest, Replies};

use super::Transaction;
use crate::Error;
use crate::command::{Command, Flags};
use crate::engine::{Atomic, Needs};
use crate::error::Outcome;
use crate::session::Unfinished;

pub fn exec(atomic: &mut Atomic, _: Args, out: &mut Replies) -> Outcome {
    let session = &*atomic.session;
    let transaction = session.transaction.as_ref().ok_or(Error::fixed("ERR EXEC without MULTI"))?;
    if transaction.is_spoilt {
        return Err(Error::fixed("EXECABORT Transaction discarded because of previous errors."));
    }
    if transaction.crosses_slots {
        return Err(Error::CROSS_SLOT);
    }
    let (needs, needs_all_slots) = (transaction.needs, transaction.needs_all_slots);
    let lacks_memory = transaction.adds_data && atomic.is_out_of_memory;
    let watches_elsewhere =
        session.watch.as_ref().is_some_and(|watch| !watch.is_within(needs.slot));
    atomic.enter(Needs { spans: needs.spans || watches_elsewhere, ..needs })?;
    // A replica may have begun to load a full copy since the commands were queued.
    if (needs.slot.is_some() || needs.spans) && atomic.server.loading.load(Acquire) {
        return Err(Error::LOADING);
    }
    if lacks_memory {
        return Err(super::queue::discarded_for(&Error::OUT_OF_MEMORY));
    }
    if atomic.is_divided() {
        let transaction = atomic.session.transaction.take().expect("it was there above");
        let claimed = atomic.claim(&transaction.keys());
        atomic.session.transaction = Some(transaction);
        claimed?;
    }
    if needs_all_slots {
        atomic.lock_all()?;
    }
    let is_current = super::watch::is_current(atomic)?;
    let transaction = atomic.session.transaction.take().expect("it was there above");
    atomic.session.discard_transaction();
    atomic.commit_to_running();
    if !is_current {
        out.null_array();
        return Ok(());
    }
    run(atomic, *transaction, out)
}

fn run(atomic: &mut Atomic, transaction: Transaction, out: &mut Replies) -> Outcome {
    let (len, mut commands) = (transaction.commands.len(), transaction.commands.into_iter());
    // Nothing has been written when a fence fails, so the whole transaction can be refused.
    let mut replies = out.aside();
    for (command, request) in commands.by_ref().take(transaction.fenced_len) {
        reply(atomic, command, &request, &mut replies);
        atomic.stop_reason().map_or(Ok(()), Err)?;
    }
    out.array(len);
    out.append(&mut replies);
    // Administrative commands may wait, or lock every slot, so they run once these locks are gone.
    let mut unfinished = Vec::new();
    for (command, request) in commands {
        if command.flags.contains(Flags::ADMIN) && atomic.stop_reason().is_none() {
            unfinished.extend([Unfinished::Request(request), Unfinished::Replies(out.aside())]);
        } else if let Some(Unfinished::Replies(later)) = unfinished.last_mut() {
            reply(atomic, command, &request, later);
            out.protocol = later.protocol;
        } else {
            reply(atomic, command, &request, out);
        }
    }
    atomic.session.unfinished.extend(unfinished);
    atomic.session.unfinished_is_muted = false;
    Ok(())
}

fn reply(
    atomic: &mut Atomic,
    command: &'static Command,
    request: &OwnedRequest,
    out: &mut Replies,
) {
    if let Err(error) = atomic.run_inside(command, request.args(), out) {
        atomic.fail(request.args(), error, out);
    }
}
