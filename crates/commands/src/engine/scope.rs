//! Running handlers on a locked slot, and telling whoever observes the keys that they change.

use std::sync::Arc;

use mortise_resp::{Args, Replies};
use mortise_store::{Activity, Entry, ExpiryMode, Flushed, Now, Place, SlotGuard};

use crate::block::{Answer, Waiter};
use crate::call::SlotCall;
use crate::command::SlotHandler;
use crate::effects::Effects;
use crate::error::Outcome;
use crate::pubsub::Condition;
use crate::tracking::Touch;
use crate::{Gate, Server};

pub(crate) struct Scope<'a> {
    pub server: &'a Server,
    pub now: Now,
    pub activity: &'a mut Activity,
    pub effects: &'a mut Effects,
}

impl Scope<'_> {
    /// Finds out which events and changes other clients want. Call it after locking a slot.
    #[inline(always)]
    pub fn listen(&mut self) {
        self.effects.outbox.listen(&self.server.hub, self.activity);
    }

    /// Runs a handler and gathers its effects. Call [`Self::note_changes`] next.
    #[inline(always)]
    pub fn call(
        &mut self,
        slot: &mut SlotGuard,
        likely: Option<Place>,
        handler: SlotHandler,
        args: Args,
        out: &mut Replies,
    ) -> Outcome {
        let writes_before = self.activity.writes;
        let db = slot.db(self.now, self.activity).expect(likely);
        let mut call = SlotCall {
            db,
            out,
            limits: &self.server.limits,
            effects: self.effects,
            server: Some(self.server),
        };
        let outcome = handler(&mut call, args);
        let wrote = self.activity.writes > writes_before;
        self.effects.finish_command(self.activity, wrote, args.encoded());
        outcome
    }

    /// Tells watchers what has been done to `slot`, and serves the clients that were waiting for it.
    #[inline(always)]
    pub fn settle(&mut self, slot: &mut SlotGuard) {
        if !self.activity.changes.is_empty() {
            self.note_changes(slot);
            self.serve_waiters(slot);
        }
    }

    /// Tells watchers what has been done to `slot`, and lists the keys whose waiters are to be tried.
    #[inline(always)]
    pub fn note_changes(&mut self, slot: &mut SlotGuard) {
        self.note_changes_as(Touch::Written, slot);
    }

    #[inline(never)]
    fn note_changes_as(&mut self, writes: Touch, slot: &mut SlotGuard) {
        self.effects.outbox.note_changes(self.activity, writes);
        let (observers, number) = (&self.server.observers, slot.number());
        if slot.is_observed() && !observers.is_observing(number) {
            slot.set_observed(false);
        }
        for (key, change) in self.activity.changes.drain(..) {
            if slot.is_observed() && observers.note_change(number, &key, change) {
                self.effects.ready_keys.push_back((number, key));
            }
        }
    }

    /// Tries the waiters on the listed keys, for as long as the next is in `slot`.
    #[inline(never)]
    pub fn serve_waiters(&mut self, slot: &mut SlotGuard) {
        let (observers, number) = (&self.server.observers, slot.number());
        while let Some((_, key)) = self.effects.ready_keys.pop_front_if(|(own, _)| *own == number) {
            let mut ticket = 0;
            loop {
                let kind = slot.db(self.now, self.activity).peek(&key).map(Entry::kind);
                self.effects.log_expired(self.activity);
                self.note_changes_as(Touch::Changed, slot);
                let Some(waiter) = observers.next_waiter(number, &key, ticket, kind.is_none())
                else {
                    break;
                };
                ticket = waiter.ticket;
                if kind != Some(waiter.kind) && !waiter.wakes_on_removal {
                    continue;
                }
                if waiter.is_stranded(&self.server.routes.load(), &self.server.duty.load()) {
                    // The periodic rerouting would miss it if its slot were back by then.
                    waiter.release(observers, Answer::Again);
                } else {
                    self.retry(slot, waiter);
                }
            }
        }
    }

    fn retry(&mut self, slot: &mut SlotGuard, waiter: Arc<Waiter>) {
        let reply = waiter.claim(&self.server.observers, || {
            let mut reply = Replies::default();
            (reply.protocol, reply.limit_bytes) = (waiter.protocol, waiter.reply_limit_bytes);
            if !waiter.client.is_listening() {
                waiter.client.disconnect();
                return Some(reply);
            }
            self.call_again(slot, &waiter, &mut reply).then_some(reply)
        });
        self.effects.served.extend(reply.map(|reply| (waiter, reply)));
    }

    /// Empties `slot`, whose observers see their keys go. The caller logs it.
    pub fn flush(&mut self, slot: &mut SlotGuard, flushed: &mut Flushed) {
        if slot.is_observed() {
            let (now, mut unlogged) =
                (Now { expiry_mode: ExpiryMode::Ignore, ..self.now }, Activity::default());
            for key in self.server.observers.keys_in(slot.number()) {
                flushed.extend(slot.db(now, &mut unlogged).remove(&key));
            }
            self.activity.changes.append(&mut unlogged.changes);
            self.note_changes(slot);
        }
        slot.flush_into(flushed);
    }

    /// Passes on what other clients are to get, which leaves once `offset` has passed `gate`.
    #[inline]
    pub fn release(&mut self, gate: &Arc<Gate>, offset: u64) {
        if !self.effects.served.is_empty() {
            for (waiter, reply) in self.effects.served.drain(..) {
                waiter.answer(Answer::Served(reply, gate.clone(), offset));
            }
        }
        if self.effects.outbox.has_news() {
            self.effects.outbox.release(&self.server.hub, Some(Condition::new(gate, offset)));
        }
    }

    /// Appends the effects of work on `slot` that no client asked for, and tells its observers.
    pub fn finish_alone(&mut self, slot: &mut SlotGuard) {
        self.effects.log_expired(self.activity);
        self.settle(slot);
        if let Some(offset) = self.effects.publish(&*self.server.journal) {
            slot.set_last_write(offset);
        }
        self.release(&self.server.duty.load().gate, slot.last_write());
    }
}
