//! What a type's codec reads a value from. The value may be in memory, or still arriving.

use super::cursor::{Cursor, Fault, Packed, Parsed};

pub trait Source {
    fn unread(&self) -> &[u8];
    /// Takes this many of the unread bytes.
    fn advance(&mut self, count: usize) -> &[u8];
    /// Adds to the unread bytes, or fails.
    fn fetch(&mut self) -> Parsed<()>;
}

impl Source for Cursor<'_> {
    fn unread(&self) -> &[u8] {
        self.0
    }

    fn advance(&mut self, count: usize) -> &[u8] {
        self.0.split_off(..count).expect("those bytes are unread")
    }

    fn fetch(&mut self) -> Parsed<()> {
        Err(Fault::Short)
    }
}

/// Room for strings that are not stored as plain bytes.
pub type Scratch = [Vec<u8>; 2];

/// A count that was read is only a claim: loop over it, but reserve nothing for it.
pub struct Input<'a> {
    source: &'a mut dyn Source,
    scratch: &'a mut Scratch,
    /// Of the file or payload.
    pub version: u16,
    /// How many more bytes compressed strings may expand to.
    pub(super) expansion_left: usize,
}

impl<'a> Input<'a> {
    pub fn new(source: &'a mut dyn Source, scratch: &'a mut Scratch, version: u16) -> Self {
        Self { source, scratch, version, expansion_left: usize::MAX }
    }

    /// Reads whatever `parse` does, which must be small and may be tried more than once.
    #[inline]
    pub fn read<T>(&mut self, parse: impl Fn(&mut Cursor) -> Parsed<T>) -> Parsed<T> {
        let (parsed, length) = self.peek(parse)?;
        self.source.advance(length);
        Ok(parsed)
    }

    #[inline]
    fn peek<T>(&mut self, parse: impl Fn(&mut Cursor) -> Parsed<T>) -> Parsed<(T, usize)> {
        loop {
            let unread = self.source.unread();
            let mut cursor = Cursor(unread);
            match parse(&mut cursor) {
                Err(Fault::Short) => self.source.fetch()?,
                parsed => return Ok((parsed?, unread.len() - cursor.0.len())),
            }
        }
    }

    #[inline]
    pub fn length(&mut self) -> Parsed<u64> {
        self.read(|cursor| cursor.length())
    }

    #[inline]
    pub fn string(&mut self) -> Parsed<&[u8]> {
        self.strings::<1>().map(|[string]| string)
    }

    /// One or two strings.
    #[inline]
    pub fn strings<const N: usize>(&mut self) -> Parsed<[&[u8]; N]> {
        self.strings_then(|_| Ok(())).map(|(strings, ())| strings)
    }

    /// One or two strings, and what `parse` reads after them.
    #[inline]
    pub fn strings_then<const N: usize, T>(
        &mut self,
        parse: impl Fn(&mut Cursor) -> Parsed<T>,
    ) -> Parsed<([&[u8]; N], T)> {
        const { assert!(N <= 2) };
        let (after, length) = self.peek(|cursor| {
            cursor.skip_strings(N as u64)?;
            parse(cursor)
        })?;
        let (mut cursor, mut strings) = (Cursor(self.source.advance(length)), [&[][..]; N]);
        for (string, scratch) in strings.iter_mut().zip(self.scratch.iter_mut()) {
            let packed = cursor.string()?;
            if let Packed::Lzf { expanded_bytes, .. } = packed {
                let left = self.expansion_left.checked_sub(expanded_bytes as usize);
                self.expansion_left = left.ok_or(Fault::ExpandsTooFar)?;
            }
            *string = packed.unpack(scratch)?;
        }
        Ok((strings, after))
    }
}
