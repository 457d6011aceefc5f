//! Single bits, and integers of any width at any bit of a string.

use std::ops::Range;

use mortise_resp::{Args, parse_integer};

use crate::args::{integer, keyword};
use crate::call::SlotCall;
use crate::command::Access;
use crate::error::Outcome;
use crate::outbox::Class;
use crate::{Error, types};

const BAD_OFFSET: Error = Error::fixed("ERR bit offset is not an integer or out of range");

/// `word` times `step`, if a string may be long enough to have such a bit.
#[inline]
fn offset(call: &SlotCall, word: &[u8], step: usize) -> Result<usize, Error> {
    let number = parse_integer(word).and_then(|number| usize::try_from(number).ok());
    let offset = number.and_then(|number| number.checked_mul(step));
    offset.filter(|offset| offset / 8 < call.limits.bulk_bytes()).ok_or(BAD_OFFSET)
}

/// The byte that has the bit at `offset`, if the string is that long, and the mask of that bit.
#[inline]
fn byte_and_mask(string: Option<&[u8]>, offset: usize) -> (Option<u8>, u8) {
    (string.unwrap_or_default().get(offset / 8).copied(), 0x80 >> (offset % 8))
}

pub fn getbit(call: &mut SlotCall, args: Args) -> Outcome {
    let offset = offset(call, &args[2], 1)?;
    let (byte, mask) = byte_and_mask(types::string(call.db.read(&args[1]))?, offset);
    call.out.integer((byte.unwrap_or(0) & mask != 0).into());
    Ok(())
}

pub fn setbit(call: &mut SlotCall, args: Args) -> Outcome {
    let (key, offset) = (&args[1], offset(call, &args[2], 1)?);
    let bits = match &args[3] {
        b"0" => 0,
        b"1" => 0xff,
        _ => return Err(Error::fixed("ERR bit is not an integer or out of range")),
    };
    let (byte, mask) = byte_and_mask(types::string(call.db.touch(key))?, offset);
    let new = byte.unwrap_or(0) & !mask | bits & mask;
    if byte != Some(new) {
        call.db.write_string(key, offset / 8, &[new]);
        call.notify(Class::STRING, "setbit", key);
    }
    call.out.integer((byte.unwrap_or(0) & mask != 0).into());
    Ok(())
}

#[derive(Clone, Copy)]
struct Field {
    offset: usize,
    width: usize,
    is_signed: bool,
}

impl Field {
    fn parse(call: &SlotCall, kind: &[u8], place: &[u8]) -> Result<Self, Error> {
        const BAD_TYPE: &str = "ERR Invalid bitfield type. Use something like i16 u8. \
            Note that u64 is not supported but i64 is.";
        let (is_signed, width) =
            match kind.split_first().map(|(sign, width)| (sign, parse_integer(width))) {
                Some((b'i', Some(width @ 1..=64))) => (true, width as usize),
                Some((b'u', Some(width @ 1..=63))) => (false, width as usize),
                _ => return Err(Error::fixed(BAD_TYPE)),
            };
        let offset = match place {
            [b'#', index @ ..] => offset(call, index, width),
            _ => offset(call, place, 1),
        }?;
        Ok(Self { offset, width, is_signed })
    }

    fn bytes(self) -> Range<usize> {
        self.offset / 8..(self.offset + self.width).div_ceil(8)
    }

    /// Its bytes, at the top of a number. Those past the end of the string are zero.
    fn window(self, string: &[u8]) -> u128 {
        let present = string.iter().skip(self.bytes().start).take(self.bytes().len());
        present
            .zip((0..=120).rev().step_by(8))
            .map(|(&byte, shift)| u128::from(byte) << shift)
            .sum()
    }

    /// The field whose bits are the top ones of `bits`.
    fn value_at_top(self, bits: u128) -> i128 {
        let spare = 128 - self.width;
        if self.is_signed { bits.cast_signed() >> spare } else { (bits >> spare).cast_signed() }
    }

    fn get(self, window: u128) -> i128 {
        self.value_at_top(window << (self.offset % 8))
    }

    fn set(self, window: u128, value: i128) -> u128 {
        let placed = |bits: u128| bits << (128 - self.width) >> (self.offset % 8);
        window & !placed(u128::MAX) | placed(value.cast_unsigned())
    }

    /// What to store in place of `value`, if anything.
    fn fit(self, value: i128, overflow: Overflow) -> Option<i128> {
        let highest = (1 << (self.width - usize::from(self.is_signed))) - 1;
        let lowest = if self.is_signed { -highest - 1 } else { 0 };
        match overflow {
            Overflow::Wrap => Some(self.value_at_top(value.cast_unsigned() << (128 - self.width))),
            Overflow::Saturate => Some(value.clamp(lowest, highest)),
            Overflow::Fail => (lowest..=highest).contains(&value).then_some(value),
        }
    }
}

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy)]
enum Operation {
    Get,
    Set(i64, Overflow),
    Add(i64, Overflow),
}

