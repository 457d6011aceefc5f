//! What only Mortise knows about a key, stored so that Redis and Valkey skip it.
//!
//! A note is an aux field with a name under [`PREFIX`]. In a file it comes before its key, and in a
//! `DUMP` payload after the value. A note that this release does not know is refused, not lost.

use mortise_store::{Entry, MAX_PACKED_BYTES};

use super::cursor::{Cursor, Fault, Packed, Parsed, quote};
use super::encode::put_aux;
use super::format::OP_AUX;

const PREFIX: &[u8] = b"mortise-key-";
/// The string is never evicted.
const PINNED: &[u8] = b"mortise-key-pinned";
/// When a cached string wants refreshing, in Unix milliseconds as 8 bytes.
const STALE_AT: &[u8] = b"mortise-key-stale-at";

#[inline]
pub fn write(out: &mut Vec<u8>, entry: &Entry) {
    if entry.is_pinned() {
        put_aux(out, PINNED, b"");
    }
    if let Some(at) = entry.stale_at().filter(|_| !entry.is_absence()) {
        put_aux(out, STALE_AT, &at.to_le_bytes());
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Notes {
    is_pinned: bool,
    stale_at: Option<u64>,
}

impl Notes {
    /// Takes the notes at the cursor, if there are any.
    #[inline]
    pub fn read(cursor: &mut Cursor) -> Parsed<Self> {
        let mut notes = Self::default();
        while let [OP_AUX, rest @ ..] = cursor.0 {
            let mut field = Cursor(rest);
            let name = match field.string() {
                Ok(Packed::Plain(name)) if name.starts_with(PREFIX) => name,
                _ => break,
            };
            match (name, field.string()?) {
                (PINNED, Packed::Plain([])) => notes.is_pinned = true,
                (STALE_AT, Packed::Plain(at)) if let Ok(at) = at.try_into() => {
                    notes.stale_at = Some(u64::from_le_bytes(at))
                }
                _ => return Err(Fault::Unsupported(format!("the note {}", quote(name)).into())),
            }
            *cursor = field;
        }
        Ok(notes)
    }

    #[inline]
    pub fn apply(self, entry: Entry) -> Parsed<Entry> {
        if !self.is_pinned {
            let stale_at = self.stale_at.filter(|_| entry.as_string().is_some());
            return Ok(entry.going_stale_at(stale_at));
        }
        let value = entry.as_string().filter(|value| value.len() <= MAX_PACKED_BYTES);
        let value = value.ok_or(Fault::Malformed("only a short string can be pinned"))?;
        Ok(Entry::pinned_string(entry.key(), value, entry.expiry()))
    }
}
