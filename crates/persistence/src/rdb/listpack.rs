//! Listpacks: a size, a count, elements that each end with their own size, and an end mark.

use mortise_resp::parse_integer;

use super::cursor::{Cursor, Fault, Parsed};
use super::element::{Element, Elements, signed};

const HEADER_BYTES: usize = 6;
const END: u8 = 0xff;
/// Stands for this many elements or more.
const UNCOUNTED: u16 = u16::MAX;
const INVALID: Fault = Fault::Malformed("a listpack is invalid");

pub struct Reader<'a> {
    rest: Cursor<'a>,
    claimed: u16,
    seen: usize,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Parsed<Self> {
        match *bytes {
            [a, b, c, d, low, high, ref body @ .., END]
                if u32::from_le_bytes([a, b, c, d]) as usize == bytes.len() =>
            {
                Ok(Self { rest: Cursor(body), claimed: u16::from_le_bytes([low, high]), seen: 0 })
            }
            _ => Err(INVALID),
        }
    }

    #[inline]
    fn element(&mut self) -> Parsed<Element<'a>> {
        let rest = &mut self.rest;
        let before = rest.0.len();
        let element = match rest.byte()? {
            first @ 0..0x80 => Element::Integer(first.into()),
            first @ 0x80..0xc0 => Element::Bytes(rest.bytes((first & 0x3f).into())?),
            first @ 0xc0..0xe0 => {
                Element::Integer((i16::from_be_bytes([first, rest.byte()?]) << 3 >> 3).into())
            }
            first @ 0xe0..0xf0 => {
                let length = u16::from_be_bytes([first & 0x0f, rest.byte()?]);
                Element::Bytes(rest.bytes(length.into())?)
            }
            0xf0 => {
                let length = u32::from_le_bytes(rest.array()?);
                Element::Bytes(rest.bytes(length.into())?)
            }
            first @ 0xf1..=0xf3 => Element::Integer(signed(rest.bytes((first - 0xef).into())?)),
            0xf4 => Element::Integer(i64::from_le_bytes(rest.array()?)),
            _ => return Err(INVALID),
        };
        let size = before - rest.0.len();
        // Redis 7.2 starts with a needless zero where the size fills its groups exactly.
        let is_padded = rest.0.first() == Some(&0) && groups(size + 1) > groups(size);
        for expected in trailer(size, groups(size) + u32::from(is_padded)) {
            if rest.byte()? != expected {
                return Err(INVALID);
            }
        }
        Ok(element)
    }
}

impl<'a> Elements<'a> for Reader<'a> {
    #[inline]
    fn next(&mut self) -> Parsed<Option<Element<'a>>> {
        if self.rest.0.is_empty() {
            let is_counted = self.claimed == UNCOUNTED || usize::from(self.claimed) == self.seen;
            return if is_counted { Ok(None) } else { Err(INVALID) };
        }
        self.seen += 1;
        self.element().map(Some).map_err(|_| INVALID)
    }
}

/// How many groups of seven bits an element's size takes.
#[inline]
fn groups(size: usize) -> u32 {
    size.ilog2() / 7 + 1
}

/// An element's size, to be read backwards.
#[inline]
fn trailer(size: usize, groups: u32) -> impl Iterator<Item = u8> {
    (0..groups).rev().map(move |group| {
        (size >> (7 * group)) as u8 & 0x7f | if group + 1 < groups { 0x80 } else { 0 }
    })
}

/// Builds one listpack after another. Each must stay below 4 GiB.
pub struct Writer {
    bytes: Vec<u8>,
    count: u16,
}

impl Default for Writer {
    fn default() -> Self {
        Self { bytes: vec![0; HEADER_BYTES], count: 0 }
    }
}

