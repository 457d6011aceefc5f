//! Tables that scripts share are reached only through empty proxies, which refuse writes.
//!
//! Raw access ignores metatables, so the functions that use it are guarded here too.

use crate::host::excerpt;
use crate::vm::{Index, Lua, Native, Raise, Result, Return, Value};

const READ_ONLY: &str = "Attempt to modify a readonly table";

const BASE_GUARDS: &[(&str, Native)] = &[
    ("next", read_through),
    ("rawget", read_through),
    ("rawset", |lua| refuse_proxy(lua).and_then(|()| lua.run_stock())),
    ("setmetatable", |lua| refuse_proxy(lua).and_then(|()| lua.run_stock())),
];

/// Prepares the VM for proxies.
pub fn open(lua: &mut Lua<'_>, globals: Index) -> Result<()> {
    let targets = lua.push_table(0)?;
    lua.run().proxy_targets.set(lua.keep(targets)?);
    let stock_next = lua.push_field(globals, "next")?;
    lua.define(globals, BASE_GUARDS)?;
    lua.set_field(globals, "pairs", |lua| {
        lua.push_copy(stock_next)?;
        lua.push_field(globals, "next")?;
        lua.push_native(pairs, 2)
    })?;
    lua.truncate(targets - 1);
    Ok(())
}

/// Pushes a proxy of `table`.
pub fn push_proxy(lua: &mut Lua<'_>, table: Index) -> Result<Index> {
    let proxy = lua.push_table(0)?;
    let metatable = lua.push_tagged("__index", |lua| lua.push_copy(table))?;
    lua.define(metatable, &[("__newindex", |_| Err(Raise::message(READ_ONLY)))])?;
    lua.set_field(metatable, "__metatable", |lua| lua.push_boolean(false))?;
    lua.set_metatable(proxy);

    let targets = lua.push_kept(lua.run().proxy_targets.get())?;
    lua.push_copy(proxy)?;
    lua.push_copy(table)?;
    lua.set(targets)?;
    lua.truncate(proxy);
    Ok(proxy)
}

/// Has `getmetatable` give a read-only copy of the metatable of the value at `index`, whose
/// `__index` is the value at `visible_index`.
pub fn disguise_metatable(lua: &mut Lua<'_>, index: Index, visible_index: Index) -> Result<()> {
    let copy = lua.push_tagged("__index", |lua| lua.push_copy(visible_index))?;
    let metatable = lua.push_metatable(index)?.expect("a value with a metatable");
    lua.set_field(metatable, "__metatable", |lua| push_proxy(lua, copy))?;
    lua.truncate(copy - 1);
    Ok(())
}

/// Makes it an error to read what `table` lacks.
pub fn forbid_missing(lua: &mut Lua<'_>, table: Index) -> Result<()> {
    lua.push_library(&[("__index", missing_global)])?;
    lua.set_metatable(table);
    Ok(())
}

fn missing_global(lua: &mut Lua<'_>) -> Result<Return> {
    let name = excerpt(lua.check_text(2)?);
    Err(Raise::message(format!("Script attempted to access nonexistent global variable '{name}'")))
}

/// Pushes the table behind the first argument, if that is a proxy.
#[inline]
fn push_target(lua: &mut Lua<'_>) -> Result<Option<Index>> {
    if lua.push_metatable(1)?.is_none() {
        return Ok(None);
    }
    let targets = lua.push_kept(lua.run().proxy_targets.get())?;
    lua.push_copy(1)?;
    let target = lua.look_up(targets);
    Ok((lua.get(target) == Value::Table).then_some(target))
}

#[inline]
pub fn refuse_proxy(lua: &mut Lua<'_>) -> Result<()> {
    push_target(lua)?.map_or(Ok(()), |_| Err(Raise::Bare(READ_ONLY)))
}

/// Runs a stock function that only reads its first argument, on the table behind a proxy.
fn read_through(lua: &mut Lua<'_>) -> Result<Return> {
    if push_target(lua)?.is_none() {
        return lua.run_stock();
    }
    lua.push_arguments(2)?;
    Ok(Return::Stock(lua.arguments()))
}

/// An ordinary table is walked by the stock `next`, at full speed.
fn pairs(lua: &mut Lua<'_>) -> Result<Return> {
    lua.check_table(1)?;
    let next = if push_target(lua)?.is_some() { 2 } else { 1 };
    lua.push_upvalue(next)?;
    lua.push_copy(1)?;
    lua.push_nil()?;
    Ok(Return::Values(3))
}
