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

#[inline]
pub fn write(out: &mut Vec<u8>, entry: &Entry) {
    if entry.is_pinned() {
        put_aux(out, PINNED, b"");
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Notes {
    is_pinned: bool,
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
                _ => return Err(Fault::Unsupported(format!("the note {}", quote(name)).into())),
            }
            *cursor = field;
        }
        Ok(notes)
    }

    #[inline]
    pub fn apply(self, entry: Entry) -> Parsed<Entry> {
        if !self.is_pinned {
            return Ok(entry);
        }
        let value = entry.as_string().filter(|value| value.len() <= MAX_PACKED_BYTES);
        let value = value.ok_or(Fault::Malformed("only a short string can be pinned"))?;
        Ok(Entry::pinned_string(entry.key(), value, entry.expiry()))
    }
}
