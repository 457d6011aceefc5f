//! The caller's clocks, and the durations that derive from the node timeout.

use std::time::Duration;

pub(crate) const DEFAULT_NODE_TIMEOUT: Duration = Duration::from_secs(1);
const MIN_NODE_TIMEOUT: Duration = Duration::from_millis(10);
const MAX_NODE_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

/// One reading of the caller's two clocks.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// Time since any fixed origin.
    pub monotonic: Duration,
    /// Unix time. It is reported and compared, and never affects detection.
    pub wall_ms: u64,
}

/// Microseconds for which this node has been running, not frozen or starved.
pub(crate) type Micros = u64;

#[derive(Clone, Copy)]
pub(crate) struct Timing {
    pub timeout: Micros,
}

impl Timing {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout: timeout.clamp(MIN_NODE_TIMEOUT, MAX_NODE_TIMEOUT).as_micros() as Micros }
    }

    /// The heartbeat period.
    pub fn round(self) -> Micros {
        self.timeout / 10
    }

    /// The silence after which a node asks witnesses, and will itself bear witness.
    pub fn doubt(self) -> Micros {
        self.timeout / 4
    }

    /// How long a witness's word against a peer counts, from when it was asked for.
    pub fn testimony_life(self) -> Micros {
        self.timeout / 2
    }
}

/// A clock that stands still while this node does, so that its own pauses count against nobody.
pub(crate) struct AwakeClock {
    pub reading: Now,
    pub awake: Micros,
    /// When the last pause ended. Answers to earlier requests may have lain in a buffer.
    pub resumed_at: Micros,
}

impl AwakeClock {
    pub fn new(reading: Now) -> Self {
        Self { reading, awake: 0, resumed_at: 0 }
    }

    /// Returns the time lost to a pause. A running node is ticked every round.
    pub fn advance(&mut self, now: Now, timing: Timing) -> Micros {
        let elapsed = now.monotonic.saturating_sub(self.reading.monotonic);
        let elapsed = Micros::try_from(elapsed.as_micros()).unwrap_or(Micros::MAX);
        let counted = elapsed.min(2 * timing.round());
        self.reading.monotonic += Duration::from_micros(elapsed);
        self.reading.wall_ms = now.wall_ms;
        self.awake += counted;
        if counted < elapsed {
            self.resumed_at = self.awake;
        }
        elapsed - counted
    }

    pub fn to_monotonic(&self, at: Micros) -> Duration {
        self.reading.monotonic + Duration::from_micros(at.saturating_sub(self.awake))
    }
}
