//! Guards for the `table` library.

use crate::read_only::refuse_proxy;
use crate::vm::{Lua, Native, Raise, Result, Return, Value};

pub const NATIVES: &[(&str, Native)] =
    &[("insert", |lua| guard_shift(lua, 3)), ("remove", |lua| guard_shift(lua, 2)), ("sort", sort)];

/// With a position, these shift each index up to the table's length, whether it is in use or not.
fn guard_shift(lua: &mut Lua<'_>, arguments_with_position: i32) -> Result<Return> {
    refuse_proxy(lua)?;
    if lua.arguments() >= arguments_with_position && lua.arg(1) == Value::Table {
        let len = lua.len(1) as i64;
        let shifted = (len - i64::from(lua.integer_or(2, len)? as i32)).max(0) as usize;
        // An item takes 16 bytes, so only a gap could make the range longer.
        if shifted > lua.used_bytes() / 16 {
            return Err(Raise::argument(2, "position out of bounds"));
        }
        lua.spend(shifted)?;
    }
    lua.run_stock()
}

/// Without an order function the stock sort runs no Lua code, and so could not be interrupted.
fn sort(lua: &mut Lua<'_>) -> Result<Return> {
    lua.check_table(1)?;
    if !lua.arg(2).is_nil() {
        return lua.run_stock();
    }
    lua.push_copy(1)?;
    lua.push_less_than()?;
    lua.push_native(compare, 1)?;
    Ok(Return::Stock(2))
}

fn compare(lua: &mut Lua<'_>) -> Result<Return> {
    lua.spend(if let Value::Bytes(text) = lua.arg(1) { 8 + text.len() / 16 } else { 8 })?;
    lua.run_stock()
}
