//! Applies a stream of effects: from the log at start-up, or from a master.

use std::ops::Range;
use std::sync::Arc;

use mortise_persistence::rdb;
use mortise_resp::{Args, Batch, Replies, RequestParser};
use mortise_scripting::{REVISION_EFFECT, Revision};
use mortise_slot_map::SLOT_COUNT;
use mortise_store::{Activity, ExpiryMode, Flushed, Keyspace, Now, Place, SlotGuard};

use super::BATCH_REQUESTS;
use super::adoption::Adoption;
use super::locks::Locks;
use super::plan::{Restriction, SlotStep, Step};
use super::scope::Scope;
use super::window::Window;
use crate::call::SlotCall;
use crate::cluster::open::MEMO_NOTE;
use crate::effects::Effects;
use crate::error::Outcome;
use crate::{Error, Gate, Limits, Server, moving};

/// The effect, named as Redis names its own notes to replicas, that changes no key.
pub const NOTE_COMMAND: &[u8] = b"REPLCONF";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a write {position} or more bytes on cannot be applied: {problem}")]
pub struct ReplayError {
    /// Where the batch with that write starts.
    pub position: usize,
    pub problem: String,
}

/// What a replay leaves for its caller.
#[derive(Default)]
pub struct Replayed {
    pub writes: u64,
    pub flushed: Flushed,
    /// Of function libraries, in order.
    pub revisions: Vec<Arc<Revision>>,
    /// The last argument of the last note.
    pub note: Option<Vec<u8>>,
    /// Only so many bytes were applied, as the next need a slot that a long script holds.
    pub held_up_at: Option<usize>,
}

/// Several can share one stream, each applying the effects on its own slots.
pub struct Replayer {
    slots: Range<u16>,
    batch: Batch,
    pending: Pending,
}

impl Default for Replayer {
    fn default() -> Self {
        Self::new(0..SLOT_COUNT as u16)
    }
}

impl Replayer {
    pub fn new(slots: Range<u16>) -> Self {
        Self { slots, batch: Batch::default(), pending: Pending::default() }
    }

    /// Applies whole commands and transactions to keys that no client can see yet. No key expires
    /// here: the stream says when one did.
    pub fn run(
        &mut self,
        keyspace: &Keyspace,
        effects: &[u8],
        now_ms: u64,
    ) -> Result<Replayed, ReplayError> {
        self.replay(Pass::new(keyspace, None, now_ms), effects)
    }

    /// As [`Self::run`], on a replica whose clients read and observe its keys meanwhile. Between
    /// transactions it stops rather than wait for a script.
    pub fn run_serving(
        &mut self,
        server: &Server,
        effects: &[u8],
        now_ms: u64,
    ) -> Result<Replayed, ReplayError> {
        self.replay(Pass::new(&server.keyspace, Some(server), now_ms), effects)
    }

    /// As [`Self::run`], on a master in the term of `gate`, for slots that it is importing. It logs
    /// what it applies.
    pub(crate) fn run_incoming(
        &mut self,
        server: &Server,
        gate: &Arc<Gate>,
        effects: &[u8],
        now_ms: u64,
    ) -> Result<Replayed, ReplayError> {
        let adoption = Some(Adoption::new(server, gate));
        self.replay(Pass { adoption, ..Pass::new(&server.keyspace, None, now_ms) }, effects)
    }

    fn replay(&mut self, mut pass: Pass, effects: &[u8]) -> Result<Replayed, ReplayError> {
        let mut position = 0;
        while position < effects.len() || pass.open_transactions > 0 {
            pass.batch_start = position;
            let outcome = self.run_batch(&mut pass, &effects[position..]);
            if pass.replayed.held_up_at.is_some() {
                break;
            }
            outcome.map_err(|error| {
                let problem = String::from_utf8_lossy(error.message()).escape_debug().to_string();
                ReplayError { position, problem }
            })?;
            position += self.batch.input_len(self.batch.len());
        }
        pass.replayed.writes += pass.activity.writes;
        Ok(pass.replayed)
    }

