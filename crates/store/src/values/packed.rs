//! What packed layouts share: numbers in few bytes, and byte strings after their length.
//!
//! These bytes never leave memory, and only the store writes them, so damage is a panic.

use std::ops::Deref;

/// A number's encoding: low bits first, with the top bit set in every byte but the last.
pub struct Varint {
    bytes: [u8; 10],
    len: u8,
}

impl Varint {
    #[inline]
    pub fn new(mut number: u64) -> Self {
        let mut varint = Self { bytes: [0; 10], len: 1 };
        while number >= 0x80 {
            varint.bytes[usize::from(varint.len - 1)] = number as u8 | 0x80;
            (varint.len, number) = (varint.len + 1, number >> 7);
        }
        varint.bytes[usize::from(varint.len - 1)] = number as u8;
        varint
    }
}

impl Deref for Varint {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

/// Reads a number off the front of `bytes`.
#[inline(always)]
pub fn take_varint(bytes: &mut &[u8]) -> u64 {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = *bytes.split_off_first().expect("a packed number is whole");
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return number;
        }
        shift += 7;
    }
}

/// Reads a length, and that many bytes, off the front of `bytes`.
#[inline(always)]
pub fn take_element<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let len = take_varint(bytes) as usize;
    bytes.split_off(..len).expect("a packed element is whole")
}

#[inline]
pub fn put_element(out: &mut Vec<u8>, element: &[u8]) {
    out.extend_from_slice(&Varint::new(element.len() as u64));
    out.extend_from_slice(element);
}

/// How many of its low bytes hold `number`, with its sign.
#[inline(always)]
pub(crate) fn signed_width(number: i64) -> usize {
    (i64::BITS - (number ^ number >> 63).leading_zeros()) as usize / 8 + 1
}

/// The number that these are the low bytes of, lowest first. There are one to eight.
#[inline(always)]
pub(crate) fn read_signed(bytes: &[u8]) -> i64 {
    let at_top = bytes.iter().fold(0, |bits: u64, &byte| bits >> 8 | u64::from(byte) << 56);
    at_top.cast_signed() >> (64 - 8 * bytes.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_elements_come_back() {
        for number in (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit]).chain([u64::MAX]) {
            let (element, mut bytes) =
                (vec![7; number as usize % 300], Varint::new(number).to_vec());
            put_element(&mut bytes, &element);
            let rest = &mut &bytes[..];
            assert_eq!((take_varint(rest), take_element(rest)), (number, &element[..]));
            assert!(rest.is_empty());
        }
    }
}
