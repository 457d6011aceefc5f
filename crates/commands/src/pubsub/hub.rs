//! Who on this node subscribes to what, and handing them their messages.
//!
//! Lock order: slots, the subscriptions, an inbox.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::ops::{Bound, Range};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::{RwLock, RwLockReadGuard};

use super::events::{EVENT_CHANNEL_PREFIX, EventFilter};
use super::inbox::Push;
use super::letters::{Letter, Letters, span};
use super::parcel::{Parcel, PatternHead};
use super::{Condition, Courier, Reach};
use crate::tracking::Tracker;
use crate::{Client, Wait, glob};

pub(crate) type Name = Arc<[u8]>;
type Audience = BTreeMap<u64, Arc<Client>>;

/// What a subscription is to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Topic {
    Channel,
    Pattern,
    ShardChannel,
}

/// Trees, because a hash table would stop every publisher while it grew.
#[derive(Default)]
pub(crate) struct Subscriptions([BTreeMap<Name, Audience>; 3]);

impl Subscriptions {
    pub fn of(&self, topic: Topic) -> &BTreeMap<Name, Audience> {
        &self.0[topic as usize]
    }

    /// Those who hear `channel`, each group with its pattern if it has one.
    fn audiences<'a>(
        &'a self,
        reach: Reach,
        channel: &'a [u8],
    ) -> impl Iterator<Item = (Option<&'a Name>, &'a Audience)> {
        let topic = if reach == Reach::Shard { Topic::ShardChannel } else { Topic::Channel };
        let patterns = (reach != Reach::Shard).then(|| self.of(Topic::Pattern)).into_iter();
        let matching = patterns.flatten().filter(|(pattern, _)| glob::matches(pattern, channel));
        let direct = self.of(topic).get(channel).map(|audience| (None, audience));
        direct.into_iter().chain(matching.map(|(pattern, audience)| (Some(pattern), audience)))
    }

    pub fn count_receivers(&self, reach: Reach, channel: &[u8]) -> usize {
        self.audiences(reach, channel).map(|(_, audience)| audience.len()).sum()
    }

    fn may_hear_events(&self) -> bool {
        let from_prefix = (Bound::Included(EVENT_CHANNEL_PREFIX), Bound::Unbounded);
        let next = self.of(Topic::Channel).range::<[u8], _>(from_prefix).next();
        next.is_some_and(|(channel, _)| channel.starts_with(EVENT_CHANNEL_PREFIX))
            || !self.of(Topic::Pattern).is_empty()
    }
}

#[derive(Default)]
pub struct Hub {
    subscriptions: RwLock<Subscriptions>,
    pub events: EventFilter,
    pub tracker: Tracker,
    /// 0 for none.
    buffer_limit_bytes: AtomicUsize,
    pub(super) courier: OnceLock<Arc<dyn Courier>>,
}

impl Hub {
    /// Until this is called, messages stay on this node.
    pub fn connect(&self, courier: Arc<dyn Courier>) {
        self.courier.get_or_init(|| courier);
    }

    pub(super) fn has_peers(&self) -> bool {
        self.courier.get().is_some_and(|courier| courier.has_peers())
    }

    /// What a publisher should wait for first, if anything.
    pub(crate) fn congestion(&self) -> Option<Wait> {
        self.courier.get()?.congestion()
    }

    /// Call after routes have taken a slot from this node's shard.
    pub fn note_lost_slots(&self) {
        let subscriptions = self.subscriptions();
        let subscribers: BTreeMap<_, _> =
            subscriptions.of(Topic::ShardChannel).values().flatten().collect();
        subscribers.values().for_each(|client| client.inbox.post(Push::SlotsLost));
        drop(subscriptions);
        self.tracker.flush(None);
    }

    /// A subscriber with more unsent bytes than this is disconnected.
    pub fn set_buffer_limit(&self, bytes: usize) {
        self.buffer_limit_bytes.store(bytes, Relaxed);
    }

    pub(crate) fn buffer_limit(&self) -> usize {
        NonZero::new(self.buffer_limit_bytes.load(Relaxed)).map_or(usize::MAX, NonZero::get)
    }

