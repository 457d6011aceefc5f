//! Choosing the keys to evict.
//!
//! Each slot's hashes are cut into *runs* of a few dozen keys, which are cheap to read together.
//! Steps of the golden ratio through all runs reach every key equally often, and mix the slots. Of the
//! keys on the way, those go that rank below a bar, which the sample before them has set.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use crate::activity::Change;
use crate::census::Column;
use crate::db::{Db, Place};
use crate::entry::Entry;
use crate::hash::KeyHash;
use crate::keyspace::Keyspace;
use crate::usage::Order;

const RUN_CANDIDATES: u64 = 32;
/// The bound on a run in a slot where few keys are candidates.
const RUN_KEYS: u64 = 512;
const GOLDEN_STEP: u64 = 0x9E37_79B9_7F4A_7C15;
/// That many steps for each run leave none out.
const STEPS_TO_COVER: u64 = 3;
/// The slots are counted again after a step for each run, within these bounds.
const SURVEY_STEPS: RangeInclusive<u64> = 1024..=16384;
/// The leading bits of a position narrow the search for its slot.
const HINT_BITS: u32 = 12;
/// Runs are drawn this far ahead. Their slots, cells and entries are prefetched on the way.
const AHEAD: usize = 3;
/// A sample ends with this many ranks or, where candidates are scarce, steps.
const SAMPLE_LEN: usize = 512;
const BAR_LIFE_MS: u64 = 1000;
/// Neighbouring keys are cheap, so each of `maxmemory-samples` stands for this many.
const KEYS_PER_SAMPLE: usize = 2;

/// Which keys may go, and which go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    pub order: Order,
    /// Keys without an expiry stay.
    pub volatile_only: bool,
}

/// Ties are broken by chance.
type Rank = (u64, u32);

/// A run to visit.
#[derive(Clone, Copy)]
pub struct Run {
    pub slot: u16,
    /// Which of the slot's runs, as a fraction of 2^64.
    within: u64,
}

/// One thread's search for victims under one policy.
pub struct Victims {
    policy: Policy,
    /// One in this many keys is a victim.
    rarity: usize,
    rng: fastrand::Rng,
    position: u64,
    /// The slots that have runs, each with the number of runs before it.
    slots: Vec<(u32, u16)>,
    /// The place in `slots` of the first position with these leading bits, and then the last place.
    hints: Vec<u16>,
    runs: u64,
    steps_to_survey: u64,
    upcoming: VecDeque<Run>,
    /// Steps since the last that met a candidate.
    barren_steps: u64,
    sample: Vec<Rank>,
    sample_steps: u64,
    /// The highest rank that goes, and when it was set.
    bar: Option<(Rank, u64)>,
    chosen: Vec<(Rank, KeyHash)>,
}

impl Victims {
    pub fn new(policy: Policy, samples: usize, mut rng: fastrand::Rng) -> Self {
        Self {
            policy,
            rarity: Self::rarity(policy, samples),
            position: rng.u64(..),
            rng,
            slots: Vec::new(),
            runs: 0,
            hints: Vec::new(),
            steps_to_survey: 0,
            upcoming: VecDeque::new(),
            barren_steps: 0,
            sample: Vec::new(),
            sample_steps: 0,
            bar: None,
            chosen: Vec::new(),
        }
    }

    pub fn follows(&self, policy: Policy, samples: usize) -> bool {
        (self.policy, self.rarity) == (policy, Self::rarity(policy, samples))
    }

    fn rarity(policy: Policy, samples: usize) -> usize {
        let samples = if policy.order == Order::Random { 1 } else { samples };
        samples.clamp(1, SAMPLE_LEN / 8) * KEYS_PER_SAMPLE
    }

    /// Where to look next, or `None` if a whole round has met no key that may go. Ask again later,
    /// and it looks a little further. The caller must hold no slot.
    pub fn next_run(&mut self, keyspace: &Keyspace) -> Option<Run> {
        const STEPS_PER_RETRY: u64 = 16;
        let is_barren = |own: &Self| own.barren_steps >= own.runs * STEPS_TO_COVER;
        if self.steps_to_survey == 0 || is_barren(self) {
            self.survey(keyspace);
            if is_barren(self) {
                self.barren_steps = (self.runs * STEPS_TO_COVER).saturating_sub(STEPS_PER_RETRY);
                return None;
            }
        }
        self.steps_to_survey -= 1;
        while self.upcoming.len() <= AHEAD {
            let run = self.draw();
            keyspace.prefetch_slot(run.slot);
            keyspace.census.keys.prefetch(run.slot);
            keyspace.census.volatile.prefetch(run.slot);
            self.upcoming.push_back(run);
        }
        let (policy, near, far) = (self.policy, self.upcoming[1], self.upcoming[2]);
        if let Some(guard) = keyspace.try_lock(far.slot) {
            let first = *policy.hashes_of(keyspace, far).start();
            guard
                .slot
                .table
                .segment(first)
                .prefetch_cells_from(first, RUN_CANDIDATES as usize * 3 / 2);
        }
        if let Some(guard) = keyspace.try_lock(near.slot) {
            guard.slot.table.visit_range(policy.hashes_of(keyspace, near), |entry| {
                if policy.covers(entry) {
                    entry.prefetch_head();
                }
            });
        }
        self.upcoming.pop_front()
    }

