//! What the node's commands have done: counts, times, errors, the slow log and `MONITOR`.
//!
//! A quick command takes about as long as reading the clock twice. So each thread's [`Recorder`]
//! only counts those, in memory that no other thread writes, and times a sample of them. Any command
//! that can be slow is timed. Readers add up the threads' figures on demand.

mod commands;
mod errors;
mod histogram;
mod monitor;
mod recorder;
mod slow_log;
mod spikes;
mod tally;
#[cfg(test)]
mod tests;
mod trends;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use arc_swap::ArcSwap;
pub(crate) use commands::COMMANDS;
use crossbeam_utils::CachePadded;
use errors::Errors;
pub(crate) use errors::Fate;
pub use errors::is_own_code;
pub use histogram::Histogram;
use monitor::Monitors;
use parking_lot::Mutex;
pub(crate) use recorder::{Recorder, Request};
use slow_log::SlowLog;
use spikes::Spikes;
pub use tally::CommandTotals;
use tally::Tallies;
pub(crate) use trends::Trends;

use crate::command::Flags;

/// A quick command that takes this long was held up by something else, and stands for no other.
const UNUSUAL: Duration = Duration::from_millis(1);

#[derive(Clone)]
pub struct Settings {
    /// What the slow log takes, unless it is off.
    pub slow_from: Option<Duration>,
    pub slow_log_len: usize,
    /// What counts as a latency spike, unless none is recorded.
    pub spike_from: Option<Duration>,
    pub keeps_histograms: bool,
    /// Those that `INFO latencystats` gives.
    pub percentiles: Vec<f64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            slow_from: Some(Duration::from_millis(10)),
            slow_log_len: 128,
            spike_from: None,
            keeps_histograms: true,
            percentiles: vec![50.0, 99.0, 99.9],
        }
    }
}

#[derive(Default)]
pub struct Statistics {
    pub(crate) settings: ArcSwap<Settings>,
    /// The slow log wants even quick commands. Every batch reads this, so it is kept apart.
    times_everything: CachePadded<AtomicBool>,
    pub(crate) monitors: CachePadded<Monitors>,
    tallies: Tallies,
    errors: Mutex<Errors>,
    slow_log: Mutex<SlowLog>,
    spikes: Mutex<Spikes>,
}

impl Statistics {
    pub fn configure(&self, settings: Settings) {
        let is_low = settings.slow_from.is_some_and(|threshold| threshold < UNUSUAL);
        self.times_everything.store(is_low, Relaxed);
        self.slow_log.lock().trim(settings.slow_log_len);
        self.settings.store(Arc::new(settings));
    }

    /// Each command that was asked for since the last reset, by name.
    pub fn commands(&self) -> BTreeMap<&'static str, CommandTotals> {
        let mut commands = self.tallies.since_reset();
        for (name, &[rejected, failed]) in &self.errors.lock().by_command {
            let totals = commands.entry(name).or_default();
            (totals.rejected, totals.failed) = (rejected, failed);
        }
        commands
    }

    /// How many commands have run since the last reset.
    pub fn call_count(&self) -> u64 {
        self.tallies.calls_since_reset()
    }

    /// How many error replies since the last reset began with each code.
    pub fn errors(&self) -> BTreeMap<String, u64> {
        self.errors.lock().by_code.clone()
    }

    /// Records that some work took `duration`, if that is a spike.
    pub fn note_latency(&self, event: &'static str, duration: Duration, now_ms: u64) {
        if self.settings.load().spike_from.is_some_and(|threshold| duration >= threshold) {
            self.spikes.lock().add(event, duration, now_ms);
        }
    }

    /// Offers a command that has run to the slow log and the record of spikes.
    pub(crate) fn note_duration(&self, request: &Request, duration: Duration) {
        let (settings, flags) = (self.settings.load(), request.command.flags);
        if settings.slow_from.is_some_and(|threshold| duration >= threshold)
            && !flags.contains(Flags::SKIP_SLOWLOG)
        {
            let entry = slow_log::Entry::of(request, duration);
            self.slow_log.lock().add(entry, settings.slow_log_len);
        }
        let event = if flags.contains(Flags::FAST) { "fast-command" } else { "command" };
        self.note_latency(event, duration, request.now_ms);
    }

    pub(crate) fn reset(&self) {
        self.tallies.reset();
        *self.errors.lock() = Errors::default();
    }
}
