//! A small hash, in the tagged layout. Its note counts the fields that have an expiry.
//!
//! A record is `[flags][name][value]`, then eight bytes of expiry if the flags say so. A name or
//! value that spells an integer is always stored as one, in as few bytes as it needs. The flags' low
//! bits give the name's form: its length, an integer's width, or that a byte of length follows.

use super::{Field, Hash};
use crate::entry::Editor;
use crate::values::dict::Text;
use crate::values::packed::{read_signed, signed_width};
use crate::values::tagged::{Builder, Found, MAX_RECORD_BYTES, Tagged, header, tag};

const MAX_FIELDS: usize = 512;
const EXPIRY_BYTES: usize = size_of::<u64>();

const EXPIRES: u8 = 0x80;
const INTEGER_VALUE: u8 = 0x40;
const NAME_FORM: u8 = 0x3f;
/// Forms up to this one are lengths, and the next eight are widths.
const LONGEST_SHORT_NAME: u8 = 54;
const LONG_NAME: u8 = NAME_FORM;

/// A record's name, and the rest of it.
#[inline(always)]
fn split_name(record: &[u8]) -> (Text<'_>, &[u8]) {
    let (start, len) = match record[0] & NAME_FORM {
        len @ ..=LONGEST_SHORT_NAME => (1, len),
        LONG_NAME => (2, record[1]),
        form => {
            let (name, rest) = record[1..].split_at((form - LONGEST_SHORT_NAME).into());
            return (Text::Integer(read_signed(name)), rest);
        }
    };
    let (name, rest) = record[start..].split_at(len.into());
    (name.into(), rest)
}

#[inline(always)]
pub(super) fn decode(record: &[u8]) -> Field<'_> {
    let (name, rest) = split_name(record);
    let (value, expiry) = match rest.split_last_chunk() {
        Some((value, &at)) if record[0] & EXPIRES != 0 => (value, Some(u64::from_le_bytes(at))),
        _ => (rest, None),
    };
    let value = if record[0] & INTEGER_VALUE != 0 {
        Text::Integer(read_signed(value))
    } else {
        value.into()
    };
    Field { name, value, expiry }
}

/// `room` is for an integer's bytes.
#[inline(always)]
fn stored<'a>(text: Text<'a>, room: &'a mut [u8; 8]) -> &'a [u8] {
    match text {
        Text::Bytes(bytes) => bytes,
        Text::Integer(number) => {
            *room = number.to_le_bytes();
            &room[..signed_width(number)]
        }
    }
}

/// Writes a record into `room` and returns its size, unless it is too long.
#[inline(always)]
fn encode(field: Field, room: &mut [u8; MAX_RECORD_BYTES]) -> Option<usize> {
    let [name_room, value_room] = &mut [[0; 8]; 2];
    let (name, value) = (field.name.compact(), field.value.compact());
    let (name_bytes, value_bytes) = (stored(name, name_room), stored(value, value_room));
    let name_len = u8::try_from(name_bytes.len()).ok()?;
    let form = match name {
        Text::Integer(_) => LONGEST_SHORT_NAME + name_len,
        Text::Bytes(_) if name_len > LONGEST_SHORT_NAME => LONG_NAME,
        Text::Bytes(_) => name_len,
    };
    let value_flag = if matches!(value, Text::Integer(_)) { INTEGER_VALUE } else { 0 };
    (room[0], room[1]) = (form | value_flag | field.expiry.map_or(0, |_| EXPIRES), name_len);
    let mut rest = &mut room[1 + usize::from(form == LONG_NAME)..];
    rest.split_off_mut(..name_bytes.len())?.copy_from_slice(name_bytes);
    rest.split_off_mut(..value_bytes.len())?.copy_from_slice(value_bytes);
    if let Some(expiry) = field.expiry {
        rest.split_off_mut(..EXPIRY_BYTES)?.copy_from_slice(&expiry.to_le_bytes());
    }
    Some(MAX_RECORD_BYTES - rest.len())
}

#[inline(always)]
pub(super) fn find(bytes: &[u8], name: &[u8]) -> Option<Found> {
    let wanted = Text::from(name).compact();
    Tagged(bytes).find(tag(name), |record| split_name(record).0 == wanted)
}

#[inline(always)]
pub(super) fn expiring_count(bytes: &[u8]) -> usize {
    header(bytes).1
}

/// The count of fields with an expiry, not counting `left_out`.
#[inline(always)]
fn expiring_without(bytes: &[u8], left_out: Option<Found>) -> usize {
    let expires = |found| Tagged(bytes).record(found)[0] & EXPIRES != 0;
    expiring_count(bytes) - usize::from(left_out.is_some_and(expires))
}

impl Editor<'_, Hash> {
    /// Returns whether the field is new, or nothing if it does not fit or the hash is not packed.
    #[inline]
    pub(super) fn put_packed(
        &mut self,
        name: &[u8],
        value: Text,
        expiry: Option<u64>,
    ) -> Option<bool> {
        let (bytes, room) = (self.view().packed_form()?, &mut [0; MAX_RECORD_BYTES]);
        let size = encode(Field { name: name.into(), value, expiry }, room)?;
        let (found, record) = (find(bytes, name), &room[..size]);
        let expiring = expiring_without(bytes, found) + usize::from(expiry.is_some());
        match found {
            _ if !Tagged(bytes).has_room_for(size) => return None,
            Some(found) => self.replace_record(found, record, expiring),
            None if Tagged(bytes).len() == MAX_FIELDS => return None,
            None => self.push_record(tag(name), record, expiring),
        }
        Some(found.is_none())
    }

    #[inline]
    pub(super) fn remove_packed(&mut self, name: &[u8]) -> Option<()> {
        let bytes = self.view().packed_form()?;
        let found = find(bytes, name)?;
        self.remove_record(found, expiring_without(bytes, Some(found)));
        Some(())
    }
}

/// The hash without the fields that expired before `now_ms`, whose names go to `removed`.
pub(super) fn without_expired(
    bytes: &[u8],
    now_ms: u64,
    mut removed: impl FnMut(&[u8]),
) -> Vec<u8> {
    let mut kept = Vec::new();
    for record in Tagged(bytes).records() {
        match decode(record) {
            Field { name, expiry: Some(at), .. } if at < now_ms => name.with_bytes(&mut removed),
            Field { name, .. } => kept.push((name.with_bytes(tag), record)),
        }
    }
    let mut builder = Builder::new(kept.len());
    kept.iter().for_each(|&(tag, record)| builder.push(tag, record));
    builder.finish(expiring_count(bytes) - (Tagged(bytes).len() - kept.len()))
}
