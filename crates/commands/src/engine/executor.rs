//! Takes one batch of a connection's requests from bytes to replies.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use mortise_resp::{Batch, Replies};
use mortise_slot_map::Routes;
use mortise_store::{Activity, ExpiryMode, Now};

use super::BATCH_REQUESTS;
use super::plan::Step;
use super::routing::{self, Routing};
use super::window::{Member, Window};
use crate::call::{Deferred, NodeCall, SlotCall};
use crate::command::{Command, Flags, NodeHandler};
use crate::error::Outcome;
use crate::journal::{Effects, Wait};
use crate::session::ReplyMode;
use crate::{Admission, Counter, Duty, Error, Gate, Role, Server, Session};

/// What the connection should do next.
pub enum Status {
    /// Call again with the rest of the input.
    Ready,
    /// The input holds no whole request.
    NeedsInput,
    /// The next request must wait for this: for the log to catch up, or for a failover.
    Waiting(Wait),
    /// The last request's reply comes from this future.
    Deferred { reply: Deferred, muted: bool },
    /// Send the replies so far and close.
    Closing,
}

pub struct Progress {
    /// Bytes of input that are done with.
    pub consumed: usize,
    pub status: Status,
}

/// Scratch space for running requests. It keeps nothing of a connection, so a thread needs only one.
#[derive(Default)]
pub struct Executor {
    batch: Batch,
    steps: Vec<Step>,
    activity: Activity,
    effects: Effects,
}

/// One call of [`Executor::run`].
struct Run<'a> {
    server: &'a Arc<Server>,
    session: &'a mut Session,
    batch: &'a Batch,
    input: &'a [u8],
    activity: &'a mut Activity,
    effects: &'a mut Effects,
    now_ms: u64,
    /// How many of the batch's requests have run.
    done: usize,
    /// The node's term changed, and the replies so far belong to the old one.
    interrupted: bool,
    /// A request has waited too long for a failover, and those sent with it need not wait again.
    gave_up: bool,
    status: Status,
}

impl Executor {
    /// Runs one batch from the front of `input`. The replies it adds to `out` must wait for
    /// [`Session::take_condition`].
    pub fn run(
        &mut self,
        server: &Arc<Server>,
        session: &mut Session,
        input: &[u8],
        out: &mut Replies,
        now_ms: u64,
    ) -> Progress {
        let Self { batch, steps, activity, effects } = self;
        let limits =
            mortise_resp::Limits { bulk_bytes: server.limits.bulk_bytes(), ..Default::default() };
        if let Err(error) = session.parser.parse(input, &limits, BATCH_REQUESTS, batch) {
            out.error(format!("ERR Protocol error: {error}").as_bytes());
            return Progress { consumed: 0, status: Status::Closing };
        }
        if batch.is_empty() {
            return Progress { consumed: 0, status: Status::NeedsInput };
        }
        let loading = server.loading.load(Acquire);
        steps.clear();
        for index in 0..batch.len() {
            match Step::plan(batch.args(index, input), &server.keyspace, loading) {
                // Pushed on its own, the common case is built in place.
                Step::Slot(step) => {
                    server.keyspace.prefetch_slot(step.slot);
                    steps.push(Step::Slot(step));
                }
                other => steps.push(other),
            }
        }

        session.client.active_at_ms.store(now_ms, Relaxed);
        let mut run = Run {
            server,
            session,
            batch,
            input,
            activity,
            effects,
            now_ms,
            done: 0,
            interrupted: false,
            gave_up: false,
            status: Status::Ready,
        };
        while run.done < steps.len() && !run.interrupted && matches!(run.status, Status::Ready) {
            let steps = &steps[run.done..];
            match run.session.reply_mode {
                ReplyMode::On => run.advance(steps, out),
                _ => run.advance_muted(steps, out),
            }
        }
        run.count(steps);
        let consumed = batch.input_len(run.done);
        let is_holding =
            matches!(run.status, Status::Waiting(_)) || run.gave_up && consumed < input.len();
        if !is_holding {
            run.session.held_since_ms = None;
        }
        Progress { consumed, status: run.status }
    }
}

impl<'a> Run<'a> {
    /// Runs the first request, and with it as many as can share its window.
    #[inline]
    fn advance(&mut self, steps: &'a [Step], out: &mut Replies) {
        match &steps[0] {
            Step::Slot(_) => return self.run_window(steps, out),
            Step::Node(command, handler) => return self.run_node(command, *handler, out),
            Step::Refused(error) => self.fail(error, out),
            Step::Blank => {}
        }
        self.done += 1;
    }

    /// Runs one request under `CLIENT REPLY OFF` or `SKIP`.
    #[cold]
    fn advance_muted(&mut self, steps: &'a [Step], out: &mut Replies) {
        let (mode, done) = (self.session.reply_mode, self.done);
        let mut unsent = Replies::default();
        (unsent.protocol, unsent.limit_bytes) = (out.protocol, 0);
        self.advance(&steps[..1], &mut unsent);
        out.protocol = unsent.protocol;
        if let Status::Deferred { muted, .. } = &mut self.status {
            *muted = true;
        }
        match self.session.reply_mode {
            // The command that turns replies back on is answered.
            ReplyMode::On => unsent.chunks().for_each(|chunk| out.encoded(chunk)),
            ReplyMode::SkipNext if mode == ReplyMode::SkipNext && self.done > done => {
                self.session.reply_mode = ReplyMode::On;
            }
            _ => {}
        }
    }

