//! `WATCH`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use mortise_resp::{Args, Replies};

use crate::call::NodeCall;
use crate::engine::{Atomic, Needs};
use crate::error::Outcome;
use crate::observers::Observers;
use crate::{Error, Gate};

/// About what it takes to list a key among its slot's observed ones.
const OBSERVER_BYTES: usize = 300;

/// Dropping it stops the watching.
pub struct Watch {
    observers: Arc<Observers>,
    client_id: u64,
    has_changed: Arc<AtomicBool>,
    /// In another term the keys may have been replaced unobserved.
    gate: Arc<Gate>,
    keys: Vec<(u16, Box<[u8]>)>,
    pub memory_bytes: usize,
}

impl Watch {
    pub(super) fn is_within(&self, slot: Option<u16>) -> bool {
        self.keys.iter().all(|&(own, _)| Some(own) == slot)
    }

    fn is_current(&self, atomic: &mut Atomic) -> Result<bool, Error> {
        for (slot, key) in &self.keys {
            // A key that a move is bringing back must not expire here: a renewal may be on its way.
            if !atomic.can_watch(*slot, key)? {
                return Ok(false);
            }
            atomic.with_key(key, |_| ())?;
        }
        let is_same_term = Arc::ptr_eq(&self.gate, &atomic.server.duty.load().gate);
        Ok(is_same_term && !self.has_changed.load(SeqCst))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.keys.iter().for_each(|(slot, key)| self.observers.unwatch(*slot, key, self.client_id));
    }
}

pub fn watch(atomic: &mut Atomic, args: Args, out: &mut Replies) -> Outcome {
    if atomic.session.transaction.is_some() {
        return Err(Error::fixed("ERR WATCH inside MULTI is not allowed"));
    }
    let slot = atomic.server.shared_slot(args.from(1))?;
    atomic.enter(Needs { slot, ..Needs::default() })?;
    if atomic.is_divided() {
        atomic.claim(&args.from(1).collect::<Vec<_>>())?;
    }
    let mut watch = atomic.session.watch.take().unwrap_or_else(|| {
        Box::new(Watch {
            observers: atomic.server.observers.clone(),
            client_id: atomic.session.client.id,
            has_changed: Arc::default(),
            gate: atomic.server.duty.load().gate.clone(),
            keys: Vec::new(),
            memory_bytes: 0,
        })
    });
    let outcome = args.from(1).try_for_each(|key| {
        atomic.with_key(key, |guard| {
            if !watch.has_changed.load(SeqCst)
                && watch.observers.watch(guard, key, watch.client_id, &watch.has_changed)
            {
                watch.keys.push((guard.number(), key.into()));
                watch.memory_bytes += 2 * key.len() + OBSERVER_BYTES;
            }
        })
    });
    atomic.session.watch = Some(watch);
    outcome.map(|()| out.ok())
}

pub fn unwatch(call: &mut NodeCall, _: Args) -> Outcome {
    call.session.watch = None;
    call.out.ok();
    Ok(())
}

/// Locks the slots of the watched keys, and returns whether none of the keys has changed or expired.
pub fn is_current(atomic: &mut Atomic) -> Result<bool, Error> {
    let Some(watch) = atomic.session.watch.take() else { return Ok(true) };
    let is_current = watch.is_current(atomic);
    atomic.session.watch = Some(watch);
    is_current
}
