//! Applies a stream of effects: from the log at start-up, or from a master.

use std::ops::Range;

use mortise_resp::{Batch, Replies, RequestParser};
use mortise_slot_map::SLOT_COUNT;
use mortise_store::{Activity, ExpiryMode, Flushed, Keyspace, Now};

use super::BATCH_REQUESTS;
use super::plan::Step;
use super::window::Window;
use crate::Limits;
use crate::call::SlotCall;
use crate::journal::Effects;

/// The effect, named as Redis names its own notes to replicas, that changes no key.
pub const NOTE_COMMAND: &[u8] = b"REPLCONF";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the write {position} bytes on cannot be applied: {problem}")]
pub struct ReplayError {
    pub position: usize,
    pub problem: String,
}

/// What a replay leaves for its caller.
#[derive(Default)]
pub struct Replayed {
    pub writes: u64,
    pub flushed: Flushed,
    /// The last argument of the last note.
    pub note: Option<Vec<u8>>,
}

/// Several can share one stream, each applying the effects on its own slots.
pub struct Replayer {
    slots: Range<u16>,
    batch: Batch,
    steps: Vec<Step>,
    /// The place in the batch of each step.
    places: Vec<usize>,
    /// At their highest: a write that was allowed once must be allowed again.
    limits: Limits,
    replies: Replies,
}

impl Default for Replayer {
    fn default() -> Self {
        Self::new(0..SLOT_COUNT as u16)
    }
}

impl Replayer {
    pub fn new(slots: Range<u16>) -> Self {
        let (batch, limits, replies) = Default::default();
        Self { slots, batch, steps: Vec::new(), places: Vec::new(), limits, replies }
    }

    /// `effects` holds whole commands. No key expires here: the stream says when one did.
    pub fn run(
        &mut self,
        keyspace: &Keyspace,
        effects: &[u8],
        now_ms: u64,
    ) -> Result<Replayed, ReplayError> {
        let (mut replayed, mut position) = (Replayed::default(), 0);
        let now = Now { unix_ms: now_ms, expiry_mode: ExpiryMode::Ignore };
        while position < effects.len() {
            let input = &effects[position..];
            let outcome = self.run_batch(keyspace, input, now, &mut replayed);
            outcome.map_err(|problem| ReplayError {
                position,
                problem: problem.escape_debug().to_string(),
            })?;
            position += self.batch.input_len(self.batch.len());
        }
        Ok(replayed)
    }

    fn run_batch(
        &mut self,
        keyspace: &Keyspace,
        input: &[u8],
        now: Now,
        replayed: &mut Replayed,
    ) -> Result<(), String> {
        let parsed = RequestParser::default().parse(
            input,
            &Default::default(),
            BATCH_REQUESTS,
            &mut self.batch,
        );
        parsed.map_err(|error| error.to_string())?;
        if self.batch.is_empty() {
            return Err("it is cut short".into());
        }
        for place in 0..self.batch.len() {
            let args = self.batch.args(place, input);
            match Step::plan(args, keyspace, false) {
                Step::Slot(step) if self.slots.contains(&step.slot) => {
                    keyspace.prefetch_slot(step.slot);
                    self.steps.push(Step::Slot(step));
                    self.places.push(place);
                }
                Step::Slot(_) => {}
                _ if args.get(0) == Some(NOTE_COMMAND) => {
                    replayed.note = args.from(1).last().map(Vec::from)
                }
                Step::Node(command, _) if command.name == "flushall" => {
                    self.run_steps(keyspace, input, now, replayed)?;
                    self.slots
                        .clone()
                        .for_each(|slot| keyspace.lock(slot).flush_into(&mut replayed.flushed));
                    replayed.writes += 1;
                }
                Step::Refused(error) => return Err(String::from_utf8_lossy(error.message()).into()),
                Step::Node(..) | Step::Blank => return Err("it is not a write".into()),
            }
        }
        self.run_steps(keyspace, input, now, replayed)
    }

    fn run_steps(
        &mut self,
        keyspace: &Keyspace,
        input: &[u8],
        now: Now,
        replayed: &mut Replayed,
    ) -> Result<(), String> {
        let (mut activity, effects) = (Activity::default(), &mut Effects::default());
        let (mut done, mut outcome) = (0, Ok(()));
        while done < self.steps.len() {
            let mut window = Window::default();
            window.open(keyspace, &self.steps[done..]);
            for member in &window.members {
                let db = window.guards[member.guard].db(now, &mut activity).expect(member.likely);
                let mut call =
                    SlotCall { db, out: &mut self.replies, limits: &self.limits, effects };
                outcome = outcome.and((member.step.handler)(
                    &mut call,
                    self.batch.args(self.places[done], input),
                ));
                done += 1;
            }
        }
        self.steps.clear();
        self.places.clear();
        self.replies.advance(self.replies.len());
        replayed.writes += activity.writes;
        outcome.map_err(|error| String::from_utf8_lossy(error.message()).into())
    }
}
