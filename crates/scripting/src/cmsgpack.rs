//! The `cmsgpack` library: MessagePack.

use crate::arguments::exact_integer;
use crate::vm::{Buffer, Index, Lua, Native, Raise, Result, Return, Value};

pub const NATIVES: &[(&str, Native)] = &[
    ("pack", pack),
    ("unpack", |lua| unpack(lua, 0, 0)),
    ("unpack_one", |lua| unpack(lua, 1, lua.integer_or(2, 0)?)),
    ("unpack_limit", |lua| unpack(lua, lua.check_integer(2)?, lua.integer_or(3, 0)?)),
];

/// A table nested deeper than this is packed as nil, which ends a circular one.
const MAX_PACKED_DEPTH: usize = 16;
const MAX_UNPACKED_DEPTH: usize = 1000;

const NIL: u8 = 0xc0;

fn pack(lua: &mut Lua<'_>) -> Result<Return> {
    if lua.arguments() == 0 {
        return Err(Raise::argument(0, "MessagePack pack needs input."));
    }
    let mut out = lua.buffer();
    (1..=lua.arguments()).try_for_each(|index| encode(lua, index, &mut out, 0))?;
    lua.return_bytes(&out)
}

fn encode(lua: &mut Lua<'_>, index: Index, out: &mut Buffer<'_>, depth: usize) -> Result<()> {
    lua.spend(8)?;
    match lua.get(index) {
        Value::Boolean(value) => out.put(&[0xc2 + u8::from(value)]),
        Value::Number(number) => encode_number(number, out),
        Value::Bytes(text) => {
            match text.len() {
                len @ ..32 => out.put(&[0xa0 | len as u8])?,
                len @ ..256 => put_tagged(out, 0xd9, len as u64, 1)?,
                len => put_long_len(out, 0xda, len)?,
            }
            out.put(text)
        }
        Value::Table if depth < MAX_PACKED_DEPTH => encode_table(lua, index, out, depth + 1),
        _ => out.put(&[NIL]),
    }
}

fn encode_number(number: f64, out: &mut Buffer<'_>) -> Result<()> {
    let Some(integer) = exact_integer(number) else {
        return match number as f32 {
            short if f64::from(short) == number => put_tagged(out, 0xca, short.to_bits().into(), 4),
            _ => put_tagged(out, 0xcb, number.to_bits(), 8),
        };
    };
    if (-32..128).contains(&integer) {
        return out.put(&[integer as u8]);
    }
    let (first_tag, bits) = match integer {
        ..0 => (0xd0, 65 - integer.leading_ones()),
        _ => (0xcc, 64 - integer.leading_zeros()),
    };
    let width = bits.div_ceil(8).next_power_of_two();
    put_tagged(out, first_tag + width.ilog2() as u8, integer as u64, width as usize)
}

/// A table whose keys are exactly 1 to n is an array.
fn encode_table(lua: &mut Lua<'_>, table: Index, out: &mut Buffer<'_>, depth: usize) -> Result<()> {
    let (mut count, mut highest) = (0, Some(0));
    lua.for_each(table, |lua, key| {
        let position = match lua.get(key) {
            Value::Number(key) => exact_integer(key).filter(|&position| position > 0),
            _ => None,
        };
        highest = highest.zip(position).map(|(highest, position)| highest.max(position));
        count += 1;
        Ok(true)
    })?;
    let is_array = highest == Some(count);
    let (short_tag, long_tag) = if is_array { (0x90, 0xdc) } else { (0x80, 0xde) };
    match count {
        ..16 => out.put(&[short_tag | count as u8])?,
        _ => put_long_len(out, long_tag, count as usize)?,
    }
    if !is_array {
        return lua.for_each(table, |lua, key| {
            encode(lua, key, out, depth)?;
            encode(lua, key + 1, out, depth).map(|()| true)
        });
    }
    for position in 1..=count as i32 {
        encode(lua, lua.push_item(table, position)?, out, depth)?;
        lua.pop();
    }
    Ok(())
}

