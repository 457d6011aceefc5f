//! The bounds on queued messages: publishers wait at the first, and messages are dropped at the second.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use mortise_commands::Wait;
use parking_lot::Mutex;
use tokio::sync::watch;

/// Publishers wait while a queue that is moving holds more than this.
const CONGESTED_BYTES: usize = 4 << 20;
/// A queue that holds more than this takes nothing, so one message of any size gets through.
const FULL_BYTES: usize = 64 << 20;
/// What an entry in a queue costs besides its messages.
const ENTRY_BYTES: usize = 128;

/// What all queues together ask of publishers.
#[derive(Default)]
pub struct Pressure {
    congested_queues: AtomicUsize,
    relieved: watch::Sender<()>,
    dropped_bytes: AtomicU64,
}

impl Pressure {
    pub fn relief(&self) -> Option<Wait> {
        let is_congested = || self.congested_queues.load(SeqCst) > 0;
        let mut relieved = is_congested().then(|| self.relieved.subscribe())?;
        // The relief may have come before the subscription.
        is_congested().then(|| Box::pin(async move { drop(relieved.changed().await) }) as Wait)
    }

    pub fn dropped_bytes(&self) -> u64 {
        self.dropped_bytes.load(Relaxed)
    }
}

#[derive(Default)]
struct Level {
    bytes: usize,
    /// Its node does not answer, so publishers do not wait for it.
    is_failing: bool,
}

impl Level {
    fn is_congested(&self) -> bool {
        self.bytes > CONGESTED_BYTES && !self.is_failing
    }
}

/// What one queue holds.
pub struct Load {
    level: Mutex<Level>,
    pressure: Arc<Pressure>,
}

impl Load {
    pub fn new(pressure: &Arc<Pressure>) -> Arc<Self> {
        Arc::new(Self { level: Mutex::default(), pressure: pressure.clone() })
    }

    /// Counts `bytes` until the share is dropped, unless the queue is full.
    pub fn admit(self: &Arc<Self>, bytes: usize) -> Option<Share> {
        let is_admitted = self.change(|level| {
            let has_room = level.bytes <= FULL_BYTES;
            level.bytes += if has_room { bytes + ENTRY_BYTES } else { 0 };
            has_room
        });
        if !is_admitted {
            self.count_dropped(bytes);
        }
        is_admitted.then(|| Share { load: self.clone(), bytes: bytes + ENTRY_BYTES })
    }

    pub fn count_dropped(&self, bytes: usize) {
        self.pressure.dropped_bytes.fetch_add(bytes as u64, Relaxed);
    }

    pub fn set_failing(&self, is_failing: bool) {
        self.change(|level| level.is_failing = is_failing);
    }

    fn change<T>(&self, change: impl FnOnce(&mut Level) -> T) -> T {
        let mut level = self.level.lock();
        let was_congested = level.is_congested();
        let outcome = change(&mut level);
        match (was_congested, level.is_congested()) {
            (false, true) => _ = self.pressure.congested_queues.fetch_add(1, SeqCst),
            (true, false) if self.pressure.congested_queues.fetch_sub(1, SeqCst) == 1 => {
                self.pressure.relieved.send_replace(());
            }
            _ => {}
        }
        outcome
    }
}

pub struct Share {
    load: Arc<Load>,
    bytes: usize,
}

impl Drop for Share {
    fn drop(&mut self) {
        self.load.change(|level| level.bytes -= self.bytes);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn publishers_wait_until_every_moving_queue_is_short() {
        let pressure = Arc::default();
        let (one, other) = (Load::new(&pressure), Load::new(&pressure));
        let _short = one.admit(1000);
        assert!(pressure.relief().is_none());
        let (first, _second) = (one.admit(CONGESTED_BYTES), other.admit(CONGESTED_BYTES));
        let mut relief = pressure.relief().unwrap();
        drop(first);
        assert!((&mut relief).now_or_never().is_none());
        other.set_failing(true);
        assert!(relief.now_or_never().is_some() && pressure.relief().is_none());
    }

    #[test]
    fn a_queue_takes_one_message_of_any_size_and_then_drops() {
        let pressure = Arc::default();
        let load = Load::new(&pressure);
        let huge = load.admit(8 * FULL_BYTES);
        assert!(huge.is_some() && load.admit(7).is_none());
        drop(huge);
        assert!(load.admit(9).is_some());
        assert_eq!(pressure.dropped_bytes(), 7);
    }
}
