//! The sparse encoding: runs of equal registers.
//!
//! ```text
//! 00xxxxxx            x + 1 zeros
//! 01xxxxxx xxxxxxxx   x + 1 zeros, up to every register
//! 1vvvvvxx            x + 1 registers that hold v + 1
//! ```
//!
//! The same registers can be written in many ways. These functions end up with the one that Redis
//! would, because the length decides when the string turns dense.

use std::hint::select_unpredictable;
use std::ops::Range;

use arrayvec::ArrayVec;

use super::sketch::{HEADER_BYTES, REGISTER_COUNT};
use crate::Error;
use crate::simd::vectorised;

const DAMAGED: Error = Error::fixed("INVALIDOBJ Corrupted HLL object detected");

const LONG_ZEROS: u8 = 0x40;
const VALUES: u8 = 0x80;
const MAX_VALUE: u8 = 32;
const MAX_VALUE_RUN: usize = 4;
const MAX_SHORT_ZEROS: usize = 64;

/// At worst, a long run of zeros becomes two with a value between them.
pub const MAX_GROWTH_BYTES: usize = 3;
/// How many steps after a change look for runs to join.
const JOINING_STEPS: usize = 5;

#[derive(Clone, Copy)]
struct Run {
    value: u8,
    len: usize,
    width: usize,
}

impl Run {
    #[inline(always)]
    fn at(string: &[u8], at: usize) -> Option<Self> {
        let byte = *string.get(at)?;
        // Which kind comes next is hard to predict, so every kind is worked out.
        let (is_long, next) = (is_long(byte), string.get(at + 1).copied());
        let long_len = u16::from_be_bytes([byte & 63, next.unwrap_or(0)]) + 1;
        let run = Self {
            value: select_unpredictable(byte >= VALUES, (byte >> 2 & 31) + 1, 0),
            len: select_unpredictable(is_long, long_len, short_len(byte).into()).into(),
            width: 1 + usize::from(is_long),
        };
        (at + run.width <= string.len()).then_some(run)
    }
}

#[inline(always)]
fn is_long(byte: u8) -> bool {
    byte & (VALUES | LONG_ZEROS) == LONG_ZEROS
}

#[inline(always)]
fn short_len(byte: u8) -> u8 {
    (if byte >= VALUES { byte & 3 } else { byte & 63 }) + 1
}

#[inline(always)]
fn put_run(out: &mut ArrayVec<u8, 5>, value: u8, len: usize) {
    match (value, len) {
        (_, 0) => {}
        (0, ..=MAX_SHORT_ZEROS) => out.push((len - 1) as u8),
        (0, _) => {
            out.push(LONG_ZEROS | ((len - 1) >> 8) as u8);
            out.push((len - 1) as u8);
        }
        _ => out.push(VALUES | (value - 1) << 2 | (len - 1) as u8),
    }
}

/// Gives `visit` each run's registers and their value. The runs must cover every register exactly.
#[inline(always)]
pub fn for_each_run(string: &[u8], mut visit: impl FnMut(Range<usize>, u8)) -> Result<(), Error> {
    let (mut at, mut first) = (HEADER_BYTES, 0);
    while first < REGISTER_COUNT {
        let run = Run::at(string, at).filter(|run| first + run.len <= REGISTER_COUNT);
        let Some(run) = run else { return Err(DAMAGED) };
        visit(first..first + run.len, run.value);
        (at, first) = (at + run.width, first + run.len);
    }
    if at == string.len() { Ok(()) } else { Err(DAMAGED) }
}

/// Where a register is.
pub struct Place {
    pub register: usize,
    run: Run,
    /// The run's first register.
    first: usize,
    at: usize,
    /// Where the run before it starts, or this one if it is the first.
    previous_at: usize,
}

impl Place {
    #[inline]
    pub fn value(&self) -> u8 {
        self.run.value
    }
}

#[inline]
pub fn locate(string: &[u8], register: usize) -> Result<Place, Error> {
    let (mut at, mut first) = skip_blocks(string, register);
    let mut previous_at = match at {
        HEADER_BYTES => at,
        _ => at - 1 - usize::from(starts_long_run(string, at - 2)),
    };
    while let Some(run) = Run::at(string, at) {
        if register < first + run.len {
            return Ok(Place { register, run, first, at, previous_at });
        }
        (previous_at, at, first) = (at, at + run.width, first + run.len);
    }
    Err(DAMAGED)
}