/// `tag` is for a 16-bit length, and the next tag for a 32-bit one.
fn put_long_len(out: &mut Buffer<'_>, tag: u8, len: usize) -> Result<()> {
    let (tag, width) = if len < 1 << 16 { (tag, 2) } else { (tag + 1, 4) };
    put_tagged(out, tag, len as u64, width)
}

fn put_tagged(out: &mut Buffer<'_>, tag: u8, bits: u64, width: usize) -> Result<()> {
    out.put(&[tag])?;
    out.put(&bits.to_be_bytes()[8 - width..])
}

/// With a limit or an offset, the first result is the next offset, or -1 at the end.
fn unpack(lua: &mut Lua<'_>, limit: i64, offset: i64) -> Result<Return> {
    let packed = lua.check_text(1)?;
    let len = packed.len();
    if offset < 0 || limit < 0 {
        let request = format!("offset of {offset} and limit of {len}");
        return Err(Raise::message(format!("Invalid request to unpack with {request}.")));
    }
    let mut input = packed.get(offset as usize..).ok_or_else(|| {
        Raise::message(format!("Start offset {offset} greater than input length {len}."))
    })?;
    let takes_all = limit == 0 && offset == 0;
    for _ in 0..if takes_all { i64::MAX } else { limit } {
        if input.is_empty() {
            break;
        }
        decode(lua, &mut input, 0)?;
    }
    if !takes_all {
        lua.push_number(if input.is_empty() { -1.0 } else { (len - input.len()) as f64 })?;
        lua.sink_to(lua.arguments() + 1);
    }
    lua.return_pushed()
}

fn take<'a>(input: &mut &'a [u8], len: u64) -> Result<&'a [u8]> {
    input.split_off(..len as usize).ok_or_else(|| Raise::message("Missing bytes in input."))
}

fn take_unsigned(input: &mut &[u8], width: u64) -> Result<u64> {
    Ok(take(input, width)?.iter().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
}

fn decode(lua: &mut Lua<'_>, input: &mut &[u8], depth: usize) -> Result<Index> {
    lua.spend(16)?;
    let tag = take(input, 1)?[0];
    let (len, is_map) = match tag {
        0x80..=0x9f => (u64::from(tag & 0xf), tag < 0x90),
        0xdc..=0xdf => (take_unsigned(input, 2 << (tag & 1))?, tag >= 0xde),
        _ => return decode_scalar(lua, tag, input),
    };
    if depth == MAX_UNPACKED_DEPTH {
        return Err(Raise::message("stack overflow (in function mp_decode_to_lua_type)"));
    }
    let table = lua.push_table(0)?;
    for entries in 0..len as usize {
        lua.require_entry(entries)?;
        if is_map {
            decode(lua, input, depth + 1)?;
        } else {
            lua.push_number(entries as f64 + 1.0)?;
        }
        decode(lua, input, depth + 1)?;
        lua.set(table)?;
    }
    Ok(table)
}

fn decode_scalar(lua: &Lua<'_>, tag: u8, input: &mut &[u8]) -> Result<Index> {
    let number = match tag {
        NIL => return lua.push_nil(),
        0xc2 | 0xc3 => return lua.push_boolean(tag == 0xc3),
        0xa0..=0xbf => return lua.push_bytes(take(input, u64::from(tag & 0x1f))?),
        0xd9..=0xdb => {
            let len = take_unsigned(input, 1 << (tag - 0xd9))?;
            return lua.push_bytes(take(input, len)?);
        }
        ..=0x7f | 0xe0.. => f64::from(tag as i8),
        0xca => f32::from_bits(take_unsigned(input, 4)? as u32).into(),
        0xcb => f64::from_bits(take_unsigned(input, 8)?),
        // Redis reads even the widest as signed.
        0xcc..=0xcf => take_unsigned(input, 1 << (tag - 0xcc))? as i64 as f64,
        0xd0..=0xd3 => {
            let width = 1 << (tag - 0xd0);
            let unused = 64 - 8 * width;
            ((take_unsigned(input, width)? << unused) as i64 >> unused) as f64
        }
        _ => return Err(Raise::message("Bad data format in input.")),
    };
    lua.push_number(number)
}
