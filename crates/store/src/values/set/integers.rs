//! A small set of integers: `[len: u16][width: u16]`, then each in order, in that many bytes.

use super::Set;
use crate::entry::Editor;
use crate::values::tagged::{HEADER_BYTES, header, header_of, set_header};

pub(super) const MAX_INTEGERS: usize = 512;

#[derive(Clone, Copy, Default)]
pub(super) struct Integers<'a> {
    numbers: &'a [u8],
    len: usize,
    width: usize,
}

impl<'a> Integers<'a> {
    /// An empty set is one of integers. One of strings has a width of zero.
    #[inline(always)]
    pub fn of(bytes: &'a [u8]) -> Option<Self> {
        let (len, width) = header(bytes);
        let numbers = bytes.get(HEADER_BYTES..).unwrap_or_default();
        (width > 0 || len == 0).then_some(Self { numbers, len, width })
    }

    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn at(self, index: usize) -> i64 {
        match self.width {
            2 => i16::from_le_bytes(self.numbers.as_chunks().0[index]).into(),
            4 => i32::from_le_bytes(self.numbers.as_chunks().0[index]).into(),
            _ => i64::from_le_bytes(self.numbers.as_chunks().0[index]),
        }
    }

    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = i64> + Clone {
        (0..self.len).map(move |index| self.at(index))
    }

    /// Its index, or the one that it would take.
    #[inline]
    pub fn search(self, number: i64) -> Result<usize, usize> {
        let bytes = self.numbers;
        match self.width {
            2 => search_in(bytes, number, |bytes| i16::from_le_bytes(bytes).into()),
            4 => search_in(bytes, number, |bytes| i32::from_le_bytes(bytes).into()),
            _ => search_in(bytes, number, i64::from_le_bytes),
        }
    }
}

#[inline(always)]
fn search_in<const WIDTH: usize>(
    bytes: &[u8],
    number: i64,
    decode: impl Fn([u8; WIDTH]) -> i64,
) -> Result<usize, usize> {
    bytes.as_chunks().0.binary_search_by_key(&number, |&bytes| decode(bytes))
}

/// The layout of `numbers`, which are in order and fit in `width` bytes.
pub(super) fn pack(numbers: impl ExactSizeIterator<Item = i64>, width: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(HEADER_BYTES + numbers.len() * width);
    bytes.extend(header_of(numbers.len(), width));
    numbers.for_each(|number| bytes.extend_from_slice(&number.to_le_bytes()[..width]));
    bytes
}

pub(super) fn width_of(number: i64) -> usize {
    match (i16::try_from(number), i32::try_from(number)) {
        (Ok(_), _) => 2,
        (_, Ok(_)) => 4,
        _ => 8,
    }
}

/// Changes to a set of integers.
impl Editor<'_, Set> {
    #[inline]
    pub(super) fn insert_integer(&mut self, index: usize, number: i64) {
        let (len, mut width) = header(self.packed_mut());
        if width_of(number) > width {
            width = width_of(number);
            let wider = pack(Integers::of(self.packed_mut()).unwrap_or_default().iter(), width);
            self.set_packed(&wider);
        }
        let at = HEADER_BYTES + index * width;
        self.splice(at..at, &[&number.to_le_bytes()[..width]]);
        set_header(self.packed_mut(), len + 1, width);
    }

    #[inline]
    pub(super) fn remove_integer(&mut self, index: usize) {
        let (len, width) = header(self.packed_mut());
        if len == 1 {
            return self.set_packed(&[]);
        }
        let at = HEADER_BYTES + index * width;
        self.splice(at..at + width, &[]);
        set_header(self.packed_mut(), len - 1, width);
    }
}
