//! A request that may consist of many commands: a transaction or a script.
//!
//! It keeps every slot that it has used locked until it ends, and its effects reach the log in one
//! append, between `MULTI` and `EXEC` if there are several. Until it has changed anything it can be
//! abandoned and run again, which is how it waits without keeping its thread.

use std::sync::Arc;
use std::task::{self, Poll, Waker};

use arc_swap::Guard;
use foldhash::HashSet;
use mortise_resp::{Args, Replies};
use mortise_store::{Activity, ExpiryMode, Now, SlotGuard};

use super::divided::Divided;
use super::keyless;
use super::locks::{Locks, Retry};
use super::plan::first_key;
use super::routing::{self, Routing};
use super::scope::Scope;
use super::script_run::ScriptRun;
use crate::acl::Context;
use crate::call::{Deferred, NodeCall};
use crate::command::{Command, Flags, Handler, NodeHandler, SlotHandler};
use crate::effects::Effects;
use crate::error::Outcome;
use crate::memory::Meter;
use crate::{Admission, Duty, Error, Server, Session};

/// Once a request has this much to log, its further writes fail.
const MAX_EFFECT_BYTES: usize = 1 << 30;

pub(super) const NOT_LOCAL: Error =
    Error::fixed("ERR Script attempted to access a non local key in a cluster node");

/// What a request needs before its first command.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    /// The slot of its declared keys.
    pub slot: Option<u16>,
    /// It may use other slots too.
    pub spans: bool,
    pub writes: bool,
    /// It runs a script, which may turn out to write.
    pub may_write: bool,
}

/// The conditions under which it runs, which cannot change while it holds a lock.
struct Term {
    duty: Guard<Arc<Duty>>,
    admission: Admission,
    is_serving: bool,
}

pub struct Atomic<'a> {
    pub server: &'a Arc<Server>,
    pub session: &'a mut Session,
    pub(super) scope: Scope<'a>,
    pub(super) locks: Locks<'a>,
    term: Option<Term>,
    /// An earlier attempt reached a second slot.
    must_span: bool,
    /// The slots whose routes have been checked since they were locked.
    cleared: (Option<u16>, Option<HashSet<u16>>),
    pub(super) divided: Option<Box<Divided>>,
    /// How many of its commands have logged something.
    logging_commands: usize,
    /// It has written something other than a fence.
    pub(super) has_written: bool,
    /// Nothing more may run, for this reason.
    pub(super) abort: Option<Error>,
    pub(super) script: Option<ScriptRun>,
    /// Memory was over the limit when it began, and nothing could be evicted.
    pub(crate) is_out_of_memory: bool,
    /// Started by its first write, under a memory limit.
    meter: Option<Meter>,
}

impl<'a> Atomic<'a> {
    #[inline]
    pub(super) fn new(
        server: &'a Arc<Server>,
        session: &'a mut Session,
        (activity, effects): (&'a mut Activity, &'a mut Effects),
        now_ms: u64,
        must_span: bool,
    ) -> Self {
        let now = Now { unix_ms: now_ms, expiry_mode: ExpiryMode::Hide };
        Self {
            server,
            session,
            scope: Scope { server, now, activity, effects },
            locks: Locks::new(server),
            term: None,
            must_span,
            cleared: (None, None),
            divided: None,
            logging_commands: 0,
            has_written: false,
            abort: None,
            script: None,
            is_out_of_memory: false,
            meter: None,
        }
    }

    /// The instant at which all of its commands run.
    pub fn now_ms(&self) -> u64 {
        self.scope.now.unix_ms
    }

    /// Takes the first locks, and checks that the request may run here and now. Inside a
    /// transaction, that has been done.
    #[inline]
    pub fn enter(&mut self, needs: Needs) -> Outcome {
        if self.locks.is_nested {
            return Ok(());
        }
        self.locks.is_nested = true;
        if needs.spans || self.must_span {
            self.locks.span()?;
        }
        needs.slot.map_or(Ok(()), |slot| self.locks.slot(slot).map(drop))?;
        let duty = self.server.duty.load();
        if !self.session.serve_under(&duty.gate) {
            return Err(self.locks.give_up(Retry::InNewTerm));
        }
        let admission = self.server.admit_as(&duty, 0);
        self.scope.now.expiry_mode = self.server.expiry_mode(&admission);
        self.scope.effects.begin(&admission);
        self.scope.activity.no_touch = self.session.no_touch;
        let (is_serving, is_in_doubt) = (duty.is_serving(), duty.is_in_doubt());
        let is_backlogged = admission == Admission::Backlogged;
        self.term = Some(Term { duty, admission, is_serving });
        match needs.slot {
            Some(slot) => self.clear_route(slot, needs.writes)?,
            None if is_in_doubt && (needs.writes || needs.may_write) => {
                return Err(self.locks.give_up(Retry::AfterFailover));
            }
            None => {}
        }
        if is_backlogged && (needs.writes || needs.may_write) {
            return Err(self.locks.give_up(Retry::Later));
        }
        if needs.writes { self.clear_write() } else { Ok(()) }
    }

