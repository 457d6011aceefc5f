//! `ZADD` and `ZINCRBY`.

use mortise_resp::Args;
use mortise_store::values::sorted_set::{Scored, SortedSet};

use crate::Error;
use crate::args::{float, keyword, pairs};
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;

#[derive(Clone, Copy, Default)]
pub struct Conditions {
    pub only_new: bool,
    pub only_existing: bool,
    pub only_greater: bool,
    pub only_less: bool,
    /// The reply counts changed scores as well as new members.
    pub counts_changes: bool,
}

impl Conditions {
    #[inline]
    fn allow(self, old: Option<f64>, new: f64) -> bool {
        let Some(old) = old else { return !self.only_existing };
        !(self.only_new || self.only_greater && new <= old || self.only_less && new >= old)
    }
}

pub fn zadd(call: &mut SlotCall, args: Args) -> Outcome {
    add(call, args, false)
}

/// As in Redis, an option in place of the increment is a syntax error rather than a bad number.
pub fn zincrby(call: &mut SlotCall, args: Args) -> Outcome {
    add(call, args, true)
}

#[inline]
fn add(call: &mut SlotCall, args: Args, mut increments: bool) -> Outcome {
    let (mut conditions, mut first) = (Conditions::default(), 2);
    for word in args.from(2).take_while(|word| word.first().is_some_and(u8::is_ascii_alphabetic)) {
        match &*keyword(word) {
            b"NX" => conditions.only_new = true,
            b"XX" => conditions.only_existing = true,
            b"GT" => conditions.only_greater = true,
            b"LT" => conditions.only_less = true,
            b"CH" => conditions.counts_changes = true,
            b"INCR" => increments = true,
            _ => break,
        }
        first += 1;
    }
    let words = args.len() - first;
    if words == 0 || words % 2 == 1 {
        return Err(Error::SYNTAX);
    }
    let Conditions { only_new, only_existing, only_greater, only_less, .. } = conditions;
    if only_new && only_existing {
        return Err(Error::fixed("ERR XX and NX options at the same time are not compatible"));
    }
    if u8::from(only_new) + u8::from(only_greater) + u8::from(only_less) > 1 {
        const CLASH: &str = "ERR GT, LT, and/or NX options at the same time are not compatible";
        return Err(Error::fixed(CLASH));
    }
    let (key, parse) = (&args[1], |(score, member)| Ok((member, float(score)?)));
    match (words, increments) {
        (2, true) => increment(call, key, conditions, parse((&args[first], &args[first + 1]))?),
        (2, false) => add_all(call, key, conditions, &[parse((&args[first], &args[first + 1]))?]),
        (_, true) => Err(Error::fixed("ERR INCR option supports a single increment-element pair")),
        (_, false) => {
            let elements = pairs(args, first).map(parse).collect::<Result<Vec<_>, Error>>()?;
            add_all(call, key, conditions, &elements)
        }
    }
}

/// Adds the elements that `conditions` allow, and replies with their count.
#[inline]
pub fn add_all(
    call: &mut SlotCall,
    key: &[u8],
    conditions: Conditions,
    elements: &[Scored],
) -> Outcome {
    let (mut added, mut changed) = (0, 0);
    call.db.edit_or_create::<SortedSet, _>(key, |set| {
        for &(member, score) in elements {
            set.update(member, |old| {
                let changes = conditions.allow(old, score) && old != Some(score);
                added += i64::from(changes && old.is_none());
                changed += i64::from(changes);
                changes.then_some(score)
            });
        }
    })?;
    if changed > 0 {
        call.notify(Class::SORTED_SET, "zadd", key);
    }
    call.out.integer(if conditions.counts_changes { changed } else { added });
    Ok(())
}

fn increment(
    call: &mut SlotCall,
    key: &[u8],
    conditions: Conditions,
    (member, by): Scored,
) -> Outcome {
    let mut new = None;
    let old = call.db.edit_or_create::<SortedSet, _>(key, |set| {
        set.update(member, |old| {
            new = Some(old.map_or(by, |old| old + by)).filter(|&new| conditions.allow(old, new));
            new.filter(|new| !new.is_nan())
        })
    })?;
    match new {
        None => call.out.null(),
        Some(new) if new.is_nan() => {
            return Err(Error::fixed("ERR resulting score is not a number (NaN)"));
        }
        Some(new) => {
            call.out.double(new);
            if old != Some(new) {
                call.notify(Class::SORTED_SET, "zincr", key);
            }
        }
    }
    Ok(())
}