fn parse(call: &SlotCall, args: Args) -> Result<Vec<(Field, Operation)>, Error> {
    let (mut steps, mut overflow, mut at) = (Vec::new(), Overflow::Wrap, 2);
    while let Some(name) = args.get(at) {
        let field = || Field::parse(call, &args[at + 1], &args[at + 2]);
        at += match (&*keyword(name), args.len() - at) {
            (b"GET", 3..) => {
                steps.push((field()?, Operation::Get));
                3
            }
            (name @ (b"SET" | b"INCRBY"), 4..) => {
                let operation = if name == b"SET" { Operation::Set } else { Operation::Add };
                steps.push((field()?, operation(integer(&args[at + 3])?, overflow)));
                4
            }
            (b"OVERFLOW", 2..) => {
                overflow = match &*keyword(&args[at + 1]) {
                    b"WRAP" => Overflow::Wrap,
                    b"SAT" => Overflow::Saturate,
                    b"FAIL" => Overflow::Fail,
                    _ => return Err(Error::fixed("ERR Invalid OVERFLOW type specified")),
                };
                2
            }
            _ => return Err(Error::SYNTAX),
        };
    }
    Ok(steps)
}

/// How long the string must be for the steps that write, if there are any.
fn written_len(steps: &[(Field, Operation)]) -> Option<usize> {
    let writes = steps.iter().filter(|(_, operation)| !matches!(operation, Operation::Get));
    writes.map(|(field, _)| field.bytes().end).max()
}

pub fn bitfield_ro(call: &mut SlotCall, args: Args) -> Outcome {
    let steps = parse(call, args)?;
    if written_len(&steps).is_some() {
        return Err(Error::fixed("ERR BITFIELD_RO only supports the GET subcommand"));
    }
    read(call, &args[1], &steps)
}

fn read(call: &mut SlotCall, key: &[u8], steps: &[(Field, Operation)]) -> Outcome {
    let string = types::string(call.db.read(key))?.unwrap_or_default();
    call.out.array(steps.len());
    steps.iter().for_each(|(field, _)| call.out.integer(field.get(field.window(string)) as i64));
    Ok(())
}

pub fn bitfield(call: &mut SlotCall, args: Args) -> Outcome {
    let (key, steps) = (&args[1], parse(call, args)?);
    let Some(len) = written_len(&steps) else { return read(call, key, &steps) };
    if len > call.limits.bulk_bytes() {
        return Err(BAD_OFFSET);
    }
    let mut stored_len = types::string(call.db.touch(key))?.unwrap_or_default().len();
    let (grows, mut has_written) = (stored_len < len, false);
    call.out.array(steps.len());
    for (field, operation) in steps {
        let window = field.window(types::string(call.db.peek(key))?.unwrap_or_default());
        let old = field.get(window);
        let new = match operation {
            Operation::Get => Some(old),
            Operation::Set(value, overflow) if field.is_signed => field.fit(value.into(), overflow),
            Operation::Set(value, overflow) => field.fit(value.cast_unsigned().into(), overflow),
            Operation::Add(amount, overflow) => field.fit(old + i128::from(amount), overflow),
        };
        let Some(new) = new else {
            call.out.null();
            continue;
        };
        if new != old {
            let bytes = field.set(window, new).to_be_bytes();
            stored_len =
                call.db.write_string(key, field.bytes().start, &bytes[..field.bytes().len()]);
        }
        has_written |= new != old || grows && !matches!(operation, Operation::Get);
        call.out.integer(if matches!(operation, Operation::Set(..)) { old } else { new } as i64);
    }
    // The string grows for every write, even one that failed or wrote zeros.
    if stored_len < len {
        call.db.write_string(key, len - 1, &[0]);
    }
    if has_written {
        call.notify(Class::STRING, "setbit", key);
    }
    Ok(())
}

/// A call that only gets fields only reads its key.
pub fn access(words: &[&[u8]]) -> Access {
    let mut rest = words.get(2..).unwrap_or_default();
    loop {
        rest = match rest {
            [] => return Access::READ,
            [name, _, _, rest @ ..] if name.eq_ignore_ascii_case(b"GET") => rest,
            [name, _, rest @ ..] if name.eq_ignore_ascii_case(b"OVERFLOW") => rest,
            _ => return Access::READ_AND_CHANGE,
        };
    }
}