    /// From here on the request is not abandoned, and waits for whatever it needs.
    pub fn commit_to_running(&mut self) {
        self.locks.may_retry = false;
    }

    /// Why nothing more may run, if that is so. A script cannot catch this.
    #[inline]
    pub fn stop_reason(&self) -> Option<Error> {
        let of_script = || self.script.as_ref()?.stop.clone();
        self.locks.retry.map(|_| Error::RETRY).or_else(|| self.abort.clone()).or_else(of_script)
    }

    fn term(&self) -> &Term {
        self.term.as_ref().expect("commands run only once the request has entered")
    }

    /// Whether `slot` was served here when it was locked, and so still is.
    #[inline]
    pub(super) fn is_cleared(&self, slot: u16) -> bool {
        let (first, others) = &self.cleared;
        *first == Some(slot) || others.as_ref().is_some_and(|others| others.contains(&slot))
    }

    /// Locks `slot`, and checks that it is served here.
    #[inline]
    fn clear_route(&mut self, slot: u16, writes: bool) -> Outcome {
        if self.is_cleared(slot) {
            return Ok(());
        }
        // A key that is elsewhere is no reason to span slots, though only the check under the lock binds.
        if !self.locks.holds(slot) {
            self.check_route(slot, writes)?;
        }
        let last_write = self.locks.slot(slot)?.last_write();
        self.check_route(slot, writes)?;
        self.session.depend_on(last_write);
        match &mut self.cleared {
            (first @ None, _) => *first = Some(slot),
            (_, others) => _ = others.get_or_insert_default().insert(slot),
        }
        Ok(())
    }

    #[inline]
    fn check_route(&mut self, slot: u16, writes: bool) -> Outcome {
        let (routes, term) = (self.server.routes.load(), self.term());
        if term.is_serving && routes.is_here(slot) {
            return Ok(());
        }
        if term.is_serving
            && let Some(outcome) = self.enter_divided(slot, &routes)
        {
            return outcome;
        }
        match routing::route(
            slot,
            self.session.readonly && !writes,
            &routes,
            &self.term().duty,
            &self.session.client,
        ) {
            Routing::Read => Ok(()),
            Routing::Hold if self.locks.may_retry => Err(self.locks.give_up(Retry::AfterFailover)),
            Routing::Refuse(error) if self.script.is_none() => Err(error),
            _ => Err(NOT_LOCAL),
        }
    }

    #[inline]
    fn clear_write(&self) -> Outcome {
        match &self.term().admission {
            Admission::Refused(error) => Err(error.clone()),
            _ if self.scope.effects.len() > MAX_EFFECT_BYTES => {
                Err(Error::fixed("ERR A transaction or script may write at most 1 GB"))
            }
            _ => Ok(()),
        }
    }

    /// Removes `key` if it has expired, and lends its slot.
    pub(crate) fn with_key<R>(
        &mut self,
        key: &[u8],
        act: impl FnOnce(&mut SlotGuard) -> R,
    ) -> Result<R, Error> {
        let slot = self.locks.slot(self.server.keyspace.slot_of(key))?;
        self.scope.listen();
        slot.db(self.scope.now, self.scope.activity).peek(key);
        self.scope.effects.log_expired(self.scope.activity);
        self.scope.note_changes(slot);
        self.session.depend_on(slot.last_write());
        Ok(act(slot))
    }

    pub(crate) fn lock_all(&mut self) -> Outcome {
        self.locks.lock_all()
    }

    /// Runs one command, whose arity is right. Nothing in here blocks.
    #[inline]
    pub(crate) fn run(
        &mut self,
        command: &'static Command,
        args: Args,
        out: &mut Replies,
    ) -> Outcome {
        self.stop_reason().map_or(Ok(()), Err)?;
        let (logged, writes) = (self.scope.effects.len(), self.scope.activity.writes);
        if command.flags.contains(Flags::WRITE) {
            self.start_meter();
        }
        let is_fence = command.flags.contains(Flags::FENCE);
        let outcome = match command.handler {
            _ if self.session.rights.is_checked
                && let Err(denied) = self.authorize(command, args) =>
            {
                Err(denied)
            }
            _ if is_fence && self.has_written => Err(crate::lock::LATE_FENCE),
            Handler::Slot(handler) => self.run_on_slot(command, handler, args, out),
            Handler::Node(handler) => self.run_nested_node(command, handler, args, out),
            Handler::Atomic(handler) => {
                let outcome = handler(self, args, out);
                self.end_script();
                return outcome;
            }
            Handler::None => Err(Error::arity(command.name)),
        };
        self.logging_commands += usize::from(self.scope.effects.len() > logged);
        if self.scope.activity.writes > writes || command.flags.contains(Flags::MAY_REPLICATE) {
            self.locks.may_retry = false;
            self.has_written |= !is_fence;
        }
        if is_fence && self.locks.retry.is_none() {
            self.abort = outcome.clone().err();
        }
        outcome
    }

