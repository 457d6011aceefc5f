//! The `CLUSTER` commands.

use crate::command::Command;

pub const COMMANDS: &[Command] = &[];

/// The control plane, as commands see it.
pub trait ClusterControl: Send + Sync {}

/// The control plane of a node in a unit test or benchmark.
#[doc(hidden)]
pub fn standalone() -> std::sync::Arc<dyn ClusterControl> {
    struct Standalone;
    impl ClusterControl for Standalone {}
    std::sync::Arc::new(Standalone)
}
