//! Moving slots between shards, as far as commands and keys are concerned. The node does the rest.

pub(crate) mod commands;
mod effects;
mod importer;
mod ledger;
#[cfg(test)]
mod tests;

pub(crate) use effects::{CLEAR_EFFECT, log_clear, parse};
pub use effects::{Subject, for_each_effect, log_load};
pub use importer::{Importer, Reception};
pub use ledger::{Direction, Job, Moves, Stage};
