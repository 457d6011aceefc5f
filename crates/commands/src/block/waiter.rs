//! A blocked request, as the threads that may answer it see it.

use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::task::{Poll, Waker};

use mortise_resp::{OwnedRequest, Protocol, Replies};
use mortise_slot_map::Routes;
use mortise_store::Kind;
use parking_lot::Mutex;

use crate::command::{Command, SlotHandler};
use crate::observers::{Observers, sees_every_write};
use crate::{Client, Duty, Error, Gate};

pub enum Answer {
    /// The request has run. Its reply must wait for this offset at this gate.
    Served(Replies, Arc<Gate>, u64),
    TimedOut,
    Failed(Error),
    /// The node's term or the slot's owner has changed: route the request afresh.
    Again,
}

enum State {
    Waiting(Option<Waker>),
    /// Someone has taken it out of its queues, and will answer.
    Claimed(Option<Waker>),
    Answered(Answer),
}

pub struct Waiter {
    pub ticket: u64,
    pub client: Arc<Client>,
    pub slot: u16,
    pub request: OwnedRequest,
    pub command: &'static Command,
    pub handler: SlotHandler,
    pub key_positions: Range<usize>,
    pub kind: Kind,
    pub wakes_on_removal: bool,
    pub protocol: Protocol,
    pub reply_limit_bytes: usize,
    /// The term in which it blocked.
    pub gate: Arc<Gate>,
    pub state: WaiterState,
}

pub struct WaiterState(Mutex<State>);

impl Default for WaiterState {
    fn default() -> Self {
        Self(Mutex::new(State::Waiting(None)))
    }
}

impl Waiter {
    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.request.args().from(self.key_positions.start).take(self.key_positions.len())
    }

    /// Whether it blocked in another term, or its keys may no longer be this node's to serve.
    pub fn is_stranded(&self, routes: &Routes, duty: &Duty) -> bool {
        !Arc::ptr_eq(&self.gate, &duty.gate) || !sees_every_write(self.slot, routes, duty)
    }

    /// If it is still waiting and `attempt` succeeds, takes it out of its queues, and the caller must
    /// answer it. Nobody else can meanwhile.
    pub fn claim<R>(
        &self,
        observers: &Observers,
        attempt: impl FnOnce() -> Option<R>,
    ) -> Option<R> {
        let mut state = self.state.0.lock();
        let State::Waiting(waker) = &mut *state else { return None };
        let outcome = attempt()?;
        *state = State::Claimed(waker.take());
        observers.dequeue(self);
        Some(outcome)
    }

    pub fn answer(&self, answer: Answer) {
        let before = mem::replace(&mut *self.state.0.lock(), State::Answered(answer));
        if let State::Claimed(Some(waker)) = before {
            waker.wake();
        }
    }

    /// Ends the wait, unless someone else has. Returns whether it did.
    pub fn release(&self, observers: &Observers, answer: Answer) -> bool {
        self.claim(observers, || Some(())).map(|()| self.answer(answer)).is_some()
    }

    pub fn poll(&self, waker: &Waker) -> Poll<Answer> {
        let mut state = self.state.0.lock();
        match mem::replace(&mut *state, State::Claimed(Some(waker.clone()))) {
            State::Answered(answer) => return Poll::Ready(answer),
            State::Waiting(_) => *state = State::Waiting(Some(waker.clone())),
            State::Claimed(_) => {}
        }
        Poll::Pending
    }
}
