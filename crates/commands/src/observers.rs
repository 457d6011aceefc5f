//! Who wants to know when a key changes: clients that watch it, are blocked on it, or have the lease
//! to fill it.
//!
//! Observers join while they hold the key's slot, so no change slips by, and may leave at any time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};

use foldhash::HashMap;
use mortise_slot_map::{Routes, SLOT_COUNT};
use mortise_store::{Change, SlotGuard};
use parking_lot::Mutex;

use crate::block::{Answer, Waiter};
use crate::cache::{Lease, Leases};
use crate::{Duty, Role};

/// Whether no key of `slot` can change unknown to this node. A slot that is sealed for a move is
/// still its shard's by the map, yet the target may be serving it already.
pub(crate) fn sees_every_write(slot: u16, routes: &Routes, duty: &Duty) -> bool {
    match duty.role {
        Role::Replica { .. } => routes.is_in_my_shard(slot) && !routes.is_divided(slot),
        Role::Master | Role::Changing => routes.is_here(slot),
    }
}

#[derive(Default)]
struct KeyObservers {
    /// By client id, a flag to raise.
    watchers: BTreeMap<u64, Arc<AtomicBool>>,
    /// By ticket, and so in order of arrival.
    waiters: BTreeMap<u64, Arc<Waiter>>,
    /// How many of those wake when the key is removed.
    mourners: usize,
    /// It has changed, and its waiters have yet to be tried.
    is_ready: bool,
    lease: Option<Lease>,
}

impl KeyObservers {
    /// Returns whether the caller must go on to try the waiters.
    fn make_ready(&mut self) -> bool {
        !self.waiters.is_empty() && !std::mem::replace(&mut self.is_ready, true)
    }
}

type Observed = HashMap<Box<[u8]>, KeyObservers>;

pub struct Observers {
    slots: Box<[Mutex<Option<Box<Observed>>>]>,
    /// By client id.
    blocked: Mutex<HashMap<u64, Arc<Waiter>>>,
    last_ticket: AtomicU64,
    pub(crate) leases: Leases,
}

impl Default for Observers {
    fn default() -> Self {
        let slots = (0..SLOT_COUNT).map(|_| Mutex::new(None)).collect();
        let (blocked, last_ticket, leases) = Default::default();
        Self { slots, blocked, last_ticket, leases }
    }
}

impl Observers {
    fn join<R>(
        &self,
        slot: &mut SlotGuard,
        key: &[u8],
        add: impl FnOnce(&mut KeyObservers) -> R,
    ) -> R {
        slot.set_observed(true);
        let mut observed = self.slots[usize::from(slot.number())].lock();
        add(observed.get_or_insert_default().entry(key.into()).or_default())
    }

    fn leave(&self, slot: u16, key: &[u8], remove: impl FnOnce(&mut KeyObservers)) {
        let mut guard = self.slots[usize::from(slot)].lock();
        let Some(observed) = guard.as_mut() else { return };
        let Some(observers) = observed.get_mut(key) else { return };
        remove(observers);
        if observers.watchers.is_empty()
            && observers.waiters.is_empty()
            && observers.lease.is_none()
        {
            observed.remove(key);
            guard.take_if(|observed| observed.is_empty());
        }
    }

    fn with_key<R>(
        &self,
        slot: u16,
        key: &[u8],
        act: impl FnOnce(&mut KeyObservers) -> R,
    ) -> Option<R> {
        self.slots[usize::from(slot)].lock().as_mut()?.get_mut(key).map(act)
    }

    /// Returns whether the client was not watching the key already.
    pub(crate) fn watch(
        &self,
        slot: &mut SlotGuard,
        key: &[u8],
        id: u64,
        flag: &Arc<AtomicBool>,
    ) -> bool {
        self.join(slot, key, |observers| observers.watchers.insert(id, flag.clone()).is_none())
    }

    pub(crate) fn unwatch(&self, slot: u16, key: &[u8], id: u64) {
        self.leave(slot, key, |observers| _ = observers.watchers.remove(&id));
    }

    pub(crate) fn next_ticket(&self) -> u64 {
        self.last_ticket.fetch_add(1, Relaxed) + 1
    }

