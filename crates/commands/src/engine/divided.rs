//! A transaction or script in a slot that is routed key by key.

use foldhash::HashSet;
use mortise_resp::Args;
use mortise_slot_map::Routes;

use super::atomic::{Atomic, NOT_LOCAL};
use super::locks::Retry;
use crate::Error;
use crate::cluster::open::{Detour, Division, Pause};
use crate::command::Command;
use crate::error::Outcome;
use crate::observers::sees_every_write;

/// The divided slots that a request holds.
#[derive(Default)]
pub(super) struct Divided {
    slots: Vec<Division>,
    /// Keys that were found to belong here. They still do if the request deletes them.
    claimed: HashSet<Vec<u8>>,
    /// Why the request was abandoned.
    pub pause: Option<Pause>,
}

impl Atomic<'_> {
    /// Whether a request on a serving master goes on, though `slot` is not wholly here. `None` if
    /// the slot is not divided either.
    #[cold]
    pub(super) fn enter_divided(&mut self, slot: u16, routes: &Routes) -> Option<Outcome> {
        let is_asking = self.session.is_asking();
        let Some(division) = Division::of(self.server, slot, routes, is_asking) else {
            let pause =
                Pause::for_news(slot, routes, self.session).filter(|_| self.script.is_none())?;
            return Some(Err(self.follow(Detour::Pause(pause))));
        };
        if self.locks.holds(slot) {
            self.divided.get_or_insert_default().slots.push(division);
        }
        Some(Ok(()))
    }

    #[inline]
    pub(crate) fn is_divided(&self) -> bool {
        self.divided.is_some()
    }

    /// Checks, before anything runs, that the keys which the request has declared are all here.
    #[cold]
    pub(crate) fn claim(&mut self, keys: &[&[u8]]) -> Outcome {
        self.try_claim(keys).map_err(|detour| self.follow(detour))
    }

    /// Checks the keys of one of its commands, which a script need not have declared.
    #[cold]
    pub(super) fn claim_for(&mut self, slot: u16, command: &Command, args: Args) -> Outcome {
        let mut slots = self.divided.iter().flat_map(|divided| &divided.slots);
        let Some(division) = slots.find(|division| division.slot == slot) else { return Ok(()) };
        let keys: Vec<_> = command.keys_of(args).collect();
        match division.check_reach(command, args).and_then(|()| self.try_claim(&keys)) {
            Ok(()) => Ok(()),
            // Its other keys are here, so there is nowhere to send it.
            Err(Detour::Redirect(_)) => Err(self.follow(Detour::Pause(Pause::for_split()))),
            Err(pause) => Err(self.follow(pause)),
        }
    }

    fn try_claim(&mut self, keys: &[&[u8]]) -> Result<(), Detour> {
        let Some(Divided { slots, claimed, .. }) = self.divided.as_deref_mut() else {
            return Ok(());
        };
        for division in slots {
            let is_new = |key: &&[u8]| {
                self.server.keyspace.slot_of(key) == division.slot && !claimed.contains(*key)
            };
            let keys: Vec<_> = keys.iter().copied().filter(is_new).collect();
            division.place(self.server, self.session, self.locks.held(division.slot), &keys)?;
            claimed.extend(keys.into_iter().map(Vec::from));
        }
        Ok(())
    }

    fn follow(&mut self, detour: Detour) -> Error {
        match detour {
            Detour::Redirect(error) => error,
            Detour::Pause(pause) if self.locks.may_retry => {
                self.divided.get_or_insert_default().pause = Some(pause);
                self.locks.give_up(Retry::AfterPause)
            }
            Detour::Pause(_) if self.script.is_some() => NOT_LOCAL,
            Detour::Pause(pause) => pause.error,
        }
    }

    /// Locks `slot`, and returns whether a change to `key` would have been seen on this node.
    pub(crate) fn can_watch(&mut self, slot: u16, key: &[u8]) -> Result<bool, Error> {
        self.locks.slot(slot)?;
        let (server, routes) = (self.server, self.server.routes.load());
        if !routes.is_divided(slot) {
            return Ok(
                self.is_cleared(slot) || sees_every_write(slot, &routes, &server.duty.load())
            );
        }
        let division = Division::of(server, slot, &routes, true);
        Ok(division.is_some_and(|division| division.keeps(server, self.locks.held(slot), key)))
    }
}