    fn run_batch(&mut self, pass: &mut Pass, input: &[u8]) -> Outcome {
        let limits = &mortise_resp::Limits::NONE;
        let parsed = RequestParser::default().parse(input, limits, BATCH_REQUESTS, &mut self.batch);
        parsed.map_err(|error| Error::new(error.to_string()))?;
        if self.batch.is_empty() {
            return Err(Error::fixed("it is cut short"));
        }
        self.pending.clear();
        for place in 0..self.batch.len() {
            let args = self.batch.args(place, input);
            match Step::plan(args, pass.keyspace, &Restriction::NONE) {
                Step::Slot(step) if self.slots.contains(&step.slot) => {
                    pass.keyspace.prefetch_slot(step.slot);
                    self.pending.steps.push(Step::Slot(step));
                    self.pending.places.push(place);
                }
                Step::Slot(_) => {}
                _ if let Some((slot, records)) = moving::parse(args) => {
                    self.pending.run(pass, &self.batch, input)?;
                    if self.slots.contains(&slot) {
                        pass.load_or_clear(slot, records, args.encoded())?;
                    }
                }
                _ if pass.adoption.is_some() => return Err(Error::fixed("it is not for one slot")),
                _ if (args.get(0), args.get(1)) == (Some(NOTE_COMMAND), Some(MEMO_NOTE)) => {
                    // Of several that share a stream, one keeps the memos.
                    if self.slots.start == 0 {
                        let applied = args.get(2).and_then(|memo| pass.keyspace.memos.apply(memo));
                        applied.ok_or(Error::fixed("it is not a memo"))?;
                    }
                }
                _ if args.get(0) == Some(NOTE_COMMAND) => {
                    pass.replayed.note = args.from(1).last().map(Vec::from)
                }
                _ if args.get(0) == Some(REVISION_EFFECT) => {
                    let revision =
                        Revision::from_effect(args).ok_or(Error::fixed("it is not a library"))?;
                    pass.replayed.revisions.push(revision.into());
                    pass.replayed.writes += u64::from(self.slots.start == 0);
                }
                Step::Refused(error) => return Err(error),
                other => {
                    self.pending.run(pass, &self.batch, input)?;
                    match other.command().map(|command| command.name) {
                        Some("flushall") => pass.flush(self.slots.clone())?,
                        Some("multi") => pass.begin_transaction(self.batch.input_len(place))?,
                        Some("exec") => pass.end_transaction(),
                        _ => return Err(Error::fixed("it is not a write")),
                    }
                }
            }
        }
        self.pending.run(pass, &self.batch, input)
    }
}

/// Slot commands of a batch that are planned, and wait to run together in windows.
#[derive(Default)]
struct Pending {
    steps: Vec<Step>,
    /// The place in the batch of each step.
    places: Vec<usize>,
    /// The defaults. No setting allows a longer string, so what a master allowed is allowed again.
    limits: Limits,
}

impl Pending {
    fn clear(&mut self) {
        self.steps.clear();
        self.places.clear();
    }

    fn run(&mut self, pass: &mut Pass, batch: &Batch, input: &[u8]) -> Outcome {
        let mut done = 0;
        let args = |done: usize| batch.args(self.places[done], input);
        while let Some(Step::Slot(first)) = self.steps.get(done) {
            if pass.locks.is_some() {
                pass.with_slot(first.slot, |pass, slot| {
                    pass.listen();
                    pass.apply(slot, None, first, args(done), &self.limits)
                })??;
                done += 1;
                continue;
            }
            let mut window = Window::default();
            let guard = pass.lock(first.slot, batch.input_len(self.places[done]))?;
            window.open(pass.keyspace, guard, &self.steps[done..]);
            pass.listen();
            pass.adoption.iter_mut().try_for_each(|adoption| adoption.admit(&window.guards))?;
            let outcome = window.members.iter().try_for_each(|member| {
                let slot = &mut window.guards[member.guard];
                pass.apply(slot, member.likely, member.step, args(done), &self.limits)?;
                pass.adoption.iter_mut().for_each(|adoption| adoption.note(args(done).encoded()));
                pass.serve_waiters(slot);
                done += 1;
                Outcome::Ok(())
            });
            pass.adoption.iter_mut().for_each(|adoption| adoption.publish(&mut window.guards));
            outcome?;
            pass.release();
        }
        self.clear();
        Ok(())
    }
}

/// One call of a [`Replayer`].
struct Pass<'a> {
    keyspace: &'a Keyspace,
    server: Option<&'a Server>,
    adoption: Option<Adoption<'a>>,
    now_ms: u64,
    /// Places in the stream, at which it can be taken up again.
    batch_start: usize,
    transaction_start: usize,
    /// A command with several effects is one too, and may be inside another.
    open_transactions: usize,
    /// Keeps clients from seeing part of a transaction.
    locks: Option<Locks<'a>>,
    activity: Activity,
    effects: Effects,
    replies: Replies,
    replayed: Replayed,
}

impl<'a> Pass<'a> {
    fn new(keyspace: &'a Keyspace, server: Option<&'a Server>, now_ms: u64) -> Self {
        let (open_transactions, locks, activity, effects, replies, replayed) = Default::default();
        Self {
            keyspace,
            server,
            adoption: None,
            now_ms,
            batch_start: 0,
            transaction_start: 0,
            open_transactions,
            locks,
            activity,
            effects,
            replies,
            replayed,
        }
    }

