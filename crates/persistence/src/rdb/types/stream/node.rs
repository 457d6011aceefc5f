//! A stream's node as a listpack.
//!
//! It starts with the counts of live and deleted entries, and a list of field names that ends with
//! zero. An entry has flags, its id less the node's, its fields, and the number of those elements.

use std::borrow::Cow;

use mortise_store::values::stream::{Entries, Id, Node};

use crate::rdb::cursor::{Fault, Parsed};
use crate::rdb::element::{Element, Elements};
use crate::rdb::listpack::{Reader, Writer};

const DELETED: i64 = 1;
/// The entry has only values, for the node's names.
const SHARES_NAMES: i64 = 2;
/// Shared names may stand for this many times their listpack before they count as compression.
const FREE_REPEATS: usize = 16;
const INVALID: Fault = Fault::Malformed("a stream node is invalid");

pub fn encode(node: &Node) -> Vec<u8> {
    let (mut writer, first) = (Writer::default(), node.entry(0));
    let model = node.entries().find(|entry| entry.shares_names()).unwrap_or(first);
    for count in [node.entries().len(), 0, model.field_count()] {
        writer.push_integer(count as i64);
    }
    model.for_each_field(|name, _| writer.push(name));
    writer.push_integer(0);
    for entry in node.entries() {
        let (shares_names, fields) = (entry.shares_names(), entry.field_count());
        writer.push_integer(if shares_names { SHARES_NAMES } else { 0 });
        writer.push_integer(entry.id.ms.wrapping_sub(first.id.ms).cast_signed());
        writer.push_integer(entry.id.seq.wrapping_sub(first.id.seq).cast_signed());
        if !shares_names {
            writer.push_integer(fields as i64);
        }
        entry.for_each_field(|name, value| {
            if !shares_names {
                writer.push(name);
            }
            writer.push(value);
        });
        writer.push_integer(element_count(shares_names, fields) as i64);
    }
    writer.finish()
}

/// Appends the live entries as a new node. Returns how far their shared names expanded, which may
/// be up to `max_expanded_bytes`.
pub fn decode(
    base: Id,
    listpack: &[u8],
    entries: &mut Entries,
    max_expanded_bytes: usize,
) -> Parsed<usize> {
    let reader = &mut Reader::new(listpack)?;
    let (mut live, mut deleted) = (count(reader)?, count(reader)?);
    let names = (0..count(reader)?).map(|_| word(reader)).collect::<Parsed<Vec<_>>>()?;
    let repeated_bytes = names.iter().map(|name| name.len()).sum::<usize>().saturating_mul(live);
    let expanded_bytes = repeated_bytes.saturating_sub(FREE_REPEATS * listpack.len());
    if expanded_bytes > max_expanded_bytes {
        return Err(Fault::ExpandsTooFar);
    }
    if count(reader)? != 0 {
        return Err(INVALID);
    }
    let (mut words, mut node_entries) = (Vec::new(), 0);
    while live > 0 || deleted > 0 {
        let flags = integer(reader)?;
        let ms = base.ms.wrapping_add_signed(integer(reader)?);
        let id = Id::new(ms, base.seq.wrapping_add_signed(integer(reader)?));
        let shares_names = flags & SHARES_NAMES != 0;
        let fields = if shares_names { names.len() } else { count(reader)? };
        words.clear();
        for _ in 0..if shares_names { fields } else { 2 * fields } {
            words.push(word(reader)?);
        }
        let left = if flags & DELETED == 0 { &mut live } else { &mut deleted };
        *left = left.checked_sub(1).ok_or(INVALID)?;
        if fields == 0 || count(reader)? != element_count(shares_names, fields) {
            return Err(INVALID);
        }
        if flags & DELETED != 0 {
            continue;
        }
        if id <= entries.last_id {
            return Err(Fault::Malformed("a stream's ids are out of order"));
        }
        let field = |at: usize| match shares_names {
            true => (&*names[at], &*words[at]),
            false => (&*words[2 * at], &*words[2 * at + 1]),
        };
        entries.append(id, (0..fields).map(field), node_entries);
        node_entries = usize::MAX;
    }
    if reader.next()?.is_none() { Ok(expanded_bytes) } else { Err(INVALID) }
}

fn element_count(shares_names: bool, fields: usize) -> usize {
    if shares_names { 3 + fields } else { 4 + 2 * fields }
}

fn word<'a>(reader: &mut Reader<'a>) -> Parsed<Cow<'a, [u8]>> {
    Ok(match reader.required()? {
        Element::Bytes(bytes) => bytes.into(),
        Element::Integer(number) => Vec::from(itoa::Buffer::new().format(number)).into(),
    })
}

fn integer(reader: &mut Reader) -> Parsed<i64> {
    match reader.required()? {
        Element::Integer(number) => Ok(number),
        Element::Bytes(_) => Err(INVALID),
    }
}

fn count(reader: &mut Reader) -> Parsed<usize> {
    integer(reader)?.try_into().map_err(|_| INVALID)
}
