//! A script's result as a reply.

use std::borrow::Cow;

use mortise_resp::{Protocol, Replies};

use crate::Failure;
use crate::arguments::to_integer;
use crate::sandbox::c_text;
use crate::vm::{Index, Lua, Result, Value};

/// A table nested deeper than this becomes an error in its place, which ends a circular one.
const MAX_DEPTH: usize = 1000;

/// Writes the value at `index` whole, or nothing. A value that is an error reply is returned.
#[inline]
pub fn reply(
    lua: &mut Lua<'_>,
    index: Index,
    out: &mut Replies,
) -> Result<std::result::Result<(), Failure>> {
    match lua.get(index) {
        Value::Table => reply_with_table(lua, index, out),
        scalar => {
            write_scalar(lua, scalar, out);
            Ok(Ok(()))
        }
    }
}

fn reply_with_table(
    lua: &mut Lua<'_>,
    table: Index,
    out: &mut Replies,
) -> Result<std::result::Result<(), Failure>> {
    let error = lua.push_field(table, "err")?;
    if let Value::Bytes(text) = lua.get(error) {
        return Ok(Err(Failure(c_text(text).into())));
    }
    let mut draft = lua.run().draft.borrow_mut();
    draft.protocol = out.protocol;
    let written = write(lua, table, &mut draft, 0);
    if written.is_ok() {
        out.append(&mut draft);
    } else {
        *draft = Replies::default();
    }
    written.map(Ok)
}

#[inline]
fn write_scalar(lua: &Lua<'_>, value: Value<'_>, out: &mut Replies) {
    match value {
        Value::Bytes(bytes) => out.bulk(bytes),
        Value::Number(number) => out.integer(to_integer(number)),
        Value::Boolean(value) if lua.run().protocol.get() == Protocol::Resp3 => out.boolean(value),
        Value::Boolean(true) => out.integer(1),
        _ => out.null(),
    }
}

fn write(lua: &mut Lua<'_>, index: Index, out: &mut Replies, depth: usize) -> Result<()> {
    let (value, top) = (lua.get(index), lua.top());
    // A few small tables can refer to each other often enough to make any amount of output.
    lua.spend(16)?;
    lua.require(out.len() + if let Value::Bytes(bytes) = value { bytes.len() } else { 0 })?;
    match value {
        Value::Table if depth == MAX_DEPTH => out.error(b"ERR reached lua stack limit"),
        Value::Table => write_table(lua, index, out, depth + 1)?,
        scalar => write_scalar(lua, scalar, out),
    }
    lua.truncate(top);
    Ok(())
}

fn write_table(lua: &mut Lua<'_>, table: Index, out: &mut Replies, depth: usize) -> Result<()> {
    for tag in ["err", "ok", "double", "big_number", "verbatim_string", "map", "set"] {
        let field = lua.push_field(table, tag)?;
        match (tag, lua.get(field)) {
            (_, Value::Nil) => {}
            ("map" | "set", Value::Table) => {
                return write_pairs(lua, field, tag == "map", out, depth);
            }
            _ => {
                if write_tagged(lua, tag, field, out)? {
                    return Ok(());
                }
            }
        }
        lua.truncate(field - 1);
    }
    let mut len = 0;
    while lua.get(lua.push_item(table, len + 1)?) != Value::Nil {
        len += 1;
        lua.pop();
    }
    lua.pop();
    out.array(len as usize);
    for position in 1..=len {
        write(lua, lua.push_item(table, position)?, out, depth)?;
        lua.pop();
    }
    Ok(())
}

/// Writes a field that stands for a kind of reply, if it has the right type.
#[inline(never)]
fn write_tagged(lua: &mut Lua<'_>, tag: &str, field: Index, out: &mut Replies) -> Result<bool> {
    match (tag, lua.get(field)) {
        ("err", Value::Bytes(text)) => out.error(c_text(text)),
        ("ok", Value::Bytes(text)) => {
            [b"+", &one_line(c_text(text))[..], b"\r\n"].iter().for_each(|part| out.encoded(part));
        }
        ("double", Value::Number(number)) => out.double(number),
        ("big_number", Value::Bytes(digits)) => out.big_number(&one_line(digits)),
        ("verbatim_string", Value::Table) => {
            let (format, text) =
                (lua.push_field(field, "format")?, lua.push_field(field, "string")?);
            let (Value::Bytes(format), Value::Bytes(text)) = (lua.get(format), lua.get(text))
            else {
                return Ok(false);
            };
            if out.protocol == Protocol::Resp3 {
                let format: Vec<u8> =
                    c_text(format).iter().chain(b"   ").take(3).copied().collect();
                let header = format!("={}\r\n", text.len() + 4);
                for part in [header.as_bytes(), &format, b":", text, b"\r\n"] {
                    out.encoded(part);
                }
            } else {
                out.bulk(text);
            }
        }
        _ => return Ok(false),
    }
    lua.require(out.len()).map(|()| true)
}

fn one_line(text: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr2(b'\r', b'\n', text).is_none() {
        return text.into();
    }
    text.iter().map(|&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte }).collect()
}

fn write_pairs(
    lua: &mut Lua<'_>,
    table: Index,
    with_values: bool,
    out: &mut Replies,
    depth: usize,
) -> Result<()> {
    let count = lua.count_entries(table)?;
    if with_values {
        out.map(count)
    } else {
        out.set(count)
    }
    lua.for_each(table, |lua, key| {
        write(lua, key, out, depth)?;
        if with_values {
            write(lua, key + 1, out, depth)?;
        }
        Ok(true)
    })
}
