//! Runs requests: parse a batch, plan it, then execute it in windows of locked slots.

mod adoption;
mod atomic;
mod divided;
mod executor;
mod expirer;
mod flush;
mod keyless;
mod locks;
mod lookahead;
mod plan;
mod recording;
mod replay;
mod routing;
mod run;
mod scope;
mod screen;
mod script_run;
mod single_shard;
mod window;

#[cfg(test)]
mod tests;

pub(crate) use atomic::{Atomic, Needs};
pub use executor::{Executor, Progress, Status};
pub use expirer::Expirer;
pub(crate) use locks::{Locks, Retry};
pub use lookahead::Lookahead;
pub(crate) use plan::{SlotStep, first_key};
pub use replay::{NOTE_COMMAND, ReplayError, Replayed, Replayer};
pub(crate) use routing::{Routing, redirect, redirection, route};
pub(crate) use scope::Scope;
pub(crate) use script_run::ScriptRules;

/// Requests parsed and prefetched together. More would only wait on the CPU's miss queue.
const BATCH_REQUESTS: usize = 32;