/// The second byte of a long run may look like the first. But unless three in a row do, which takes
/// two long runs of zeros that could have been one, the byte before it tells.
#[inline(always)]
fn starts_long_run(string: &[u8], at: usize) -> bool {
    is_long(string[at]) && !is_long(string[at - 1])
}

/// The start and the first register of a run that is not far before `register`. It adds up whole
/// blocks of bytes without a branch for each, by the rule of [`starts_long_run`].
#[inline(always)]
fn skip_blocks(string: &[u8], register: usize) -> (usize, usize) {
    const BLOCK_BYTES: usize = 32;
    if string.len() < HEADER_BYTES + BLOCK_BYTES || is_long(string[HEADER_BYTES - 1]) {
        return (HEADER_BYTES, 0);
    }
    let (at, first) = vectorised(
        #[inline(always)]
        || {
            let (mut at, mut first) = (HEADER_BYTES, 0);
            while let Some(bytes) = string[at - 2..].first_chunk::<{ BLOCK_BYTES + 2 }>() {
                let (mut len, mut is_unclear) = (0u32, false);
                for index in 0..BLOCK_BYTES {
                    let (earlier, previous, byte) =
                        (bytes[index], bytes[index + 1], bytes[index + 2]);
                    is_unclear |= is_long(earlier) & is_long(previous) & is_long(byte);
                    // A long run counts at its second byte.
                    let long_len = u16::from_be_bytes([previous & 63, byte]) + 1;
                    let other_len = if is_long(byte) { 0 } else { short_len(byte) };
                    let ends_long_run = is_long(previous) & !is_long(earlier);
                    len += u32::from(if ends_long_run { long_len } else { other_len.into() });
                }
                if is_unclear || register < first + len as usize {
                    break;
                }
                (at, first) = (at + BLOCK_BYTES, first + len as usize);
            }
            (at, first)
        },
    );
    (at - usize::from(starts_long_run(string, at - 1)), first)
}

/// Gives a register a higher value. Returns false, with nothing changed, if this encoding cannot
/// hold that or the string would grow past `limit` bytes.
#[inline]
#[must_use]
pub fn try_set(string: &mut Vec<u8>, place: &Place, value: u8, limit: usize) -> bool {
    let Place { register, run, first, at, previous_at } = *place;
    if value > MAX_VALUE {
        return false;
    }
    let mut runs = ArrayVec::new();
    put_run(&mut runs, run.value, register - first);
    put_run(&mut runs, value, 1);
    put_run(&mut runs, run.value, first + run.len - register - 1);
    if runs.len() > run.width && string.len() + runs.len() - run.width > limit {
        return false;
    }
    let old_len = string.len();
    string.extend_from_slice(&[0; MAX_GROWTH_BYTES]);
    string.copy_within(at + run.width..old_len, at + runs.len());
    string.truncate(old_len - run.width + runs.len());
    string[at..].iter_mut().zip(runs).for_each(|(byte, new)| *byte = new);
    join_runs(string, previous_at);
    true
}

#[inline]
fn join_runs(string: &mut Vec<u8>, mut at: usize) {
    for _ in 0..JOINING_STEPS {
        let Some(&[byte, next]) = string.get(at..at + 2) else { return };
        let has_same_value = (byte >= VALUES) & (byte >> 2 == next >> 2);
        if has_same_value && usize::from(short_len(byte) + short_len(next)) <= MAX_VALUE_RUN {
            string[at] += short_len(next);
            string.remove(at + 1);
        } else {
            at += 1 + usize::from(is_long(byte));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skipping_blocks_finds_what_reading_every_run_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut skips = 0;
        for _ in 0..2000 {
            // Any bytes at all, but with few long runs, or they would cover every register at once.
            let long_share = rng.u8(..40);
            let byte = |_| if rng.u8(..) < long_share { LONG_ZEROS } else { rng.u8(..) & 0xbf };
            let string: Vec<u8> = (0..300).map(byte).collect();
            let register = rng.usize(..6000);
            let (mut previous_at, mut at, mut first) = (HEADER_BYTES, HEADER_BYTES, 0);
            while let Some(run) = Run::at(&string, at).filter(|run| first + run.len <= register) {
                (previous_at, at, first) = (at, at + run.width, first + run.len);
            }
            let found = locate(&string, register)
                .ok()
                .map(|found| (found.previous_at, found.at, found.first));
            assert_eq!(
                found,
                Run::at(&string, at).map(|_| (previous_at, at, first)),
                "{string:x?}"
            );
            skips += usize::from(skip_blocks(&string, register).0 > HEADER_BYTES);
        }
        assert!(skips > 1000);
    }
}
