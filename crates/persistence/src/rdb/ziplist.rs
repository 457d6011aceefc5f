//! Ziplists, which Redis wrote before 7.0, and zipmaps, which it wrote before 2.6.

use super::cursor::{Cursor, Fault, Parsed};
use super::element::{Element, Elements, signed};

const END: u8 = 0xff;
/// In place of a one-byte size: four bytes follow.
const WIDE: u8 = 0xfe;
const INVALID: Fault = Fault::Malformed("a ziplist or zipmap is invalid");

fn size(cursor: &mut Cursor) -> Parsed<u64> {
    match cursor.byte()? {
        END => Err(INVALID),
        WIDE => Ok(u32::from_le_bytes(cursor.array()?).into()),
        size => Ok(size.into()),
    }
}

/// A size, the last element's place, a count, then elements that start with the size of the last.
pub struct Ziplist<'a> {
    rest: Cursor<'a>,
    /// Unknown for the longest lists.
    left: Option<u16>,
    previous_bytes: usize,
}

impl<'a> Ziplist<'a> {
    pub fn new(bytes: &'a [u8]) -> Parsed<Self> {
        match *bytes {
            [a, b, c, d, _, _, _, _, low, high, ref body @ .., END]
                if u32::from_le_bytes([a, b, c, d]) as usize == bytes.len() =>
            {
                let left = Some(u16::from_le_bytes([low, high])).filter(|&count| count < u16::MAX);
                Ok(Self { rest: Cursor(body), left, previous_bytes: 0 })
            }
            _ => Err(INVALID),
        }
    }

    fn element(&mut self) -> Parsed<Element<'a>> {
        let rest = &mut self.rest;
        let before = rest.0.len();
        if size(rest)? != self.previous_bytes as u64 {
            return Err(INVALID);
        }
        let first = rest.byte()?;
        let mut integer = |width| rest.bytes(width).map(signed).map(Element::Integer);
        let element = match first {
            0xfe => integer(1)?,
            0xc0 => integer(2)?,
            0xf0 => integer(3)?,
            0xd0 => integer(4)?,
            0xe0 => integer(8)?,
            0xf1..=0xfd => Element::Integer((first - 0xf1).into()),
            // Lengths up to 32 bits are written as in the file itself.
            0..=0x80 => Element::Bytes(rest.length_from(first).and_then(|size| rest.bytes(size))?),
            _ => return Err(INVALID),
        };
        self.previous_bytes = before - rest.0.len();
        Ok(element)
    }
}

impl<'a> Elements<'a> for Ziplist<'a> {
    fn next(&mut self) -> Parsed<Option<Element<'a>>> {
        if self.rest.0.is_empty() {
            return if self.left.unwrap_or(0) == 0 { Ok(None) } else { Err(INVALID) };
        }
        if let Some(left) = &mut self.left {
            *left = left.checked_sub(1).ok_or(INVALID)?;
        }
        self.element().map(Some).map_err(|_| INVALID)
    }
}

/// A count, then fields and values. Unused bytes may follow a value.
pub struct Zipmap<'a> {
    rest: Cursor<'a>,
    claimed_pairs: u8,
    seen: usize,
}

impl<'a> Zipmap<'a> {
    pub fn new(bytes: &'a [u8]) -> Parsed<Self> {
        let [claimed_pairs, ref body @ .., END] = *bytes else { return Err(INVALID) };
        Ok(Self { rest: Cursor(body), claimed_pairs, seen: 0 })
    }

    fn element(&mut self) -> Parsed<Element<'a>> {
        let length = size(&mut self.rest)?;
        let unused = if self.seen % 2 == 1 { self.rest.byte()? } else { 0 };
        let bytes = self.rest.bytes(length)?;
        self.rest.bytes(unused.into())?;
        self.seen += 1;
        Ok(Element::Bytes(bytes))
    }
}

impl<'a> Elements<'a> for Zipmap<'a> {
    fn next(&mut self) -> Parsed<Option<Element<'a>>> {
        match self.rest.0 {
            [] if self.claimed_pairs == WIDE => Ok(None),
            [] if usize::from(self.claimed_pairs) * 2 == self.seen => Ok(None),
            _ => self.element().map(Some).map_err(|_| INVALID),
        }
    }
}
