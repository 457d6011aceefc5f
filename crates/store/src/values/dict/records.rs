//! The bytes of one piece's items, appended one after another.
//!
//! A record is `[key length][value length][key][value]`, then eight bytes of expiry if its [`Spot`]
//! says so. A string too long for a length byte has an allocation of its own, and the record holds
//! its number.

use triomphe::Arc;

use super::Item;
use crate::compaction::Mover;
use crate::prefetch::{CACHE_LINE_BYTES, Intent, prefetch};
use crate::size_class::{capacity, reserve_in_class};

/// The length byte of a string that is stored apart.
const APART: u8 = u8::MAX;
const HEADER_BYTES: usize = 2;
const NUMBER_BYTES: usize = size_of::<u16>();
const EXPIRY_BYTES: usize = size_of::<u64>();
/// The bit of a [`Spot`] that says that its record has an expiry.
const EXPIRES: u16 = 1 << 15;

/// Where a record starts, and whether it has an expiry. It is never all ones.
#[derive(Clone, Copy)]
pub(super) struct Spot(pub u16);

impl Spot {
    #[inline]
    fn offset(self) -> usize {
        (self.0 & !EXPIRES).into()
    }

    #[inline]
    pub fn expires(self) -> bool {
        self.0 & EXPIRES != 0
    }
}

/// A long string, or the gap that a released one left.
type Apart = Option<Arc<[u8]>>;

#[derive(Clone, Default)]
pub(super) struct Records {
    bytes: Vec<u8>,
    apart: Vec<Apart>,
    apart_bytes: usize,
    /// How many of `bytes` belong to released records.
    dead_bytes: usize,
}

/// One of a record's two strings.
#[derive(Clone, Copy)]
struct Part {
    at: usize,
    len: u8,
}

impl Part {
    #[inline]
    fn end(self) -> usize {
        self.at + if self.len == APART { NUMBER_BYTES } else { self.len.into() }
    }
}

