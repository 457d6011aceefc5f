//! Commands that read a hash without naming its fields.

use fastrand::Rng;
use mortise_resp::{Args, Replies};
use mortise_store::View;
use mortise_store::values::dict::Item;
use mortise_store::values::hash::Hash;

use super::live::{Live, read, read_all};
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::set::sample::{self, Population, Sample};
use crate::{glob, scan};

#[inline(always)]
fn write_field(out: &mut Replies, item: Item, with_value: bool) {
    out.bulk(item.key);
    if with_value {
        out.bulk(item.value);
    }
}

/// As in Redis, it counts the fields of a large hash that have expired and are not yet removed.
pub fn hlen(call: &mut SlotCall, args: Args) -> Outcome {
    call.out.integer(read(&mut call.db, &args[1], [])?.stored.len() as i64);
    Ok(())
}

pub fn hgetall(call: &mut SlotCall, args: Args) -> Outcome {
    let hash = read_all(&mut call.db, &args[1])?;
    call.out.map(hash.len());
    hash.iter().for_each(|item| write_field(call.out, item, true));
    Ok(())
}

pub fn hkeys(call: &mut SlotCall, args: Args) -> Outcome {
    let hash = read_all(&mut call.db, &args[1])?;
    call.out.array(hash.len());
    hash.iter().for_each(|item| call.out.bulk(item.key));
    Ok(())
}

pub fn hvals(call: &mut SlotCall, args: Args) -> Outcome {
    let hash = read_all(&mut call.db, &args[1])?;
    call.out.array(hash.len());
    hash.iter().for_each(|item| call.out.bulk(item.value));
    Ok(())
}

/// As `SCAN` does with keys, it skips the expired fields of a large hash without removing them.
pub fn hscan(call: &mut SlotCall, args: Args) -> Outcome {
    let cursor = scan::cursor(&args[2])?;
    let hash = read(&mut call.db, &args[1], [])?;
    let (mut found, mut next, mut with_values) = (Vec::new(), 0, true);
    if !hash.stored.is_empty() {
        let scan::Options { pattern, count, no_values, .. } =
            scan::Options::parse(args, 3, b"NOVALUES")?;
        with_values = !no_values;
        found.reserve(count.saturating_add(2).min(hash.stored.len()));
        next = hash.stored.scan(cursor, count, |item| found.push(item));
        found.retain(|item| {
            hash.shows(item) && (pattern == b"*" || glob::matches(pattern, item.key))
        });
    }
    scan::reply_cursor(call.out, next);
    call.out.array(if with_values { found.len() * 2 } else { found.len() });
    found.into_iter().for_each(|item| write_field(call.out, item, with_values));
    Ok(())
}

pub fn hrandfield(call: &mut SlotCall, args: Args) -> Outcome {
    let sample = Sample::parse(args, Some(b"WITHVALUES"))?;
    sample::reply(call.out, sample, Fields::of(read_all(&mut call.db, &args[1])?))
}

enum Fields<'a> {
    Stored(View<'a, Hash>),
    /// Those that are left after hiding the expired ones.
    Shown(Vec<Item<'a>>),
}

impl<'a> Fields<'a> {
    fn of(hash: Live<'a>) -> Self {
        if hash.may_hide() { Self::Shown(hash.iter().collect()) } else { Self::Stored(hash.stored) }
    }
}

impl<'a> Population for Fields<'a> {
    type Member = Item<'a>;

    fn size(&self) -> usize {
        match self {
            Self::Stored(hash) => hash.len(),
            Self::Shown(items) => items.len(),
        }
    }

    fn members(&self) -> impl Iterator<Item = Item<'a>> {
        let (stored, shown) = match self {
            Self::Stored(hash) => (*hash, &[][..]),
            Self::Shown(items) => (View::default(), &items[..]),
        };
        stored.iter().chain(shown.iter().copied())
    }

    fn pick(&self, rng: &mut Rng) -> Option<Item<'a>> {
        match self {
            Self::Stored(hash) => hash.random(rng),
            Self::Shown(items) => rng.choice(items).copied(),
        }
    }

    fn identity(item: Item<'a>) -> impl std::hash::Hash + Eq {
        item.key
    }

    fn write(out: &mut Replies, item: Item, with_value: bool) {
        write_field(out, item, with_value);
    }
}
