//! The whole keyspace, and how an entry changes it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::index::Index;
use crate::lock::{Editor, Waiter};
use crate::origin::Origin;
use crate::table::Table;
use crate::{
    Action, Batch, Bytes, Caller, Denial, Entry, Mail, Op, Outcome, Query, Renewal, Report, Stamp,
    limits,
};

/// About what a claim takes in memory, besides its words.
const CLAIM_OVERHEAD_BYTES: usize = 320;

/// Why an entry changed no lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rejected {
    /// Another reign had begun.
    StaleStamp,
    /// The origin has begun another life, or has left the cluster.
    Superseded,
}

/// The replicated state apart from the locks themselves.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ledger {
    pub now_us: u64,
    reign: u64,
    /// Until then, the leases of an earlier Raft group may still run.
    closed_until_us: u64,
    last_token: u64,
    has_granted: bool,
    last_life: u64,
    origins: BTreeMap<u64, Origin>,
}

impl Ledger {
    pub fn after(&self, milliseconds: u32) -> u64 {
        self.now_us.saturating_add(u64::from(milliseconds) * 1000)
    }

    pub fn next_token(&mut self) -> u64 {
        self.has_granted = true;
        self.last_token += 1;
        self.last_token
    }

    pub fn notify(&mut self, origin: u64, ticket: u64, outcome: Outcome) {
        if let Some(origin) = self.origins.get_mut(&origin) {
            origin.notify(ticket, outcome);
        }
    }

    fn raise_tokens(&mut self, floor: u64) {
        self.last_token = self.last_token.max(floor.min(limits::TOKEN_FLOOR));
    }

    fn close_for_longest_lease(&mut self) {
        (self.closed_until_us, self.has_granted) = (self.after(limits::LEASE_MS), true);
    }
}

/// The keyspace as a snapshot holds it. Copying one takes no time in proportion to its locks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    ledger: Ledger,
    table: Table,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Locks {
    image: Image,
    index: Index,
}

impl From<Image> for Locks {
    fn from(image: Image) -> Self {
        Self { index: Index::of(&image.table), image }
    }
}

impl Locks {
    /// For a group that replaces one whose locks are lost: grants nothing until those have lapsed,
    /// and then only tokens above `token_floor`.
    pub fn succeed_lost_group(&mut self, token_floor: u64) {
        let ledger = &mut self.image.ledger;
        ledger.raise_tokens(token_floor);
        ledger.close_for_longest_lease();
    }

    /// Returns the life that [`Action::Open`] began, or else the reign. `members` gives the origins
    /// that are in the cluster.
    pub fn apply(
        &mut self,
        entry: &Entry,
        members: impl FnOnce() -> BTreeSet<u64>,
    ) -> Result<u64, Rejected> {
        let ledger = &mut self.image.ledger;
        match entry {
            &Entry::TakeClock { token_floor } => {
                if !ledger.has_granted {
                    ledger.raise_tokens(token_floor);
                }
                ledger.reign += 1;
            }
            Entry::Timed(stamp, _) if stamp.reign != ledger.reign => {
                return Err(Rejected::StaleStamp);
            }
            Entry::Timed(stamp, action) => {
                ledger.now_us = ledger.now_us.max(stamp.now_us);
                match action {
                    &Action::Open { origin } => return self.open(origin, &members()),
                    Action::Run(batch) => self.run(batch)?,
                    Action::Lapse { renewals, silent } => {
                        silent.iter().for_each(|&origin| self.drop_waiters_of(origin));
                        renewals.iter().for_each(|renewal| self.expire(renewal));
                    }
                }
            }
        }
        Ok(self.image.ledger.reign)
    }

    fn open(&mut self, origin: u64, members: &BTreeSet<u64>) -> Result<u64, Rejected> {
        if !members.contains(&origin) {
            return Err(Rejected::Superseded);
        }
        let known = self.image.ledger.origins.keys().copied();
        let ended: Vec<_> = known.filter(|old| *old == origin || !members.contains(old)).collect();
        for old in ended {
            self.drop_waiters_of(old);
            self.image.ledger.origins.remove(&old);
        }
        let ledger = &mut self.image.ledger;
        ledger.last_life += 1;
        ledger.origins.insert(origin, Origin::new(ledger.last_life));
        Ok(ledger.last_life)
    }

    fn run(&mut self, Batch { caller, ops }: &Batch) -> Result<(), Rejected> {
        self.origin_mut(caller)?.confirm(caller.heard);
        for (ticket, op) in ops {
            let origin = self.origin_mut(caller)?;
            if *ticket >= origin.next_ticket {
                origin.next_ticket = ticket.saturating_add(1);
                if let Some(outcome) = self.run_op(caller.origin, *ticket, op) {
                    self.image.ledger.notify(caller.origin, *ticket, outcome);
                }
            }
        }
        Ok(())
    }

