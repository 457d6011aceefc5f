//! Runs requests: parse a batch, plan it, then execute it in windows of locked slots.

mod executor;
mod expirer;
mod flush;
mod keyless;
mod lookahead;
mod plan;
mod replay;
mod routing;
mod window;

#[cfg(test)]
mod tests;

pub use executor::{Executor, Progress, Status};
pub use expirer::Expirer;
pub use lookahead::Lookahead;
pub use replay::{NOTE_COMMAND, ReplayError, Replayed, Replayer};

/// Requests parsed and prefetched together. More would only wait on the CPU's miss queue.
const BATCH_REQUESTS: usize = 32;
