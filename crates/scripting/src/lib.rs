//! Lua 5.1 for scripts and function libraries, in a sandbox.
//!
//! Threads share a node's [`Scripts`] and [`Catalog`], which hold source text. Each compiles and
//! runs them in its own [`Evaluator`] and [`FunctionRunner`], and reaches the node through a [`Host`].

mod api;
mod arguments;
mod bit;
mod cache;
mod catalog;
mod cjson;
mod cmsgpack;
mod evaluator;
mod from_resp;
mod function_runner;
mod host;
mod library;
mod read_only;
mod registration;
mod revision;
mod sandbox;
mod shebang;
mod stdlib;
mod structs;
mod to_resp;
#[allow(unsafe_code)]
mod vm;

#[cfg(test)]
mod tests;

pub use cache::{CacheStats, Script, Scripts};
pub use catalog::{Catalog, Conflict, MAX_LIBRARY_BYTES, Policy};
pub use evaluator::{Compiled, Evaluator, NO_SCRIPT};
pub use function_runner::FunctionRunner;
pub use host::{Failure, Host, Invocation, Stop};
pub use library::{Function, Library};
pub use revision::{REVISION_EFFECT, Revision, Stamp};
pub use shebang::ScriptFlags;

/// Of one VM.
pub const DEFAULT_MEMORY_LIMIT: usize = 512 << 20;

/// The stack that a thread needs to run any script, even in a build without optimisation.
pub const STACK_BYTES: usize = 8 << 20;

/// The release of Redis that Mortise follows.
pub const REDIS_VERSION: &str = "7.2.11";
