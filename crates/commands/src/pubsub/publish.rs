//! `PUBLISH` and `SPUBLISH`.

use mortise_resp::Args;

use super::Reach;
use super::subscribe::shard_slot;
use crate::call::NodeCall;
use crate::error::Outcome;
use crate::{Error, sentinel};

pub fn publish(call: &mut NodeCall, args: Args, reach: Reach) -> Outcome {
    if reach == Reach::Shard {
        shard_slot(call, args.from(1).take(1))?;
    } else if sentinel::is_reserved(call.server, &args[1]) {
        return Err(Error::fixed("ERR Only the node itself publishes Sentinel's events"));
    }
    let (hub, channel) = (&call.server.hub, &args[1]);
    let receivers = hub.subscriptions().count_receivers(reach, channel);
    if (receivers > 0 || hub.has_peers()) && !call.session.has_lost_writes() {
        let letters = call.effects.outbox.letters();
        if call.locks.is_nested && letters.is_full() {
            return Err(Error::fixed("ERR A transaction or script may publish at most 1 GB"));
        }
        letters.add(reach, channel, &args[2]);
    }
    call.out.integer(receivers as i64);
    Ok(())
}
