//! Global functions.

use std::ffi::CString;

use crate::sandbox::c_text;
use crate::vm::{Lua, Native, Raise, Result, Return, Value};

pub const NATIVES: &[(&str, Native)] = &[
    ("collectgarbage", disturb),
    ("setfenv", disturb),
    ("load", load),
    ("loadstring", loadstring),
    ("pcall", pcall),
    ("xpcall", xpcall),
    ("unpack", unpack),
];

/// The most values that a frame of Lua's stack holds.
const MAX_RESULTS: i64 = 8000;
/// Lua shows less of a chunk's name than this.
const MAX_NAME_BYTES: usize = 256;

fn disturb(lua: &mut Lua<'_>) -> Result<Return> {
    lua.run().disturbed.set(true);
    lua.spend(lua.used_bytes() / 16)?;
    lua.run_stock()
}

/// Whether `outcome` succeeded. If not, its error is on top. A stop is not caught.
fn catch<T>(outcome: Result<T>) -> Result<bool> {
    match outcome {
        Err(Raise::Top) => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

/// As in Redis, an error table that is caught becomes its text.
fn pcall(lua: &mut Lua<'_>) -> Result<Return> {
    lua.check_present(1)?;
    let status = lua.push_boolean(true)?;
    lua.push_arguments(1)?;
    if catch(lua.call(status + 1, None, None))? {
        return lua.return_pushed();
    }
    let mut error = lua.top();
    if lua.get(error) == Value::Table {
        let text = lua.push_field(error, "err")?;
        error = if lua.text(text).is_some() { text } else { error };
    }
    lua.push_boolean(false)?;
    lua.push_copy(error).map(|_| Return::Values(2))
}

/// The handler runs after the stack has unwound. Lua would run it inside the hook that stopped the
/// script, where nothing could interrupt it.
fn xpcall(lua: &mut Lua<'_>) -> Result<Return> {
    lua.check_present(2)?;
    lua.push_boolean(true)?;
    if catch(lua.call(lua.push_copy(1)?, None, None))? {
        return lua.return_pushed();
    }
    let error = lua.top();
    lua.push_boolean(false)?;
    let handler = lua.push_copy(2)?;
    lua.push_copy(error)?;
    if !catch(lua.call(handler, Some(1), None))? {
        lua.pop();
        lua.push_bytes(b"error in error handling")?;
    }
    Ok(Return::Values(2))
}

fn loadstring(lua: &mut Lua<'_>) -> Result<Return> {
    let source = lua.check_text(1)?;
    let name = chunk_name(lua, source)?;
    let compiled = lua.compile(source, &name);
    function_or_complaint(lua, catch(compiled)?)
}

/// Reads the whole text first, so that no script runs while the collector is stopped.
fn load(lua: &mut Lua<'_>) -> Result<Return> {
    if lua.arg(1) != Value::Function {
        return Err(lua.wrong_type(1, "function"));
    }
    let (name, mut source) = (chunk_name(lua, b"=(load)")?, lua.buffer());
    loop {
        lua.spend(64)?;
        let piece = lua.push_copy(1)?;
        if !catch(lua.call(piece, Some(1), None))? {
            return function_or_complaint(lua, false);
        }
        match (lua.get(piece), lua.text(piece)) {
            (Value::Nil, _) | (_, Some(b"")) => break,
            (_, Some(text)) => source.put(text)?,
            (_, None) => {
                lua.push_bytes(b"reader function must return a string")?;
                return function_or_complaint(lua, false);
            }
        }
        lua.pop();
    }
    let compiled = lua.compile(&source, &name);
    function_or_complaint(lua, catch(compiled)?)
}

fn chunk_name(lua: &Lua<'_>, default: &[u8]) -> Result<CString> {
    let name = if lua.arg(2).is_nil() { default } else { lua.check_text(2)? };
    Ok(CString::new(c_text(&name[..name.len().min(MAX_NAME_BYTES)])).expect("no zero byte"))
}

fn function_or_complaint(lua: &mut Lua<'_>, is_function: bool) -> Result<Return> {
    if is_function {
        return Ok(Return::Values(1));
    }
    lua.sink_to(lua.push_nil()? - 1);
    Ok(Return::Values(2))
}

/// The stock function overflows when it counts a huge range (CVE-2025-46817).
fn unpack(lua: &mut Lua<'_>) -> Result<Return> {
    lua.check_table(1)?;
    let as_c_int = |number: i64| i64::from(number as i32);
    let first = as_c_int(lua.integer_or(2, 1)?);
    let last = as_c_int(lua.integer_or(3, lua.len(1) as i64)?);
    if last - first >= MAX_RESULTS || first <= last && last == i32::MAX.into() {
        return Err(Raise::message("too many results to unpack"));
    }
    lua.run_stock()
}
