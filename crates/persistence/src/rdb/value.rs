//! The value types. A new one joins both enums here, and so reaches files and `DUMP` alike.

use super::cursor::{Cursor, Packed, Parsed};
use super::encode::put_string;
use super::format::{TYPE_STRING, type_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    String(&'a [u8]),
}

/// Room for values that are not stored as plain bytes. Reuse it to avoid allocating.
#[derive(Default)]
pub struct Scratch(Vec<u8>);

impl Value<'_> {
    #[inline]
    pub(super) fn type_code(self) -> u8 {
        match self {
            Self::String(_) => TYPE_STRING,
        }
    }

    #[inline]
    pub(super) fn encode(self, out: &mut Vec<u8>) {
        match self {
            Self::String(bytes) => put_string(out, bytes),
        }
    }
}

/// A value whose extent is known, but that has not been decoded.
#[derive(Clone, Copy)]
pub(super) enum PackedValue<'a> {
    String(Packed<'a>),
}

impl<'a> PackedValue<'a> {
    /// Gives `None` for a type that Mortise does not have.
    #[inline(always)]
    pub fn parse(type_code: u8, cursor: &mut Cursor<'a>) -> Parsed<Option<Self>> {
        Ok(match type_code {
            TYPE_STRING => Some(Self::String(cursor.string()?)),
            _ => None,
        })
    }

    #[inline]
    pub fn unpack(self, scratch: &'a mut Scratch) -> Parsed<Value<'a>> {
        match self {
            Self::String(packed) => packed.unpack(&mut scratch.0).map(Value::String),
        }
    }
}

pub(super) fn describe_type(code: u8, version: u16) -> String {
    format!("{} (RDB type {code})", type_name(code, version).unwrap_or("unknown"))
}
