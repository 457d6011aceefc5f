//! One thread's figures for one command, and their sums.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use super::UNUSUAL;
use super::histogram::{BUCKETS, Histogram, bucket_of};
use crate::command::Command;

/// A sample stands for this share of the untimed calls that have none yet. Samples come in runs, and
/// the first of a run is not typical.
const SHARE_PER_SAMPLE: u64 = 32;

/// It has a single writer, so adding needs no locked instruction.
#[repr(C, align(64))]
pub(super) struct Tally {
    pub command: &'static Command,
    calls: AtomicU64,
    /// How many of those the times stand for.
    measured: AtomicU64,
    nanos: AtomicU64,
    buckets: [AtomicU64; BUCKETS],
}

#[inline(always)]
fn add(counter: &AtomicU64, amount: u64) {
    counter.store(counter.load(Relaxed).wrapping_add(amount), Relaxed);
}

impl Tally {
    #[inline(always)]
    pub fn count(&self) {
        add(&self.calls, 1);
    }

    /// Counts a call that took `duration`. A sample also stands for some that were not timed.
    pub fn count_timed(&self, duration: Duration, is_sample: bool, keeps_histogram: bool) {
        let untimed = self.calls.load(Relaxed) - self.measured.load(Relaxed);
        let is_typical = is_sample && duration < UNUSUAL;
        let weight = 1 + if is_typical { untimed.div_ceil(SHARE_PER_SAMPLE) } else { 0 };
        let nanos = duration.as_nanos() as u64;
        self.count();
        add(&self.measured, weight);
        add(&self.nanos, nanos.saturating_mul(weight));
        if keeps_histogram {
            add(&self.buckets[bucket_of(nanos)], weight);
        }
    }
}

#[derive(Clone, Default)]
pub struct CommandTotals {
    pub calls: u64,
    /// Refused before they ran, and so not among the calls.
    pub rejected: u64,
    pub failed: u64,
    /// How many calls the times stand for. Under load it trails `calls` by some milliseconds' worth.
    pub measured: u64,
    pub nanos: u64,
    pub histogram: Histogram,
}

#[derive(Default)]
struct Registry {
    /// A thread that ends leaves its tallies to the next that needs them.
    all: Vec<Arc<Tally>>,
    /// Only its writer could zero a tally.
    at_reset: BTreeMap<&'static str, CommandTotals>,
}

impl Registry {
    fn totals(&self) -> BTreeMap<&'static str, CommandTotals> {
        let mut commands = BTreeMap::<_, CommandTotals>::new();
        for tally in &self.all {
            let totals = commands.entry(tally.command.name).or_default();
            totals.calls += tally.calls.load(Relaxed);
            totals.measured += tally.measured.load(Relaxed);
            totals.nanos = totals.nanos.wrapping_add(tally.nanos.load(Relaxed));
            for (sum, bucket) in totals.histogram.0.iter_mut().zip(&tally.buckets) {
                *sum += bucket.load(Relaxed);
            }
        }
        commands
    }
}

#[derive(Default)]
pub(super) struct Tallies(Mutex<Registry>);

impl Tallies {
    /// A tally that nobody else writes until this is dropped.
    pub fn lend(&self, command: &'static Command) -> Arc<Tally> {
        let all = &mut self.0.lock().all;
        for tally in all.iter_mut().filter(|tally| std::ptr::eq(tally.command, command)) {
            if Arc::get_mut(tally).is_some() {
                return tally.clone();
            }
        }
        let (calls, measured, nanos) = Default::default();
        let buckets = [const { AtomicU64::new(0) }; BUCKETS];
        let tally = Arc::new(Tally { command, calls, measured, nanos, buckets });
        all.push(tally.clone());
        tally
    }

    pub fn since_reset(&self) -> BTreeMap<&'static str, CommandTotals> {
        let registry = self.0.lock();
        let mut commands = registry.totals();
        commands.retain(|name, totals| {
            if let Some(before) = registry.at_reset.get(name) {
                totals.calls -= before.calls;
                totals.measured -= before.measured;
                totals.nanos = totals.nanos.wrapping_sub(before.nanos);
                for (sum, earlier) in totals.histogram.0.iter_mut().zip(&before.histogram.0) {
                    *sum -= earlier;
                }
            }
            totals.calls > 0
        });
        commands
    }

    pub fn calls_since_reset(&self) -> u64 {
        let Registry { all, at_reset } = &*self.0.lock();
        let calls: u64 = all.iter().map(|tally| tally.calls.load(Relaxed)).sum();
        calls - at_reset.values().map(|totals| totals.calls).sum::<u64>()
    }

    pub fn reset(&self) {
        let mut registry = self.0.lock();
        registry.at_reset = registry.totals();
    }
}
