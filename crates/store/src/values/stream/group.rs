//! A consumer group, and the entries that its consumers have taken but not acknowledged.

use super::name::Name;
use super::tree::Tree;
use super::{Id, Position};

#[derive(Clone)]
pub struct Group {
    pub position: Position,
    /// Each is also in its owner's set, and in no other.
    pending: Tree<Id, Pending>,
    consumers: Tree<Name, Consumer>,
    name_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// The Unix time of the latest.
    pub at_ms: i64,
    pub count: i64,
}

impl Delivery {
    #[inline]
    pub fn idle_ms(self, now_ms: i64) -> i64 {
        now_ms.saturating_sub(self.at_ms).max(0)
    }
}

#[derive(Clone)]
pub struct Pending {
    owner: Name,
    pub delivery: Delivery,
}

impl Pending {
    pub fn owner(&self) -> &[u8] {
        &self.owner
    }
}

#[derive(Clone)]
pub struct Consumer {
    /// When it last asked for entries.
    pub seen_ms: i64,
    /// When it last got one, or [`Self::NEVER`].
    pub active_ms: i64,
    pending: Tree<Id, ()>,
}

impl Consumer {
    pub const NEVER: i64 = -1;

    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }

    pub fn pending_from(&self, start: Id) -> impl Iterator<Item = Id> + Clone {
        self.pending.skipping(|id| *id < start).map(|(id, ())| *id)
    }
}

impl Group {
    pub fn new(position: Position) -> Self {
        Self { position, pending: Tree::new(), consumers: Tree::new(), name_bytes: 0 }
    }

    #[inline]
    pub(super) fn memory_bytes(&self) -> usize {
        self.pending.len() * (Tree::<Id, Pending>::ITEM_BYTES + Tree::<Id, ()>::ITEM_BYTES)
            + self.consumers.len() * Tree::<Name, Consumer>::ITEM_BYTES
            + self.name_bytes
    }

    /// Returns whether there is a step after this one.
    #[inline]
    pub(super) fn prefetch(&self, step: u8) -> bool {
        if step == 0 {
            self.pending.prefetch_ends();
            self.consumers.prefetch_ends();
        } else if let Some((name, consumer)) = self.consumers.first() {
            name.prefetch();
            consumer.pending.prefetch_ends();
        }
        step == 0
    }

    pub fn consumer_count(&self) -> usize {
        self.consumers.len()
    }

    /// In order of name.
    pub fn consumers(&self) -> impl Iterator<Item = (&[u8], &Consumer)> + Clone {
        self.consumers.iter().map(|(name, consumer)| (&name[..], consumer))
    }

    #[inline]
    pub fn consumer(&self, name: &[u8]) -> Option<&Consumer> {
        self.consumers.get(name)
    }

    #[inline]
    pub fn consumer_mut(&mut self, name: &[u8]) -> Option<&mut Consumer> {
        self.consumers.get_mut(name).map(|(_, consumer)| consumer)
    }

    /// Notes that a consumer was seen, and returns whether it had to be created.
    #[inline]
    pub fn see_consumer(&mut self, name: &[u8], now_ms: i64) -> bool {
        if let Some(consumer) = self.consumer_mut(name) {
            consumer.seen_ms = now_ms;
            return false;
        }
        let consumer =
            Consumer { seen_ms: now_ms, active_ms: Consumer::NEVER, pending: Tree::new() };
        self.consumers.insert(Name::new(name), consumer);
        self.name_bytes += Name::memory_bytes(name);
        true
    }

    /// Its pending entries go with it.
    pub fn remove_consumer(&mut self, name: &[u8]) -> Option<Consumer> {
        let consumer = self.consumers.remove(name)?;
        self.name_bytes -= Name::memory_bytes(name);
        consumer.pending_from(Id::ZERO).for_each(|id| drop(self.pending.remove(&id)));
        Some(consumer)
    }

    pub fn pending_count(&self) -> usize {
        self.pending.len()
    }

    #[inline]
    pub fn pending(&self, id: Id) -> Option<&Pending> {
        self.pending.get(&id)
    }

    pub fn pending_from(&self, start: Id) -> impl Iterator<Item = (Id, &Pending)> + Clone {
        self.pending.skipping(|id| *id < start).map(|(id, pending)| (*id, pending))
    }

    /// The part of [`Self::pending_from`] that belongs to one of this group's consumers.
    pub fn pending_of<'a>(
        &'a self,
        consumer: &'a Consumer,
        start: Id,
    ) -> impl Iterator<Item = (Id, &'a Pending)> + Clone {
        let in_group =
            |id| (id, self.pending(id).expect("the group lists what its consumers hold"));
        consumer.pending_from(start).map(in_group)
    }

    /// The lowest and highest pending ids.
    pub fn pending_span(&self) -> Option<(Id, Id)> {
        Some((self.pending.first()?.0, self.pending.last()?.0))
    }

    /// Makes entries pending for a consumer that exists, whoever held them before.
    #[inline]
    pub fn assign(
        &mut self,
        consumer: &[u8],
        deliveries: impl IntoIterator<Item = (Id, Delivery)>,
    ) -> &mut Consumer {
        let mut taken = Vec::new();
        let (name, holder) = self.consumers.get_mut(consumer).expect("the consumer was seen first");
        for (id, delivery) in deliveries {
            holder.pending.insert(id, ());
            let earlier = self.pending.insert(id, Pending { owner: name.clone(), delivery });
            taken.extend(
                earlier.filter(|earlier| !earlier.owner.is(name)).map(|earlier| (id, earlier)),
            );
        }
        taken.iter().for_each(|(id, earlier)| self.release(*id, earlier));
        self.consumer_mut(consumer).expect("it is still there")
    }

    /// Returns whether the entry was pending.
    #[inline]
    pub fn acknowledge(&mut self, id: Id) -> bool {
        self.pending.remove(&id).inspect(|pending| self.release(id, pending)).is_some()
    }

    #[inline]
    fn release(&mut self, id: Id, pending: &Pending) {
        let owner = self.consumer_mut(&pending.owner).expect("a pending entry has an owner");
        owner.pending.remove(&id);
    }
}
