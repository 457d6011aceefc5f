//! Replies of members picked at random, which `SRANDMEMBER`, `HRANDFIELD` and `ZRANDMEMBER` share.

use std::hash::Hash;

use fastrand::Rng;
use foldhash::{HashSet, HashSetExt};
use mortise_resp::{Args, Protocol, Replies};

use crate::Error;
use crate::args::{integer, keyword};
use crate::error::Outcome;

/// The most picks with repeats. They cost time and memory however little the key holds.
const MAX_REPEATING: usize = 1 << 24;
/// From this share of the members on, reading all of them beats picking until enough differ.
const WALKED_SHARE: usize = 5;
const OUT_OF_RANGE: Error = Error::fixed("ERR value is out of range");

/// What members are picked from.
pub trait Population {
    type Member: Copy;

    fn size(&self) -> usize;

    fn members(&self) -> impl Iterator<Item = Self::Member>;

    /// Each member as likely as another. It is asked only if there are some.
    fn pick(&self, rng: &mut Rng) -> Option<Self::Member>;

    /// What tells a member from the others.
    fn identity(member: Self::Member) -> impl Hash + Eq;

    /// Writes the member, and then its value if that is asked for.
    fn write(out: &mut Replies, member: Self::Member, with_value: bool);
}

pub struct Sample {
    count: usize,
    may_repeat: bool,
    with_values: bool,
}

impl Sample {
    /// Reads `[count [WITH...]]` after the key, where `with` is that last word, if there is one.
    pub fn parse(args: Args, with: Option<&[u8]>) -> Result<Option<Self>, Error> {
        const TOO_LOW: &str = "ERR value is out of range, value must between \
                               -9223372036854775807 and 9223372036854775807";
        let Some(count) = args.get(2) else { return Ok(None) };
        if with.is_none() && args.len() > 3 {
            return Err(Error::SYNTAX);
        }
        let count = integer(count)?;
        let magnitude = count.checked_abs().ok_or(Error::fixed(TOO_LOW))?;
        let with_values = args.len() > 3;
        if args.len() > 4 || with_values && with != Some(&keyword(&args[3])) {
            return Err(Error::SYNTAX);
        }
        if with_values && magnitude > i64::MAX / 2 {
            return Err(OUT_OF_RANGE);
        }
        Ok(Some(Self { count: magnitude as usize, may_repeat: count < 0, with_values }))
    }

    /// With this many members or more, [`reply`] only picks, and their exact number does not matter.
    pub fn ample_size(sample: Option<&Self>) -> usize {
        sample.map_or(0, |sample| sample.count).saturating_mul(WALKED_SHARE).saturating_add(1)
    }
}

/// Replies with what [`Sample::parse`] found to be asked for: without a count, one member or null.
pub fn reply<P: Population>(out: &mut Replies, sample: Option<Sample>, population: P) -> Outcome {
    let (size, rng) = (population.size(), &mut Rng::new());
    let Some(Sample { count, may_repeat, with_values }) = sample else {
        match (size > 0).then(|| population.pick(rng)).flatten() {
            Some(member) => P::write(out, member, false),
            None => out.null(),
        }
        return Ok(());
    };
    let count = if may_repeat && size > 0 { count } else { count.min(size) };
    if may_repeat && count > MAX_REPEATING {
        return Err(OUT_OF_RANGE);
    }
    let in_pairs = with_values && out.protocol == Protocol::Resp3;
    out.array(if with_values && !in_pairs { count * 2 } else { count });
    // An overflow closes the connection, so the rest of the reply would be wasted.
    let write = |member| {
        if in_pairs {
            out.array(2);
        }
        P::write(out, member, with_values);
        (!out.overflowed()).then_some(())
    };
    if may_repeat {
        (0..count).filter_map(|_| population.pick(rng)).try_for_each(write);
    } else if count == size {
        population.members().try_for_each(write);
    } else if count * WALKED_SHARE >= size {
        let (mut wanted, mut left) = (count, size + 1);
        let is_picked = |_: &P::Member| {
            left -= 1;
            let is_picked = rng.usize(..left) < wanted;
            wanted -= usize::from(is_picked);
            is_picked
        };
        population.members().filter(is_picked).take(count).try_for_each(write);
    } else {
        let mut seen = HashSet::with_capacity(count);
        let picks = std::iter::from_fn(|| population.pick(rng));
        picks.filter(|&member| seen.insert(P::identity(member))).take(count).try_for_each(write);
    }
    Ok(())
}
