//! Commands that read a hash without naming its fields.

use std::iter;

use fastrand::Rng;
use mortise_resp::{Args, Replies};
use mortise_store::View;
use mortise_store::values::hash::Field;

use super::live::{Live, read, read_all};
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::sample::{self, Population, Sample};
use crate::set::write_text;
use crate::{glob, scan};

#[inline(always)]
fn write_field(out: &mut Replies, field: Field, with_value: bool) {
    write_text(out, field.name);
    if with_value {
        write_text(out, field.value);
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
    hash.iter().for_each(|field| write_field(call.out, field, true));
    Ok(())
}

pub fn hkeys(call: &mut SlotCall, args: Args) -> Outcome {
    let hash = read_all(&mut call.db, &args[1])?;
    call.out.array(hash.len());
    hash.iter().for_each(|field| write_text(call.out, field.name));
    Ok(())
}

pub fn hvals(call: &mut SlotCall, args: Args) -> Outcome {
    let hash = read_all(&mut call.db, &args[1])?;
    call.out.array(hash.len());
    hash.iter().for_each(|field| write_text(call.out, field.value));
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
        next = hash.stored.scan(cursor, count, |field| found.push(field));
        found.retain(|field| {
            hash.shows(field)
                && (pattern == b"*" || field.name.with_bytes(|name| glob::matches(pattern, name)))
        });
    }
    scan::reply_cursor(call.out, next);
    call.out.array(if with_values { found.len() * 2 } else { found.len() });
    found.into_iter().for_each(|field| write_field(call.out, field, with_values));
    Ok(())
}

pub fn hrandfield(call: &mut SlotCall, args: Args) -> Outcome {
    let sample = Sample::parse(args, Some(b"WITHVALUES"))?;
    let fields = Fields::of(read_all(&mut call.db, &args[1])?, Sample::ample_size(sample.as_ref()));
    sample::reply(call.out, sample, fields)
}

enum Fields<'a> {
    /// None is hidden, or so many are left that its size may count the hidden ones too.
    Ample(Live<'a>),
    /// All that are left after hiding the expired ones.
    Few(Vec<Field<'a>>),
}

impl<'a> Fields<'a> {
    fn of(hash: Live<'a>, ample_size: usize) -> Self {
        let shown = hash.may_hide().then(|| hash.iter().take(ample_size).collect::<Vec<_>>());
        shown.filter(|shown| shown.len() < ample_size).map_or(Self::Ample(hash), Self::Few)
    }
}

impl<'a> Population for Fields<'a> {
    type Member = Field<'a>;

    fn size(&self) -> usize {
        match self {
            Self::Ample(hash) => hash.stored.len(),
            Self::Few(fields) => fields.len(),
        }
    }

    fn members(&self) -> impl Iterator<Item = Field<'a>> {
        let (stored, few) = match self {
            Self::Ample(hash) => (hash.stored, &[][..]),
            Self::Few(fields) => (View::default(), &fields[..]),
        };
        stored.iter().chain(few.iter().copied())
    }

    fn pick(&self, rng: &mut Rng) -> Option<Field<'a>> {
        match self {
            Self::Ample(hash) => {
                iter::from_fn(|| hash.stored.random(rng)).find(|field| hash.shows(field))
            }
            Self::Few(fields) => rng.choice(fields).copied(),
        }
    }

    fn identity(field: Field<'a>) -> impl std::hash::Hash + Eq {
        field.name
    }

    fn write(out: &mut Replies, field: Field, with_value: bool) {
        write_field(out, field, with_value);
    }
}