    pub(crate) fn subscriptions(&self) -> RwLockReadGuard<'_, Subscriptions> {
        self.subscriptions.read()
    }

    /// Once this returns, the client hears every message on `name`.
    pub(super) fn join(&self, topic: Topic, name: &Name, client: &Arc<Client>) {
        let mut all = self.subscriptions.write();
        all.0[topic as usize].entry(name.clone()).or_default().insert(client.id, client.clone());
        self.events.set_heard(all.may_hear_events());
    }

    /// Once this returns, the subscription adds nothing more to the client's inbox.
    pub(super) fn leave(&self, topic: Topic, name: &[u8], client: &Client) {
        let mut all = self.subscriptions.write();
        let names = &mut all.0[topic as usize];
        if let Some(audience) = names.get_mut(name) {
            audience.remove(&client.id);
            if audience.is_empty() {
                names.remove(name);
            }
        }
        self.events.set_heard(all.may_hear_events());
    }

    /// Hands `letters` to the subscribers here and to the courier, and empties it.
    pub(crate) fn dispatch(&self, letters: &mut Letters, condition: Option<Condition>) {
        let mut source = Source::of(letters);
        self.deliver(letters, &mut source, &condition);
        if let Some(courier) = self.courier.get().filter(|courier| courier.has_peers()) {
            let runs = letters.list.chunk_by(|one, next| one.reach == next.reach);
            for run in runs.filter(|run| run[0].reach != Reach::Node) {
                courier.carry(source.take(span(run)), run[0].reach, condition.clone());
            }
        }
        letters.clear();
    }

    /// Publishes the node's own message to its own subscribers.
    pub(crate) fn announce(&self, channel: &[u8], message: &[u8]) {
        let mut letters = Letters::default();
        letters.add(Reach::Node, channel, message);
        self.dispatch_here(&mut letters);
    }

    /// As [`Self::dispatch`], for what another node has committed.
    pub(super) fn dispatch_here(&self, letters: &mut Letters) {
        self.deliver(letters, &mut Source::of(letters), &None);
        letters.clear();
    }

    /// Each subscriber gets a run of messages on one channel in one step.
    fn deliver(&self, letters: &Letters, source: &mut Source, condition: &Option<Condition>) {
        let (subscriptions, limit) = (self.subscriptions(), self.buffer_limit());
        let same_channel = |one: &Letter, next: &Letter| {
            one.reach == next.reach && letters.channel(one) == letters.channel(next)
        };
        let mut audiences = Vec::new();
        for run in letters.list.chunk_by(same_channel) {
            let reach = run[0].reach;
            for (pattern, audience) in subscriptions.audiences(reach, letters.channel(&run[0])) {
                audiences.push((pattern.map(|pattern| PatternHead::new(pattern)), audience));
            }
            let part_len = match audiences.len() {
                0 => continue,
                1 => run.len(),
                // A client in two of them must get both copies of a message before the next.
                _ => 1,
            };
            for part in run.chunks(part_len) {
                let span = span(part);
                let later_starts =
                    part[1..].iter().map(|letter| letter.encoded.start - span.start).collect();
                let (bytes, condition) = (source.take(span), condition.clone());
                let parcel = Arc::new(Parcel { bytes, later_starts, reach, condition });
                for (pattern, audience) in &audiences {
                    for client in audience.values() {
                        let push = Push::Messages(parcel.clone(), pattern.clone());
                        client.inbox.post_within(push, parcel.bytes.len(), limit);
                    }
                }
            }
            audiences.clear();
        }
    }
}

/// Makes shared copies of parts of the letters, each no larger than it must be, because a slow
/// subscriber keeps its part alive.
struct Source<'a> {
    bytes: &'a [u8],
    last: (Range<usize>, Bytes),
}

impl<'a> Source<'a> {
    fn of(letters: &'a Letters) -> Self {
        Self { bytes: &letters.bytes, last: Default::default() }
    }

    fn take(&mut self, span: Range<usize>) -> Bytes {
        if self.last.0 != span {
            self.last = (span.clone(), Bytes::copy_from_slice(&self.bytes[span]));
        }
        self.last.1.clone()
    }
}
