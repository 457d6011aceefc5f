//! `SORT` and `SORT_RO`.

mod options;
mod order;
mod pattern;
#[cfg(test)]
mod tests;

use std::ops::Range;

use mortise_resp::Args;
use mortise_store::values::list::{End, List};
use mortise_store::values::set::Set;
use mortise_store::values::sorted_set::{Direction, SortedSet};
use mortise_store::{Db, Editor, Entry, Kind};
use options::Options;
pub(crate) use options::option_with_pattern;

use crate::Error;
use crate::call::SlotCall;
use crate::command::{Access, Categories, Command, Flags, KeySpec};
use crate::error::Outcome;
use crate::keys::store_result;
use crate::outbox::Class;
use crate::texts::Texts;

const CATEGORIES: Categories = Categories::SET
    .union(Categories::SORTEDSET)
    .union(Categories::LIST)
    .union(Categories::DANGEROUS);
const SOURCE: KeySpec = KeySpec::at(1).to(Access::READ);
/// The keys that patterns come to name are not among the words.
const BY_PATTERN: KeySpec = KeySpec::found_by(|_| 0..0).to(Access::READ);

pub const COMMANDS: &[Command] = &[
    Command::writer("sort", -2, |call, args| sort(call, args, true))
        .flags(&[Flags::ALONE])
        .categories(CATEGORIES)
        .keys(&[SOURCE, BY_PATTERN, KeySpec::found_by(options::destination).to(Access::OVERWRITE)])
        .docs(
            "key [BY pattern] [LIMIT offset count] [GET pattern] ... [ASC | DESC] [ALPHA] [STORE destination-key]",
            "Sorts the elements of a list, set or sorted set, and returns or stores them.",
        ),
    Command::reader("sort_ro", -2, |call, args| sort(call, args, false))
        .flags(&[Flags::ALONE])
        .categories(CATEGORIES)
        .keys(&[SOURCE, BY_PATTERN])
        .docs(
            "key [BY pattern] [LIMIT offset count] [GET pattern] ... [ASC | DESC] [ALPHA]",
            "Returns the elements of a list, set or sorted set in order.",
        ),
];

fn sort(call: &mut SlotCall, args: Args, may_store: bool) -> Outcome {
    let mut options = Options::parse(args, may_store, call.db.slot().keyspace().is_one_slot())?;
    let source = call.db.read(&args[1]);
    // A set has no order of its own, and what is stored should not depend on the node.
    if source.is_some_and(|entry| entry.kind() == Kind::Set)
        && options.keeps_order
        && options.destination.is_some()
    {
        (options.keeps_order, options.by, options.is_alphabetical) = (false, None, true);
    }
    let elements = source.map_or(Ok(Texts::default()), |entry| gather(entry, &options))?;
    let order = match options.keeps_order {
        true => (0..elements.len()).collect(),
        false => order::sorted(&mut call.db, &elements, &options)?,
    };
    let rows = order.iter().map(|&index| &elements[index]);
    let Some(destination) = options.destination else {
        call.out.array(order.len() * options.gets.len());
        for_each_result(&mut call.db, rows, &options, |result| match result {
            Some(bytes) => call.out.bulk(bytes),
            None => call.out.null(),
        });
        return Ok(());
    };
    let mut results = Texts::default();
    for_each_result(&mut call.db, rows, &options, |result| {
        results.push(result.unwrap_or_default())
    });
    store(call, destination, &results);
    Ok(())
}

/// Every element or, if they keep their order, those to return.
fn gather(source: &Entry, options: &Options) -> Result<Texts, Error> {
    let wanted = |len| if options.keeps_order { options.limit(len) } else { 0..len };
    let is_reversed = options.keeps_order && options.is_descending;
    let mut elements = Texts::default();
    let mut push = |bytes: &[u8]| elements.push(bytes);
    if let Some(list) = source.view::<List>() {
        let (from, wanted) = (if is_reversed { End::Tail } else { End::Head }, wanted(list.len()));
        list.walk(from, wanted.start)
            .take(wanted.len())
            .for_each(|element| element.with_bytes(&mut push));
    } else if let Some(set) = source.view::<Set>() {
        let Range { start, end } = wanted(set.len());
        set.iter().take(end).skip(start).for_each(|member| member.with_bytes(&mut push));
    } else {
        let set = source.view::<SortedSet>().ok_or(Error::WRONG_TYPE)?;
        let Range { start, end } = wanted(set.len());
        let (ranks, direction) = match is_reversed {
            true => (set.len() - end..set.len() - start, Direction::Descending),
            false => (start..end, Direction::Ascending),
        };
        set.visit(ranks, direction, |(member, _)| push(member));
    }
    Ok(elements)
}

fn for_each_result<'e>(
    db: &mut Db,
    elements: impl Iterator<Item = &'e [u8]>,
    options: &Options,
    mut visit: impl FnMut(Option<&[u8]>),
) {
    let mut key = Vec::new();
    for element in elements {
        options.gets.iter().for_each(|pattern| visit(pattern.look_up(db, element, &mut key)));
    }
}

/// The list itself is logged. Ties may fall otherwise on another node, and fields may have expired.
fn store(call: &mut SlotCall, key: &[u8], results: &Texts) {
    call.out.integer(results.len() as i64);
    let fill = |list: &mut Editor<List>| {
        results.iter().for_each(|result| _ = list.push(End::Tail, result))
    };
    let list = (!results.is_empty()).then(|| Entry::build(key, None, fill));
    if store_result(call, key, list, Class::LIST, "sortstore") && call.is_logged() {
        call.log_replacement(b"RPUSH", key, results.iter().map(|result| [result]));
    }
}
