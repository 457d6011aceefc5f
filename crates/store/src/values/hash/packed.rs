//! A small hash, in the tagged layout. Its note counts the fields that have an expiry.
//!
//! A record is `[field length][field][value]`, then eight bytes of expiry if the length's top bit is
//! set.

use super::Hash;
use crate::entry::Editor;
use crate::values::dict::Item;
use crate::values::dict::tagged::{Builder, Found, Tagged, header, tag};

const MAX_FIELDS: usize = 512;
const EXPIRES: u8 = 0x80;
const EXPIRY_BYTES: usize = size_of::<u64>();

#[inline(always)]
pub(super) fn decode(record: &[u8]) -> Item<'_> {
    let (key, rest) = record[1..].split_at((record[0] & !EXPIRES).into());
    match rest.split_last_chunk() {
        Some((value, &expiry)) if record[0] & EXPIRES != 0 => {
            Item { key, value, expiry: Some(u64::from_le_bytes(expiry)) }
        }
        _ => Item { key, value: rest, expiry: None },
    }
}

#[inline(always)]
pub(super) fn find(bytes: &[u8], field: &[u8]) -> Option<Found> {
    Tagged(bytes).find(tag(field), |record| decode(record).key == field)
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
    pub(super) fn put_packed(&mut self, item: Item) -> Option<bool> {
        let bytes = self.view().packed_form()?;
        let expiry = item.expiry.map(u64::to_le_bytes);
        let size = 1 + item.key.len() + item.value.len() + expiry.map_or(0, |_| EXPIRY_BYTES);
        if item.key.len() >= EXPIRES.into() || !Tagged(bytes).has_room_for(size) {
            return None;
        }
        let first = item.key.len() as u8 | expiry.map_or(0, |_| EXPIRES);
        let parts = [&[first], item.key, item.value, expiry.as_slice().as_flattened()];
        let found = find(bytes, item.key);
        let expiring = expiring_without(bytes, found) + usize::from(expiry.is_some());
        match found {
            Some(found) => self.replace_record(found, &parts, expiring),
            None if Tagged(bytes).len() == MAX_FIELDS => return None,
            None => self.push_record(tag(item.key), &parts, expiring),
        }
        Some(found.is_none())
    }

    #[inline]
    pub(super) fn remove_packed(&mut self, field: &[u8]) -> Option<()> {
        let bytes = self.view().packed_form()?;
        let found = find(bytes, field)?;
        self.remove_record(found, expiring_without(bytes, Some(found)));
        Some(())
    }
}

/// The hash without the fields that expired before `now_ms`, which go to `removed`.
pub(super) fn without_expired(
    bytes: &[u8],
    now_ms: u64,
    mut removed: impl FnMut(&[u8]),
) -> Vec<u8> {
    let mut kept = Vec::new();
    for record in Tagged(bytes).records() {
        match decode(record) {
            Item { key, expiry: Some(expiry), .. } if expiry < now_ms => removed(key),
            Item { key, .. } => kept.push((tag(key), record)),
        }
    }
    let mut builder = Builder::new(kept.len());
    kept.iter().for_each(|&(tag, record)| builder.push(tag, record));
    builder.finish(expiring_count(bytes) - (Tagged(bytes).len() - kept.len()))
}
