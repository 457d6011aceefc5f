//! Lua's own libraries, less what reaches outside, and with a guard or a replacement for each
//! function that could crash, run unchecked or leave a trace.

mod base;
mod matcher;
mod random;
mod string;
mod table;

use std::sync::LazyLock;
use std::time::Instant;

use crate::vm::{Index, Lua, Native, Result, Return};

/// A new coroutine starts its own count of instructions, so it is charged for one count in advance.
const COROUTINE: &[(&str, Native)] = &[("create", start_coroutine), ("wrap", start_coroutine)];

pub fn open(lua: &mut Lua<'_>, globals: Index) -> Result<()> {
    for name in ["dofile", "loadfile", "print"] {
        lua.set_field(globals, name, |lua| lua.push_nil())?;
    }
    lua.define(globals, base::NATIVES)?;
    for (name, natives) in [
        ("coroutine", COROUTINE),
        ("math", random::NATIVES),
        ("string", string::NATIVES),
        ("table", table::NATIVES),
    ] {
        let library = lua.push_field(globals, name)?;
        lua.define(library, natives)?;
        lua.pop();
    }
    lua.set_field(globals, "os", |lua| lua.push_library(&[("clock", clock)]))
}

fn start_coroutine(lua: &mut Lua<'_>) -> Result<Return> {
    lua.spend_hook_period()?;
    lua.run_stock()
}

fn clock(lua: &mut Lua<'_>) -> Result<Return> {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    lua.return_number(START.elapsed().as_secs_f64())
}
