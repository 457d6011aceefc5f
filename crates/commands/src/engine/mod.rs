//! Runs requests: parse a batch, plan it, then execute it in windows of locked slots.

mod executor;
mod expirer;
mod flush;
mod lookahead;
mod plan;
mod window;

#[cfg(test)]
mod tests;

pub use executor::{Executor, Progress, Status};
pub use expirer::Expirer;
pub use lookahead::Lookahead;

/// Requests parsed and prefetched together. More would only wait on the CPU's miss queue.
const BATCH_REQUESTS: usize = 32;
