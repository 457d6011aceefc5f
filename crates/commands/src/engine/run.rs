//! Runs the planned requests of one batch in order, for as long as none has to wait.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use mortise_resp::{Batch, Replies};
use mortise_slot_map::Routes;
use mortise_store::{Activity, Now, SlotGuard};

use super::atomic::Atomic;
use super::locks::Retry;
use super::plan::{SlotStep, Step};
use super::routing::{self, Routing};
use super::scope::Scope;
use super::window::{Member, Window};
use super::{BATCH_REQUESTS, Progress, Status};
use crate::block::Unserved;
use crate::cluster::farewell;
use crate::cluster::open::{Detour, Division, Pause};
use crate::command::{Command, Flags, NodeHandler};
use crate::effects::Effects;
use crate::error::Outcome;
use crate::long_work::Obstacle;
use crate::memory::{Meter, Room};
use crate::session::ReplyMode;
use crate::transaction::{self, Queued};
use crate::{Admission, Counter, Duty, Error, Evictor, Gate, Server, Session};

/// Under a memory limit, a window ends once its writes have added this much.
const MAX_WINDOW_GROWTH: i64 = 256 << 10;

pub struct Run<'a> {
    server: &'a Arc<Server>,
    session: &'a mut Session,
    batch: &'a Batch,
    input: &'a [u8],
    activity: &'a mut Activity,
    effects: &'a mut Effects,
    evictor: &'a mut Evictor,
    now_ms: u64,
    /// How many of the batch's requests have run.
    done: usize,
    /// The rest of the batch is to be planned afresh: the term, the time or the session has moved on,
    /// or there are pushes to write first.
    interrupted: bool,
    /// A request has waited too long for a failover, and those sent with it need not wait again.
    gave_up: bool,
    status: Status,
}

