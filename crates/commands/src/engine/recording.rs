//! Running a command so that the statistics, the slow log and monitors learn of it.

use std::time::Instant;

use mortise_resp::{Args, Replies};
use mortise_store::{Place, SlotGuard};

use super::atomic::Atomic;
use super::plan::SlotStep;
use super::scope::Scope;
use crate::block::Waiter;
use crate::command::{Command, Handler};
use crate::error::Outcome;
use crate::statistics::{Fate, Request};
use crate::{Client, Error};

impl Scope<'_> {
    /// [`Self::call`], for a command in a window. Each path gets `words` for itself: shared ones
    /// would be kept in memory for the timed path, and copying them from there stalls the other.
    #[inline(always)]
    pub(super) fn call_recorded<'w>(
        &mut self,
        (slot, likely): (&mut SlotGuard, Option<Place>),
        step: &SlotStep,
        words: impl Fn() -> Args<'w>,
        client: &Client,
        out: &mut Replies,
    ) -> Outcome {
        let args = words();
        let outcome = if self.effects.recorder.spares(step.command, step.flags, args) {
            self.effects.recorder.count(step.command, self.server);
            self.call(slot, likely, step.handler, args, out)
        } else {
            self.call_timed((slot, likely), step, words(), client, out)
        };
        if outcome.is_err() && self.effects.block.is_none() {
            self.effects.recorder.fate = Fate::Failed;
        }
        outcome
    }

    #[inline(never)]
    fn call_timed(
        &mut self,
        (slot, likely): (&mut SlotGuard, Option<Place>),
        &SlotStep { command, handler, .. }: &SlotStep,
        args: Args,
        client: &Client,
        out: &mut Replies,
    ) -> Outcome {
        let request =
            Request { command, args, client, is_from_script: false, now_ms: self.now.unix_ms };
        let started = self.effects.recorder.start(&request, self.server);
        let outcome = self.call(slot, likely, handler, args, out);
        let waits = self.effects.block.is_some();
        self.effects.recorder.finish(&request, started.elapsed(), waits, self.server);
        self.effects.recorder.release_lines(self.server);
        outcome
    }

    /// Tries a blocked request, which was counted when it blocked. Returns whether it has a reply.
    pub(super) fn call_again(
        &mut self,
        slot: &mut SlotGuard,
        waiter: &Waiter,
        out: &mut Replies,
    ) -> bool {
        let (command, args, client) = (waiter.command, waiter.request.args(), &*waiter.client);
        let started = Instant::now();
        let outcome = self.call(slot, None, waiter.handler, args, out);
        if self.effects.block.take().is_some() {
            return false;
        }
        let request =
            Request { command, args, client, is_from_script: false, now_ms: self.now.unix_ms };
        client.statistics.note_duration(&request, started.elapsed());
        if let Err(error) = outcome {
            client.statistics.count_failure(Some(command), &error);
            out.error(error.message());
        }
        true
    }
}

impl Atomic<'_> {
    /// Runs a client's own request, which `run` may abandon.
    #[inline(always)]
    pub(super) fn run_request(
        &mut self,
        command: &'static Command,
        args: Args,
        run: impl FnOnce(&mut Self) -> Outcome,
    ) -> Outcome {
        let outcome = self.record(command, args, run);
        let recorder = &mut self.scope.effects.recorder;
        if outcome.is_err() && recorder.fate == Fate::Rejected {
            recorder.forget_lines();
        }
        recorder.release_lines(self.server);
        outcome
    }

    /// [`Self::run`], for a command of a transaction or script. Follow an error with [`Self::fail`].
    #[inline(always)]
    pub(crate) fn run_inside(
        &mut self,
        command: &'static Command,
        args: Args,
        out: &mut Replies,
    ) -> Outcome {
        self.record(command, args, |atomic| atomic.run(command, args, out))
    }

    /// Replies to a command of a transaction or script with `error`, and counts that.
    pub(crate) fn fail(&mut self, args: Args, error: Error, out: &mut Replies) {
        self.scope.effects.recorder.fail_inside(&self.session.client, args, error, out);
    }

    #[inline(always)]
    fn record(
        &mut self,
        command: &'static Command,
        args: Args,
        run: impl FnOnce(&mut Self) -> Outcome,
    ) -> Outcome {
        let (is_from_script, is_compound) =
            (self.script.is_some(), matches!(command.handler, Handler::Atomic(_)));
        let recorder = &mut self.scope.effects.recorder;
        if is_compound {
            recorder.begin_compound();
        }
        let started = (!recorder.spares(command, command.flags, args))
            .then(|| self.start_clock(command, args));
        let outcome = run(self);
        if let Err(error) = &outcome
            && !self.has_run_before(error, is_from_script)
        {
            return outcome;
        }
        let recorder = &mut self.scope.effects.recorder;
        let duration = match started {
            Some(started) => Some(started.elapsed()),
            None if is_compound => recorder.overrun(),
            None => None,
        };
        match duration {
            None => recorder.count(command, self.server),
            Some(duration) => {
                let (client, now_ms) = (&*self.session.client, self.scope.now.unix_ms);
                let request = Request { command, args, client, is_from_script, now_ms };
                recorder.finish(&request, duration, false, self.server);
            }
        }
        outcome
    }

    #[inline(never)]
    fn start_clock(&mut self, command: &'static Command, args: Args) -> Instant {
        let (client, now_ms) = (&*self.session.client, self.scope.now.unix_ms);
        let request =
            Request { command, args, client, is_from_script: self.script.is_some(), now_ms };
        self.scope.effects.recorder.start(&request, self.server)
    }

    /// Whether the command that has ended with `error` was tried, and is not to be run again.
    #[cold]
    fn has_run_before(&mut self, error: &Error, is_from_script: bool) -> bool {
        let has_begun_script = self.script.is_some() && !is_from_script;
        let has_run = self.locks.retry.is_none() && (has_begun_script || !error.is_refusal());
        self.scope.effects.recorder.fate = if has_run { Fate::Failed } else { Fate::Rejected };
        has_run
    }
}
