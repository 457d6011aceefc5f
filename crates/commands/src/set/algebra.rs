//! Intersections, unions and differences.

use mortise_resp::{Args, Replies, parse_integer};
use mortise_store::values::set::{Member, Set};
use mortise_store::{Db, Editor, Entry, View};

use super::members::{write_member, write_set};
use crate::Error;
use crate::args::keyword;
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;

type Sets<'a> = Vec<View<'a, Set>>;

/// A missing key is an empty set. Every key's type is checked, even if it cannot change the result.
fn read_all<'a, 'w>(
    db: &'a mut Db,
    keys: impl Iterator<Item = &'w [u8]> + Clone,
) -> Result<Sets<'a>, Error> {
    let view = |entry: Option<&'a Entry>| entry.map_or(Some(View::default()), Entry::view);
    db.read_many(keys).into_iter().map(view).collect::<Option<_>>().ok_or(Error::WRONG_TYPE)
}

fn intersection(mut sets: Sets<'_>) -> impl Iterator<Item = Member<'_>> {
    // The smallest set has the fewest members to try, and the next is likeliest to lack them.
    sets.sort_by_key(|set| set.len());
    sets[0].iter().filter(move |&member| sets[1..].iter().all(|set| set.contains(member)))
}

fn add_intersection(result: &mut Editor<Set>, sets: Sets) {
    intersection(sets).for_each(|member| _ = result.add(member));
}

fn add_union(result: &mut Editor<Set>, mut sets: Sets) {
    let largest = (0..sets.len()).rev().max_by_key(|&index| sets[index].len());
    result.copy_from(sets.remove(largest.unwrap_or(0)));
    sets.iter().for_each(|set| set.iter().for_each(|member| _ = result.add(member)));
}

/// The difference, unless it would be quicker to remove the other sets' members from a copy of the
/// first set, which takes `removal_cost` times as long as a lookup for each.
fn difference_by_lookups<'a>(
    sets: &[View<'a, Set>],
    removal_cost: usize,
) -> Option<impl Iterator<Item = Member<'a>> + use<'a>> {
    let mut others: Sets = sets[1..].iter().copied().filter(|set| !set.is_empty()).collect();
    let removals: usize = others.iter().map(|set| set.len()).sum();
    // The largest set is the likeliest to have a member.
    others.sort_by_key(|set| usize::MAX - set.len());
    let is_quicker = sets[0].len().saturating_mul(others.len()) <= removals * removal_cost;
    let is_kept = move |&member: &Member| !others.iter().any(|set| set.contains(member));
    is_quicker.then(|| sets[0].iter().filter(is_kept))
}

fn add_difference(result: &mut Editor<Set>, sets: Sets) {
    if let Some(members) = difference_by_lookups(&sets, 1) {
        return members.for_each(|member| _ = result.add(member));
    }
    result.copy_from(sets[0]);
    sets[1..].iter().for_each(|set| set.iter().for_each(|member| _ = result.remove(member)));
}

fn write_members<'a>(out: &mut Replies, members: impl Iterator<Item = Member<'a>>) {
    let mut found = Vec::new();
    members.for_each(|member| found.push(member));
    out.set(found.len());
    found.into_iter().for_each(|member| write_member(out, member));
}

fn write_built(out: &mut Replies, fill: impl FnOnce(&mut Editor<Set>)) {
    write_set(out, Entry::build(b"", None, fill).view().unwrap_or_default());
}

pub fn sinter(call: &mut SlotCall, args: Args) -> Outcome {
    write_members(call.out, intersection(read_all(&mut call.db, args.from(1))?));
    Ok(())
}

pub fn sunion(call: &mut SlotCall, args: Args) -> Outcome {
    let sets = read_all(&mut call.db, args.from(1))?;
    write_built(call.out, |result| add_union(result, sets));
    Ok(())
}

pub fn sdiff(call: &mut SlotCall, args: Args) -> Outcome {
    let sets = read_all(&mut call.db, args.from(1))?;
    match difference_by_lookups(&sets, 4) {
        Some(members) => write_members(call.out, members),
        None => write_built(call.out, |result| add_difference(result, sets)),
    }
    Ok(())
}

pub fn sintercard(call: &mut SlotCall, args: Args) -> Outcome {
    let count = |word| parse_integer(word).and_then(|count| usize::try_from(count).ok());
    let key_count = count(&args[1]).filter(|&count| count > 0);
    let key_count = key_count.ok_or(Error::fixed("ERR numkeys should be greater than 0"))?;
    if key_count > args.len() - 2 {
        return Err(Error::fixed("ERR Number of keys can't be greater than number of args"));
    }
    let (mut words, mut limit) = (args.from(2 + key_count), 0);
    while let Some(option) = words.next() {
        let value = words.next().filter(|_| &*keyword(option) == b"LIMIT").ok_or(Error::SYNTAX)?;
        limit = count(value).ok_or(Error::fixed("ERR LIMIT can't be negative"))?;
    }
    let members = intersection(read_all(&mut call.db, args.from(2).take(key_count))?);
    let found = if limit == 0 { members.count() } else { members.take(limit).count() };
    call.out.integer(found as i64);
    Ok(())
}

pub fn sinterstore(call: &mut SlotCall, args: Args) -> Outcome {
    store(call, args, "sinterstore", add_intersection)
}

pub fn sunionstore(call: &mut SlotCall, args: Args) -> Outcome {
    store(call, args, "sunionstore", add_union)
}

pub fn sdiffstore(call: &mut SlotCall, args: Args) -> Outcome {
    store(call, args, "sdiffstore", add_difference)
}

fn store(
    call: &mut SlotCall,
    args: Args,
    event: &'static str,
    fill: fn(&mut Editor<Set>, Sets),
) -> Outcome {
    let (key, sets) = (&args[1], read_all(&mut call.db, args.from(2))?);
    let result = Entry::build(key, None, |result| fill(result, sets));
    let len = result.view::<Set>().unwrap_or_default().len();
    if len > 0 {
        call.db.insert(result);
        call.notify(Class::SET, event, key);
    } else if call.db.remove(key).is_some() {
        call.notify(Class::GENERIC, "del", key);
    }
    call.out.integer(len as i64);
    Ok(())
}