impl<'a> Run<'a> {
    #[inline(always)]
    pub fn new(
        server: &'a Arc<Server>,
        session: &'a mut Session,
        (batch, input): (&'a Batch, &'a [u8]),
        (activity, effects, evictor): (&'a mut Activity, &'a mut Effects, &'a mut Evictor),
        now_ms: u64,
    ) -> Self {
        let (done, interrupted, gave_up, status) = (0, false, false, Status::Ready);
        Self {
            server,
            session,
            batch,
            input,
            activity,
            effects,
            evictor,
            now_ms,
            done,
            interrupted,
            gave_up,
            status,
        }
    }

    #[inline(always)]
    pub fn run(mut self, steps: &'a [Step], out: &mut Replies) -> Progress {
        self.session.client.active_at_ms.store(self.now_ms, Relaxed);
        self.effects.recorder.begin_batch(
            &self.server.clients.statistics,
            steps.len(),
            self.now_ms,
        );
        while self.done < steps.len() && !self.interrupted && matches!(self.status, Status::Ready) {
            let steps = &steps[self.done..];
            match self.session.reply_mode {
                ReplyMode::On if !self.session.is_attended => self.advance(steps, out),
                _ => self.advance_attended(steps, out),
            }
        }
        self.count(steps);
        if let Some(place) = self.server.clients.hot_keys.pick(self.done, self.now_ms) {
            self.sample(&steps[place], place);
        }
        let consumed = self.batch.input_len(self.done);
        let is_holding = matches!(self.status, Status::Waiting(_))
            || self.gave_up && consumed < self.input.len();
        if !is_holding {
            self.session.held_since_ms = None;
        }
        Progress { consumed, status: self.status }
    }

    /// Runs the first request, and with it as many as can share its window.
    #[inline]
    fn advance(&mut self, steps: &'a [Step], out: &mut Replies) {
        if self.session.transaction.is_some() && self.queue(&steps[0], out) {
            return self.done += 1;
        }
        match &steps[0] {
            Step::Slot(first) if self.server.limits.memory.is_limited() => {
                return self.run_window_within_limit(first, steps, out);
            }
            Step::Slot(first) => return self.run_window::<false>(first, steps, false, out),
            step if step.publisher().is_some() => return self.run_publishers(steps, out),
            Step::Node(command, handler) => return self.run_node(command, *handler, out),
            &Step::Atomic(command, handler) => {
                let args = self.batch.args(self.done, self.input);
                let Some(is_full) = self.make_room() else { return };
                let outcome = self.run_atomic(command, |atomic| {
                    atomic.is_out_of_memory = is_full;
                    handler(atomic, args, out)
                });
                return self.conclude(command, outcome, out);
            }
            Step::Refused(error) => self.refuse(error, out),
            Step::Blank => {}
        }
        self.done += 1;
    }

    /// Deals with a request that follows `MULTI`, unless it is one that runs at once.
    fn queue(&mut self, step: &Step, out: &mut Replies) -> bool {
        let args = self.batch.args(self.done, self.input);
        let refusal = if let Step::Refused(error) = step { Some(error) } else { None };
        let is_full = self.evictor.make_room(self.server, self.now_ms) == Room::Full;
        match transaction::queue(self.server, self.session, args, refusal, is_full) {
            Ok(Queued::Yes) => out.simple("QUEUED"),
            Ok(Queued::No) => return false,
            Err(error) => self.fail(&error, out),
        }
        true
    }

    /// Runs one request of a connection that subscribes, tracks or has muted its replies.
    #[inline(never)]
    fn advance_attended(&mut self, steps: &'a [Step], out: &mut Replies) {
        let (command, done) = (steps[0].command(), self.done);
        if let Some(command) = command
            && let Err(error) = self.session.check_allowed(command, out.protocol)
        {
            self.fail(&error, out);
            return self.done += 1;
        }
        match self.session.reply_mode {
            ReplyMode::On => self.advance(&steps[..1], out),
            _ => self.advance_muted(steps, out),
        }
        if self.done > done {
            self.session.finish_attended(command);
        }
        self.interrupted |= self.session.client.inbox.has_mail();
    }

    /// Runs consecutive `PUBLISH` and `SPUBLISH` requests, whose messages are delivered together.
    #[inline(never)]
    fn run_publishers(&mut self, steps: &'a [Step], out: &mut Replies) {
        let hub = &self.server.hub;
        if let Some(relief) = hub.congestion() {
            return self.status = Status::Waiting(relief);
        }
        let scratch = (&mut *self.activity, &mut *self.effects);
        let mut atomic = Atomic::new(self.server, self.session, scratch, self.now_ms, false);
        for (command, handler) in steps.iter().map_while(|it| it.command().zip(it.publisher())) {
            let args = self.batch.args(self.done, self.input);
            let publish = |atomic: &mut Atomic| atomic.run_node(handler, args, out).map(drop);
            if let Err(error) = atomic.run_request(command, args, publish) {
                atomic.fail(args, error, out);
            }
            self.done += 1;
        }
        // They have read no key, so they need no lease.
        atomic.scope.effects.outbox.release(hub, atomic.session.uncommitted());
    }

    /// Runs one request under `CLIENT REPLY OFF` or `SKIP`.
    #[cold]
    fn advance_muted(&mut self, steps: &'a [Step], out: &mut Replies) {
        let (mode, done) = (self.session.reply_mode, self.done);
        let mut unsent = Replies::default();
        (unsent.protocol, unsent.limit_bytes) = (out.protocol, 0);
        self.advance(&steps[..1], &mut unsent);
        out.protocol = unsent.protocol;
        self.status.mute();
        self.session.unfinished_is_muted = self.session.has_unfinished();
        match self.session.reply_mode {
            // The command that turns replies back on is answered.
            ReplyMode::On => unsent.chunks().for_each(|chunk| out.encoded(chunk)),
            ReplyMode::SkipNext if mode == ReplyMode::SkipNext && self.done > done => {
                self.session.reply_mode = ReplyMode::On;
            }
            _ => {}
        }
    }

    /// Evicts if need be. Returns whether data may not be added, or `None` if the request must wait.
    #[inline]
    fn make_room(&mut self) -> Option<bool> {
        match self.evictor.make_room(self.server, self.now_ms) {
            Room::Later => self.wait().map(|_| false),
            room => Some(room == Room::Full),
        }
    }

    #[inline(never)]
    fn run_window_within_limit(&mut self, first: &SlotStep, steps: &'a [Step], out: &mut Replies) {
        let adds_data =
            |step: &Step| matches!(step, Step::Slot(step) if step.flags.contains(Flags::DENYOOM));
        let Some(first_to_add) = steps.iter().position(adds_data) else {
            return self.run_window::<true>(first, steps, false, out);
        };
        match self.evictor.make_room(self.server, self.now_ms) {
            Room::Enough => self.run_window::<true>(first, steps, false, out),
            // These may make room, and need not wait for it.
            _ if first_to_add > 0 => {
                self.run_window::<true>(first, &steps[..first_to_add], false, out)
            }
            Room::Later => _ = self.wait(),
            Room::Full => self.run_window::<true>(first, &steps[..1], true, out),
        }
    }

    /// With `is_full`, which only a node that is `LIMITED` can be, its writes are refused.
    #[inline(never)]
    fn run_window<const LIMITED: bool>(
        &mut self,
        first: &SlotStep,
        steps: &'a [Step],
        is_full: bool,
        out: &mut Replies,
    ) {
        let server = &**self.server;
        let mut window = Window::default();
        match server.lock_soon(first.slot) {
            Ok(slot) => window.open(&server.keyspace, slot, steps),
            Err(Obstacle::Wait) => {
                self.wait();
                return;
            }
            Err(Obstacle::Busy(error)) => {
                return self.conclude(first.command, Some(Err(error)), out);
            }
        }
        let words_at = |index| self.batch.args(self.done + index, self.input);
        if window.has_more_keys {
            window.prefetch_more_keys(&server.keyspace, words_at);
        }
        if mem::take(&mut self.activity.met_large) && window.members.len() > 1 {
            window.follow_trails(words_at);
        }
        let (routes, duty) = (server.routes.load(), server.duty.load());
        if !self.session.serve_under(&duty.gate) {
            return self.interrupted = true;
        }
        let is_serving = duty.is_serving();
        let admission = server.admit_as(&duty, window.request_bytes);
        let mut now = Now { unix_ms: self.now_ms, expiry_mode: server.expiry_mode(&admission) };
        if server.limits.is_expiry_held(self.now_ms) {
            now.expiry_mode = window.held_expiry_mode(self.session.is_importing, now.expiry_mode);
        }
        self.effects.begin(&admission);
        self.effects.outbox.listen(&server.hub, self.activity);
        self.activity.no_touch = self.session.no_touch;
        let first_place = self.done;
        const { assert!(BATCH_REQUESTS <= u64::BITS as usize) };
        let mut written_guards = 0u64;
        let mut meter = None;
        for &Member { step, guard, likely } in &window.members {
            let writes = step.flags.contains(Flags::WRITE);
            if LIMITED && writes {
                let meter = meter.get_or_insert_with(|| Meter::start(server, self.effects));
                if meter.growth(server, self.effects) > MAX_WINDOW_GROWTH {
                    break;
                }
            }
            let clearance = match &admission {
                _ if !(is_serving && routes.is_here(step.slot))
                    && let stop @ (None | Some(Err(_))) = self.clear_elsewhere(
                        step,
                        &mut window.guards[guard],
                        (&routes, &duty),
                        is_serving,
                    ) =>
                {
                    stop
                }
                _ if LIMITED && is_full => Some(Err(Error::OUT_OF_MEMORY)),
                Admission::Backlogged if writes => self.wait(),
                Admission::Refused(error) if writes => Some(Err(error.clone())),
                _ => Some(Ok(())),
            };
            let Some(mut outcome) = clearance else { break };
            let (slot, words) =
                (&mut window.guards[guard], || self.batch.args(self.done, self.input));
            if outcome.is_ok() {
                let logged_before = self.effects.len();
                self.session.depend_on(slot.last_write());
                let mut scope =
                    Scope { server, now, activity: self.activity, effects: self.effects };
                outcome =
                    scope.call_recorded((slot, likely), step, words, &self.session.client, out);
                if outcome.is_err()
                    && let Some(block) = scope.effects.block.take()
                {
                    scope.settle(slot);
                    let unserved =
                        Unserved { step, args: words(), gate: &duty.gate, now_ms: now.unix_ms };
                    let blocked = block.enqueue(server, self.session, slot, unserved, out);
                    written_guards |= u64::from(self.effects.len() > logged_before) << guard;
                    (self.status, self.done) = (Status::Blocked(blocked.into()), self.done + 1);
                    break;
                }
                scope.settle(slot);
                written_guards |= u64::from(self.effects.len() > logged_before) << guard;
            }
            if let Err(error) = outcome {
                self.fail(&error, out);
            }
            self.done += 1;
        }
        if let Some(meter) = meter {
            meter.finish(server, self.effects);
        }
        if self.session.is_attended && self.done > first_place {
            let args = self.batch.args(first_place, self.input);
            self.session.track(first.command, args, &mut self.effects.outbox);
        }
        if let Some(offset) = self.effects.publish(&*server.journal) {
            self.session.depend_on(offset);
            for (index, slot) in window.guards.iter_mut().enumerate() {
                if written_guards >> index & 1 == 1 {
                    slot.set_last_write(offset);
                }
            }
        }
        Scope { server, now, activity: self.activity, effects: self.effects }
            .release(&duty.gate, self.session.depends_on);
    }

    /// Whether a request may run though this node is not serving all of its slot; `None` if it must wait.
    #[cold]
    fn clear_elsewhere(
        &mut self,
        step: &SlotStep,
        slot: &mut SlotGuard,
        (routes, duty): (&Routes, &Duty),
        is_serving: bool,
    ) -> Option<Outcome> {
        let is_asking = self.session.is_asking() || step.flags.contains(Flags::ASKING);
        if is_serving
            && let Some(division) = Division::of(self.server, step.slot, routes, is_asking)
        {
            let args = self.batch.args(self.done, self.input);
            return match division.place_command(self.server, self.session, slot, step.command, args)
            {
                Ok(()) => Some(Ok(())),
                Err(Detour::Redirect(error)) => Some(Err(error)),
                Err(Detour::Pause(pause)) => self.pause(pause),
            };
        }
        if is_serving && let Some(pause) = Pause::for_news(step.slot, routes, self.session) {
            return self.pause(pause);
        }
        let may_read_replica = self.session.readonly && !step.flags.contains(Flags::WRITE);
        match routing::route(step.slot, may_read_replica, routes, duty, &self.session.client) {
            Routing::Read => Some(Ok(())),
            Routing::Hold => self.hold(),
            Routing::Refuse(error) => Some(Err(error)),
        }
    }

    /// Replies to a request that planning has turned down.
    #[cold]
    fn refuse(&mut self, error: &Error, out: &mut Replies) {
        let args = self.batch.args(self.done, self.input);
        let moved = match *error == Error::LOADING {
            true => routing::redirect_while_loading(args, self.server, self.session),
            false => None,
        };
        let error = transaction::refusal(self.session, args, moved.as_ref().unwrap_or(error));
        self.fail(&error, out);
    }

    /// Replies to the next request with `error`, and counts that.
    #[cold]
    fn fail(&mut self, error: &Error, out: &mut Replies) {
        farewell::precede(error, self.server, self.session, out, self.now_ms);
        let args = self.batch.args(self.done, self.input);
        self.effects.recorder.fail(&self.session.client, args, error, out);
    }

    /// Waits for a failover, unless this connection has done so for long enough.
    fn hold(&mut self) -> Option<Outcome> {
        let most_ms = self.server.limits.hold_ms();
        self.pause(Pause { most_ms, error: routing::CLUSTER_DOWN, until: None })
    }

    fn pause(&mut self, Pause { most_ms, error, until }: Pause) -> Option<Outcome> {
        // The requests before this one have run, so the time that they waited is not its own.
        if self.done > 0 && !self.gave_up {
            self.session.held_since_ms = None;
        }
        let since = *self.session.held_since_ms.get_or_insert(self.now_ms);
        if self.now_ms.abs_diff(since) >= most_ms {
            self.gave_up = true;
            return Some(Err(error));
        }
        self.status = Status::Waiting(until.unwrap_or_else(|| self.server.journal.next_change()));
        None
    }

    #[cold]
    fn wait(&mut self) -> Option<Outcome> {
        self.status = Status::Waiting(self.server.journal.next_change());
        None
    }

    /// Runs a request that takes its own locks, again if it needs more. `None` if it must wait.
    #[inline]
    fn run_atomic(
        &mut self,
        command: &'static Command,
        mut request: impl FnMut(&mut Atomic) -> Outcome,
    ) -> Option<Outcome> {
        let (args, mut must_span) = (self.batch.args(self.done, self.input), false);
        loop {
            let scratch = (&mut *self.activity, &mut *self.effects);
            let mut atomic =
                Atomic::new(self.server, self.session, scratch, self.now_ms, must_span);
            let outcome = atomic.run_request(command, args, &mut request);
            let finished = atomic.finish();
            self.interrupted |= finished.was_long || finished.retry == Some(Retry::InNewTerm);
            return match finished.retry {
                None => Some(outcome),
                Some(Retry::Spanning) => {
                    must_span = true;
                    continue;
                }
                Some(Retry::Later) => self.wait(),
                Some(Retry::AfterFailover) => self.hold(),
                Some(Retry::AfterPause) => self.pause(finished.divided?.pause?),
                Some(Retry::InNewTerm) => None,
            };
        }
    }

    fn run_node(&mut self, command: &'static Command, handler: NodeHandler, out: &mut Replies) {
        let (server, args) = (self.server, self.batch.args(self.done, self.input));
        let duty = server.duty.load_full();
        let uses_keys = command.flags.intersects(Flags::READS_KEYS | Flags::WRITE);
        if !self.session.serve_under(&duty.gate) {
            return self.interrupted = true;
        }
        let clearance = if uses_keys && duty.is_in_doubt() {
            self.hold()
        } else if command.flags.contains(Flags::WRITE) && server.admit(0) == Admission::Backlogged
            || command.name == "cluster|slots"
                && server.clients.farewells.delay_map(&self.session.client, self.now_ms)
        {
            self.wait()
        } else if command.flags.contains(Flags::DENYOOM) {
            self.make_room().map(|is_full| if is_full { Err(Error::OUT_OF_MEMORY) } else { Ok(()) })
        } else {
            Some(Ok(()))
        };
        if clearance != Some(Ok(())) {
            return self.conclude(command, clearance, out);
        }
        *self.session.client.last_command.lock() = Some(command);
        let mut deferred = None;
        // A read that the end of its term overtakes is run again, so its reply is kept aside.
        let mut kept = command.flags.intersects(Flags::READS_KEYS).then(|| out.aside());
        let outcome = self.run_atomic(command, |atomic| {
            if command.flags.contains(Flags::WRITE) {
                atomic.start_meter();
            }
            atomic
                .run_node(handler, args, kept.as_mut().unwrap_or(out))
                .map(|reply| deferred = reply)
        });
        // It may have seen any slot. It held no lock throughout, so the term may have ended.
        if uses_keys && outcome.is_some() {
            let same_term = Arc::ptr_eq(&duty.gate, &server.duty.load().gate);
            match &mut kept {
                Some(kept) if same_term => out.append(kept),
                Some(_) => return self.interrupted = true,
                None => {}
            }
            self.session.depend_on(if same_term {
                server.journal.end()
            } else {
                Gate::NEVER_COMMITTED
            });
        }
        if let Some(reply) = deferred {
            let reply = self.session.awaiting(command, args, reply);
            self.status = Status::Deferred { reply, muted: false };
        }
        if command.name == "config|set" {
            self.evictor.run(server, self.now_ms);
        }
        self.conclude(command, outcome, out);
    }

    /// Moves past a request that ran alone, unless it has to wait.
    #[inline]
    fn conclude(&mut self, command: &Command, outcome: Option<Outcome>, out: &mut Replies) {
        let Some(outcome) = outcome else { return };
        if let Err(error) = outcome {
            self.fail(&error, out);
            if command.name == "exec" && self.session.transaction.is_some() {
                self.session.discard_transaction();
            }
        }
        if self.session.closing {
            self.session.close_inbox(&self.server.hub);
            self.status = Status::Closing;
        }
        self.interrupted |= self.session.has_unfinished() | self.session.client.inbox.has_mail();
        self.done += 1;
    }

    #[cold]
    fn sample(&self, step: &Step, place: usize) {
        let mut keys = step
            .command()
            .into_iter()
            .flat_map(|command| command.keys_of(self.batch.args(place, self.input)));
        keys.next().inspect(|key| self.server.clients.hot_keys.count(key));
    }

    #[inline]
    fn count(&mut self, steps: &[Step]) {
        let client = &self.session.client;
        if let Some(last) = steps[..self.done].iter().rev().find_map(Step::command) {
            *client.last_command.lock() = Some(last);
        }
        client.counters.add(Counter::Hits, mem::take(&mut self.activity.hits));
        client.counters.add(Counter::Misses, mem::take(&mut self.activity.misses));
        client.counters.add(Counter::Writes, mem::take(&mut self.activity.writes));
        client.counters.add(Counter::ExpiredKeys, mem::take(&mut self.effects.expired_keys));
    }
}
