//! Hashes: packed in the order that fields were added, or a [`Dict`].
//!
//! A field may have an expiry, which takes no room in those that have none. Views and editors only
//! keep it; [`crate::Db::expire_fields`] and the sweep act on it.

mod packed;
#[cfg(test)]
mod tests;

use super::dict::{Dict, Item, Text};
use super::tagged::{MAX_RECORD_BYTES, Tagged};
use crate::Probe;
use crate::compaction::Mover;
use crate::entry::{Collection, Editor, Kind, View};

/// The last instant at which Redis lets a field expire, in the year 4199.
pub const LATEST_EXPIRY: u64 = (1 << 46) - 1;

#[derive(Clone)]
pub struct Hash(Dict);

impl Collection for Hash {
    const KIND: Kind = Kind::Hash;

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn memory_bytes(&self) -> usize {
        self.0.memory_bytes()
    }

    fn relocate(&mut self, position: u128, mover: &mut Mover) -> Option<u128> {
        self.0.relocate(position, mover)
    }

    fn prefetch(&self, probe: &mut Probe) -> bool {
        self.0.prefetch(probe)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    pub name: Text<'a>,
    pub value: Text<'a>,
    pub expiry: Option<u64>,
}

impl<'a> From<Item<'a>> for Field<'a> {
    #[inline(always)]
    fn from(Item { key, value, expiry }: Item<'a>) -> Self {
        Self { name: key.into(), value: value.into(), expiry }
    }
}

impl Field<'_> {
    #[inline]
    pub fn with_item<R>(self, read: impl FnOnce(Item) -> R) -> R {
        let [name, value] = &mut [itoa::Buffer::new(); 2];
        read(Item {
            key: self.name.bytes(name),
            value: self.value.bytes(value),
            expiry: self.expiry,
        })
    }
}

impl<'a> View<'a, Hash> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Packed(bytes) => Tagged(bytes).len(),
            Self::Large(hash) => hash.0.len(),
        }
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn encoding(self) -> &'static str {
        match self {
            Self::Packed(_) if self.has_expiries() => "listpackex",
            Self::Packed(_) => "listpack",
            Self::Large(_) => "hashtable",
        }
    }

    #[inline(always)]
    pub fn get(self, field: &[u8]) -> Option<Field<'a>> {
        match self {
            Self::Packed(bytes) => {
                packed::find(bytes, field).map(|found| packed::decode(Tagged(bytes).record(found)))
            }
            Self::Large(hash) => hash.0.item(field).map(Field::from),
        }
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Field<'a>> + Clone {
        let small = Tagged(self.packed_form().unwrap_or_default()).records().map(packed::decode);
        small.chain(self.large_form().into_iter().flat_map(|hash| hash.0.iter()).map(Field::from))
    }

    /// As [`Dict::scan`]. A packed hash is visited whole.
    pub fn scan(self, cursor: u64, count: usize, mut visit: impl FnMut(Field<'a>)) -> u64 {
        if let Self::Large(hash) = self {
            return hash.0.scan(cursor, count, |item| visit(item.into()));
        }
        self.iter().for_each(visit);
        0
    }

    pub fn random(self, rng: &mut fastrand::Rng) -> Option<Field<'a>> {
        match self {
            Self::Packed(bytes) => {
                let found = Tagged(bytes).at(rng.choice(0..self.len())?);
                Some(packed::decode(Tagged(bytes).record(found)))
            }
            Self::Large(hash) => hash.0.random(rng).map(Field::from),
        }
    }

    #[inline]
    pub fn has_expiries(self) -> bool {
        match self {
            Self::Packed(bytes) => packed::expiring_count(bytes) > 0,
            Self::Large(hash) => hash.0.due().is_some(),
        }
    }

    /// A time before which no field expires, if any has an expiry.
    #[inline]
    pub fn due(self) -> Option<u64> {
        match self {
            Self::Large(hash) => hash.0.due(),
            _ if self.has_expiries() => self.iter().filter_map(|field| field.expiry).min(),
            _ => None,
        }
    }
}

impl Editor<'_, Hash> {
    /// Stores a value without an expiry. Returns whether the field is new.
    #[inline]
    pub fn insert(&mut self, field: &[u8], value: &[u8]) -> bool {
        self.put(field, value.into(), None)
    }

    /// Returns whether the field is new.
    #[inline]
    pub fn put(&mut self, field: &[u8], value: Text, expiry: Option<u64>) -> bool {
        if let Some(hash) = self.large_mut() {
            return value.with_bytes(|value| hash.0.put(Item { key: field, value, expiry }));
        }
        let is_new = self.put_packed(field, value, expiry);
        is_new.unwrap_or_else(|| self.unpack_with(Field { name: field.into(), value, expiry }))
    }

    /// Returns whether the field was there.
    #[inline]
    pub fn remove(&mut self, field: &[u8]) -> bool {
        match self.view() {
            View::Packed(_) => self.remove_packed(field).is_some(),
            large => {
                large.get(field).is_some()
                    && self.large_mut().is_some_and(|hash| hash.0.remove(field))
            }
        }
    }

    /// Returns whether the field is there.
    pub fn set_expiry(&mut self, field: &[u8], expiry: Option<u64>) -> bool {
        if let Some(hash) = self.large_mut() {
            return hash.0.set_expiry(field, expiry);
        }
        let room = &mut [0; MAX_RECORD_BYTES];
        let value = match self.view().get(field).map(|field| field.value) {
            None => return false,
            Some(Text::Integer(number)) => Text::Integer(number),
            Some(Text::Bytes(bytes)) => {
                room[..bytes.len()].copy_from_slice(bytes);
                Text::Bytes(&room[..bytes.len()])
            }
        };
        !self.put(field, value, expiry)
    }

    /// As [`Dict::remove_some_expired`].
    pub(crate) fn remove_some_expired(&mut self, now_ms: u64, removed: impl FnMut(&[u8])) {
        if let Some(bytes) = self.view().packed_form() {
            self.set_packed(&packed::without_expired(bytes, now_ms, removed));
        } else if let Some(hash) = self.large_mut() {
            hash.0.remove_some_expired(now_ms, removed);
        }
    }

    #[cold]
    fn unpack_with(&mut self, field: Field) -> bool {
        let fields = self.view().iter();
        let sizes =
            fields.clone().chain([field]).map(|field| field.with_item(|item| item.stored_bytes()));
        let mut dict = Dict::with_room(self.view().len() + 1, sizes.sum());
        fields.for_each(|field| _ = field.with_item(|item| dict.put(item)));
        let is_new = field.with_item(|item| dict.put(item));
        self.set_large(Hash(dict));
        is_new
    }
}
