//! `PUBSUB`, and the figures in `INFO`. All are about this node's own clients.

use mortise_resp::Args;

use super::hub::Topic;
use crate::call::NodeCall;
use crate::error::Outcome;
use crate::{Error, InfoFields, glob};

pub fn channels(call: &mut NodeCall, args: Args, topic: Topic) -> Outcome {
    if args.len() > 3 {
        return Err(Error::subcommand_syntax("PUBSUB", &args[1]));
    }
    // Matching may take long, and would keep subscribers, and publishers behind them, waiting.
    let mut names: Vec<_> = call.server.hub.subscriptions().of(topic).keys().cloned().collect();
    names.retain(|name| args.get(2).is_none_or(|pattern| glob::matches(pattern, name)));
    call.out.array(names.len());
    names.iter().for_each(|name| call.out.bulk(name));
    Ok(())
}

pub fn count_subscribers(call: &mut NodeCall, args: Args, topic: Topic) -> Outcome {
    let subscriptions = call.server.hub.subscriptions();
    call.out.array(2 * args.from(2).len());
    for name in args.from(2) {
        call.out.bulk(name);
        call.out.integer(subscriptions.of(topic).get(name).map_or(0, |all| all.len() as i64));
    }
    Ok(())
}

pub fn count_patterns(call: &mut NodeCall, _: Args) -> Outcome {
    call.out.integer(call.server.hub.subscriptions().of(Topic::Pattern).len() as i64);
    Ok(())
}

pub fn stats(call: &NodeCall, fields: &mut InfoFields) {
    let subscriptions = call.server.hub.subscriptions();
    fields.set("pubsub_channels", subscriptions.of(Topic::Channel).len());
    fields.set("pubsub_patterns", subscriptions.of(Topic::Pattern).len());
    fields.set("pubsubshard_channels", subscriptions.of(Topic::ShardChannel).len());
    let courier = call.server.hub.courier.get();
    fields.set("pubsub_dropped_bytes", courier.map_or(0, |courier| courier.dropped_bytes()));
}
