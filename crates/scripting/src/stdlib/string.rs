//! The functions of the `string` library whose stock forms can run for hours or overflow the stack.

use std::ops::Range;

use super::matcher::{Capture, Matcher};
use crate::sandbox::c_text;
use crate::vm::{Buffer, Index, Lua, Native, Raise, Result, Return, Value};

pub const NATIVES: &[(&str, Native)] = &[
    ("find", |lua| find(lua, true)),
    ("match", |lua| find(lua, false)),
    ("gfind", gmatch),
    ("gmatch", gmatch),
    ("gsub", gsub),
    ("rep", rep),
];

/// A match, with the text that its ranges are in.
struct Found<'a> {
    subject: &'a [u8],
    whole: Range<usize>,
    captures: &'a [Capture],
}

impl Found<'_> {
    /// A pattern without captures has the whole match as its first.
    fn push_capture(&self, lua: &Lua<'_>, number: usize) -> Result<Index> {
        let range = match self.captures.get(number) {
            None if number == 0 => self.whole.clone(),
            None => return Err(Raise::message("invalid capture index")),
            Some(Capture::Open(_)) => return Err(Raise::message("unfinished capture")),
            Some(&Capture::Position(at)) => return lua.push_number(at as f64 + 1.0),
            Some(&Capture::Closed(start, end)) => start..end,
        };
        lua.spend(range.len() / 16)?;
        lua.push_bytes(&self.subject[range])
    }

    fn push_captures(&self, lua: &Lua<'_>, at_least: usize) -> Result<()> {
        (0..self.captures.len().max(at_least))
            .try_for_each(|number| self.push_capture(lua, number).map(drop))
    }
}

fn find(lua: &mut Lua<'_>, wants_positions: bool) -> Result<Return> {
    let (subject, pattern) = (lua.check_text(1)?, lua.check_text(2)?);
    let start = match lua.integer_or(3, 1)? {
        back @ ..0 => subject.len().saturating_sub(back.unsigned_abs() as usize),
        position => (position as usize).saturating_sub(1).min(subject.len()),
    };
    let is_plain = !matches!(lua.arg(4), Value::Absent | Value::Nil | Value::Boolean(false))
        || !c_text(pattern).iter().any(|byte| b"^$*+?.([%-".contains(byte));
    let mut matcher = Matcher::new(subject, pattern);
    let whole = if wants_positions && is_plain {
        lua.spend(subject.len() / 16)?;
        let offset = memchr::memmem::find(&subject[start..], pattern);
        offset.map(|offset| start + offset..start + offset + pattern.len())
    } else {
        let last_start = if matcher.take_anchor() { start } else { subject.len() };
        matcher.search(lua, start..last_start + 1)?
    };
    let Some(whole) = whole else { return lua.push_nil().map(|_| Return::Values(1)) };
    if wants_positions {
        lua.push_number(whole.start as f64 + 1.0)?;
        lua.push_number(whole.end as f64)?;
    }
    let found = Found { subject, whole, captures: matcher.captures() };
    found.push_captures(lua, usize::from(!wants_positions))?;
    lua.return_pushed()
}

fn gmatch(lua: &mut Lua<'_>) -> Result<Return> {
    for index in [1, 2] {
        lua.check_text(index)?;
        lua.push_copy(index)?;
    }
    // Its one item is where the next search starts.
    lua.push_table(1)?;
    lua.push_native(next_match, 3).map(|_| Return::Values(1))
}

fn next_match(lua: &mut Lua<'_>) -> Result<Return> {
    let text = |number| Ok(lua.text(lua.push_upvalue(number)?).unwrap_or_default());
    let (subject, pattern, cursor) = (text(1)?, text(2)?, lua.push_upvalue(3)?);
    let start = lua.push_item(cursor, 1)?;
    let mut matcher = Matcher::new(subject, pattern);
    let starts = lua.number(start).unwrap_or(0.0) as usize..subject.len() + 1;
    let Some(whole) = matcher.search(lua, starts)? else { return Ok(Return::Values(0)) };
    let next_start = whole.end.max(whole.start + 1);
    Found { subject, whole, captures: matcher.captures() }.push_captures(lua, 1)?;
    lua.push_number(next_start as f64)?;
    lua.set_item(cursor, 1)?;
    Ok(Return::Values(lua.top() - start))
}

