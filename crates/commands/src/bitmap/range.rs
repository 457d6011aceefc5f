//! Counting and finding bits in a range.

use std::ops::Range;

use mortise_resp::Args;

use crate::args::{integer, keyword};
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::simd::vectorised;
use crate::{Error, types};

struct Bounds {
    start: i64,
    end: Option<i64>,
    unit_bits: usize,
}

impl Bounds {
    /// Reads `[start [end [BYTE | BIT]]]` from the word `first` on.
    fn parse(args: Args, first: usize) -> Result<Self, Error> {
        if args.len() > first + 3 {
            return Err(Error::SYNTAX);
        }
        let start = args.get(first).map_or(Ok(0), integer)?;
        let unit_bits = match args.get(first + 2).map(keyword).as_deref() {
            None | Some(b"BYTE") => 8,
            Some(b"BIT") => 1,
            Some(_) => return Err(Error::SYNTAX),
        };
        Ok(Self { start, end: args.get(first + 1).map(integer).transpose()?, unit_bits })
    }

    /// An index before the start of the string means its first unit, even as the end of the range.
    fn bits(&self, string: &[u8]) -> Range<usize> {
        let units = (string.len() * 8 / self.unit_bits) as i64;
        let place = |index: i64| if index < 0 { (index + units).max(0) } else { index.min(units) };
        let end = (place(self.end.unwrap_or(-1)) + 1).min(units);
        place(self.start) as usize * self.unit_bits..end as usize * self.unit_bits
    }
}

/// The bytes that hold `bits`, which is not empty, and masks for the bits outside it in the first
/// and the last of them.
fn cover<'a>(string: &'a [u8], bits: &Range<usize>) -> (&'a [u8], u8, u8) {
    let last = bits.end - 1;
    (&string[bits.start / 8..=last / 8], !(0xff >> (bits.start % 8)), 0x7f >> (last % 8))
}

pub fn bitcount(call: &mut SlotCall, args: Args) -> Outcome {
    let bounds = Bounds::parse(args, 2)?;
    let string = types::string(call.db.read(&args[1]))?.unwrap_or_default();
    let backwards = bounds.start < 0 && bounds.end.is_some_and(|end| end < bounds.start);
    let bits = bounds.bits(string);
    call.out.integer(if backwards || bits.is_empty() {
        0
    } else {
        count_ones(string, bits) as i64
    });
    Ok(())
}

fn count_ones(string: &[u8], bits: Range<usize>) -> u64 {
    let (bytes, before, after) = cover(string, &bits);
    let outside = (bytes[0] & before).count_ones() + (bytes[bytes.len() - 1] & after).count_ones();
    let (words, rest) = bytes.as_chunks();
    let ones = vectorised(
        #[inline(always)]
        || {
            let mut ones = 0;
            for word in words {
                ones += u64::from(u64::from_ne_bytes(*word).count_ones());
            }
            for byte in rest {
                ones += u64::from(byte.count_ones());
            }
            ones
        },
    );
    ones - u64::from(outside)
}

pub fn bitpos(call: &mut SlotCall, args: Args) -> Outcome {
    let unwanted = match integer(&args[2])? {
        0 => 0xff,
        1 => 0,
        _ => return Err(Error::fixed("ERR The bit argument must be 1 or 0.")),
    };
    let bounds = Bounds::parse(args, 3)?;
    // Without an end, the string is taken to go on in zeros.
    let position = match types::string(call.db.read(&args[1]))? {
        None => (unwanted != 0).then_some(0),
        Some(string) => {
            Some(bounds.bits(string)).filter(|bits| !bits.is_empty()).and_then(|bits| {
                let past_the_end = (unwanted != 0 && bounds.end.is_none()).then_some(bits.end);
                find(string, bits, unwanted).or(past_the_end)
            })
        }
    };
    call.out.integer(position.map_or(-1, |position| position as i64));
    Ok(())
}

/// The first of `bits` that differs from those of `unwanted`, which are all alike.
fn find(string: &[u8], bits: Range<usize>, unwanted: u8) -> Option<usize> {
    let (bytes, before, _) = cover(string, &bits);
    let (at, differing) = match (bytes[0] ^ unwanted) & !before {
        0 => {
            let at = 1 + first_other(&bytes[1..], unwanted)?;
            (at, bytes[at] ^ unwanted)
        }
        differing => (0, differing),
    };
    let position = (bits.start / 8 + at) * 8 + differing.leading_zeros() as usize;
    (position < bits.end).then_some(position)
}

fn first_other(bytes: &[u8], unwanted: u8) -> Option<usize> {
    const BLOCK_BYTES: usize = 256;
    let skipped = vectorised(
        #[inline(always)]
        || {
            let mut skipped = 0;
            for block in bytes.as_chunks::<BLOCK_BYTES>().0 {
                if block.iter().fold(0, |differing, byte| differing | (byte ^ unwanted)) != 0 {
                    break;
                }
                skipped += BLOCK_BYTES;
            }
            skipped
        },
    );
    Some(skipped + bytes[skipped..].iter().position(|&byte| byte != unwanted)?)
}
