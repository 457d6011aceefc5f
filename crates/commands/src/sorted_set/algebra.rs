//! Union, intersection and difference, of sorted sets and of plain ones.
//!
//! A member's scores are added from the smallest input to the largest, as in Redis, and otherwise in
//! the order given. So rounding depends only on the request and the contents, and replay agrees.

use std::iter;

use foldhash::{HashMap, HashMapExt, HashSet};
use mortise_resp::Args;
use mortise_store::values::sorted_set::{Scored, compare};

use super::input::Input;
use super::reply::{self, Layout, build};
use crate::Error;
use crate::args::{count, float, integer, keyword};
use crate::call::SlotCall;
use crate::error::Outcome;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Output {
    Elements,
    Stored,
    Count,
}

#[derive(Clone, Copy)]
enum Aggregate {
    Sum,
    Min,
    Max,
}

impl Aggregate {
    /// `next` may be NaN, and `total` is not.
    #[inline]
    fn apply(self, total: f64, next: f64) -> f64 {
        match self {
            Self::Sum => zero_if_nan(total + next),
            Self::Min if next < total => next,
            Self::Max if next > total => next,
            _ => total,
        }
    }
}

/// Opposite infinities add up to 0, and so does infinity with a weight of 0.
#[inline]
fn zero_if_nan(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

struct Combination<'a> {
    operation: Operation,
    /// At least one, each with its weight.
    inputs: Vec<(Input<'a>, f64)>,
    aggregate: Aggregate,
    with_scores: bool,
    /// 0 is none.
    limit: usize,
}

impl<'a> Combination<'a> {
    fn parse(
        db: &'a mut mortise_store::Db,
        args: Args,
        operation: Operation,
        output: Output,
    ) -> Result<Self, Error> {
        let first = if output == Output::Stored { 3 } else { 2 };
        let key_count = integer(&args[first - 1])?;
        if key_count < 1 {
            let name = args[0].to_ascii_lowercase();
            return Err(Error::quoting(
                "ERR at least 1 input key is needed for '",
                &name,
                "' command",
            ));
        }
        let key_count = key_count as usize;
        if key_count > args.len() - first {
            return Err(Error::SYNTAX);
        }
        let entries = db.read_many(args.from(first).take(key_count)).into_iter();
        let inputs =
            entries.map(|entry| Ok((Input::of(entry)?, 1.0))).collect::<Result<_, Error>>()?;
        let mut this =
            Self { operation, inputs, aggregate: Aggregate::Sum, with_scores: false, limit: 0 };
        let has_scores = operation != Operation::Difference && output != Output::Count;
        let mut words = args.from(first + key_count);
        while let Some(option) = words.next() {
            match &*keyword(option) {
                b"WEIGHTS" if has_scores && words.len() >= key_count => {
                    for ((_, weight), word) in iter::zip(&mut this.inputs, words.by_ref()) {
                        *weight = float(word)
                            .map_err(|_| Error::fixed("ERR weight value is not a float"))?;
                    }
                }
                b"AGGREGATE" if has_scores => {
                    this.aggregate = match &*keyword(words.next().unwrap_or_default()) {
                        b"SUM" => Aggregate::Sum,
                        b"MIN" => Aggregate::Min,
                        b"MAX" => Aggregate::Max,
                        _ => return Err(Error::SYNTAX),
                    }
                }
                b"WITHSCORES" if output == Output::Elements => this.with_scores = true,
                b"LIMIT" if output == Output::Count => {
                    this.limit = count(words.next().ok_or(Error::SYNTAX)?)
                        .map_err(|_| Error::fixed("ERR LIMIT can't be negative"))?;
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        if operation != Operation::Difference {
            this.inputs.sort_by_key(|(input, _)| input.len());
        }
        Ok(this)
    }

    /// The result, in order.
    fn elements(&self) -> Vec<Scored<'_>> {
        let mut elements = match self.operation {
            Operation::Union => self.union(),
            Operation::Intersection => self.intersection().collect(),
            Operation::Difference => self.difference(),
        };
        // The stable sort is quick on the ordered runs that sorted inputs leave.
        elements.sort_by(compare);
        elements
    }

    fn union(&self) -> Vec<Scored<'_>> {
        let largest = self.inputs.last().map_or(0, |(input, _)| input.len());
        let (mut elements, mut places) =
            (Vec::with_capacity(largest), HashMap::with_capacity(largest));
        for (input, weight) in &self.inputs {
            for (member, score) in input.iter() {
                let score = zero_if_nan(score * weight);
                let place = *places.entry(member).or_insert(elements.len());
                match elements.get_mut(place) {
                    Some((_, total)) => *total = self.aggregate.apply(*total, score),
                    None => elements.push((member, score)),
                }
            }
        }
        elements
    }

    fn intersection(&self) -> impl Iterator<Item = Scored<'_>> {
        let ((smallest, weight), others) = (&self.inputs[0], &self.inputs[1..]);
        smallest.iter().filter_map(move |(member, score)| {
            let add = |total, (input, weight): &(Input<'a>, f64)| {
                let score = if input.is(smallest) { score } else { input.score(member)? };
                Some(self.aggregate.apply(total, score * weight))
            };
            Some((member, others.iter().try_fold(zero_if_nan(score * weight), add)?))
        })
    }

    /// Inputs much smaller than the first are gone through, and the others are asked, so that each
    /// costs no more than the smaller of the two.
    fn difference(&self) -> Vec<Scored<'_>> {
        let (first, others) = (&self.inputs[0].0, self.inputs[1..].iter().map(|(input, _)| input));
        let (small, large): (Vec<_>, Vec<_>) =
            others.partition(|other| other.len() < first.len() / 2);
        let excluded: HashSet<_> =
            small.iter().flat_map(|input| input.iter()).map(|e| e.0).collect();
        let stays = |(member, _): &Scored| {
            !excluded.contains(member) && large.iter().all(|input| input.score(member).is_none())
        };
        first.iter().filter(stays).collect()
    }
}

pub fn read(call: &mut SlotCall, args: Args, operation: Operation) -> Outcome {
    let combination = Combination::parse(&mut call.db, args, operation, Output::Elements)?;
    let (elements, layout) =
        (combination.elements(), Layout::of(combination.with_scores, call.out));
    layout.start(call.out, elements.len());
    elements.into_iter().for_each(|element| layout.write(call.out, element));
    Ok(())
}

pub fn store(call: &mut SlotCall, args: Args, operation: Operation) -> Outcome {
    let combination = Combination::parse(&mut call.db, args, operation, Output::Stored)?;
    let value = build(&args[1], &combination.elements());
    let event = match operation {
        Operation::Union => "zunionstore",
        Operation::Intersection => "zinterstore",
        Operation::Difference => "zdiffstore",
    };
    reply::store(call, &args[1], value, event);
    Ok(())
}

pub fn zintercard(call: &mut SlotCall, args: Args) -> Outcome {
    let combination =
        Combination::parse(&mut call.db, args, Operation::Intersection, Output::Count)?;
    let most = if combination.limit == 0 { usize::MAX } else { combination.limit };
    call.out.integer(combination.intersection().take(most).count() as i64);
    Ok(())
}