    fn draw(&mut self) -> Run {
        self.position = self.position.wrapping_add(GOLDEN_STEP);
        let scaled = u128::from(self.position) * u128::from(self.runs);
        let hint = (self.position >> (u64::BITS - HINT_BITS)) as usize;
        let (least, most) = (usize::from(self.hints[hint]), usize::from(self.hints[hint + 1]));
        let has_begun = |&(first, _): &(u32, u16)| u128::from(first) <= scaled >> 64;
        let at = least + self.slots[least..=most].partition_point(has_begun) - 1;
        let (first, slot) = self.slots[at];
        let end = self.slots.get(at + 1).map_or(self.runs, |&(next, _)| next.into());
        let within = (scaled - (u128::from(first) << 64)) / u128::from(end - u64::from(first));
        Run { slot, within: within as u64 }
    }

    /// Says that the last run has nothing to give.
    pub fn pass_over(&mut self) {
        self.barren_steps += 1;
    }

    /// Removes the victims in `run`, whose slot is `db`, until they add up to `wanted_bytes`. Returns
    /// their memory.
    pub fn evict(
        &mut self,
        run: Run,
        db: &mut Db,
        wanted_bytes: usize,
        mut evicted: impl FnMut(&mut Db, Entry),
    ) -> usize {
        self.choose(run, db);
        self.chosen.sort_unstable();
        let (keyspace, policy, mut bytes) = (db.guard.keyspace, self.policy, 0);
        for (_, hash) in self.chosen.drain(..) {
            let is_it = |entry: &Entry| keyspace.hash(entry.key()) == hash && policy.allows(entry);
            if bytes < wanted_bytes
                && let Some(cell) = db.guard.slot.table.segment(hash).find_by(hash, is_it)
            {
                let entry = db.take(Place { hash, cell }, Change::Removed);
                bytes += entry.memory_bytes();
                evicted(db, entry);
            }
        }
        bytes
    }

    fn choose(&mut self, run: Run, db: &mut Db) {
        let (keyspace, now_ms, policy) = (db.guard.keyspace, db.now().unix_ms, self.policy);
        if self.bar.take_if(|(_, set_at)| now_ms.abs_diff(*set_at) > BAR_LIFE_MS).is_some() {
            self.sample.clear();
            (self.sample_steps, self.steps_to_survey) = (0, 0);
        }
        let sampled = self.sample.len();
        db.guard.slot.table.visit_range(policy.hashes_of(keyspace, run), |entry| {
            if policy.allows(entry) {
                let rank = (keyspace.usage.rank(policy.order, entry, now_ms), self.rng.u32(..));
                self.sample.push(rank);
                if self.bar.is_some_and(|(bar, _)| rank <= bar) {
                    self.chosen.push((rank, keyspace.hash(entry.key())));
                }
            }
        });
        self.barren_steps = if self.sample.len() > sampled { 0 } else { self.barren_steps + 1 };
        self.sample_steps += 1;
        let is_complete = self.sample.len() >= SAMPLE_LEN
            || self.sample_steps >= (self.runs * STEPS_TO_COVER).min(SAMPLE_LEN as u64);
        if is_complete && !self.sample.is_empty() {
            let place = self.sample.len() / self.rarity;
            self.bar = Some((*self.sample.select_nth_unstable(place).1, now_ms));
            self.sample.clear();
            self.sample_steps = 0;
        }
    }

    fn survey(&mut self, keyspace: &Keyspace) {
        let old_runs = std::mem::take(&mut self.runs);
        let old_slots = std::mem::take(&mut self.slots);
        for (slot, _) in self.policy.candidates(keyspace).from(0).filter(|&(_, keys)| keys > 0) {
            self.slots.push((self.runs as u32, slot));
            self.runs += self.policy.runs_in(keyspace, slot).max(1);
        }
        self.steps_to_survey = self.runs.clamp(*SURVEY_STEPS.start(), *SURVEY_STEPS.end());
        if self.runs == old_runs && self.slots == old_slots {
            return;
        }
        self.barren_steps = 0;
        self.upcoming.clear();
        let mut at = 0;
        let hints = (0..=1 << HINT_BITS).map(|hint| {
            let run = (hint * self.runs) >> HINT_BITS;
            while self.slots.get(at + 1).is_some_and(|&(first, _)| u64::from(first) <= run) {
                at += 1;
            }
            at as u16
        });
        self.hints = hints.collect();
    }
}

