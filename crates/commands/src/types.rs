//! The one place where commands tell the types of value apart.

use mortise_resp::parse_integer;
use mortise_store::values::hash::Hash;
use mortise_store::values::list::List;
use mortise_store::values::set::Set;
use mortise_store::values::sorted_set::SortedSet;
use mortise_store::{Entry, Kind};

use crate::Error;

/// Redis keeps a string of up to this length in one allocation with its header.
const EMBSTR_BYTES: usize = 44;

/// The string under a key, if the key exists. Any other type of value is an error.
#[inline]
pub fn string(entry: Option<&Entry>) -> Result<Option<&[u8]>, Error> {
    entry.map(|entry| entry.as_string().ok_or(Error::WRONG_TYPE)).transpose()
}

/// As `TYPE` names it.
pub fn name(entry: &Entry) -> &'static str {
    match entry.kind() {
        Kind::String => "string",
        Kind::List => "list",
        Kind::Hash => "hash",
        Kind::Set => "set",
        Kind::SortedSet => "zset",
        Kind::Stream => "stream",
        Kind::Bloom => "MBbloom--",
        Kind::Absence => "none",
    }
}

/// The encoding that Redis would pick if it were given this value whole.
pub fn encoding(entry: &Entry) -> &'static str {
    match entry.as_string() {
        Some(bytes) if parse_integer(bytes).is_some() => "int",
        Some(bytes) if bytes.len() <= EMBSTR_BYTES => "embstr",
        _ if let Some(view) = entry.view::<List>() => view.encoding(),
        _ if let Some(view) = entry.view::<SortedSet>() => view.encoding(),
        _ if entry.kind() == Kind::Stream => "stream",
        _ if let Some(view) = entry.view::<Hash>() => view.encoding(),
        _ if let Some(view) = entry.view::<Set>() => view.encoding(),
        _ => "raw",
    }
}
