//! A connection's own side: its subscriptions, and moving pushes from its inbox to its replies.
//!
//! Pushes are written only between commands, by the thread that writes the replies. So none lands
//! inside a reply, or before the reply to a command that ran before it was posted.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::mem;
use std::ops::Range;

use mortise_resp::{Protocol, Replies};

use super::hub::{Name, Topic};
use super::{Condition, Hub, Push};
use crate::cluster::open::Passage;
use crate::command::{Command, Flags};
use crate::error::Outcome;
use crate::replication::Following;
use crate::tracking::Tracking;
use crate::{Error, Server, Session};

/// Room for more pushes than this is not kept.
const KEPT_PUSHES: usize = 64;

pub(crate) struct Confirmation {
    verb: &'static str,
    name: Option<Name>,
    count: usize,
    /// Some subscription of any kind remains.
    is_listening: bool,
}

#[derive(Default)]
pub(crate) struct Listener {
    names: [BTreeSet<Name>; 3],
    /// Whether the client has a subscription, by the confirmations that have been written.
    is_listening: bool,
    pub tracking: Option<Tracking>,
    collected: Vec<Push>,
    held: Vec<(Range<usize>, Condition)>,
    /// It may be about to listen to the stream of writes.
    pub following: Option<Box<Following>>,
    /// It may be following an `ASK`.
    pub passage: Passage,
}

impl Listener {
    pub(super) fn names(&self, topic: Topic) -> &BTreeSet<Name> {
        &self.names[topic as usize]
    }

    pub(super) fn write_confirmation(&mut self, confirmation: &Confirmation, out: &mut Replies) {
        self.is_listening = confirmation.is_listening;
        out.push(3);
        out.bulk(confirmation.verb.as_bytes());
        match &confirmation.name {
            Some(name) => out.bulk(name),
            None => out.null(),
        }
        out.integer(confirmation.count as i64);
    }

    /// Writes a push that must wait for `condition`.
    pub fn write_held(
        &mut self,
        condition: &Option<Condition>,
        out: &mut Replies,
        write: impl FnOnce(&mut Replies),
    ) {
        let start = out.len();
        write(out);
        self.held.extend(condition.clone().map(|condition| (start..out.len(), condition)));
    }

    /// Whether the client would take a push for what it is.
    pub fn expects_pushes(&self, out: &Replies) -> bool {
        self.is_listening || out.protocol == Protocol::Resp3
    }
}

impl Session {
    /// Any other use of the listener makes one, which signing in should not.
    pub(crate) fn listener_if_any(&self) -> Option<&Listener> {
        LazyCell::get(&self.listener).map(|listener| &**listener)
    }

    /// In RESP2 a subscriber could not tell most replies from messages.
    pub(crate) fn expects_only_messages(&self, protocol: Protocol) -> bool {
        self.is_attended && self.listener.is_listening && protocol == Protocol::Resp2
    }

    pub(crate) fn check_allowed(&self, command: &Command, protocol: Protocol) -> Outcome {
        let changes_subscriptions = command.flags.contains(Flags::PUBSUB | Flags::NOSCRIPT);
        if !self.expects_only_messages(protocol)
            || changes_subscriptions
            || matches!(command.name, "ping" | "quit" | "reset")
            || self.is_inside_reply()
        {
            return Ok(());
        }
        Err(Error::new(format!(
            "ERR Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET \
             are allowed in this context",
            command.name
        )))
    }

    /// Call after each request that ran while it was attended.
    pub(crate) fn finish_attended(&mut self, command: Option<&Command>) {
        let Listener { names, is_listening, tracking, passage, .. } = &mut **self.listener;
        let is_about_client = command.is_some_and(|command| command.name.starts_with("client|"));
        if let Some(tracking) = tracking {
            tracking.has_exception &= is_about_client || self.transaction.is_some();
        }
        passage.is_asking &=
            self.transaction.is_some() || command.is_some_and(|command| command.name == "asking");
        self.is_attended = passage.is_asking
            || tracking.is_some()
            || *is_listening
            || names.iter().any(|names| !names.is_empty());
    }

    /// Each name that it listens to, and whether that is a pattern.
    pub(crate) fn subscriptions(&self) -> impl Iterator<Item = (&[u8], bool)> {
        [Topic::Channel, Topic::Pattern, Topic::ShardChannel].into_iter().flat_map(|topic| {
            let names = self.listener_if_any().map(|listener| listener.names(topic));
            names.into_iter().flatten().map(move |name| (&name[..], topic == Topic::Pattern))
        })
    }

    pub(super) fn add_subscription(&mut self, topic: Topic, name: &Name) -> Confirmation {
        self.listener.names[topic as usize].insert(name.clone());
        self.is_attended = true;
        let verb = ["subscribe", "psubscribe", "ssubscribe"][topic as usize];
        self.confirmation(verb, topic, Some(name.clone()))
    }

