//! The codec of each type of value, for files and `DUMP` alike.
//!
//! A type's module has a `read` for every form that Redis and Valkey write, and a `write` for one
//! that they all read. It joins [`code`], [`write`] and [`read`] here.

pub mod hash;
mod list;
pub mod own;
mod set;
mod sorted_set;
mod stream;

use mortise_store::values::dict::Text;
use mortise_store::{Collection, Editor, Entry, Kind};

use super::cursor::{Cursor, Fault, Parsed};
use super::format::*;
use super::input::Input;
use super::output::Output;

/// The type byte that goes with [`write`].
#[inline]
pub fn code(entry: &Entry) -> u8 {
    match entry.kind() {
        Kind::String => TYPE_STRING,
        Kind::List => TYPE_LIST,
        Kind::Hash if entry.has_field_expiries() => TYPE_HASH_EXPIRIES,
        Kind::Hash => TYPE_HASH,
        Kind::Set => TYPE_SET,
        Kind::SortedSet => TYPE_SORTED_SET,
        Kind::Bloom => own::TYPE_BLOOM,
        Kind::Absence => own::TYPE_ABSENCE,
        Kind::Stream => stream::WITH_ACTIVE_TIME,
    }
}

pub async fn write(entry: &Entry, out: &mut Output<'_>) {
    if let Some(string) = entry.as_string() {
        out.string(string).await;
    } else if let Some(view) = entry.view() {
        sorted_set::write(view, out).await;
    } else if let Some(view) = entry.view() {
        list::write(view, out).await;
    } else if let Some(view) = entry.view() {
        hash::write(view, out).await;
    } else if let Some(view) = entry.view() {
        set::write(view, out).await;
    } else if let Some(view) = entry.view() {
        stream::write(view, out).await;
    } else {
        own::write(entry, out).await;
    }
}

/// Gives `None` for a value without elements, which no key may hold.
#[inline]
pub fn read(code: u8, input: &mut Input, key: &[u8], expiry: Option<u64>) -> Parsed<Option<Entry>> {
    match code {
        TYPE_STRING => Ok(Some(Entry::string(key, input.string()?, expiry))),
        TYPE_LIST | TYPE_LIST_ZIPLIST | TYPE_LIST_QUICKLIST | TYPE_LIST_QUICKLIST_2 => {
            build(key, expiry, |value| list::read(code, input, value))
        }
        TYPE_SORTED_SET_TEXT
        | TYPE_SORTED_SET
        | TYPE_SORTED_SET_ZIPLIST
        | TYPE_SORTED_SET_LISTPACK => {
            build(key, expiry, |value| sorted_set::read(code, input, value))
        }
        _ if type_name(code, input.version) == Some("stream") => {
            build(key, expiry, |value| stream::read(code, input, key, value.stream_mut()))
        }
        TYPE_SET | TYPE_SET_INTSET | TYPE_SET_LISTPACK => {
            build(key, expiry, |value| set::read(code, input, value))
        }
        _ if hash::is_form(code, input.version) => {
            build(key, expiry, |value| hash::read(code, input, value))
        }
        own::TYPE_BLOOM => build(key, expiry, |value| {
            own::read_filter(input).map(|filter| value.set_large(filter))
        }),
        own::TYPE_ABSENCE => own::read_absence(input, key, expiry).map(Some),
        _ => Err(Fault::UnknownType),
    }
}

/// Finds the end of a value without decoding it, so that another thread can do that. For a form
/// that is not listed here it returns false, and the end is found with [`read`].
#[inline(always)]
pub fn skip(code: u8, cursor: &mut Cursor, version: u16) -> Parsed<bool> {
    match code {
        TYPE_STRING => cursor.skip_strings(1)?,
        TYPE_LIST_ZIPLIST => cursor.skip_strings(1)?,
        TYPE_LIST | TYPE_LIST_QUICKLIST => repeat(cursor, |cursor| cursor.skip_strings(1))?,
        TYPE_LIST_QUICKLIST_2 => repeat(cursor, list::skip_node)?,
        TYPE_SORTED_SET_ZIPLIST | TYPE_SORTED_SET_LISTPACK => cursor.skip_strings(1)?,
        TYPE_SORTED_SET_TEXT | TYPE_SORTED_SET => {
            repeat(cursor, |cursor| sorted_set::skip_member(code, cursor))?
        }
        stream::WITH_ACTIVE_TIME => stream::skip(cursor)?,
        TYPE_SET_INTSET | TYPE_SET_LISTPACK | TYPE_HASH_LISTPACK => cursor.skip_strings(1)?,
        TYPE_SET => repeat(cursor, |cursor| cursor.skip_strings(1))?,
        TYPE_HASH => repeat(cursor, |cursor| cursor.skip_strings(2))?,
        TYPE_HASH_EXPIRIES if hash::is_form(code, version) => hash::skip_with_expiries(cursor)?,
        _ => return Ok(false),
    }
    Ok(true)
}

fn build<T: Collection>(
    key: &[u8],
    expiry: Option<u64>,
    fill: impl FnOnce(&mut Editor<T>) -> Parsed<()>,
) -> Parsed<Option<Entry>> {
    let mut has_vanished = Ok(false);
    let entry = Entry::build(key, expiry, |value| {
        has_vanished = fill(value).map(|()| value.has_vanished());
    });
    Ok((!has_vanished?).then_some(entry))
}

/// Skips a count, and that many parts.
fn repeat(cursor: &mut Cursor, part: impl Fn(&mut Cursor) -> Parsed<()>) -> Parsed<()> {
    (0..cursor.length()?).try_for_each(|_| part(cursor))
}

#[inline]
async fn write_text(text: Text<'_>, out: &mut Output<'_>) {
    match text {
        Text::Bytes(bytes) => out.string(bytes).await,
        Text::Integer(number) => out.integer(number).await,
    }
}

fn unique(is_new: bool) -> Parsed<()> {
    if is_new { Ok(()) } else { Err(Fault::Malformed("a member or field occurs twice")) }
}