impl Writer {
    /// As in Redis, text that spells an integer is stored as one.
    pub fn push(&mut self, text: &[u8]) {
        match (parse_integer(text), text.len()) {
            (Some(number), _) => self.push_integer(number),
            (_, length @ 0..0x40) => self.append(&[0x80 | length as u8], text),
            (_, length @ 0..0x1000) => self.append(&(0xe000 | length as u16).to_be_bytes(), text),
            (_, length) => {
                let [a, b, c, d] = (length as u32).to_le_bytes();
                self.append(&[0xf0, a, b, c, d], text);
            }
        }
    }

    pub fn push_integer(&mut self, number: i64) {
        let bytes = number.to_le_bytes();
        match number {
            0..0x80 => self.append(&bytes[..1], &[]),
            -0x1000..0x1000 => self.append(&[0xc0 | bytes[1] & 0x1f, bytes[0]], &[]),
            -0x8000..0x8000 => self.append(&[0xf1], &bytes[..2]),
            -0x80_0000..0x80_0000 => self.append(&[0xf2], &bytes[..3]),
            -0x8000_0000..0x8000_0000 => self.append(&[0xf3], &bytes[..4]),
            _ => self.append(&[0xf4], &bytes),
        }
    }

    fn append(&mut self, head: &[u8], body: &[u8]) {
        self.bytes.extend_from_slice(head);
        self.bytes.extend_from_slice(body);
        let size = head.len() + body.len();
        self.bytes.extend(trailer(size, groups(size)));
        self.count = self.count.saturating_add(1);
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.bytes.push(END);
        let size = u32::try_from(self.bytes.len()).expect("a listpack is below 4 GiB");
        self.bytes[..4].copy_from_slice(&size.to_le_bytes());
        self.bytes[4..HEADER_BYTES].copy_from_slice(&self.count.to_le_bytes());
        self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Parsed<Vec<Vec<u8>>> {
        let (mut reader, mut all) = (Reader::new(bytes)?, Vec::new());
        while let Some(element) = reader.next()? {
            all.push(element.bytes(&mut itoa::Buffer::new()).to_vec());
        }
        Ok(all)
    }

    fn write(elements: &[impl AsRef<[u8]>]) -> Vec<u8> {
        let mut writer = Writer::default();
        elements.iter().for_each(|element| writer.push(element.as_ref()));
        writer.finish()
    }

    #[test]
    fn elements_on_both_sides_of_every_bound_round_trip() {
        let numbers = (0..64).flat_map(|bits| [i64::MAX >> bits, i64::MIN >> bits]);
        let numbers = numbers.flat_map(|edge| [-1, 0, 1].map(|step| edge.saturating_add(step)));
        let mut all: Vec<Vec<u8>> = numbers.map(|number| number.to_string().into()).collect();
        all.extend((0..130).chain(4094..4098).chain(16_375..16_382).map(|size| vec![b'x'; size]));
        all.extend([b"007".into(), b"-0".into()]);
        assert!(read(&write(&all)).unwrap() == all);
        assert_eq!(read(&write(&vec!["a"; 70_000])).unwrap().len(), 70_000);
    }

    #[test]
    fn both_spellings_of_a_size_that_fills_its_groups_are_read() {
        let element = [vec![b'x'; 16_378]];
        let mut bytes = write(&element);
        assert!(bytes.ends_with(b"x\x7f\xff\xff"));
        bytes.splice(bytes.len() - 3..bytes.len() - 2, *b"\x00\xff");
        bytes[0] += 1;
        assert!(read(&bytes).unwrap() == element);
    }

    #[test]
    fn the_bytes_are_those_of_redis_and_each_is_checked() {
        let bytes = b"\x15\0\0\0\x04\0\x82ab\x03\x07\x01\xdf\xfe\x02\xf2\xa0\x86\x01\x04\xff";
        assert_eq!(write(&["ab", "7", "-2", "100000"]), bytes);
        for structural in [0, 3, 4, 5, 6, 9, 11, 14, 15, 19, 20] {
            let mut damaged = *bytes;
            damaged[structural] ^= 1;
            assert!(matches!(read(&damaged), Err(Fault::Malformed(_))), "byte {structural}");
        }
    }
}
