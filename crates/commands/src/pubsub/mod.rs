//! Publishing and subscribing.
//!
//! A message gathers in its command's outbox, which the [`Hub`] copies to the [`Inbox`] of each
//! subscriber and hands to the [`Courier`] for other nodes. It carries the [`Condition`] that it
//! depends on, and waits for that wherever it is about to leave the node.

mod courier;
mod events;
mod hub;
mod inbox;
mod letters;
mod listener;
mod parcel;
mod publish;
mod reports;
mod subscribe;
#[cfg(test)]
mod tests;

pub use self::courier::{Arrivals, Courier, NotAMessage};
pub use self::events::{Class, EventFilter};
pub use self::hub::Hub;
pub(crate) use self::hub::Name;
use self::hub::Topic::{Channel, Pattern, ShardChannel};
pub use self::inbox::Inbox;
pub(crate) use self::inbox::Push;
pub(crate) use self::letters::Letters;
pub(crate) use self::listener::Listener;
pub use self::parcel::{Condition, Reach};
use self::publish::publish;
pub(crate) use self::reports::stats;
use self::reports::{channels, count_patterns, count_subscribers};
use self::subscribe::{subscribe, unsubscribe};
use crate::command::{Access, Command, Flags, KeySpec, NodeHandler};

const fn command(name: &'static str, arity: i32, handler: NodeHandler) -> Command {
    Command::node(name, arity, handler).flags(&[Flags::PUBSUB, Flags::LOADING, Flags::STALE])
}

const fn subscription(name: &'static str, arity: i32, handler: NodeHandler) -> Command {
    command(name, arity, handler).flags(&[Flags::NOSCRIPT])
}

const SHARD_CHANNELS: &[KeySpec] = &[KeySpec::rest(1, 1).to(Access::NOT_KEY)];

pub(crate) const COMMANDS: &[Command] = &[
    subscription("subscribe", -2, |call, args| subscribe(call, args, Channel))
        .docs("channel ...", "Listens to channels."),
    subscription("psubscribe", -2, |call, args| subscribe(call, args, Pattern))
        .docs("pattern ...", "Listens to the channels that match patterns."),
    subscription("ssubscribe", -2, |call, args| subscribe(call, args, ShardChannel))
        .keys(SHARD_CHANNELS)
        .docs("shardchannel ...", "Listens to shard channels, which must share a slot."),
    subscription("unsubscribe", -1, |call, args| unsubscribe(call, args, Channel))
        .docs("[channel ...]", "Stops listening to some channels, or to all."),
    subscription("punsubscribe", -1, |call, args| unsubscribe(call, args, Pattern))
        .docs("[pattern ...]", "Stops listening to some patterns, or to all."),
    subscription("sunsubscribe", -1, |call, args| unsubscribe(call, args, ShardChannel))
        .keys(SHARD_CHANNELS)
        .docs("[shardchannel ...]", "Stops listening to some shard channels, or to all."),
    command("publish", 3, |call, args| publish(call, args, Reach::Cluster))
        .flags(&[Flags::FAST, Flags::MAY_REPLICATE])
        .docs("channel message", "Sends a message to a channel's subscribers on every node."),
    command("spublish", 3, |call, args| publish(call, args, Reach::Shard))
        .flags(&[Flags::FAST, Flags::MAY_REPLICATE])
        .keys(&[KeySpec::at(1).to(Access::NOT_KEY)])
        .docs("shardchannel message", "Sends a message to subscribers in the channel's shard."),
    Command::container(
        "pubsub",
        &[
            command("pubsub|channels", -2, |call, args| channels(call, args, Channel))
                .docs("[pattern]", "Lists the channels that have subscribers."),
            command("pubsub|shardchannels", -2, |call, args| channels(call, args, ShardChannel))
                .docs("[pattern]", "Lists the shard channels that have subscribers."),
            command("pubsub|numsub", -2, |call, args| count_subscribers(call, args, Channel))
                .docs("[channel ...]", "Counts each channel's subscribers."),
            command("pubsub|shardnumsub", -2, |call, args| {
                count_subscribers(call, args, ShardChannel)
            })
            .docs("[shardchannel ...]", "Counts each shard channel's subscribers."),
            command("pubsub|numpat", 2, count_patterns)
                .docs("", "Counts the patterns that have subscribers."),
            Command::help("pubsub|help"),
        ],
    )
    .docs("", "Inspects the subscriptions on this node."),
];
