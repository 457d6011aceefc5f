//! Streams: their nodes, what they remember of their past, and their groups.

mod group;
mod node;
#[cfg(test)]
mod tests;

use mortise_store::View;
use mortise_store::values::stream::{Entries, Id, Stream};

use crate::rdb::cursor::{Cursor, Fault, Parsed, quote};
use crate::rdb::format::WRITTEN_VERSION;
use crate::rdb::input::{Input, Scratch};
use crate::rdb::output::Output;

/// The type bytes after the original 15. Each form adds to the one before it.
const WITH_LAG: u8 = 19;
/// The form of Redis 7.2, which is the one that is written.
pub const WITH_ACTIVE_TIME: u8 = 21;
const WITH_PRODUCERS: u8 = 26;
const WITH_RELEASES: u8 = 27;

pub async fn write(view: View<'_, Stream>, out: &mut Output<'_>) {
    let stream = view.stream();
    let entries = &stream.entries;
    out.length(entries.node_count() as u64);
    for node in entries.nodes() {
        out.string(&raw_id(node.entry(0).id)).await;
        out.string(&node::encode(node)).await;
    }
    out.length(entries.len() as u64);
    [entries.last_id, entries.first_id(), entries.max_deleted_id]
        .into_iter()
        .for_each(|id| put_id(out, id));
    out.length(entries.added as u64);
    out.length(stream.group_count() as u64);
    for (name, group) in stream.groups() {
        out.string(name).await;
        group::write(group, out).await;
    }
}

pub fn read(form: u8, input: &mut Input, key: &[u8], stream: &mut Stream) -> Parsed<()> {
    for _ in 0..input.length()? {
        let allowed = input.expansion_left;
        let [base, listpack] = input.strings()?;
        let base = base.try_into().map_err(|_| Fault::Malformed("a stream node has no id"))?;
        let expanded = node::decode(id_from_raw(base), listpack, &mut stream.entries, allowed)?;
        input.expansion_left = input.expansion_left.saturating_sub(expanded);
    }
    Past::read(form, input)?.apply(&mut stream.entries)?;
    read_groups(form, input, key, stream)
}

/// Decodes all but the nodes, which are most of a stream. Only for the form that is written, which
/// is never refused by name.
pub fn skip(cursor: &mut Cursor) -> Parsed<()> {
    let nodes = cursor.length()?;
    cursor.skip_strings(nodes.saturating_mul(2))?;
    let (scratch, mut stream) = (&mut Scratch::default(), Stream::EMPTY);
    let input = &mut Input::new(cursor, scratch, WRITTEN_VERSION);
    Past::read(WITH_ACTIVE_TIME, input)?;
    read_groups(WITH_ACTIVE_TIME, input, b"", &mut stream)
}

fn read_groups(form: u8, input: &mut Input, key: &[u8], stream: &mut Stream) -> Parsed<()> {
    let refuse =
        |what| Err(Fault::Unsupported(format!("the stream {} with {what}", quote(key)).into()));
    for _ in 0..input.length()? {
        let name = input.string()?.to_vec();
        let stored = group::Stored::read(form, input, &stream.entries)?;
        if form >= WITH_RELEASES && input.length()? > 0 {
            return refuse("entries released by XNACK");
        }
        if stream.group(&name).is_some() {
            return Err(Fault::Malformed("a stream has two groups of one name"));
        }
        stream.insert_group(&name, stored.into_group()?);
    }
    if form >= WITH_PRODUCERS {
        let _duration_and_size = (input.length()?, input.length()?);
        if input.length()? > 0 {
            return refuse("idempotent producers");
        }
        let _statistics = (input.length()?, input.length()?);
    }
    Ok(())
}

/// What follows the nodes.
struct Past {
    len: u64,
    last_id: Id,
    max_deleted_id: Id,
    added: u64,
}

impl Past {
    fn read(form: u8, input: &mut Input) -> Parsed<Self> {
        let (len, last_id) = (input.length()?, input.read(id)?);
        if form < WITH_LAG {
            return Ok(Self { len, last_id, max_deleted_id: Id::ZERO, added: len });
        }
        let _first_id = input.read(id)?;
        Ok(Self { len, last_id, max_deleted_id: input.read(id)?, added: input.length()? })
    }

    fn apply(self, entries: &mut Entries) -> Parsed<()> {
        let Self { len, last_id, max_deleted_id, added } = self;
        if len != entries.len() as u64 || added < len || last_id < entries.last_id {
            return Err(Fault::Malformed("a stream's counts or ids contradict its entries"));
        }
        (entries.last_id, entries.max_deleted_id, entries.added) =
            (last_id, max_deleted_id, counter(added));
        Ok(())
    }
}

/// Counters stop at the highest number that a reply can hold.
fn counter(stored: u64) -> i64 {
    stored.try_into().unwrap_or(i64::MAX)
}

fn id(cursor: &mut Cursor) -> Parsed<Id> {
    Ok(Id::new(cursor.length()?, cursor.length()?))
}

fn put_id(out: &mut Output, id: Id) {
    out.length(id.ms);
    out.length(id.seq);
}

fn raw_id(id: Id) -> [u8; 16] {
    u128::from(id).to_be_bytes()
}

fn id_from_raw(bytes: [u8; 16]) -> Id {
    u128::from_be_bytes(bytes).into()
}
