//! The slots that one request holds, when it cannot name them all in advance.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use mortise_slot_map::SLOT_COUNT;
use mortise_store::{SlotGuard, SpanTurn};

use crate::error::Outcome;
use crate::long_work::{Job, Obstacle, PATIENCE};
use crate::{Error, Server};

/// Why a request is abandoned, having changed nothing, to be run again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// At once, with the span turn.
    Spanning,
    /// When what it waits for may have happened.
    Later,
    /// When the failover is over, unless that takes too long.
    AfterFailover,
    /// After the pause that a divided slot has asked for.
    AfterPause,
    /// Once the replies of the term that has ended are dealt with.
    InNewTerm,
}

pub struct Locks<'k> {
    server: &'k Server,
    /// Without the span turn, the one slot that may be held.
    first: Option<SlotGuard<'k>>,
    others: Option<HashMap<u16, SlotGuard<'k>>>,
    turn: Option<SpanTurn<'k>>,
    /// It is in a transaction or script, so a slot that it visits stays locked.
    pub is_nested: bool,
    /// Nothing has been done that running the request again would repeat.
    pub may_retry: bool,
    pub retry: Option<Retry>,
    job: Option<Job>,
}

impl<'k> Locks<'k> {
    #[inline]
    pub fn new(server: &'k Server) -> Self {
        let (first, others, turn, retry, job) = Default::default();
        Self { server, first, others, turn, is_nested: false, may_retry: true, retry, job }
    }

    /// Abandons the request. Return the error that this returns.
    pub fn give_up(&mut self, retry: Retry) -> Error {
        self.retry = Some(retry);
        Error::RETRY
    }

    pub fn yield_to(&mut self, obstacle: Obstacle) -> Error {
        match obstacle {
            Obstacle::Wait => self.give_up(Retry::Later),
            Obstacle::Busy(error) => error,
        }
    }

    /// Takes the right to hold several slots. It must hold none.
    pub fn span(&mut self) -> Outcome {
        let server = self.server;
        if self.may_retry
            && let Some(obstacle) = server.long_work.obstacle(|job| job.has_span_turn)
        {
            return Err(self.yield_to(obstacle));
        }
        while self.turn.is_none() {
            self.turn = server.keyspace.span_turn_within(PATIENCE);
            if self.turn.is_none() {
                self.wait_on(Obstacle::Wait)?;
            }
        }
        Ok(())
    }

    /// Locks a slot until the request ends.
    #[inline]
    pub fn slot(&mut self, number: u16) -> Result<&mut SlotGuard<'k>, Error> {
        if !self.holds(number) {
            let guard = self.lock(number)?;
            match self.first {
                None => return Ok(self.first.insert(guard)),
                Some(_) => _ = self.others.get_or_insert_default().insert(number, guard),
            }
        }
        Ok(self.held(number))
    }

    #[inline]
    pub fn holds(&self, number: u16) -> bool {
        self.first.as_ref().is_some_and(|first| first.number() == number)
            || self.others.as_ref().is_some_and(|others| others.contains_key(&number))
    }

    #[inline]
    pub fn held(&mut self, number: u16) -> &mut SlotGuard<'k> {
        match &mut self.first {
            Some(first) if first.number() == number => first,
            _ => match self.others.get_or_insert_default().entry(number) {
                Entry::Occupied(guard) => guard.into_mut(),
                Entry::Vacant(_) => panic!("slot {number} is not held"),
            },
        }
    }

    #[inline]
    pub fn all_held(&mut self) -> impl Iterator<Item = &mut SlotGuard<'k>> {
        self.first.iter_mut().chain(self.others.iter_mut().flat_map(|others| others.values_mut()))
    }

    /// Locks every slot until the request ends. It keeps those that it holds, and yields to long jobs.
    pub fn lock_all(&mut self) -> Outcome {
        if self.first.is_none() && self.turn.is_none() {
            self.span()?;
        }
        if self.may_retry
            && let Some(obstacle) =
                self.server.long_work.obstacle(|job| !job.has_span_turn && !job.slots.is_empty())
        {
            return Err(self.yield_to(obstacle));
        }
        (0..SLOT_COUNT as u16).try_for_each(|number| self.slot(number).map(drop))
    }

    /// Works on a slot, which is unlocked afterwards unless this is a transaction or script.
    pub fn visit<R>(
        &mut self,
        number: u16,
        work: impl FnOnce(&mut SlotGuard<'k>) -> R,
    ) -> Result<R, Error> {
        Ok(if self.is_nested { work(self.slot(number)?) } else { work(&mut self.lock(number)?) })
    }

    fn lock(&mut self, number: u16) -> Result<SlotGuard<'k>, Error> {
        if self.first.is_some() && self.turn.is_none() {
            return Err(match self.may_retry {
                true => self.give_up(Retry::Spanning),
                false => Error::fixed(
                    "ERR Script attempted to access keys that do not hash to the same slot, after writing",
                ),
            });
        }
        let guard = match self.server.lock_soon(number) {
            Ok(guard) => guard,
            Err(obstacle) => {
                self.wait_on(obstacle)?;
                self.server.keyspace.lock(number)
            }
        };
        self.job.iter().for_each(|job| _ = job.lock().slots.insert(number));
        Ok(guard)
    }

    /// Gives up if it may, and otherwise prepares for a long wait.
    #[cold]
    fn wait_on(&mut self, obstacle: Obstacle) -> Outcome {
        if self.may_retry {
            return Err(self.yield_to(obstacle));
        }
        self.become_long();
        Ok(())
    }

    #[inline]
    pub fn job(&self) -> Option<&Job> {
        self.job.as_ref()
    }

    /// Lets others know not to wait for its slots, and gives away the thread's other connections.
    #[cold]
    pub fn become_long(&mut self) -> Job {
        if let Some(job) = &self.job {
            return job.clone();
        }
        let job = self.server.long_work.begin();
        let mut state = job.lock();
        state.has_span_turn = self.turn.is_some();
        state.slots.extend(self.all_held().map(|slot| slot.number()));
        drop(state);
        self.server.host.hand_over_connections();
        self.job.insert(job).clone()
    }
}

impl Drop for Locks<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(job) = &self.job {
            self.server.long_work.end(job);
        }
    }
}
