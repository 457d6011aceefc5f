//! Lengths and strings, read from bytes that may stop anywhere.

use super::format::{
    LENGTH_14_BITS, LENGTH_32_BITS, LENGTH_64_BITS, STRING_INT8, STRING_INT16, STRING_INT32,
    STRING_LZF,
};
use super::lzf;

const MAX_PLAIN_BYTES: u64 = u32::MAX as u64;
/// Redis's default limit for a string. Without it a small input could fill the memory.
const MAX_EXPANDED_BYTES: u64 = 512 << 20;

#[derive(Debug)]
pub enum Fault {
    /// More bytes may complete the input.
    Short,
    Malformed(&'static str),
    Unsupported(Box<str>),
    UnknownType,
    /// Compressed strings expand past the caller's limit.
    ExpandsTooFar,
    Io(std::io::Error),
}

pub type Parsed<T> = Result<T, Fault>;

/// A string as it is stored.
#[derive(Clone, Copy)]
pub enum Packed<'a> {
    Plain(&'a [u8]),
    Integer(i32),
    Lzf { compressed: &'a [u8], expanded_bytes: u32 },
}

impl<'a> Packed<'a> {
    #[inline]
    pub fn unpack(self, scratch: &'a mut Vec<u8>) -> Parsed<&'a [u8]> {
        scratch.clear();
        match self {
            Self::Plain(bytes) => return Ok(bytes),
            Self::Integer(number) => {
                scratch.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
            }
            Self::Lzf { compressed, expanded_bytes } => {
                lzf::expand(compressed, expanded_bytes as usize, scratch)
                    .ok_or(Fault::Malformed("a compressed string is invalid"))?;
            }
        }
        Ok(scratch)
    }

    pub fn to_vec(self) -> Parsed<Vec<u8>> {
        self.unpack(&mut Vec::new()).map(<[u8]>::to_vec)
    }
}

/// Users' bytes as a short, printable quotation.
pub fn quote(bytes: &[u8]) -> String {
    let (shown, rest) = bytes.split_at(bytes.len().min(200));
    format!("\"{}\"{}", shown.escape_ascii(), if rest.is_empty() { "" } else { "..." })
}

/// The bytes that are still to be read.
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Parsed<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk().ok_or(Fault::Short)?;
        self.0 = rest;
        Ok(*head)
    }

    #[inline]
    pub fn byte(&mut self) -> Parsed<u8> {
        self.array().map(|[byte]| byte)
    }

    #[inline]
    pub fn bytes(&mut self, count: u64) -> Parsed<&'a [u8]> {
        if count > MAX_PLAIN_BYTES {
            return Err(Fault::Malformed("a string claims 4 GiB or more"));
        }
        self.0.split_off(..count as usize).ok_or(Fault::Short)
    }

    #[inline]
    pub fn length(&mut self) -> Parsed<u64> {
        let first = self.byte()?;
        self.length_from(first)
    }

    #[inline]
    pub fn length_from(&mut self, first: u8) -> Parsed<u64> {
        Ok(match first {
            0..LENGTH_14_BITS => first.into(),
            LENGTH_14_BITS..LENGTH_32_BITS => {
                u16::from_be_bytes([first & 0x3f, self.byte()?]).into()
            }
            LENGTH_32_BITS => u32::from_be_bytes(self.array()?).into(),
            LENGTH_64_BITS => u64::from_be_bytes(self.array()?),
            _ => return Err(Fault::Malformed("a length has an unknown encoding")),
        })
    }

    #[inline(always)]
    pub fn skip_strings(&mut self, count: u64) -> Parsed<()> {
        (0..count).try_for_each(|_| self.string().map(drop))
    }

    #[inline(always)]
    pub fn string(&mut self) -> Parsed<Packed<'a>> {
        Ok(match self.byte()? {
            STRING_INT8 => Packed::Integer(i8::from_le_bytes(self.array()?).into()),
            STRING_INT16 => Packed::Integer(i16::from_le_bytes(self.array()?).into()),
            STRING_INT32 => Packed::Integer(i32::from_le_bytes(self.array()?)),
            STRING_LZF => {
                let (stored, expanded) = (self.length()?, self.length()?);
                if expanded > MAX_EXPANDED_BYTES {
                    return Err(Fault::Malformed("a compressed string claims over 512 MiB"));
                }
                Packed::Lzf { compressed: self.bytes(stored)?, expanded_bytes: expanded as u32 }
            }
            first => {
                let length = self.length_from(first)?;
                Packed::Plain(self.bytes(length)?)
            }
        })
    }
}