    /// For the effect that starts `offset` bytes into the batch.
    #[inline(always)]
    fn lock(&mut self, slot: u16, offset: usize) -> Result<SlotGuard<'a>, Error> {
        let Some(server) = self.server else { return Ok(self.keyspace.lock(slot)) };
        server.lock_soon(slot).map_err(|_| self.hold_up(self.batch_start + offset))
    }

    #[cold]
    fn hold_up(&mut self, position: usize) -> Error {
        self.replayed.held_up_at = Some(position);
        Error::RETRY
    }

    /// What observers see and do, unless there can be none.
    #[inline]
    fn scope(&mut self) -> Option<Scope<'_>> {
        let now = Now { unix_ms: self.now_ms, expiry_mode: ExpiryMode::Hide };
        Some(Scope {
            server: self.server?,
            now,
            activity: &mut self.activity,
            effects: &mut self.effects,
        })
    }

    #[inline(always)]
    fn apply(
        &mut self,
        slot: &mut SlotGuard,
        likely: Option<Place>,
        step: &SlotStep,
        args: Args,
        limits: &Limits,
    ) -> Outcome {
        let now = Now { unix_ms: self.now_ms, expiry_mode: ExpiryMode::Ignore };
        let db = slot.db(now, &mut self.activity).expect(likely);
        let (out, effects) = (&mut self.replies, &mut self.effects);
        let outcome =
            (step.handler)(&mut SlotCall { db, out, limits, effects, server: None }, args);
        self.replies.advance(self.replies.len());
        if !self.activity.changes.is_empty()
            && let Some(mut scope) = self.scope()
        {
            scope.note_changes(slot);
        }
        outcome
    }

    #[inline(always)]
    fn serve_waiters(&mut self, slot: &mut SlotGuard) {
        let Some(mut scope) = self.scope() else { return };
        if !scope.effects.ready_keys.is_empty() {
            scope.serve_waiters(slot);
            self.release();
        }
    }

    fn listen(&mut self) {
        self.scope().iter_mut().for_each(Scope::listen);
    }

    fn release(&mut self) {
        if let Some(mut scope) = self.scope() {
            // A replica applies only what is committed.
            scope.release(&scope.server.duty.load().gate, 0);
        }
    }

    fn with_slot<R>(
        &mut self,
        number: u16,
        work: impl FnOnce(&mut Self, &mut SlotGuard) -> R,
    ) -> Result<R, Error> {
        let Some(mut locks) = self.locks.take() else {
            let slot = &mut self.keyspace.lock(number);
            let outcome = work(self, slot);
            self.serve_waiters(slot);
            return Ok(outcome);
        };
        let slot = locks.slot(number).map_err(|_| self.hold_up(self.transaction_start))?;
        let outcome = work(self, slot);
        locks.may_retry = false;
        self.locks = Some(locks);
        Ok(outcome)
    }

    fn flush(&mut self, slots: Range<u16>) -> Outcome {
        slots.into_iter().try_for_each(|number| self.with_slot(number, Self::empty))?;
        self.replayed.writes += 1;
        self.effects.outbox.note_flush();
        if self.open_transactions == 0 {
            self.release();
        }
        Ok(())
    }

    fn empty(&mut self, slot: &mut SlotGuard) {
        let mut flushed = std::mem::take(&mut self.replayed.flushed);
        match self.scope() {
            Some(mut scope) => scope.flush(slot, &mut flushed),
            None => slot.flush_into(&mut flushed),
        }
        self.replayed.flushed = flushed;
    }

    /// No client sees the slot: it is arriving, or has left.
    fn load_or_clear(&mut self, number: u16, records: Option<&[u8]>, effect: &[u8]) -> Outcome {
        let entries = records.map(rdb::decode_entries).transpose();
        let entries = entries.map_err(|error| Error::new(error.to_string()))?;
        self.with_slot(number, |pass, slot| {
            let alone = std::slice::from_mut(slot);
            pass.adoption.iter_mut().try_for_each(|adoption| adoption.admit(alone))?;
            pass.replayed.writes += entries.as_ref().map_or(1, Vec::len) as u64;
            if let Some(entries) = entries {
                let now = Now { unix_ms: pass.now_ms, expiry_mode: ExpiryMode::Ignore };
                let mut unseen = Activity::default();
                pass.server.inspect(|server| server.observers.dismiss(number));
                alone[0].reserve(entries.len());
                entries.into_iter().for_each(|entry| alone[0].db(now, &mut unseen).insert(entry));
            } else {
                pass.empty(&mut alone[0]);
            }
            if let Some(adoption) = &mut pass.adoption {
                adoption.note(effect);
                adoption.publish(alone);
            }
            Ok(())
        })?
    }

    fn begin_transaction(&mut self, offset: usize) -> Outcome {
        self.open_transactions += 1;
        let Some(server) = self.server.filter(|_| self.locks.is_none()) else { return Ok(()) };
        self.transaction_start = self.batch_start + offset;
        let spanned = self.locks.insert(Locks::new(server)).span();
        spanned.map_err(|_| self.hold_up(self.transaction_start))
    }

    fn end_transaction(&mut self) {
        self.open_transactions = self.open_transactions.saturating_sub(1);
        let Some(mut locks) = self.locks.take_if(|_| self.open_transactions == 0) else { return };
        while let Some(&(number, _)) = self.effects.ready_keys.front() {
            self.serve_waiters(locks.held(number));
        }
        self.release();
    }
}
