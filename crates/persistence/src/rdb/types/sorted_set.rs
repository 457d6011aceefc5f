//! Sorted sets.

use mortise_store::values::sorted_set::SortedSet;
use mortise_store::{Editor, View};

use super::unique;
use crate::rdb::container::Container;
use crate::rdb::cursor::{Cursor, Fault, Parsed};
use crate::rdb::format::{TYPE_SORTED_SET, TYPE_SORTED_SET_LISTPACK, TYPE_SORTED_SET_ZIPLIST};
use crate::rdb::input::Input;
use crate::rdb::output::Output;

const NOT_A_NUMBER: Fault = Fault::Malformed("a score is not a number");

pub async fn write(set: View<'_, SortedSet>, out: &mut Output<'_>) {
    out.length(set.len() as u64);
    for (member, score) in set.iter() {
        out.string(member).await;
        out.raw(&score.to_le_bytes()).await;
    }
}

pub fn read(code: u8, input: &mut Input, set: &mut Editor<SortedSet>) -> Parsed<()> {
    let mut add = |member: &[u8], score: f64| match score.is_nan() {
        true => Err(NOT_A_NUMBER),
        false => unique(set.insert(member, score)),
    };
    let add_text = |[member, score]: [&[u8]; 2]| add(member, parse_score(score)?);
    match code {
        TYPE_SORTED_SET_ZIPLIST => Container::Ziplist.read(input, add_text),
        TYPE_SORTED_SET_LISTPACK => Container::Listpack.read(input, add_text),
        _ => (0..input.length()?).try_for_each(|_| {
            let ([member], score) = input.strings_then(|cursor| score(code, cursor))?;
            add(member, score)
        }),
    }
}

pub fn skip_member(code: u8, cursor: &mut Cursor) -> Parsed<()> {
    cursor.skip_strings(1)?;
    score(code, cursor).map(drop)
}

/// Before Redis 4.0 a score was text, with three lengths that stand for values.
#[inline]
fn score(code: u8, cursor: &mut Cursor) -> Parsed<f64> {
    if code == TYPE_SORTED_SET {
        return cursor.array().map(f64::from_le_bytes);
    }
    match cursor.byte()? {
        253 => Err(NOT_A_NUMBER),
        254 => Ok(f64::INFINITY),
        255 => Ok(f64::NEG_INFINITY),
        length => parse_score(cursor.bytes(length.into())?),
    }
}

fn parse_score(text: &[u8]) -> Parsed<f64> {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or(NOT_A_NUMBER)
}
