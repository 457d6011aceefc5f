//! The `cjson` library, and its settings, which last for one run.

mod decode;
mod encode;

use std::ops::RangeInclusive;

use crate::host::excerpt;
use crate::vm::{Index, Lua, Native, Raise, Result, Return, Value};

/// Nesting takes native stack, so the settings cannot raise this.
const MAX_DEPTH: i32 = 1000;

/// A switch is 0 for off and 1 for on.
#[derive(Clone, Copy)]
pub struct Settings {
    /// Whether an array that is too sparse becomes an object, or else an error.
    sparse_convert: i32,
    sparse_ratio: i32,
    sparse_safe: i32,
    encode_depth: i32,
    decode_depth: i32,
    precision: i32,
    /// Stored and returned, but no buffer is kept.
    keep_buffer: i32,
    /// A switch, or 2 to write null.
    encode_invalid: i32,
    decode_invalid: i32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            sparse_convert: 0,
            sparse_ratio: 2,
            sparse_safe: 10,
            encode_depth: MAX_DEPTH,
            decode_depth: MAX_DEPTH,
            precision: 14,
            keep_buffer: 1,
            encode_invalid: 0,
            decode_invalid: 1,
        }
    }
}

enum Kind {
    Integer(RangeInclusive<i32>),
    Choice(&'static [&'static str]),
}

type Setting = (Kind, fn(&mut Settings) -> &mut i32);

const SWITCH: Kind = Kind::Choice(&["off", "on"]);
const COUNT: Kind = Kind::Integer(0..=i32::MAX);
const DEPTH: Kind = Kind::Integer(1..=i32::MAX);

const NATIVES: &[(&str, Native)] = &[
    ("encode", encode::encode),
    ("decode", decode::decode),
    // Settings belong to the run, so another instance would be the same as this one.
    ("new", |lua| push_library(lua).map(|_| Return::Values(1))),
    ("encode_sparse_array", |lua| {
        let settings: [Setting; 3] = [
            (SWITCH, |s| &mut s.sparse_convert),
            (COUNT, |s| &mut s.sparse_ratio),
            (COUNT, |s| &mut s.sparse_safe),
        ];
        configure(lua, &settings)
    }),
    ("encode_max_depth", |lua| configure(lua, &[(DEPTH, |s| &mut s.encode_depth)])),
    ("decode_max_depth", |lua| configure(lua, &[(DEPTH, |s| &mut s.decode_depth)])),
    ("encode_number_precision", |lua| {
        configure(lua, &[(Kind::Integer(1..=14), |s| &mut s.precision)])
    }),
    ("encode_keep_buffer", |lua| configure(lua, &[(SWITCH, |s| &mut s.keep_buffer)])),
    ("encode_invalid_numbers", |lua| {
        configure(lua, &[(Kind::Choice(&["off", "on", "null"]), |s| &mut s.encode_invalid)])
    }),
    ("decode_invalid_numbers", |lua| configure(lua, &[(SWITCH, |s| &mut s.decode_invalid)])),
];

pub fn push_library(lua: &mut Lua<'_>) -> Result<Index> {
    let table = lua.push_library(NATIVES)?;
    lua.set_field(table, "null", |lua| lua.push_null())?;
    Ok(table)
}

/// Sets each setting whose argument is not nil, and returns them all.
fn configure(lua: &mut Lua<'_>, settings: &[Setting]) -> Result<Return> {
    if lua.arguments() as usize > settings.len() {
        return Err(Raise::argument(settings.len() as Index + 1, "found too many arguments"));
    }
    let mut all = lua.run().json.get();
    for (index, (kind, field)) in (1..).zip(settings) {
        let value = field(&mut all);
        if !lua.arg(index).is_nil() {
            *value = read_setting(lua, index, kind)?;
        }
        match (kind, *value) {
            (Kind::Integer(_), value) => lua.push_number(value.into())?,
            (Kind::Choice(_), value @ (0 | 1)) => lua.push_boolean(value == 1)?,
            (Kind::Choice(names), value) => lua.push_bytes(names[value as usize].as_bytes())?,
        };
        lua.run().json.set(all);
    }
    lua.return_pushed()
}

fn read_setting(lua: &Lua<'_>, index: Index, kind: &Kind) -> Result<i32> {
    match (kind, lua.arg(index)) {
        (Kind::Choice(_), Value::Boolean(is_on)) => Ok(is_on.into()),
        (Kind::Choice(names), _) => {
            let name = excerpt(lua.check_text(index)?);
            let choice = names.iter().position(|known| *known == name).map(|choice| choice as i32);
            choice.ok_or_else(|| Raise::argument(index, format!("invalid option '{name}'")))
        }
        (Kind::Integer(range), _) => {
            let (value, low, high) = (lua.check_integer(index)? as i32, range.start(), range.end());
            let outside =
                || Raise::argument(1, format!("expected integer between {low} and {high}"));
            range.contains(&value).then_some(value).ok_or_else(outside)
        }
    }
}

fn check_one_argument(lua: &Lua<'_>) -> Result<()> {
    if lua.arguments() == 1 { Ok(()) } else { Err(Raise::argument(1, "expected 1 argument")) }
}