    pub(crate) fn enqueue(&self, slot: &mut SlotGuard, waiter: &Arc<Waiter>) {
        for key in waiter.keys() {
            self.join(slot, key, |observers| {
                let is_new = observers.waiters.insert(waiter.ticket, waiter.clone()).is_none();
                observers.mourners += usize::from(is_new && waiter.wakes_on_removal);
            });
        }
        self.blocked.lock().insert(waiter.client.id, waiter.clone());
    }

    pub(crate) fn dequeue(&self, waiter: &Waiter) {
        for key in waiter.keys() {
            self.leave(waiter.slot, key, |observers| {
                let was_here = observers.waiters.remove(&waiter.ticket).is_some();
                observers.mourners -= usize::from(was_here && waiter.wakes_on_removal);
            });
        }
        self.blocked.lock().remove(&waiter.client.id);
    }

    pub(crate) fn waiter_of(&self, client_id: u64) -> Option<Arc<Waiter>> {
        self.blocked.lock().get(&client_id).cloned()
    }

    pub(crate) fn waiters_where(&self, picks: impl Fn(&Waiter) -> bool) -> Vec<Arc<Waiter>> {
        self.blocked.lock().values().filter(|waiter| picks(waiter)).cloned().collect()
    }

    /// Tells the observers of `key`. Returns whether the caller must go on to try its waiters.
    pub(crate) fn note_change(&self, slot: u16, key: &[u8], change: Change) -> bool {
        let mut is_ready = false;
        self.leave(slot, key, |observers| {
            if change.is_write() {
                // A watcher that has been told need not be told again.
                let watchers = std::mem::take(&mut observers.watchers);
                watchers.values().for_each(|flag| flag.store(true, SeqCst));
            }
            let is_news = matches!(
                change,
                Change::Added | Change::Modified | Change::Removed | Change::AlreadyGone
            );
            let lease =
                observers.lease.take_if(|_| is_news).inspect(|lease| self.leases.forget(lease));
            is_ready = (change.is_write() || lease.is_some()) && observers.make_ready();
        });
        is_ready
    }

    /// For a slot that is coming back: those who observe it from its last stay have missed changes.
    pub(crate) fn dismiss(&self, slot: u16) {
        for key in self.keys_in(slot) {
            self.note_change(slot, &key, Change::Modified);
            while let Some(waiter) = self.next_waiter(slot, &key, 0, false) {
                waiter.release(self, Answer::Again);
            }
        }
    }

    pub(crate) fn grant_lease(&self, slot: &mut SlotGuard, key: &[u8], lease: Lease) {
        let void = self.join(slot, key, |observers| observers.lease.replace(lease));
        void.inspect(|lease| self.leases.forget(lease));
    }

    pub(crate) fn with_lease<R>(
        &self,
        slot: u16,
        key: &[u8],
        read: impl FnOnce(&Lease) -> R,
    ) -> Option<R> {
        self.with_key(slot, key, |observers| observers.lease.as_ref().map(read))?
    }

    /// The first waiter on `key` with a ticket above `after`. If the key is gone, there is none
    /// unless some waiter wakes on that.
    pub(crate) fn next_waiter(
        &self,
        slot: u16,
        key: &[u8],
        after: u64,
        is_gone: bool,
    ) -> Option<Arc<Waiter>> {
        self.with_key(slot, key, |observers| {
            observers.is_ready &= after > 0;
            let (_, waiter) = observers.waiters.range(after + 1..).next()?;
            (!is_gone || observers.mourners > 0).then(|| waiter.clone())
        })?
    }

    /// How many keys have waiters, and how many of those have one that wakes when the key is removed.
    pub(crate) fn count_blocking_keys(&self) -> (usize, usize) {
        let (waiters, mut keys) = (self.waiters_where(|_| true), HashMap::<_, bool>::default());
        for waiter in &waiters {
            waiter.keys().for_each(|key| *keys.entry(key).or_default() |= waiter.wakes_on_removal);
        }
        (keys.len(), keys.values().filter(|&&wakes_on_removal| wakes_on_removal).count())
    }

    pub(crate) fn is_observing(&self, slot: u16) -> bool {
        self.slots[usize::from(slot)].lock().is_some()
    }

    pub(crate) fn keys_in(&self, slot: u16) -> Vec<Box<[u8]>> {
        let observed = self.slots[usize::from(slot)].lock();
        observed.iter().flat_map(|observed| observed.keys().cloned()).collect()
    }
}
