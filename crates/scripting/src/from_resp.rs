//! A command's reply as a Lua value.

use mortise_resp::{Replies, parse_integer};

use crate::vm::{Index, Lua, OUT_OF_MEMORY, Raise, Result};

/// Pushes the one reply that `reply` holds. An error reply is raised.
#[inline]
pub fn push_reply(lua: &mut Lua<'_>, reply: &Replies) -> Result<()> {
    if reply.overflowed() {
        return Err(lua.halt(OUT_OF_MEMORY));
    }
    let mut joined;
    let mut bytes = reply.chunks().next().unwrap_or_default();
    if bytes.len() < reply.len() {
        joined = lua.buffer();
        joined.reserve(reply.len())?;
        reply.chunks().try_for_each(|chunk| joined.put(chunk))?;
        bytes = &joined;
    }
    push_next(lua, &mut { bytes })?;
    if bytes.starts_with(b"-") { Err(Raise::Top) } else { Ok(()) }
}

/// Handlers wrote `input`, so it is well formed and shallow.
fn push_next(lua: &mut Lua<'_>, input: &mut &[u8]) -> Result<Index> {
    let line_end = input.iter().position(|&byte| byte == b'\r').expect("a whole reply");
    let (kind, line) = (input[0], &input[1..line_end]);
    *input = &input[line_end + 2..];
    let integer = || parse_integer(line).expect("an integer");
    let mut take_bulk = || {
        let (bulk, rest) = input.split_at(integer() as usize);
        *input = &rest[2..];
        bulk
    };
    match kind {
        b'$' | b'*' if line == b"-1" => lua.push_boolean(false),
        b'$' => lua.push_bytes(take_bulk()),
        b':' => lua.push_number(integer() as f64),
        b'+' => lua.push_tagged("ok", |lua| lua.push_bytes(line)),
        b'-' => lua.push_tagged("err", |lua| lua.push_bytes(line)),
        b'_' => lua.push_nil(),
        b'#' => lua.push_boolean(line == b"t"),
        b'(' => lua.push_tagged("big_number", |lua| lua.push_bytes(line)),
        b',' => {
            let number = str::from_utf8(line).ok().and_then(|text| text.parse().ok());
            lua.push_tagged("double", |lua| lua.push_number(number.expect("a double")))
        }
        b'=' => lua.push_tagged("verbatim_string", |lua| {
            let bulk = take_bulk();
            let table = lua.push_tagged("string", |lua| lua.push_bytes(&bulk[4..]))?;
            lua.set_field(table, "format", |lua| lua.push_bytes(&bulk[..3]))?;
            Ok(table)
        }),
        b'%' => lua.push_tagged("map", |lua| push_pairs(lua, input, integer() as usize, push_next)),
        b'~' => lua.push_tagged("set", |lua| {
            push_pairs(lua, input, integer() as usize, |lua, _| lua.push_boolean(true))
        }),
        _ => {
            let table = lua.push_table(integer() as usize)?;
            for position in 1..=integer() as i32 {
                lua.spend(16)?;
                push_next(lua, input)?;
                lua.set_item(table, position)?;
            }
            Ok(table)
        }
    }
}

fn push_pairs(
    lua: &mut Lua<'_>,
    input: &mut &[u8],
    count: usize,
    push_value: fn(&mut Lua<'_>, &mut &[u8]) -> Result<Index>,
) -> Result<Index> {
    let table = lua.push_table(0)?;
    for entries in 0..count {
        lua.spend(32)?;
        lua.require_entry(entries)?;
        push_next(lua, input)?;
        push_value(lua, input)?;
        lua.set(table)?;
    }
    Ok(table)
}
