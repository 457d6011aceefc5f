//! A blocked request, as its own connection sees it.

use std::sync::Arc;
use std::task::{Poll, Waker, ready};
use std::time::Duration;

use mortise_resp::{Args, Replies};
use mortise_store::SlotGuard;

use super::{Answer, Block, Waiter};
use crate::engine::SlotStep;
use crate::observers::Observers;
use crate::session::Unfinished;
use crate::{Gate, Role, Server, Session};

/// A request's place in its queues, which it keeps if it is routed afresh and blocks again.
#[derive(Clone, Copy)]
pub struct Place {
    ticket: u64,
    deadline_ms: Option<u64>,
}

/// Dropping it withdraws the request.
pub struct Blocked {
    waiter: Arc<Waiter>,
    observers: Arc<Observers>,
    place: Place,
    on_timeout: fn(&mut Replies),
    /// Call [`Self::time_out`] once this has passed.
    pub timeout: Option<Duration>,
    pub(crate) muted: bool,
    /// Its client may cache the reply.
    is_cached: bool,
    followed_ask: bool,
}

/// A request that has just found nothing to take.
pub struct Unserved<'a> {
    pub step: &'a SlotStep,
    pub args: Args<'a>,
    pub gate: &'a Arc<Gate>,
    pub now_ms: u64,
}

impl Block {
    pub(crate) fn enqueue(
        self,
        server: &Server,
        session: &mut Session,
        slot: &mut SlotGuard,
        Unserved { step, args, gate, now_ms }: Unserved,
        out: &Replies,
    ) -> Blocked {
        let observers = server.observers.clone();
        let place = session.blocked_place.take().unwrap_or_else(|| Place {
            ticket: observers.next_ticket(),
            deadline_ms: self.timeout.map(|timeout| now_ms + timeout.as_millis() as u64),
        });
        let waiter = Arc::new(Waiter {
            ticket: place.ticket,
            client: session.client.clone(),
            slot: step.slot,
            request: self.retry.unwrap_or_else(|| args.into()),
            command: step.command,
            handler: step.handler,
            key_positions: self.keys,
            kind: self.kind,
            wakes_on_removal: self.wakes_on_removal,
            protocol: out.protocol,
            reply_limit_bytes: out.limit_bytes,
            gate: gate.clone(),
            state: Default::default(),
        });
        observers.enqueue(slot, &waiter);
        let timeout = place.deadline_ms.map(|at| Duration::from_millis(at.saturating_sub(now_ms)));
        let is_cached = session.caches_reply_to(step.command);
        Blocked {
            waiter,
            observers,
            place,
            on_timeout: self.on_timeout,
            timeout,
            muted: false,
            is_cached,
            followed_ask: session.is_asking(),
        }
    }
}

impl Blocked {
    /// Ends the wait, unless it has been served.
    pub fn time_out(&self) {
        self.waiter.release(&self.observers, Answer::TimedOut);
    }

    /// Once the wait is over, adds any reply to `out`, which must wait for [`Session::take_condition`].
    pub fn poll(&self, waker: &Waker, session: &mut Session, out: &mut Replies) -> Poll<()> {
        let mut unsent = out.aside();
        let out = if self.muted { &mut unsent } else { out };
        match ready!(self.waiter.poll(waker)) {
            Answer::Served(mut reply, gate, offset) => {
                assert!(session.serve_under(&gate), "earlier replies have taken their condition");
                session.depend_on(offset);
                out.append(&mut reply);
                // Another client's request made the reply, so these keys are not being tracked.
                if self.is_cached {
                    session.invalidate(self.waiter.keys());
                }
            }
            Answer::TimedOut => (self.on_timeout)(out),
            Answer::Failed(error) => session.client.fail_late(&error, out),
            Answer::Again => {
                session.blocked_place = Some(self.place);
                if self.followed_ask {
                    session.begin_asking();
                }
                session.unfinished_is_muted = self.muted;
                session.unfinished.push_front(Unfinished::Request(self.waiter.request.clone()));
            }
        }
        Poll::Ready(())
    }

    pub fn memory_bytes(&self) -> usize {
        const QUEUE_BYTES: usize = 400;
        self.waiter.request.memory_bytes() * 2 + self.waiter.key_positions.len() * QUEUE_BYTES
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        self.time_out();
    }
}

impl Server {
    /// Sends back to their connections the blocked requests that can no longer be served where they wait.
    pub fn reroute_blocked(&self) {
        let (routes, duty) = (self.routes.load(), self.duty.load());
        let is_stalled = duty.role == Role::Master && duty.gate.is_stalled();
        let is_stranded = |waiter: &Waiter| is_stalled || waiter.is_stranded(&routes, &duty);
        for waiter in self.observers.waiters_where(is_stranded) {
            waiter.release(&self.observers, Answer::Again);
        }
    }
}
