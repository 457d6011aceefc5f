//! Logging another master's effects as this one's own, while a replay applies them.

use std::sync::Arc;

use mortise_store::SlotGuard;

use crate::error::Outcome;
use crate::{Admission, Error, Gate, Server};

pub struct Adoption<'a> {
    server: &'a Server,
    gate: &'a Arc<Gate>,
    /// Applied, and not yet logged.
    effects: Vec<u8>,
    is_logged: bool,
}

impl<'a> Adoption<'a> {
    pub fn new(server: &'a Server, gate: &'a Arc<Gate>) -> Self {
        Self { server, gate, effects: Vec::new(), is_logged: true }
    }

    /// Ask before changing any of the locked `slots`.
    pub fn admit(&mut self, slots: &[SlotGuard]) -> Outcome {
        let (duty, routes) = (self.server.duty.load(), self.server.routes.load());
        if !Arc::ptr_eq(&duty.gate, self.gate) {
            return Err(Error::fixed("the target is no longer a master"));
        }
        if !slots.iter().all(|slot| routes.incoming().contains(slot.number())) {
            return Err(Error::fixed("the slot is not being imported"));
        }
        match self.server.admit_as(&duty, 0) {
            Admission::Refused(error) => return Err(error),
            admission => self.is_logged = admission != Admission::Unlogged,
        }
        Ok(())
    }

    pub fn note(&mut self, effect: &[u8]) {
        self.effects.extend_from_slice(effect);
    }

    /// Call before unlocking the `slots` that the noted effects have changed.
    pub fn publish(&mut self, slots: &mut [SlotGuard]) {
        if !self.effects.is_empty() && self.is_logged {
            let offset = self.server.journal.append(&self.effects);
            slots.iter_mut().for_each(|slot| slot.set_last_write(offset));
        }
        self.effects.clear();
    }
}