    pub(super) fn end_subscription(
        &mut self,
        hub: &Hub,
        topic: Topic,
        name: Option<Name>,
    ) -> Confirmation {
        if let Some(name) = &name
            && self.listener.names[topic as usize].remove(name)
        {
            hub.leave(topic, name, &self.client);
        }
        let verb = ["unsubscribe", "punsubscribe", "sunsubscribe"][topic as usize];
        self.confirmation(verb, topic, name)
    }

    fn confirmation(&self, verb: &'static str, topic: Topic, name: Option<Name>) -> Confirmation {
        let counts @ [channels, patterns, shard] =
            self.listener.names.each_ref().map(BTreeSet::len);
        self.client.profile.lock().subscriptions = counts;
        let count = if topic == Topic::ShardChannel { shard } else { channels + patterns };
        Confirmation { verb, name, count, is_listening: counts != [0; 3] }
    }

    /// Ends subscriptions, tracking and monitoring without a word, and empties the inbox.
    pub(crate) fn stop_listening(&mut self, hub: &Hub) {
        for topic in [Topic::Channel, Topic::Pattern, Topic::ShardChannel] {
            for name in mem::take(&mut self.listener.names[topic as usize]) {
                hub.leave(topic, &name, &self.client);
            }
        }
        self.client.profile.lock().subscriptions = [0; 3];
        self.listener.is_listening = false;
        self.stop_tracking(&hub.tracker);
        self.client.statistics.monitors.leave(&self.client);
        self.client.inbox.collect(&mut Vec::new());
    }

    /// For a connection that will run no more commands.
    pub fn close_inbox(&mut self, hub: &Hub) {
        self.client.inbox.close();
        self.stop_listening(hub);
    }

    /// Moves what is in the inbox to `out`, and returns whether there was anything. Call it between
    /// batches of requests, and follow it with [`Self::take_held_pushes`].
    #[inline(always)]
    pub fn write_pushes(&mut self, server: &Server, out: &mut Replies) -> bool {
        let is_due = self.client.inbox.has_mail() && !self.is_inside_reply();
        if is_due {
            self.empty_inbox(server, out);
        }
        is_due
    }

    /// The pushes that must wait, each with its place among the unsent bytes of the replies. One
    /// whose condition is never committed must be left out.
    #[inline]
    pub fn take_held_pushes(&mut self) -> impl Iterator<Item = (Range<usize>, Condition)> {
        LazyCell::get_mut(&mut self.listener).into_iter().flat_map(|it| it.held.drain(..))
    }

    #[inline(never)]
    fn empty_inbox(&mut self, server: &Server, out: &mut Replies) {
        let listener = LazyCell::get_mut(&mut self.listener);
        let mut pushes = listener.map(|it| mem::take(&mut it.collected)).unwrap_or_default();
        self.client.inbox.collect(&mut pushes);
        if self.client.inbox.overflowed() {
            return out.overflow();
        }
        for push in pushes.drain(..) {
            match push {
                // It can outlive a subscription that a transaction ended.
                Push::Messages(..) if !self.listener.expects_pushes(out) => {}
                Push::Messages(parcel, pattern) => {
                    out.limit_bytes = out.limit_bytes.min(server.hub.buffer_limit());
                    let write = |out: &mut Replies| parcel.write(pattern.as_ref(), out);
                    self.listener.write_held(&parcel.condition, out, write);
                }
                Push::Confirmation(confirmation) => {
                    self.listener.write_confirmation(&confirmation, out)
                }
                Push::Monitored(lines) => {
                    out.limit_bytes = out.limit_bytes.min(server.hub.buffer_limit());
                    out.encoded_part(&lines, 0..lines.len());
                }
                Push::RightsChanged if !self.review_rights(server) => break,
                Push::RightsChanged => {}
                Push::SlotsLost => self.leave_lost_slots(server),
                Push::Invalidation(invalidation) => self.pass_on(&invalidation, out),
                Push::Redirected(invalidation) => invalidation.write(&mut self.listener, out),
            }
        }
        if let Some(listener) = LazyCell::get_mut(&mut self.listener) {
            pushes.shrink_to(KEPT_PUSHES);
            listener.collected = pushes;
        }
    }

    fn leave_lost_slots(&mut self, server: &Server) {
        let (routes, topic) = (server.routes.load(), Topic::ShardChannel);
        let is_lost = |channel: &&Name| !routes.is_in_my_shard(server.keyspace.slot_of(channel));
        let lost: Vec<_> = self.listener.names(topic).iter().filter(is_lost).cloned().collect();
        for channel in lost {
            let confirmation = self.end_subscription(&server.hub, topic, Some(channel));
            self.client.inbox.post(Push::Confirmation(confirmation.into()));
        }
    }
}
