//! What an interpreter asks of the engine: to begin, to run commands, and whether to go on.

use std::time::Instant;

use mortise_resp::{Args, OwnedRequest, Replies};

use super::atomic::{Atomic, Needs};
use crate::command::Flags;
use crate::error::Outcome;
use crate::long_work::{JobKind, LONG_AFTER};
use crate::{Error, Role, table};

/// A script that makes no more calls than this is timed only by its interpreter's ticks.
const UNTIMED_CALLS: u32 = 3;

const UNKNOWN_COMMAND: Error = Error::fixed("ERR Unknown command called from script");
const OVERDUE_ON_REPLICA: Error =
    Error::fixed("ERR Script killed, as it ran past busy-reply-threshold on a replica.");

/// What a script's flags and the command that runs it allow.
#[derive(Clone, Copy, Default)]
pub struct ScriptRules {
    pub is_function: bool,
    /// Its writes fail.
    pub is_read_only: bool,
    /// It has declared that it writes, so it runs only where writes can.
    pub writes: bool,
    /// All the keys that it uses must share a slot.
    pub one_slot: bool,
    /// It may add data though memory is full. So may any script that has begun to write.
    pub allows_oom: bool,
}

pub(super) struct ScriptRun {
    rules: ScriptRules,
    is_node_wide: bool,
    slot: Option<u16>,
    calls: u32,
    writes_before: u64,
    started: Option<Instant>,
    /// Why it must end, though a transaction that it is in goes on.
    pub stop: Option<Error>,
}

impl ScriptRun {
    #[inline]
    pub fn reach(&mut self, slot: u16) -> Outcome {
        if self.rules.one_slot && *self.slot.get_or_insert(slot) != slot {
            return Err(Error::fixed(
                "ERR Script attempted to access keys that do not hash to the same slot",
            ));
        }
        Ok(())
    }
}

/// If one of these fails while [`Atomic::stop_reason`] is set, the script must end, writing no reply.
impl Atomic<'_> {
    /// Locks the slot of the script's `declared` keys.
    #[inline]
    pub fn begin_script<'w>(
        &mut self,
        declared: impl Iterator<Item = &'w [u8]> + Clone,
        rules: ScriptRules,
    ) -> Outcome {
        let slot = self.server.shared_slot(declared.clone())?;
        if self.locks.may_retry
            && let Some(obstacle) = self.server.long_work.obstacle_to_scripts()
        {
            return Err(self.locks.yield_to(obstacle));
        }
        self.enter(Needs {
            slot,
            spans: slot.is_none(),
            writes: rules.writes,
            may_write: !rules.is_read_only,
        })?;
        if self.is_divided() {
            self.claim(&declared.collect::<Vec<_>>())?;
        }
        let (is_node_wide, writes_before) = (slot.is_none(), self.scope.activity.writes);
        let (calls, started, stop) = (0, None, None);
        self.script =
            Some(ScriptRun { rules, is_node_wide, slot, calls, writes_before, started, stop });
        Ok(())
    }

    /// Runs one of the script's commands. `args` has at least one word.
    #[inline]
    pub fn call_from_script(&mut self, args: Args, out: &mut Replies) -> Outcome {
        let renamed = match self.session.rights.is_checked {
            true => self.server.acl.options.renames.restore(args).or(Err(UNKNOWN_COMMAND))?,
            false => None,
        };
        let args = renamed.as_ref().map_or(args, OwnedRequest::args);
        let command = table::resolve(args).map_err(|error| match error.is_unknown_name() {
            true => UNKNOWN_COMMAND,
            false => Error::fixed("ERR Wrong number of args calling command from script"),
        })?;
        if command.flags.intersects(Flags::NOSCRIPT | Flags::CHANGES_CLUSTER) {
            return Err(Error::fixed("ERR This Redis command is not allowed from script"));
        }
        let script = self.script.as_mut().expect("the script has begun");
        let writes = command.flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE);
        if writes && script.rules.is_read_only {
            return Err(Error::fixed("ERR Write commands are not allowed from read-only scripts."));
        }
        if self.is_out_of_memory
            && command.flags.contains(Flags::DENYOOM)
            && !script.rules.allows_oom
        {
            return Err(Error::OUT_OF_MEMORY);
        }
        script.rules.allows_oom |= command.flags.contains(Flags::WRITE);
        script.calls = script.calls.saturating_add(1);
        if script.calls > UNTIMED_CALLS {
            self.tick()?;
        }
        // A script is either killed or writes, never both.
        if command.flags.contains(Flags::WRITE)
            && let Some(job) = self.locks.job()
        {
            let mut job = job.lock();
            job.has_written |= !job.is_killed;
            drop(job);
            self.tick()?;
        }
        self.run_inside(command, args, out)
    }

    /// Call at least every millisecond or so while the script computes.
    pub fn tick(&mut self) -> Outcome {
        let script = self.script.as_mut().expect("the script has begun");
        let now = Instant::now();
        self.scope.effects.recorder.note_busy(now);
        let elapsed = now - *script.started.get_or_insert(now);
        if elapsed >= LONG_AFTER || self.locks.job().is_some() {
            let job = self.locks.become_long();
            let mut state = job.lock();
            state.kind = if script.rules.is_function { JobKind::Function } else { JobKind::Script };
            state.is_node_wide = script.is_node_wide;
            state.has_written |= self.scope.activity.writes > script.writes_before;
            if state.is_killed {
                script.stop = Some(Error::fixed(match state.kind {
                    JobKind::Function => "ERR Script killed by user with FUNCTION KILL.",
                    _ => "ERR Script killed by user with SCRIPT KILL...",
                }));
            }
            let threshold = self.server.limits.busy_threshold();
            if !state.is_overdue && threshold.is_some_and(|threshold| elapsed >= threshold) {
                state.is_overdue = true;
                drop(state);
                tracing::warn!(client = %self.session.client.address, ?elapsed, "a script is still running");
                self.server.long_work.review();
                // It cannot have written, and the master's writes or a promotion may be waiting for it.
                if self.server.duty.load().role != Role::Master {
                    script.stop = Some(OVERDUE_ON_REPLICA);
                }
            }
        }
        self.stop_reason().map_or(Ok(()), Err)
    }

    /// A transaction goes on after its script, even one that was killed.
    pub(super) fn end_script(&mut self) {
        if self.script.take().is_some()
            && let Some(job) = self.locks.job()
        {
            let mut state = job.lock();
            state.is_killed = false;
            (state.kind, state.is_overdue, state.has_written) = (JobKind::Commands, false, false);
            drop(state);
            self.server.long_work.review();
        }
    }
}
