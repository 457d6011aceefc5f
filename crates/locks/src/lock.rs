//! The rules of one lock.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::index::Index;
use crate::machine::Ledger;
use crate::{Bytes, Claim, Denial, Mode, Outcome, limits};

/// Between requests, the first waiter cannot be admitted. So a lock with waiters has holders.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lock {
    pub mode: Mode,
    /// One for each owner, oldest first.
    pub grants: Vec<Grant>,
    pub queue: VecDeque<Waiter>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub owner: Bytes,
    pub token: u64,
    pub ends_us: u64,
    pub holds: Vec<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Waiter {
    pub origin: u64,
    pub ticket: u64,
    pub claim: Claim,
    pub gives_up_us: u64,
}

impl Grant {
    pub fn bytes(&self, name: &[u8], hold: &[u8]) -> usize {
        name.len() + self.owner.len() + hold.len()
    }
}

impl Lock {
    fn admits(&self, mode: Mode) -> bool {
        let seats = match mode {
            Mode::Exclusive => 1,
            Mode::Shared => limits::HOLDERS_PER_LOCK,
            Mode::Permits(permits) => permits.min(limits::HOLDERS_PER_LOCK),
        };
        self.grants.is_empty() || self.mode == mode && self.grants.len() < seats as usize
    }

    fn grant_of(&self, owner: &[u8]) -> Option<usize> {
        self.grants.iter().position(|grant| *grant.owner == *owner)
    }
}

/// A lock that is being changed, with the books that must follow it.
pub(crate) struct Editor<'a> {
    pub name: &'a Bytes,
    pub lock: &'a mut Lock,
    pub ledger: &'a mut Ledger,
    pub index: &'a mut Index,
}

