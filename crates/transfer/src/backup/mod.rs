//! A whole cluster as a directory: one RDB file for each shard, and a manifest.

mod manifest;
mod restore;
mod take;

pub use restore::{Tokens, restore};
pub use take::back_up;