    fn run_op(&mut self, origin: u64, ticket: u64, op: &Op) -> Option<Outcome> {
        let ledger = &self.image.ledger;
        let found = match op {
            Op::Acquire { .. } if self.is_closed() => {
                let left_ms = (ledger.closed_until_us - ledger.now_us).div_ceil(1000);
                Some(Outcome::Denied(Denial::Recovering(left_ms)))
            }
            Op::Acquire { name, claim, wait_ms } => {
                let (claim, gives_up_us) = (claim.clone(), ledger.after(*wait_ms));
                let waiter = Waiter { origin, ticket, claim, gives_up_us };
                let outcome = self.edit(name, |lock| lock.acquire(waiter));
                if outcome == Some(None) {
                    let origin = self.image.ledger.origins.get_mut(&origin)?;
                    origin.waiting.insert(ticket, name.clone());
                }
                return outcome.unwrap_or(Some(Outcome::Denied(Denial::Full)));
            }
            Op::Extend { name, owner, token, ttl_ms } => {
                self.edit(name, |lock| lock.extend(owner, *token, *ttl_ms))
            }
            Op::Release { name, owner, token, hold } => {
                self.edit(name, |lock| lock.release(owner, *token, hold))
            }
            Op::Break { name, token } => {
                self.edit(name, |lock| lock.end(|grant| grant.token == *token))
            }
            &Op::Advance { token, waits } => {
                let ledger = &mut self.image.ledger;
                ledger.last_token = ledger.last_token.max(token.min(limits::ADVANCED_TOKEN));
                ledger.has_granted = true;
                if waits {
                    ledger.close_for_longest_lease();
                }
                Some(Outcome::Done)
            }
            &Op::Withdraw { ticket } => {
                let name = ledger.origins.get(&origin)?.waiting.get(&ticket)?.clone();
                let is_meant = |waiter: &Waiter| (waiter.origin, waiter.ticket) == (origin, ticket);
                self.edit(&name, |lock| lock.withdraw(is_meant));
                return None;
            }
        };
        Some(found.unwrap_or(Outcome::Gone))
    }

    fn expire(&mut self, &Renewal { ref name, token, ends_us }: &Renewal) {
        if ends_us <= self.image.ledger.now_us {
            self.edit(name, |lock| lock.end(|it| (it.token, it.ends_us) == (token, ends_us)));
        }
    }

    fn drop_waiters_of(&mut self, origin: u64) {
        let Some(known) = self.image.ledger.origins.get(&origin) else { return };
        for name in known.waiting.values().cloned().collect::<BTreeSet<_>>() {
            self.edit(&name, |lock| lock.withdraw(|waiter| waiter.origin == origin));
        }
    }

    fn edit<T>(&mut self, name: &Bytes, edit: impl FnOnce(&mut Editor) -> T) -> Option<T> {
        let Self { image: Image { ledger, table }, index } = self;
        table.edit(name, |lock| edit(&mut Editor { name, lock, ledger, index }))
    }

    fn origin_mut(&mut self, caller: &Caller) -> Result<&mut Origin, Rejected> {
        let origin = self.image.ledger.origins.get_mut(&caller.origin);
        origin.filter(|origin| origin.life == caller.life).ok_or(Rejected::Superseded)
    }
}

/// Reading.
impl Locks {
    pub fn image(&self) -> &Image {
        &self.image
    }

    /// The present reign, and the latest time that was stamped.
    pub fn stamp(&self) -> Stamp {
        Stamp { reign: self.image.ledger.reign, now_us: self.image.ledger.now_us }
    }

    /// The notices that `caller` has not heard. `None` if its life is not the one known here.
    pub fn mail(&self, caller: &Caller) -> Option<Mail> {
        let origin = self.image.ledger.origins.get(&caller.origin)?;
        (origin.life == caller.life).then(|| origin.mail(caller.heard))
    }

    pub fn report(&self, query: &Query, now_us: u64) -> Report {
        Report::of(&self.image.table, self.image.ledger.last_token, query, now_us)
    }

    /// Every grant's lease, the soonest to end first.
    pub fn leases(&self) -> impl Iterator<Item = Renewal> {
        let ends = self.index.ends.iter();
        ends.map(|(&(ends_us, token), name)| Renewal { name: name.clone(), token, ends_us })
    }

    pub fn origins_with_waiters(&self) -> impl Iterator<Item = u64> {
        let origins = self.image.ledger.origins.iter();
        origins.filter(|(_, origin)| !origin.waiting.is_empty()).map(|(&number, _)| number)
    }

    /// Whether any lease may be running, here or from before a recovery.
    pub fn is_in_use(&self) -> bool {
        !self.index.ends.is_empty() || self.is_closed()
    }

    /// No token so far is higher. `None` if the cluster cannot have granted any.
    pub fn last_token(&self) -> Option<u64> {
        self.image.ledger.has_granted.then_some(self.image.ledger.last_token)
    }

    /// About how much memory it takes.
    pub fn weight(&self) -> usize {
        self.index.claims * CLAIM_OVERHEAD_BYTES + self.index.claim_bytes
    }

    fn is_closed(&self) -> bool {
        self.image.ledger.now_us < self.image.ledger.closed_until_us
    }
}
