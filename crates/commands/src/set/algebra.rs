//! Intersections, unions and differences.

use std::cmp::Reverse;

use mortise_resp::{Args, parse_integer};
use mortise_store::values::set::{Member, Set};
use mortise_store::{Db, Editor, Entry, View};

use super::members::{write_set, write_text};
use crate::Error;
use crate::args::keyword;
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::keys::store_result;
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

#[inline]
fn members_where<'a>(set: View<'a, Set>, is_kept: impl Fn(Member) -> bool) -> Vec<Member<'a>> {
    const ROOM_AT_FIRST: usize = 1024;
    let mut kept = Vec::with_capacity(set.len().min(ROOM_AT_FIRST));
    set.iter().filter(|&member| is_kept(member)).for_each(|member| kept.push(member));
    kept
}

/// The smallest set has the fewest members to try, and the next is likeliest to lack them.
fn smallest_first<'a, 's>(
    sets: &'s mut Sets<'a>,
) -> (View<'a, Set>, impl Fn(Member) -> bool + use<'a, 's>) {
    sets.sort_by_key(|set| set.len());
    (sets[0], |member| sets[1..].iter().all(|set| set.contains(member)))
}

fn intersection(mut sets: Sets<'_>) -> Combined<'_> {
    let (smallest, is_in_others) = smallest_first(&mut sets);
    Combined::Members(members_where(smallest, is_in_others))
}

fn union(mut sets: Sets<'_>) -> Combined<'_> {
    let largest = (0..sets.len()).rev().max_by_key(|&index| sets[index].len());
    let base = sets.remove(largest.unwrap_or(0));
    Combined::Edited { base, others: sets, edit: |set, member| set.add(member) }
}

fn difference(mut sets: Sets<'_>) -> Combined<'_> {
    /// Removing a member from a copy takes about as long as this many lookups.
    const REMOVAL_COST: usize = 3;
    let base = sets.remove(0);
    sets.retain(|set| !set.is_empty());
    let removals: usize = sets.iter().map(|set| set.len()).sum();
    if base.len().saturating_mul(sets.len()) >= removals * REMOVAL_COST {
        return Combined::Edited { base, others: sets, edit: |set, member| set.remove(member) };
    }
    // The largest set is the likeliest to have a member.
    sets.sort_by_key(|set| Reverse(set.len()));
    Combined::Members(members_where(base, |member| !sets.iter().any(|set| set.contains(member))))
}

enum Combined<'a> {
    /// They all differ.
    Members(Vec<Member<'a>>),
    /// A copy of `base`, which shares what stays the same, edited with each member of the others.
    Edited { base: View<'a, Set>, others: Sets<'a>, edit: fn(&mut Editor<Set>, Member) -> bool },
}

impl Combined<'_> {
    fn into_entry(self, key: &[u8]) -> Entry {
        Entry::build::<Set>(key, None, |result| match self {
            Self::Members(members) => result.fill_with(&members),
            Self::Edited { base, others, edit } => {
                result.copy_from(base);
                others
                    .iter()
                    .for_each(|set| set.iter().for_each(|member| _ = edit(result, member)));
            }
        })
    }
}

#[inline]
fn reply(call: &mut SlotCall, args: Args, combine: fn(Sets) -> Combined) -> Outcome {
    match combine(read_all(&mut call.db, args.from(1))?) {
        Combined::Members(members) => {
            call.out.set(members.len());
            members.into_iter().for_each(|member| write_text(call.out, member));
        }
        edited => write_set(call.out, edited.into_entry(b"").view().unwrap_or_default()),
    }
    Ok(())
}

pub fn sinter(call: &mut SlotCall, args: Args) -> Outcome {
    reply(call, args, intersection)
}

pub fn sunion(call: &mut SlotCall, args: Args) -> Outcome {
    reply(call, args, union)
}

pub fn sdiff(call: &mut SlotCall, args: Args) -> Outcome {
    reply(call, args, difference)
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
    let mut sets = read_all(&mut call.db, args.from(2).take(key_count))?;
    let (smallest, is_in_others) = smallest_first(&mut sets);
    let members = smallest.iter().filter(|&member| is_in_others(member));
    let found = if limit == 0 { members.count() } else { members.take(limit).count() };
    call.out.integer(found as i64);
    Ok(())
}

pub fn sinterstore(call: &mut SlotCall, args: Args) -> Outcome {
    store(call, args, "sinterstore", intersection)
}

pub fn sunionstore(call: &mut SlotCall, args: Args) -> Outcome {
    store(call, args, "sunionstore", union)
}

pub fn sdiffstore(call: &mut SlotCall, args: Args) -> Outcome {
    store(call, args, "sdiffstore", difference)
}

fn store(
    call: &mut SlotCall,
    args: Args,
    event: &'static str,
    combine: fn(Sets) -> Combined,
) -> Outcome {
    let (key, sets) = (&args[1], read_all(&mut call.db, args.from(2))?);
    let result = combine(sets).into_entry(key);
    let len = result.view::<Set>().unwrap_or_default().len();
    store_result(call, key, (len > 0).then_some(result), Class::SET, event);
    call.out.integer(len as i64);
    Ok(())
}
