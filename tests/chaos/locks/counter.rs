//! The resource that a lock protects.

use std::sync::Mutex;

/// A counter that checks tokens, beside one that gets the same updates and does not.
#[derive(Default)]
pub struct Counter(Mutex<Tally>);

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    fence: u64,
    pub fenced: Count,
    pub unfenced: Count,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Count {
    value: u64,
    pub updates: u64,
}

impl Count {
    pub fn lost(&self) -> u64 {
        self.updates - self.value
    }

    fn set(&mut self, value: u64) {
        *self = Self { value, updates: self.updates + 1 };
    }
}

impl Counter {
    /// Reads, lets `delay` pass, and writes one more than it read.
    pub fn increment(&self, token: u64, delay: impl FnOnce()) {
        let read = {
            let mut tally = self.0.lock().unwrap();
            tally.fence = tally.fence.max(token);
            *tally
        };
        delay();
        let mut tally = self.0.lock().unwrap();
        tally.unfenced.set(read.unfenced.value + 1);
        if tally.fence == token {
            tally.fenced.set(read.fenced.value + 1);
        }
    }

    /// In one step, for holders that share their lock.
    pub fn increment_at_once(&self) {
        let Tally { fenced, unfenced, .. } = &mut *self.0.lock().unwrap();
        for count in [fenced, unfenced] {
            count.set(count.value + 1);
        }
    }

    pub fn tally(&self) -> Tally {
        *self.0.lock().unwrap()
    }
}
