//! The `bit` library: operations on 32-bit integers.

use crate::vm::{Index, Lua, Native, Result, Return};

pub const NATIVES: &[(&str, Native)] = &[
    ("tobit", |lua| give(lua, bits(lua, 1)?)),
    ("bnot", |lua| give(lua, !bits(lua, 1)?)),
    ("bswap", |lua| give(lua, bits(lua, 1)?.swap_bytes())),
    ("band", |lua| fold(lua, |a, b| a & b)),
    ("bor", |lua| fold(lua, |a, b| a | b)),
    ("bxor", |lua| fold(lua, |a, b| a ^ b)),
    ("lshift", |lua| shift(lua, u32::wrapping_shl)),
    ("rshift", |lua| shift(lua, u32::wrapping_shr)),
    ("arshift", |lua| shift(lua, |bits, by| (bits as i32).wrapping_shr(by) as u32)),
    ("rol", |lua| shift(lua, u32::rotate_left)),
    ("ror", |lua| shift(lua, u32::rotate_right)),
    ("tohex", tohex),
];

/// Adding 2^52 + 2^51 rounds a number and leaves its low bits at the end of the mantissa.
fn bits(lua: &Lua<'_>, index: Index) -> Result<u32> {
    Ok((lua.check_number(index)? + (3u64 << 51) as f64).to_bits() as u32)
}

fn give(lua: &Lua<'_>, bits: u32) -> Result<Return> {
    lua.return_number(bits as i32)
}

fn fold(lua: &Lua<'_>, combine: fn(u32, u32) -> u32) -> Result<Return> {
    let mut rest = (2..=lua.arguments()).rev();
    give(lua, rest.try_fold(bits(lua, 1)?, |all, index| Ok(combine(all, bits(lua, index)?)))?)
}

fn shift(lua: &Lua<'_>, operation: fn(u32, u32) -> u32) -> Result<Return> {
    give(lua, operation(bits(lua, 1)?, bits(lua, 2)?))
}

/// A negative count of digits asks for capitals.
fn tohex(lua: &mut Lua<'_>) -> Result<Return> {
    let value = bits(lua, 1)?;
    let digits = if lua.arguments() < 2 { 8 } else { bits(lua, 2)? as i32 };
    let text = if digits < 0 { format!("{value:08X}") } else { format!("{value:08x}") };
    lua.return_bytes(&text.as_bytes()[8usize.saturating_sub(digits.unsigned_abs() as usize)..])
}