fn gsub(lua: &mut Lua<'_>) -> Result<Return> {
    let (subject, pattern) = (lua.check_text(1)?, lua.check_text(2)?);
    let most = lua.integer_or(4, i32::MAX.into())? as i32;
    let template = match lua.arg(3) {
        Value::Table | Value::Function => None,
        Value::Bytes(_) | Value::Number(_) => Some(lua.check_text(3)?),
        _ => return Err(Raise::argument(3, "string/function/table expected")),
    };
    let mut matcher = Matcher::new(subject, pattern);
    let last_start = if matcher.take_anchor() { 0 } else { subject.len() };
    let (mut result, mut copied, mut start, mut count) = (lua.buffer(), 0, 0, 0);
    while count < most
        && let Some(whole) = matcher.search(lua, start..last_start + 1)?
    {
        result.put(&subject[copied..whole.start])?;
        (copied, start) = (whole.end, whole.end.max(whole.start + 1));
        let found = Found { subject, whole, captures: matcher.captures() };
        match template {
            Some(template) => expand(lua, template, &found, &mut result)?,
            None => ask_for_replacement(lua, &found, &mut result)?,
        }
        count += 1;
    }
    result.put(&subject[copied..])?;
    lua.return_bytes(&result)?;
    lua.push_number(count.into()).map(|_| Return::Values(2))
}

fn expand(
    lua: &mut Lua<'_>,
    mut template: &[u8],
    found: &Found<'_>,
    result: &mut Buffer<'_>,
) -> Result<()> {
    lua.spend(template.len())?;
    while let Some(escape) = memchr::memchr(b'%', template) {
        result.put(&template[..escape])?;
        // Lua reads the zero byte that ends a string.
        match template.get(escape + 1).copied().unwrap_or(0) {
            b'0' => result.put(&found.subject[found.whole.clone()])?,
            digit @ b'1'..=b'9' => {
                let capture = found.push_capture(lua, usize::from(digit - b'1'))?;
                result.put(lua.text(capture).unwrap_or_default())?;
                lua.pop();
            }
            other => result.put(&[other])?,
        }
        template = template.get(escape + 2..).unwrap_or_default();
    }
    result.put(template)
}

fn ask_for_replacement(
    lua: &mut Lua<'_>,
    found: &Found<'_>,
    result: &mut Buffer<'_>,
) -> Result<()> {
    lua.spend(16)?;
    let answer = lua.top() + 1;
    if lua.arg(3) == Value::Function {
        lua.push_copy(3)?;
        found.push_captures(lua, 1)?;
    } else {
        lua.push_indexer()?;
        lua.push_copy(3)?;
        found.push_capture(lua, 0)?;
    }
    lua.call(answer, Some(1), None)?;
    match (lua.get(answer), lua.text(answer)) {
        (_, Some(text)) => result.put(text)?,
        (Value::Nil | Value::Boolean(false), _) => {
            result.put(&found.subject[found.whole.clone()])?;
        }
        (other, _) => {
            let kind = other.type_name();
            return Err(Raise::message(format!("invalid replacement value (a {kind})")));
        }
    }
    lua.pop();
    Ok(())
}

fn rep(lua: &mut Lua<'_>) -> Result<Return> {
    let (text, times) = (lua.check_text(1)?, (lua.check_integer(2)? as i32).max(0) as usize);
    let (mut result, len) = (lua.buffer(), text.len().saturating_mul(times));
    result.reserve(len)?;
    result.put(&text[..text.len().min(len)])?;
    result.cycle_to(len)?;
    lua.return_bytes(&result)
}
