//! How recently or how often each key is used, in the 24 bits that an entry has for it.
//!
//! ```text
//! at first        seconds (24)
//! for LRU         eighths of a second (3)   seconds (21)
//! for LFU         counter (8)               time in 64ths of the decay period (16)
//! ```
//!
//! A busy cache can turn over in a second, so LRU needs the finer time. It reads the seconds that it
//! finds as they are, and the node stays with its layout from then on.

use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

use crate::entry::Entry;

const HAS_EIGHTHS: u8 = 1;
const COUNTS: u8 = 2;

const CLOCK_MASK: u32 = (1 << 24) - 1;
const SECONDS_BITS_WITH_EIGHTHS: u32 = 21;
const EIGHTH_MS: u64 = 125;
/// Another thread's "now" may be a little ahead, which must not read as a whole turn of the clock.
const SKEW_EIGHTHS: u32 = 60 * 8;
const SKEW_TICKS: u16 = 64;

const TICKS_PER_DECAY: u16 = 64;
/// A new key starts here, so that it outlives those whose counters have decayed.
const NEW_KEY_COUNT: u8 = 5;

/// What makes one key a better victim than another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Recency,
    Frequency,
    Expiry,
    Random,
}

/// How a counter grows and shrinks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counting {
    /// Each step takes this many more uses than the one before.
    pub log_factor: u32,
    /// It loses one in this time; 0 is never.
    pub decay_minutes: u32,
}

#[derive(Default)]
pub struct Usage {
    mode: AtomicU8,
    log_factor: AtomicU32,
    decay_minutes: AtomicU32,
}

impl Usage {
    /// Starts to record what `order` needs.
    pub fn track(&self, order: Option<Order>, counting: Counting) {
        self.log_factor.store(counting.log_factor, Relaxed);
        self.decay_minutes.store(counting.decay_minutes, Relaxed);
        let needed = match order {
            Some(Order::Recency) => HAS_EIGHTHS,
            Some(Order::Frequency) => COUNTS,
            _ => 0,
        };
        self.mode.store(self.mode.load(Relaxed) & HAS_EIGHTHS | needed, Relaxed);
    }

    /// The time since the key was last used, unless uses are being counted instead.
    pub fn idle_seconds(&self, entry: &Entry, now_ms: u64) -> Option<u32> {
        (!self.is(COUNTS)).then(|| self.idle_eighths(entry, now_ms) / 8)
    }

    /// The key's logarithmic counter, if uses are being counted.
    pub fn frequency(&self, entry: &Entry, now_ms: u64) -> Option<u8> {
        self.is(COUNTS).then(|| self.decayed(entry, self.tick(now_ms)).0)
    }

    /// Keys of lower rank are evicted first. Ranks taken at about the same time are comparable.
    #[inline]
    pub(crate) fn rank(&self, order: Order, entry: &Entry, now_ms: u64) -> u64 {
        match order {
            Order::Recency => {
                let idle = u64::from(self.idle_eighths(entry, now_ms));
                (now_ms / EIGHTH_MS + u64::from(u32::MAX)) - idle
            }
            Order::Frequency => {
                // Decay is smooth here. In steps, it would drop every key that was used twice to the
                // level of new ones at the same instant, and a scan would then push them all out.
                let ticks = self.ticks(now_ms);
                let (_, idle) = self.decayed(entry, ticks as u16);
                let decays = self.decay_minutes.load(Relaxed) > 0;
                let step = if decays { TICKS_PER_DECAY.into() } else { 1 << u16::BITS };
                u64::from(entry.clock() >> u16::BITS) * step + ticks + u64::from(!idle)
            }
            Order::Expiry => entry.expiry().unwrap_or(u64::MAX),
            Order::Random => 0,
        }
    }

    #[inline(always)]
    pub(crate) fn touch(&self, entry: &mut Entry, now_ms: u64, no_touch: bool) {
        if self.mode.load(Relaxed) | u8::from(no_touch) == 0 {
            entry.set_clock((now_ms / 1000) as u32 & CLOCK_MASK);
        } else if !no_touch {
            self.touch_for_eviction(entry, now_ms);
        }
    }

    #[inline(never)]
    fn touch_for_eviction(&self, entry: &mut Entry, now_ms: u64) {
        if !self.is(COUNTS) {
            return entry.set_clock(self.time_clock(now_ms));
        }
        let tick = self.tick(now_ms);
        let (count, _) = self.decayed(entry, tick);
        let steps = u64::from(count.saturating_sub(NEW_KEY_COUNT));
        let grows = fastrand::u64(..=steps * u64::from(self.log_factor.load(Relaxed))) == 0;
        entry.set_clock(count_clock(count.saturating_add(grows.into()), tick));
    }

    /// Sets the clock of a key that is being added.
    #[inline]
    pub(crate) fn begin(&self, entry: &mut Entry, now_ms: u64) {
        entry.set_clock(match self.is(COUNTS) {
            true => count_clock(NEW_KEY_COUNT, self.tick(now_ms)),
            false => self.time_clock(now_ms),
        });
    }

    pub(crate) fn set_idle(&self, entry: &mut Entry, now_ms: u64, seconds: u64) {
        if !self.is(COUNTS) {
            let seconds = seconds.min((self.seconds_mask() / 2).into());
            let turn_ms = (u64::from(CLOCK_MASK) + 1) * 1000;
            entry.set_clock(self.time_clock(now_ms + turn_ms - seconds * 1000));
        }
    }

    pub(crate) fn set_frequency(&self, entry: &mut Entry, now_ms: u64, count: u8) {
        if self.is(COUNTS) {
            entry.set_clock(count_clock(count, self.tick(now_ms)));
        }
    }

