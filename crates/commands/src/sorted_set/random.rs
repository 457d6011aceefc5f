//! `ZRANDMEMBER`.

use std::hash::Hash;

use fastrand::Rng;
use mortise_resp::{Args, Replies};
use mortise_store::View;
use mortise_store::values::sorted_set::{Scored, SortedSet};

use super::reply::Layout;
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::sample::{self, Population, Sample};

pub fn zrandmember(call: &mut SlotCall, args: Args) -> Outcome {
    let sample = Sample::parse(args, Some(b"WITHSCORES"))?;
    let set = call.db.view::<SortedSet>(&args[1])?.unwrap_or_default();
    let unpacked = match set {
        View::Packed(_) if sample.is_some() => set.iter().collect(),
        _ => Vec::new(),
    };
    sample::reply(call.out, sample, Elements { set, unpacked })
}

struct Elements<'a> {
    set: View<'a, SortedSet>,
    /// A packed set would otherwise be walked for each pick.
    unpacked: Vec<Scored<'a>>,
}

impl<'a> Population for Elements<'a> {
    type Member = Scored<'a>;

    fn size(&self) -> usize {
        self.set.len()
    }

    fn members(&self) -> impl Iterator<Item = Scored<'a>> {
        self.set.iter()
    }

    fn pick(&self, rng: &mut Rng) -> Option<Scored<'a>> {
        let rank = rng.choice(0..self.set.len())?;
        Some(self.unpacked.get(rank).copied().unwrap_or_else(|| self.set.at(rank)))
    }

    fn identity((member, _): Scored<'a>) -> impl Hash + Eq {
        member
    }

    fn write(out: &mut Replies, element: Scored, with_score: bool) {
        if with_score { Layout::Flat } else { Layout::Members }.write(out, element);
    }
}