impl Editor<'_> {
    /// `None` if `waiter` has joined the queue.
    pub fn acquire(&mut self, waiter: Waiter) -> Option<Outcome> {
        let claim = &waiter.claim;
        if let Some(at) = self.lock.grant_of(&claim.owner) {
            return Some(self.reenter(at, claim));
        }
        let is_next = self.lock.queue.is_empty() && self.lock.admits(claim.mode);
        if !is_next && waiter.gives_up_us <= self.ledger.now_us {
            return Some(Outcome::NotGranted);
        }
        if !self.index.has_room_for(claim.bytes(self.name)) {
            return Some(Outcome::Denied(Denial::Full));
        }
        if is_next {
            return Some(self.grant(claim));
        }
        let queue = &mut self.lock.queue;
        if queue.len() >= limits::WAITERS_PER_LOCK || self.index.waiters >= limits::WAITERS {
            return Some(Outcome::Denied(Denial::TooManyWaiters));
        }
        self.index.waiters += 1;
        self.index.add_claim(claim.bytes(self.name));
        // A request that is sent again keeps its place when the first copy is withdrawn.
        let twin = queue.iter().position(|other| other.claim == *claim);
        queue.insert(twin.map_or(queue.len(), |at| at + 1), waiter);
        None
    }

    pub fn extend(&mut self, owner: &[u8], token: u64, ttl_ms: u32) -> Outcome {
        let Some(at) = self.find(owner, token) else { return Outcome::Gone };
        self.renew(at, ttl_ms);
        Outcome::Done
    }

    pub fn release(&mut self, owner: &[u8], token: u64, hold: &Bytes) -> Outcome {
        let Some(at) = self.find(owner, token) else { return Outcome::Gone };
        let grant = &mut self.lock.grants[at];
        let Some(held) = grant.holds.iter().position(|own| own == hold) else {
            return Outcome::Gone;
        };
        grant.holds.remove(held);
        self.index.remove_claim(grant.bytes(self.name, hold));
        if grant.holds.is_empty() {
            self.end(|grant| grant.token == token);
        }
        Outcome::Done
    }

    /// Ends the grant that `is_meant`, and hands the lock on.
    pub fn end(&mut self, is_meant: impl Fn(&Grant) -> bool) -> Outcome {
        let Some(at) = self.lock.grants.iter().position(is_meant) else { return Outcome::Gone };
        let grant = self.lock.grants.remove(at);
        self.index.ends.remove(&(grant.ends_us, grant.token));
        grant.holds.iter().for_each(|hold| self.index.remove_claim(grant.bytes(self.name, hold)));
        self.admit_waiters();
        Outcome::Done
    }

    /// Turns away the waiters that `are_meant`, which may let in those behind them.
    pub fn withdraw(&mut self, are_meant: impl Fn(&Waiter) -> bool) {
        for waiter in self.dequeue(are_meant) {
            self.ledger.notify(waiter.origin, waiter.ticket, Outcome::NotGranted);
        }
        self.admit_waiters();
    }

    fn admit_waiters(&mut self) {
        let now_us = self.ledger.now_us;
        while let Some(first) = self.lock.queue.front() {
            let Waiter { origin, ticket, gives_up_us, .. } = *first;
            let Claim { owner, mode, .. } = first.claim.clone();
            let leaving = if gives_up_us <= now_us {
                self.dequeue(|waiter| (waiter.origin, waiter.ticket) == (origin, ticket))
            } else if self.lock.admits(mode) {
                // The owner's other requests would otherwise wait for its own grant.
                self.dequeue(|waiter| waiter.claim.mode == mode && waiter.claim.owner == owner)
            } else {
                return;
            };
            for Waiter { origin, ticket, claim, gives_up_us } in leaving {
                let outcome = match self.lock.grant_of(&claim.owner) {
                    _ if gives_up_us <= now_us => Outcome::NotGranted,
                    Some(at) => self.reenter(at, &claim),
                    None => self.grant(&claim),
                };
                self.ledger.notify(origin, ticket, outcome);
            }
        }
    }

    fn dequeue(&mut self, are_meant: impl Fn(&Waiter) -> bool) -> Vec<Waiter> {
        let (mut leaving, mut from) = (Vec::new(), 0);
        while let Some(skipped) = self.lock.queue.range(from..).position(&are_meant) {
            from += skipped;
            leaving.extend(self.lock.queue.remove(from));
        }
        self.index.waiters -= leaving.len();
        leaving.iter().for_each(|waiter| self.index.remove_claim(waiter.claim.bytes(self.name)));
        leaving
    }

    fn grant(&mut self, claim: &Claim) -> Outcome {
        let (token, ends_us) = (self.ledger.next_token(), self.lease_end(claim.ttl_ms));
        let (owner, holds) = (claim.owner.clone(), vec![claim.hold.clone()]);
        self.lock.mode = claim.mode;
        // Most locks only ever have one holder.
        self.lock.grants.reserve_exact(self.lock.grants.is_empty().into());
        self.lock.grants.push(Grant { owner, token, ends_us, holds });
        self.index.ends.insert((ends_us, token), self.name.clone());
        self.index.add_claim(claim.bytes(self.name));
        Outcome::Granted(token)
    }

    fn reenter(&mut self, at: usize, claim: &Claim) -> Outcome {
        if claim.mode != self.lock.mode {
            return Outcome::Denied(Denial::OtherMode);
        }
        let holds = &mut self.lock.grants[at].holds;
        if !holds.contains(&claim.hold) {
            if holds.len() >= limits::HOLDS_PER_GRANT {
                return Outcome::Denied(Denial::TooManyHolds);
            }
            if !self.index.has_room_for(claim.bytes(self.name)) {
                return Outcome::Denied(Denial::Full);
            }
            holds.push(claim.hold.clone());
            self.index.add_claim(claim.bytes(self.name));
        }
        self.renew(at, claim.ttl_ms);
        Outcome::Granted(self.lock.grants[at].token)
    }

    fn renew(&mut self, at: usize, ttl_ms: u32) {
        let ends_us = self.lease_end(ttl_ms);
        let grant = &mut self.lock.grants[at];
        if ends_us > grant.ends_us {
            self.index.ends.remove(&(grant.ends_us, grant.token));
            self.index.ends.insert((ends_us, grant.token), self.name.clone());
            grant.ends_us = ends_us;
        }
    }

    fn lease_end(&self, ttl_ms: u32) -> u64 {
        self.ledger.after(ttl_ms.min(limits::LEASE_MS))
    }

    fn find(&self, owner: &[u8], token: u64) -> Option<usize> {
        self.lock.grant_of(owner).filter(|&at| self.lock.grants[at].token == token)
    }
}