    fn authorize(&self, command: &'static Command, args: Args) -> Outcome {
        let context = if self.script.is_some() { Context::Script } else { Context::Exec };
        self.session.authorize(&self.server.acl, (command, args), context, self.now_ms())
    }

    #[inline]
    pub(super) fn start_meter(&mut self) {
        if self.server.limits.memory.is_limited() && self.meter.is_none() {
            self.meter = Some(Meter::start(self.server, self.scope.effects));
        }
    }

    #[inline]
    fn run_on_slot(
        &mut self,
        command: &Command,
        handler: SlotHandler,
        args: Args,
        out: &mut Replies,
    ) -> Outcome {
        let Some(key) = first_key(command, args, &self.server.keyspace)? else {
            return Err(keyless::error(handler, args));
        };
        let (number, writes) =
            (self.server.keyspace.slot_of(key), command.flags.contains(Flags::WRITE));
        if writes {
            self.clear_write()?;
        }
        self.clear_route(number, writes)?;
        self.script.as_mut().map_or(Ok(()), |script| script.reach(number))?;
        if self.is_divided() {
            self.claim_for(number, command, args)?;
        }
        let slot = self.locks.held(number);
        self.scope.listen();
        let outcome = self.scope.call(slot, None, handler, args, out);
        if !self.scope.activity.changes.is_empty() {
            self.scope.note_changes(slot);
        }
        if self.session.is_attended {
            self.session.track(command, args, &mut self.scope.effects.outbox);
        }
        outcome.or_else(|error| {
            self.scope.effects.block.take().map(|block| (block.at_once)(out)).ok_or(error)
        })
    }

    fn run_nested_node(
        &mut self,
        command: &Command,
        handler: NodeHandler,
        args: Args,
        out: &mut Replies,
    ) -> Outcome {
        if command.flags.contains(Flags::WRITE) {
            self.clear_write()?;
        }
        let deferred = self.run_node(handler, args, out);
        if command.flags.intersects(Flags::READS_KEYS | Flags::WRITE) {
            self.session.depend_on(self.server.journal.end());
        }
        let Some(mut reply) = deferred? else { return Ok(()) };
        match reply.as_mut().poll(&mut task::Context::from_waker(Waker::noop())) {
            Poll::Ready(reply) => reply.map(|reply| out.value(&reply)),
            Poll::Pending => {
                Err(Error::fixed("ERR This command cannot wait in a transaction or script"))
            }
        }
    }

    pub(super) fn run_node(
        &mut self,
        handler: NodeHandler,
        args: Args,
        out: &mut Replies,
    ) -> Result<Option<Deferred>, Error> {
        let mut call = NodeCall {
            server: self.server,
            session: self.session,
            out,
            now: Now { expiry_mode: ExpiryMode::Hide, ..self.scope.now },
            locks: &mut self.locks,
            activity: self.scope.activity,
            effects: self.scope.effects,
            deferred: None,
        };
        handler(&mut call, args).map(|()| call.deferred)
    }

    /// Serves whoever waited for what it did, logs it all and unlocks.
    #[inline]
    pub(super) fn finish(mut self) -> Finished {
        if self.logging_commands > 1 {
            self.scope.effects.enclose_in_transaction(0);
        }
        while let Some(&(number, _)) = self.scope.effects.ready_keys.front() {
            self.scope.serve_waiters(self.locks.held(number));
        }
        if let Some(meter) = self.meter.take() {
            meter.finish(self.server, self.scope.effects);
        }
        if let Some(offset) = self.scope.effects.publish(&*self.server.journal) {
            self.session.depend_on(offset);
            self.locks.all_held().for_each(|slot| slot.set_last_write(offset));
        }
        if let Some((gate, offset)) = self.session.dependency() {
            self.scope.release(gate, offset);
        }
        Finished {
            retry: self.locks.retry,
            was_long: self.locks.job().is_some(),
            divided: self.divided,
        }
    }
}

pub(super) struct Finished {
    pub retry: Option<Retry>,
    pub was_long: bool,
    pub divided: Option<Box<Divided>>,
}