    #[inline(never)]
    fn run_window(&mut self, steps: &'a [Step], out: &mut Replies) {
        let server = &**self.server;
        let mut window = Window::default();
        window.open(&server.keyspace, steps);
        let (routes, duty) = (server.routes.load(), server.duty.load());
        if !self.session.serve_under(&duty.gate) {
            return self.interrupted = true;
        }
        let is_serving = duty.role == Role::Master && !duty.gate.is_stalled();
        let admission = server.admit_as(&duty, window.request_bytes);
        let now = Now { unix_ms: self.now_ms, expiry_mode: admission.expiry_mode() };
        self.effects.begin(&admission);
        self.activity.no_touch = self.session.no_touch;
        const { assert!(BATCH_REQUESTS <= u64::BITS as usize) };
        let mut written_guards = 0u64;
        for &Member { step, guard, likely } in &window.members {
            let writes = step.flags.contains(Flags::WRITE);
            let clearance = match &admission {
                _ if !(is_serving && routes.is_here(step.slot)) => {
                    self.clear_elsewhere(step.slot, writes, &routes, &duty)
                }
                Admission::Backlogged if writes => self.wait(),
                Admission::Refused(error) if writes => Some(Err(error.clone())),
                _ => Some(Ok(())),
            };
            let Some(mut outcome) = clearance else { break };
            if outcome.is_ok() {
                let args = self.batch.args(self.done, self.input);
                let (writes_before, logged_before) = (self.activity.writes, self.effects.len());
                let slot = &mut window.guards[guard];
                self.session.depend_on(slot.last_write());
                let db = slot.db(now, self.activity).expect(likely);
                let mut call = SlotCall { db, out, limits: &server.limits, effects: self.effects };
                outcome = (step.handler)(&mut call, args);
                let wrote = self.activity.writes > writes_before;
                self.effects.finish_command(self.activity, wrote, args.encoded());
                written_guards |= u64::from(self.effects.len() > logged_before) << guard;
            }
            if let Err(error) = outcome {
                self.fail(&error, out);
            }
            self.done += 1;
        }
        if let Some(offset) = self.effects.publish(&*server.journal) {
            self.session.depend_on(offset);
            for (index, slot) in window.guards.iter_mut().enumerate() {
                if written_guards >> index & 1 == 1 {
                    slot.set_last_write(offset);
                }
            }
        }
    }

    /// Whether a request may run though this node is not serving its slot; `None` if it must wait.
    #[cold]
    fn clear_elsewhere(
        &mut self,
        slot: u16,
        writes: bool,
        routes: &Routes,
        duty: &Duty,
    ) -> Option<Outcome> {
        match routing::route(slot, self.session.readonly && !writes, routes, duty) {
            Routing::Read => Some(Ok(())),
            Routing::Hold => self.hold(),
            Routing::Refuse(error) => Some(Err(error)),
        }
    }

    /// Waits for a failover, unless this connection has done so for long enough.
    fn hold(&mut self) -> Option<Outcome> {
        let since = *self.session.held_since_ms.get_or_insert(self.now_ms);
        if self.now_ms.abs_diff(since) >= self.server.limits.hold_ms() {
            self.gave_up = true;
            return Some(Err(routing::CLUSTER_DOWN));
        }
        self.wait()
    }

    #[cold]
    fn wait(&mut self) -> Option<Outcome> {
        self.status = Status::Waiting(self.server.journal.next_change());
        None
    }

    fn run_node(&mut self, command: &'static Command, handler: NodeHandler, out: &mut Replies) {
        let (server, args) = (self.server, self.batch.args(self.done, self.input));
        let duty = server.duty.load_full();
        let uses_keys = command.flags.intersects(Flags::READONLY | Flags::WRITE);
        if !self.session.serve_under(&duty.gate) {
            return self.interrupted = true;
        }
        let must_wait = uses_keys && (duty.role == Role::Changing || duty.gate.is_stalled());
        let clearance = if must_wait {
            self.hold()
        } else if command.flags.contains(Flags::WRITE) && server.admit(0) == Admission::Backlogged {
            self.wait()
        } else {
            Some(Ok(()))
        };
        let Some(mut outcome) = clearance else { return };
        if outcome.is_ok() {
            *self.session.client.last_command.lock() = Some(command);
            let now = Now { unix_ms: self.now_ms, expiry_mode: ExpiryMode::Hide };
            let mut call = NodeCall { server, session: self.session, out, now, deferred: None };
            outcome = handler(&mut call, args);
            if let Some(reply) = call.deferred {
                self.status = Status::Deferred { reply, muted: false };
            }
            // It may have seen any slot. It held no lock throughout, so the term may have ended.
            if uses_keys {
                let same_term = Arc::ptr_eq(&duty.gate, &server.duty.load().gate);
                self.session.depend_on(if same_term {
                    server.journal.end()
                } else {
                    Gate::NEVER_COMMITTED
                });
            }
        }
        if let Err(error) = outcome {
            self.fail(&error, out);
        }
        if self.session.closing {
            self.status = Status::Closing;
        }
        self.done += 1;
    }

    #[cold]
    fn fail(&self, error: &Error, out: &mut Replies) {
        self.session.client.counters.add(Counter::Errors, 1);
        out.error(error.message());
    }

    #[inline]
    fn count(&mut self, steps: &[Step]) {
        let client = &self.session.client;
        let mut commands = steps[..self.done].iter().filter_map(Step::command);
        if let Some(last) = commands.next_back() {
            *client.last_command.lock() = Some(last);
            client.counters.add(Counter::Commands, 1 + commands.count() as u64);
        }
        client.counters.add(Counter::Hits, mem::take(&mut self.activity.hits));
        client.counters.add(Counter::Misses, mem::take(&mut self.activity.misses));
        client.counters.add(Counter::Writes, mem::take(&mut self.activity.writes));
        client.counters.add(Counter::ExpiredKeys, mem::take(&mut self.effects.expired_keys));
    }
}
