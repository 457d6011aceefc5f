//! Consecutive slot commands, run with all of their slots locked at once.
//!
//! Holding the slots together lets every lookup be prefetched before the first runs, and lets the
//! effects reach the log in one append while still in the order that each slot applied them. Only
//! the first lock is waited for, so windows cannot deadlock: a busy slot just ends the window.

use arrayvec::ArrayVec;
use mortise_resp::Args;
use mortise_store::{ExpiryMode, Intent, Keyspace, Place, SlotGuard, Trail};

use super::BATCH_REQUESTS;
use super::plan::{SlotStep, Step};
use crate::command::Flags;

/// Requests that add up to more than this do not share a window, so slots are held only briefly.
const MAX_WINDOW_BYTES: usize = 64 * 1024;
/// The lines of more keys than this would push each other out of the nearest cache.
const MAX_MORE_KEYS: usize = 128;

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub step: &'a SlotStep,
    /// Its slot's place in [`Window::guards`].
    pub guard: usize,
    pub likely: Option<Place>,
}

#[derive(Default)]
pub struct Window<'a> {
    pub guards: ArrayVec<SlotGuard<'a>, BATCH_REQUESTS>,
    pub members: ArrayVec<Member<'a>, BATCH_REQUESTS>,
    pub request_bytes: usize,
    /// Some member may have more keys than its first.
    pub has_more_keys: bool,
}

impl<'a> Window<'a> {
    /// Takes in the leading slot commands of `steps`. The slot of the first is `first`.
    #[inline(always)]
    pub fn open(&mut self, keyspace: &'a Keyspace, first: SlotGuard<'a>, steps: &'a [Step]) {
        self.guards.push(first);
        for step in steps {
            let Step::Slot(step) = step else { break };
            let request_bytes = self.request_bytes + step.request_bytes as usize;
            let alone = request_bytes > MAX_WINDOW_BYTES || step.flags.contains(Flags::ALONE);
            if alone && !self.members.is_empty() {
                break;
            }
            let Some(guard) = self.lock(keyspace, step.slot) else { break };
            self.guards[guard].prefetch_cells(step.hash);
            self.members.push(Member { step, guard, likely: None });
            self.request_bytes = request_bytes;
            if alone {
                break;
            }
        }
        for Member { step, guard, likely } in &mut self.members {
            let intent =
                if step.flags.contains(Flags::WRITE) { Intent::Write } else { Intent::Read };
            *likely = self.guards[*guard].prefetch_entry(step.hash, intent);
            self.has_more_keys |= step.command.only_key == 0;
        }
    }

    /// `words` gives a member's request, by its place in the window.
    #[inline(never)]
    pub fn prefetch_more_keys<'w>(&self, keyspace: &Keyspace, words: impl Fn(usize) -> Args<'w>) {
        let mut hashes = ArrayVec::<_, MAX_MORE_KEYS>::new();
        for (index, &Member { step, guard, .. }) in self.members.iter().enumerate() {
            let (args, slot) = (words(index), &self.guards[guard]);
            if step.command.only_key == 0 && args.len() > 2 {
                for key in step.command.keys_of(args).skip(1).take(hashes.remaining_capacity()) {
                    let hash = keyspace.hash(key);
                    slot.prefetch_cells(hash);
                    hashes.push((slot, hash));
                }
            }
        }
        for (slot, hash) in hashes {
            slot.prefetch_entry(hash, Intent::Read);
        }
    }

    /// Prefetches inside large values.
    #[inline(never)]
    pub fn follow_trails<'w>(&self, words: impl Fn(usize) -> Args<'w>) {
        let (mut trails, mut previous) = (ArrayVec::<Trail, BATCH_REQUESTS>::new(), None);
        for (index, &Member { step, guard, likely }) in self.members.iter().enumerate() {
            let (Some(place), args) = (likely, words(index)) else { continue };
            let is_repeat = previous.replace(step.hash) == Some(step.hash);
            let ends = [args.get(2), args.get((args.len() - 1).max(2))];
            trails.extend(Trail::start(&self.guards[guard], place, ends, is_repeat));
        }
        while !trails.is_empty() {
            trails.retain(Trail::advance);
        }
    }

    /// While expiry is held for an import, only another client's write removes an expired key.
    #[cold]
    pub fn held_expiry_mode(&self, is_importing: bool, usual: ExpiryMode) -> ExpiryMode {
        match self.members.iter().any(|member| member.step.flags.contains(Flags::WRITE)) {
            _ if is_importing => ExpiryMode::Ignore,
            true => usual,
            false => ExpiryMode::Hide,
        }
    }

    #[inline(always)]
    fn lock(&mut self, keyspace: &'a Keyspace, slot: u16) -> Option<usize> {
        let guard = match self.guards.last() {
            Some(last) if last.number() == slot => return Some(self.guards.len() - 1),
            _ => match keyspace.try_lock(slot) {
                Some(guard) => guard,
                None => return self.guards.iter().position(|held| held.number() == slot),
            },
        };
        self.guards.push(guard);
        Some(self.guards.len() - 1)
    }
}
