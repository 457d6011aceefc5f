//! The codec of each type of value, for files and `DUMP` alike.
//!
//! A type's module has a `read` for every form that Redis and Valkey write, and a `write` for one
//! that they all read. It joins [`code`], [`write`] and [`read`] here.

use mortise_store::{Entry, Kind};

use super::cursor::{Cursor, Fault, Parsed};
use super::format::*;
use super::input::Input;
use super::output::Output;

/// The type byte that goes with [`write`].
#[inline]
pub fn code(entry: &Entry) -> u8 {
    match entry.kind() {
        Kind::String => TYPE_STRING,
        kind => unreachable!("no command makes a {kind:?}"),
    }
}

pub async fn write(entry: &Entry, out: &mut Output<'_>) {
    if let Some(string) = entry.as_string() {
        out.string(string).await;
    }
}

/// Gives `None` for a value without elements, which no key may hold.
#[inline]
pub fn read(code: u8, input: &mut Input, key: &[u8], expiry: Option<u64>) -> Parsed<Option<Entry>> {
    match code {
        TYPE_STRING => Ok(Some(Entry::string(key, input.string()?, expiry))),
        _ => Err(Fault::UnknownType),
    }
}

/// Finds the end of a value without decoding it, so that another thread can do that. For a form
/// that is not listed here it returns false, and the end is found with [`read`].
#[inline(always)]
pub fn skip(code: u8, cursor: &mut Cursor) -> Parsed<bool> {
    match code {
        TYPE_STRING => cursor.skip_strings(1)?,
        _ => return Ok(false),
    }
    Ok(true)
}
