//! A function library, as text and declarations that threads share.

use std::sync::Arc;
use std::time::Duration;

use crate::registration::Loader;
use crate::{Failure, ScriptFlags, shebang};

/// For a library that has loaded before, so that only the machine's load could make it slow.
pub(crate) const RELOAD_TIME: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Function {
    pub name: String,
    pub description: Option<Vec<u8>>,
    pub flags: ScriptFlags,
}

#[derive(Debug)]
pub struct Library {
    pub name: String,
    pub code: Arc<[u8]>,
    pub functions: Vec<Function>,
}

impl Library {
    /// Runs `code` in a VM of its own, to learn what it declares.
    pub fn new(code: Arc<[u8]>, time: Duration, limit_bytes: usize) -> Result<Self, Failure> {
        let name = shebang::library_name(&code)?;
        let declared = Loader::new().load(&code, time, limit_bytes)?;
        if declared.is_empty() {
            return Err(Failure::new("No functions registered"));
        }
        let functions = declared.into_iter().map(|(function, _)| function).collect();
        Ok(Self { name, code, functions })
    }
}
