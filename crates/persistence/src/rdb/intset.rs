//! Intsets: a width, a count, and that many integers in ascending order.

use std::slice::ChunksExact;

use super::cursor::{Fault, Parsed};
use super::element::{Element, Elements, signed};

const INVALID: Fault = Fault::Malformed("an intset is invalid");

pub struct Reader<'a> {
    numbers: ChunksExact<'a, u8>,
    last: Option<i64>,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Parsed<Self> {
        match *bytes {
            [width @ (2 | 4 | 8), 0, 0, 0, a, b, c, d, ref body @ ..]
                if u64::from(u32::from_le_bytes([a, b, c, d])) * u64::from(width)
                    == body.len() as u64 =>
            {
                Ok(Self { numbers: body.chunks_exact(width.into()), last: None })
            }
            _ => Err(INVALID),
        }
    }
}

impl<'a> Elements<'a> for Reader<'a> {
    fn next(&mut self) -> Parsed<Option<Element<'a>>> {
        let Some(number) = self.numbers.next().map(signed) else { return Ok(None) };
        if self.last.replace(number) >= Some(number) {
            return Err(INVALID);
        }
        Ok(Some(Element::Integer(number)))
    }
}
