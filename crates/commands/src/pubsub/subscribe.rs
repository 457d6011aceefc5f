//! The commands that start and end subscriptions.

use mortise_resp::Args;

use super::hub::{Name, Topic};
use super::inbox::Push;
use super::listener::Confirmation;
use crate::Error;
use crate::call::NodeCall;
use crate::engine::redirection;
use crate::error::Outcome;

/// The slot that `channels` share, if there are any. Any node of its shard serves them.
pub(super) fn shard_slot<'a>(
    call: &NodeCall,
    channels: impl Iterator<Item = &'a [u8]>,
) -> Result<Option<u16>, Error> {
    let Some(slot) = call.server.shared_slot(channels)? else { return Ok(None) };
    let routes = call.server.routes.load();
    if routes.is_in_my_shard(slot) {
        Ok(Some(slot))
    } else {
        Err(redirection(slot, &routes, &call.session.client))
    }
}

pub fn subscribe(call: &mut NodeCall, args: Args, topic: Topic) -> Outcome {
    let mut slot = None;
    if topic == Topic::ShardChannel {
        slot = shard_slot(call, args.from(1))?;
        if call.locks.is_nested {
            return Err(Error::fixed("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client"));
        }
    }
    for name in args.from(1).map(Name::from) {
        let confirmation = call.session.add_subscription(topic, &name);
        confirm(call, confirmation);
        call.server.hub.join(topic, &name, &call.session.client);
    }
    // It may have gone too early for the hub to tell this subscriber.
    if slot.is_some_and(|slot| !call.server.routes.load().is_in_my_shard(slot)) {
        call.session.client.inbox.post(Push::SlotsLost);
    }
    Ok(())
}

pub fn unsubscribe(call: &mut NodeCall, args: Args, topic: Topic) -> Outcome {
    // It is never redirected: a client that leaves a moved slot waits for its confirmation.
    if topic == Topic::ShardChannel {
        call.server.shared_slot(args.from(1))?;
    }
    let mut names: Vec<_> = match args.len() {
        1 => call.session.listener.names(topic).iter().cloned().map(Some).collect(),
        _ => args.from(1).map(|name| Some(name.into())).collect(),
    };
    if names.is_empty() {
        names.push(None);
    }
    for name in names {
        let confirmation = call.session.end_subscription(&call.server.hub, topic, name);
        confirm(call, confirmation);
    }
    Ok(())
}

fn confirm(call: &mut NodeCall, confirmation: Confirmation) {
    if call.locks.is_nested {
        call.session.listener.write_confirmation(&confirmation, call.out);
    } else {
        call.session.client.inbox.post(Push::Confirmation(confirmation.into()));
    }
}
