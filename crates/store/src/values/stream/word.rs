//! A field's name or value in a node: a varint that holds a decimal number, or a length before bytes.

use crate::values::packed::{Varint, take_varint};

const MAX_NUMBER_DIGITS: usize = 18;

#[inline(always)]
pub fn put(free: &mut &mut [u8], bytes: &[u8]) {
    free.split_off_mut(..bytes.len()).expect("room was made for it").copy_from_slice(bytes);
}

#[inline(always)]
pub fn put_varint(out: &mut &mut [u8], number: u64) {
    match number {
        ..0x80 => put(out, &[number as u8]),
        0x80..0x4000 => put(out, &[number as u8 | 0x80, (number >> 7) as u8]),
        _ => put(out, &Varint::new(number)),
    }
}

#[inline]
pub fn put_word(out: &mut &mut [u8], word: &[u8]) {
    if let Some(number) = as_number(word) {
        return put_varint(out, number << 1 | 1);
    }
    put_varint(out, (word.len() as u64) << 1);
    put(out, word);
}

/// The number that prints as `word`, if it is not negative.
#[inline]
fn as_number(word: &[u8]) -> Option<u64> {
    if word.len() > MAX_NUMBER_DIGITS || matches!(word, [] | [b'0', _, ..]) {
        return None;
    }
    word.iter().try_fold(0, |sum, digit| {
        digit.is_ascii_digit().then(|| sum * 10 + u64::from(digit - b'0'))
    })
}

#[inline]
pub fn take_word<'a: 'b, 'b>(bytes: &mut &'a [u8], digits: &'b mut itoa::Buffer) -> &'b [u8] {
    let head = take_varint(bytes);
    if head & 1 == 1 {
        return digits.format(head >> 1).as_bytes();
    }
    let word;
    (word, *bytes) = bytes.split_at((head >> 1) as usize);
    word
}
