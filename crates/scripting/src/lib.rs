//! Lua 5.1 for scripts and function libraries, in a sandbox.
//!
//! Threads share a node's [`Scripts`] and [`Libraries`], which hold source text. Each compiles and
//! runs them in its own [`Evaluator`] and [`FunctionRunner`], and reaches the node through a [`Host`].

mod api;
mod arguments;
mod bit;
mod cache;
mod cjson;
mod cmsgpack;
mod evaluator;
mod from_resp;
mod function_runner;
mod host;
mod library;
mod read_only;
mod registration;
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
pub use evaluator::{Compiled, Evaluator};
pub use function_runner::FunctionRunner;
pub use host::{Failure, Host, Invocation, Stop};
pub use library::{Function, Libraries, Library, OnConflict};
pub use shebang::ScriptFlags;

/// The stack that a thread needs to run any script, even in a build without optimisation.
pub const STACK_BYTES: usize = 8 << 20;

/// The release of Redis that Mortise follows.
pub const REDIS_VERSION: [u8; 3] = [7, 2, 11];