impl Policy {
    /// It reads only the entry's cell.
    #[inline(always)]
    fn covers(self, entry: &Entry) -> bool {
        !self.volatile_only || entry.is_volatile()
    }

    #[inline(always)]
    fn allows(self, entry: &Entry) -> bool {
        self.covers(entry) && !entry.is_pinned()
    }

    /// The slot may have grown since the run was drawn, so it is cut afresh.
    #[inline]
    fn hashes_of(self, keyspace: &Keyspace, run: Run) -> RangeInclusive<KeyHash> {
        let runs = self.runs_in(keyspace, run.slot).max(1);
        let (number, width) = ((u128::from(run.within) * u128::from(runs)) >> 64, u64::MAX / runs);
        let first = number as u64 * width;
        KeyHash(first)..=KeyHash(first + width)
    }

    fn candidates(self, keyspace: &Keyspace) -> &Column {
        if self.volatile_only { &keyspace.census.volatile } else { &keyspace.census.keys }
    }

    fn runs_in(self, keyspace: &Keyspace, slot: u16) -> u64 {
        let by_candidates = self.candidates(keyspace).get(slot).div_ceil(RUN_CANDIDATES);
        by_candidates.max(keyspace.key_count_in(slot).div_ceil(RUN_KEYS))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Activity, Counting, ExpiryMode, Now};

    const KEYS: u64 = 6000;

    fn at(unix_ms: u64) -> Now {
        Now { unix_ms, expiry_mode: ExpiryMode::Remove }
    }

    /// Key `n` is the `n`th oldest and the `n`th to expire. Odd keys have no expiry; every tenth is pinned.
    fn filled(slot_of: fn(u64) -> u16) -> Keyspace {
        let keyspace = Keyspace::new(1);
        keyspace.usage.track(Some(Order::Recency), Counting { log_factor: 0, decay_minutes: 0 });
        for n in 0..KEYS {
            let make = if n % 10 == 0 { Entry::pinned_string } else { Entry::string };
            let entry = make(&n.to_be_bytes(), b"", (n % 2 == 0).then_some(1 << 40 | n));
            keyspace.lock(slot_of(n)).db(at(n * 125), &mut Activity::default()).insert(entry);
        }
        keyspace
    }

    fn evict(keyspace: &Keyspace, policy: Policy, most: usize) -> Vec<u64> {
        let mut victims = Victims::new(policy, 5, fastrand::Rng::with_seed(1));
        let (mut gone, mut activity) = (Vec::new(), Activity::default());
        while gone.len() < most
            && let Some(run) = victims.next_run(keyspace)
        {
            let mut slot = keyspace.lock(run.slot);
            victims.evict(run, &mut slot.db(at(KEYS * 125), &mut activity), 1, |_, entry| {
                gone.push(u64::from_be_bytes(entry.key().try_into().unwrap()));
            });
        }
        gone
    }

    const LAYOUTS: [fn(u64) -> u16; 4] =
        [|_| 7, |n| n as u16, |n| (n % 50) as u16, |n| if n < 5000 { 0 } else { n as u16 }];

    #[test]
    fn victims_are_among_the_worst_however_the_slots_are_filled() {
        for (layout, slot_of) in LAYOUTS.into_iter().enumerate() {
            for (order, volatile_only) in [(Order::Recency, false), (Order::Expiry, true)] {
                let gone = evict(&filled(slot_of), Policy { order, volatile_only }, 300);
                let best = gone.iter().max().unwrap();
                assert!(gone.len() == 300 && *best < KEYS * 3 / 10, "{layout} {order:?} {best}");
            }
        }
    }

    #[test]
    fn the_search_ends_only_when_no_candidate_is_left() {
        for slot_of in LAYOUTS {
            for volatile_only in [true, false] {
                let policy = Policy { order: Order::Random, volatile_only };
                let mut gone = evict(&filled(slot_of), policy, usize::MAX);
                gone.sort_unstable();
                let candidates =
                    (0..KEYS).filter(|n| n % 10 != 0 && (n % 2 == 0 || !volatile_only));
                assert!(gone.into_iter().eq(candidates));
            }
        }
    }
}
