//! Consecutive slot commands, run with all of their slots locked at once.
//!
//! Holding the slots together lets every lookup be prefetched before the first runs, and lets the
//! effects reach the log in one append while still in the order that each slot applied them. Only
//! the first lock is waited for, so windows cannot deadlock: a busy slot just ends the window.

use arrayvec::ArrayVec;
use mortise_resp::Args;
use mortise_store::{Keyspace, Place, SlotGuard};

use super::BATCH_REQUESTS;
use super::plan::{SlotStep, Step};
use crate::command::Flags;

/// Requests that add up to more than this do not share a window, so slots are held only briefly.
const MAX_WINDOW_BYTES: usize = 64 * 1024;

/// How many commands ahead entries are prefetched. Spread among other work, their waits cost least.
const PREFETCH_DISTANCE: usize = 10;

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub step: &'a SlotStep,
    pub args: Args<'a>,
    /// Its slot's place in [`Window::guards`].
    pub guard: usize,
    pub likely: Option<Place>,
}

#[derive(Default)]
pub struct Window<'a> {
    pub guards: ArrayVec<SlotGuard<'a>, BATCH_REQUESTS>,
    pub members: ArrayVec<Member<'a>, BATCH_REQUESTS>,
    pub request_bytes: usize,
}

impl<'a> Window<'a> {
    /// Takes in the leading slot commands of `requests`: at least one, if the first is one.
    #[inline]
    pub fn open(
        &mut self,
        keyspace: &'a Keyspace,
        requests: impl Iterator<Item = (&'a Step, Args<'a>)>,
    ) {
        for (step, args) in requests {
            let Step::Slot(step) = step else { break };
            let request_bytes = self.request_bytes + args.encoded().len();
            let alone =
                request_bytes > MAX_WINDOW_BYTES || step.command.flags.contains(Flags::ALONE);
            if alone && !self.members.is_empty() {
                break;
            }
            let Some(guard) = self.lock(keyspace, step.slot) else { break };
            self.guards[guard].prefetch_cells(step.hash);
            self.members.push(Member { step, args, guard, likely: None });
            self.request_bytes = request_bytes;
            if alone {
                break;
            }
        }
        (0..PREFETCH_DISTANCE).for_each(|index| self.prefetch_entry(index));
    }

    /// Call for each member in turn, just before running it.
    #[inline(always)]
    pub fn next(&mut self, index: usize) -> Member<'a> {
        self.prefetch_entry(index + PREFETCH_DISTANCE);
        self.members[index]
    }

    #[inline(always)]
    fn prefetch_entry(&mut self, index: usize) {
        if let Some(member) = self.members.get_mut(index) {
            member.likely = self.guards[member.guard].prefetch_entry(member.step.hash);
        }
    }

    #[inline(always)]
    fn lock(&mut self, keyspace: &'a Keyspace, slot: u16) -> Option<usize> {
        let guard = match self.guards.last() {
            None => keyspace.lock(slot),
            Some(last) if last.number() == slot => return Some(self.guards.len() - 1),
            Some(_) => match keyspace.try_lock(slot) {
                Some(guard) => guard,
                None => return self.guards.iter().position(|held| held.number() == slot),
            },
        };
        self.guards.push(guard);
        Some(self.guards.len() - 1)
    }
}
