//! Takes one batch of a connection's requests from bytes to replies.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use mortise_resp::{Batch, Replies};
use mortise_slot_map::Route;
use mortise_store::{Activity, Now};

use super::BATCH_REQUESTS;
use super::plan::Step;
use super::window::{Member, Window};
use crate::call::{Deferred, NodeCall, SlotCall};
use crate::command::{Command, Flags, NodeHandler};
use crate::journal::{Effects, Wait};
use crate::session::ReplyMode;
use crate::{Admission, Counter, Error, Server, Session};

/// What the connection should do next.
pub enum Status {
    /// Call again with the rest of the input.
    Ready,
    /// The input holds no whole request.
    NeedsInput,
    /// The next request is a write, which must wait for this: the log catching up.
    Backlogged(Wait),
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
    status: Status,
}

impl Executor {
    /// Runs one batch from the front of `input`. The replies it adds to `out` must wait for
    /// [`Session::depends_on`].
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
                Step::Slot(step) => steps.push(Step::Slot(step)),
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
            status: Status::Ready,
        };
        while run.done < steps.len() && matches!(run.status, Status::Ready) {
            let steps = &steps[run.done..];
            match run.session.reply_mode {
                ReplyMode::On => run.advance(steps, out),
                _ => run.advance_muted(steps, out),
            }
        }
        run.count(steps);
        Progress { consumed: batch.input_len(run.done), status: run.status }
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

    #[inline]
    fn run_window(&mut self, steps: &'a [Step], out: &mut Replies) {
        let server = &**self.server;
        let mut window = Window::default();
        window.open(&server.keyspace, steps);
        let routes = server.routes.load();
        let admission = server.journal.admit(window.request_bytes);
        let now = Now { unix_ms: self.now_ms, expiry_mode: admission.expiry_mode() };
        self.effects.begin(&admission);
        self.activity.no_touch = self.session.no_touch;
        let mut written_guards = 0u64;
        for &Member { step, guard, likely } in &window.members {
            let args = self.batch.args(self.done, self.input);
            let writes = step.flags.contains(Flags::WRITE);
            let outcome = match &admission {
                _ if !routes.is_here(step.slot) => {
                    Err(redirect(step.slot, routes.route(step.slot)))
                }
                Admission::Backlogged if writes => {
                    self.status = Status::Backlogged(server.journal.caught_up());
                    break;
                }
                Admission::Refused(error) if writes => Err(error.clone()),
                _ => {
                    let (writes_before, logged_before) = (self.activity.writes, self.effects.len());
                    let slot = &mut window.guards[guard];
                    self.session.depends_on = self.session.depends_on.max(slot.last_write());
                    let db = slot.db(now, self.activity).expect(likely);
                    let mut call =
                        SlotCall { db, out, limits: &server.limits, effects: self.effects };
                    let outcome = (step.handler)(&mut call, args);
                    let wrote = self.activity.writes > writes_before;
                    self.effects.finish_command(self.activity, wrote, args.encoded());
                    written_guards |= u64::from(self.effects.len() > logged_before) << guard;
                    outcome
                }
            };
            if let Err(error) = outcome {
                self.fail(&error, out);
            }
            self.done += 1;
        }
        if let Some(offset) = self.effects.publish(&*server.journal) {
            self.session.depends_on = offset;
            for (index, slot) in window.guards.iter_mut().enumerate() {
                if written_guards >> index & 1 == 1 {
                    slot.set_last_write(offset);
                }
            }
        }
    }

    fn run_node(&mut self, command: &'static Command, handler: NodeHandler, out: &mut Replies) {
        let (journal, args) = (&self.server.journal, self.batch.args(self.done, self.input));
        *self.session.client.last_command.lock() = Some(command);
        let now = Now { unix_ms: self.now_ms, expiry_mode: mortise_store::ExpiryMode::Hide };
        let mut call =
            NodeCall { server: self.server, session: self.session, out, now, deferred: None };
        let outcome = handler(&mut call, args);
        if let Some(reply) = call.deferred {
            self.status = Status::Deferred { reply, muted: false };
        }
        if let Err(error) = outcome {
            self.fail(&error, out);
        }
        // It may have seen any slot.
        if command.flags.intersects(Flags::READONLY | Flags::WRITE) {
            self.session.depends_on = journal.end();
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

#[cold]
fn redirect(slot: u16, route: &Route) -> Error {
    match route {
        Route::Moved(endpoint) => Error::new(format!("MOVED {slot} {endpoint}")),
        Route::Unassigned => Error::fixed("CLUSTERDOWN Hash slot not served"),
        Route::Here | Route::Down => Error::fixed("CLUSTERDOWN The cluster is down"),
    }
}