impl Records {
    pub fn with_room(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(capacity(bytes)), ..Self::default() }
    }

    #[inline]
    pub fn prefetch(&self, spot: Spot) {
        let start = self.bytes.as_ptr().wrapping_add(spot.offset());
        prefetch(start, Intent::Read);
        prefetch(start.wrapping_add(CACHE_LINE_BYTES * 3 / 4), Intent::Read);
    }

    #[inline]
    pub fn live_bytes(&self) -> usize {
        self.bytes.len() - self.dead_bytes
    }

    /// Whether more than one byte in `share` is dead.
    #[inline]
    pub fn wastes_one_in(&self, share: usize) -> bool {
        self.dead_bytes * share > self.bytes.len()
    }

    /// By more than one item that comes and goes would leave.
    #[inline]
    pub fn is_mostly_spare(&self) -> bool {
        self.spare_bytes() > 2 * self.live_bytes() + 512
    }

    #[inline]
    pub fn spare_bytes(&self) -> usize {
        self.bytes.capacity() - self.bytes.len()
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.bytes.capacity() + self.apart.capacity() * size_of::<Apart>() + self.apart_bytes
    }

    #[inline(always)]
    pub fn item(&self, spot: Spot) -> Item<'_> {
        let [key, value] = self.parts(spot);
        let expiry = spot.expires().then(|| u64::from_le_bytes(self.array(value.end())));
        Item { key: self.string(key), value: self.string(value), expiry }
    }

    #[inline(always)]
    pub fn key(&self, spot: Spot) -> &[u8] {
        self.string(self.parts(spot)[0])
    }

    /// Gives a record the value and expiry of `item`, if they take the same room as its own.
    #[inline]
    pub fn try_overwrite(&mut self, spot: Spot, item: Item) -> bool {
        let [_, value] = self.parts(spot);
        if value.len != length_byte(item.value) || spot.expires() != item.expiry.is_some() {
            return false;
        }
        if value.len == APART {
            self.set_apart(self.number(value), Some(item.value.into()));
        } else {
            self.bytes[value.at..value.end()].copy_from_slice(item.value);
        }
        if spot.expires() {
            self.set_expiry(spot, item.expiry);
        }
        true
    }

    /// Returns where the record is now, since one that gains an expiry moves to the end.
    pub fn set_expiry(&mut self, spot: Spot, expiry: Option<u64>) -> Spot {
        let strings = spot.offset()..self.parts(spot)[1].end();
        match expiry.map(u64::to_le_bytes) {
            Some(expiry) if spot.expires() => {
                self.bytes[strings.end..][..EXPIRY_BYTES].copy_from_slice(&expiry);
                spot
            }
            Some(expiry) => {
                let moved = self.begin(strings.len() + EXPIRY_BYTES, true);
                self.dead_bytes += strings.len();
                self.bytes.extend_from_within(strings);
                self.bytes.extend(expiry);
                moved
            }
            None => {
                self.dead_bytes += self.end(spot) - strings.end;
                Spot(spot.0 & !EXPIRES)
            }
        }
    }

    #[inline]
    pub fn append(&mut self, item: Item) -> Spot {
        let spot = self.begin(item.stored_bytes(), item.expiry.is_some());
        self.bytes.extend([length_byte(item.key), length_byte(item.value)]);
        for string in [item.key, item.value] {
            if length_byte(string) == APART {
                let number = self.push_apart(Some(string.into()));
                self.bytes.extend(number);
            } else {
                self.bytes.extend_from_slice(string);
            }
        }
        if let Some(expiry) = item.expiry {
            self.bytes.extend(expiry.to_le_bytes());
        }
        spot
    }

    /// Appends a record of `source`, sharing its long strings.
    #[inline]
    pub fn adopt(&mut self, source: &Self, from: Spot) -> Spot {
        let spot = self.copy(source, from);
        self.renumber(spot, |number| source.apart[number].clone());
        spot
    }

    /// As [`Self::adopt`], but it takes the long strings, and so need not touch their counts.
    #[inline]
    pub fn take_over(&mut self, source: &mut Self, from: Spot) -> Spot {
        let spot = self.copy(source, from);
        self.renumber(spot, |number| source.apart[number].take());
        spot
    }

    #[inline]
    fn copy(&mut self, source: &Self, from: Spot) -> Spot {
        let record = &source.bytes[from.offset()..source.end(from)];
        let spot = self.begin(record.len(), from.expires());
        self.bytes.extend_from_slice(record);
        spot
    }

    /// Gives a copied record the long strings that its old numbers stand for.
    #[inline]
    fn renumber(&mut self, spot: Spot, mut string: impl FnMut(usize) -> Apart) {
        for part in self.parts(spot).into_iter().filter(|part| part.len == APART) {
            let number = self.push_apart(string(self.number(part)));
            self.bytes[part.at..part.end()].copy_from_slice(&number);
        }
    }

    #[inline]
    pub fn release(&mut self, spot: Spot) {
        for part in self.parts(spot).into_iter().filter(|part| part.len == APART) {
            self.set_apart(self.number(part), None);
            while self.apart.pop_if(|string| string.is_none()).is_some() {}
        }
        // An item that keeps changing its size soon lies last, and then leaves nothing to compact.
        match self.end(spot) == self.bytes.len() {
            true => self.bytes.truncate(spot.offset()),
            false => self.dead_bytes += self.size(spot),
        }
    }

    #[inline]
    pub fn size(&self, spot: Spot) -> usize {
        self.end(spot) - spot.offset()
    }

    #[inline]
    fn begin(&mut self, size: usize, expires: bool) -> Spot {
        let offset = self.bytes.len();
        assert!(offset + size < EXPIRES.into(), "a piece splits long before its spots run out");
        reserve_in_class(&mut self.bytes, size);
        Spot(offset as u16 | if expires { EXPIRES } else { 0 })
    }

    #[inline(always)]
    fn parts(&self, spot: Spot) -> [Part; 2] {
        let [key_len, value_len] = self.array(spot.offset());
        let key = Part { at: spot.offset() + HEADER_BYTES, len: key_len };
        [key, Part { at: key.end(), len: value_len }]
    }

    #[inline]
    fn end(&self, spot: Spot) -> usize {
        self.parts(spot)[1].end() + if spot.expires() { EXPIRY_BYTES } else { 0 }
    }

    #[inline(always)]
    fn string(&self, part: Part) -> &[u8] {
        if part.len == APART {
            return self.apart[self.number(part)].as_deref().expect("a live record's string");
        }
        &self.bytes[part.at..part.end()]
    }

    #[inline]
    fn number(&self, part: Part) -> usize {
        u16::from_le_bytes(self.array(part.at)).into()
    }

    #[inline(always)]
    fn array<const N: usize>(&self, at: usize) -> [u8; N] {
        *self.bytes[at..].first_chunk().expect("a record is whole")
    }

    fn push_apart(&mut self, string: Apart) -> [u8; NUMBER_BYTES] {
        let number = self.apart.len();
        reserve_in_class(&mut self.apart, 1);
        self.apart.push(None);
        self.set_apart(number, string);
        (number as u16).to_le_bytes()
    }

    fn set_apart(&mut self, number: usize, string: Apart) {
        let allocated = |string: &Apart| {
            string.as_ref().map_or(0, |string| capacity(size_of::<usize>() + string.len()))
        };
        self.apart_bytes = self.apart_bytes + allocated(&string) - allocated(&self.apart[number]);
        self.apart[number] = string;
    }

    pub fn relocate(&mut self, mover: &mut Mover) {
        mover.vec(&mut self.bytes);
        mover.vec(&mut self.apart);
        self.apart.iter_mut().flatten().for_each(|string| mover.slice(string));
    }
}

#[inline]
fn length_byte(string: &[u8]) -> u8 {
    string.len().min(APART.into()) as u8
}

impl Item<'_> {
    /// The size of its record, which holds no long string.
    #[inline]
    pub fn stored_bytes(self) -> usize {
        let key = Part { at: HEADER_BYTES, len: length_byte(self.key) };
        let value = Part { at: key.end(), len: length_byte(self.value) };
        value.end() + self.expiry.map_or(0, |_| EXPIRY_BYTES)
    }
}