    #[inline]
    fn is(&self, mode: u8) -> bool {
        self.mode.load(Relaxed) & mode != 0
    }

    #[inline]
    fn seconds_mask(&self) -> u32 {
        if self.is(HAS_EIGHTHS) { (1 << SECONDS_BITS_WITH_EIGHTHS) - 1 } else { CLOCK_MASK }
    }

    #[inline]
    fn time_clock(&self, now_ms: u64) -> u32 {
        let (eighths, mask) = (now_ms / EIGHTH_MS, self.seconds_mask());
        (eighths / 8) as u32 & mask | ((eighths % 8) as u32) << SECONDS_BITS_WITH_EIGHTHS & !mask
    }

    #[inline]
    fn idle_eighths(&self, entry: &Entry, now_ms: u64) -> u32 {
        let mask = self.seconds_mask();
        let eighths =
            |clock: u32| (clock & mask) << 3 | (clock & !mask) >> SECONDS_BITS_WITH_EIGHTHS;
        let elapsed = eighths(self.time_clock(now_ms)).wrapping_sub(eighths(entry.clock()));
        (elapsed.wrapping_add(SKEW_EIGHTHS) & (mask << 3 | 7)).saturating_sub(SKEW_EIGHTHS)
    }

    #[inline]
    fn tick(&self, now_ms: u64) -> u16 {
        self.ticks(now_ms) as u16
    }

    #[inline]
    fn ticks(&self, now_ms: u64) -> u64 {
        let period_ms = u64::from(self.decay_minutes.load(Relaxed).max(1)) * 60_000;
        now_ms * u64::from(TICKS_PER_DECAY) / period_ms
    }

    /// The counter as it is at `tick`, and the ticks since the key was used.
    #[inline]
    fn decayed(&self, entry: &Entry, tick: u16) -> (u8, u16) {
        let (count, used_at) = ((entry.clock() >> u16::BITS) as u8, entry.clock() as u16);
        let idle = tick.wrapping_sub(used_at).wrapping_add(SKEW_TICKS).saturating_sub(SKEW_TICKS);
        // The ends of periods count, not their lengths, or a key in steady use would never decay.
        let periods = (used_at % TICKS_PER_DECAY + idle) / TICKS_PER_DECAY;
        let lost = if self.decay_minutes.load(Relaxed) == 0 { 0 } else { periods };
        (u16::from(count).saturating_sub(lost) as u8, idle)
    }
}

#[inline]
fn count_clock(count: u8, tick: u16) -> u32 {
    u32::from(count) << u16::BITS | u32::from(tick)
}

#[cfg(test)]
mod tests {
    use super::*;

    const START_MS: u64 = 1_800_000_000_000;
    const DEFAULTS: Counting = Counting { log_factor: 10, decay_minutes: 1 };

    fn added_at(usage: &Usage, now_ms: u64) -> Entry {
        let mut entry = Entry::string(b"k", b"", None);
        usage.begin(&mut entry, now_ms);
        entry
    }

    #[test]
    fn lru_tells_apart_uses_within_a_second_and_keeps_earlier_idle_times() {
        let usage = Usage::default();
        let earlier = added_at(&usage, START_MS - 86_400_000);
        usage.track(Some(Order::Recency), DEFAULTS);
        let mut entries = vec![earlier];
        entries.extend((0..20).map(|eighth| added_at(&usage, START_MS + eighth * EIGHTH_MS)));
        let now_ms = START_MS + 5999;
        let ranks = entries.iter().map(|entry| usage.rank(Order::Recency, entry, now_ms));
        assert!(ranks.is_sorted_by(|older, newer| older < newer));
        usage.track(None, DEFAULTS);
        let idle = [0, 1, 9].map(|at| usage.idle_seconds(&entries[at], now_ms).unwrap());
        assert_eq!(idle, [86_405, 5, 4]);
        assert_eq!(usage.idle_seconds(&entries[20], START_MS), Some(0));
    }

    #[test]
    fn a_second_use_outranks_new_keys_for_a_whole_period() {
        let usage = Usage::default();
        usage.track(Some(Order::Frequency), DEFAULTS);
        let mut reused = added_at(&usage, START_MS - 1);
        usage.touch(&mut reused, START_MS - 1, false);
        for (later_ms, is_ahead) in [(0, true), (58_000, true), (62_000, false)] {
            let rank = |entry: &Entry| usage.rank(Order::Frequency, entry, START_MS + later_ms);
            assert_eq!(rank(&reused) > rank(&added_at(&usage, START_MS + later_ms)), is_ahead);
        }
    }

    #[test]
    fn a_counter_grows_with_the_root_of_the_uses_and_decays_by_the_period() {
        fastrand::seed(1);
        let usage = Usage::default();
        usage.track(Some(Order::Frequency), DEFAULTS);
        let mut entry = added_at(&usage, START_MS);
        assert_eq!(usage.frequency(&entry, START_MS), Some(5));
        (0..100_000).for_each(|_| usage.touch(&mut entry, START_MS, false));
        let count = usage.frequency(&entry, START_MS).unwrap();
        assert!((125..170).contains(&count), "{count}");
        for (now_ms, expected) in [
            (START_MS - 1, count),
            (START_MS + 59_999, count),
            (START_MS + 180_000, count - 3),
            (START_MS + 60_000 * 900, 0),
        ] {
            assert_eq!(usage.frequency(&entry, now_ms), Some(expected), "{now_ms}");
        }
        usage.track(Some(Order::Frequency), Counting { log_factor: 0, decay_minutes: 0 });
        (0..300).for_each(|_| usage.touch(&mut entry, START_MS, false));
        assert_eq!(usage.frequency(&entry, START_MS + 3_600_000), Some(255));
    }
}
