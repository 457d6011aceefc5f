//! `XINFO`.

use mortise_resp::{Args, Replies};
use mortise_store::Db;
use mortise_store::values::stream::{Consumer, Entries, Group, Id, Pending, Stream};

use super::{read, reply, unix_ms};
use crate::Error;
use crate::args::integer;
use crate::call::SlotCall;
use crate::error::Outcome;

const DEFAULT_FULL_COUNT: i64 = 10;

pub fn stream(call: &mut SlotCall, args: Args) -> Outcome {
    let (stream, out) = (find(&mut call.db, args)?, &mut *call.out);
    let is = |at, keyword: &[u8]| args[at].eq_ignore_ascii_case(keyword);
    let full_count = match args.len() {
        3 => None,
        4 if is(3, b"FULL") => Some(DEFAULT_FULL_COUNT),
        6 if is(3, b"FULL") && is(4, b"COUNT") => Some(integer(&args[5])?),
        _ => return Err(Error::subcommand_syntax("XINFO", &args[1])),
    };
    let entries = &stream.entries;
    out.map(if full_count.is_some() { 9 } else { 10 });
    count(out, "length", entries.len());
    count(out, "radix-tree-keys", entries.node_count());
    count(out, "radix-tree-nodes", entries.node_count());
    reply::id(field(out, "last-generated-id"), entries.last_id);
    reply::id(field(out, "max-deleted-entry-id"), entries.max_deleted_id);
    field(out, "entries-added").integer(entries.added);
    reply::id(field(out, "recorded-first-entry-id"), entries.first_id());
    if let Some(count) = full_count {
        let limit = read::limit(if count < 0 { DEFAULT_FULL_COUNT } else { count });
        reply::entries(field(out, "entries"), entries.range(Id::ZERO, Id::MAX, limit));
        field(out, "groups").array(stream.group_count());
        stream.groups().for_each(|(name, group)| group_in_full(out, name, group, entries, limit));
        return Ok(());
    }
    count(out, "groups", stream.group_count());
    for (name, entry) in [("first-entry", entries.first()), ("last-entry", entries.last())] {
        optional(field(out, name), entry, reply::entry);
    }
    Ok(())
}

pub fn groups(call: &mut SlotCall, args: Args) -> Outcome {
    let (stream, out) = (find(&mut call.db, args)?, &mut *call.out);
    out.array(stream.group_count());
    for (name, group) in stream.groups() {
        out.map(6);
        field(out, "name").bulk(name);
        count(out, "consumers", group.consumer_count());
        count(out, "pending", group.pending_count());
        position(out, group, &stream.entries);
    }
    Ok(())
}

pub fn consumers(call: &mut SlotCall, args: Args) -> Outcome {
    let now_ms = unix_ms(call);
    let (stream, out) = (find(&mut call.db, args)?, &mut *call.out);
    let group = stream.group(&args[3]).ok_or_else(|| reply::no_group(&args[2], &args[3]))?;
    let since = |then_ms| now_ms.saturating_sub(then_ms).max(0);
    out.array(group.consumer_count());
    for (name, consumer) in group.consumers() {
        out.map(4);
        field(out, "name").bulk(name);
        count(out, "pending", consumer.pending_count());
        field(out, "idle").integer(since(consumer.seen_ms));
        field(out, "inactive").integer(match consumer.active_ms {
            Consumer::NEVER => -1,
            active_ms => since(active_ms),
        });
    }
    Ok(())
}

fn find<'a>(db: &'a mut Db, args: Args) -> Result<&'a Stream, Error> {
    Ok(db.view::<Stream>(&args[2])?.ok_or(Error::NO_SUCH_KEY)?.stream())
}

fn group_in_full(out: &mut Replies, name: &[u8], group: &Group, entries: &Entries, limit: usize) {
    out.map(7);
    field(out, "name").bulk(name);
    position(out, group, entries);
    pending_list(out, group.pending_count(), group.pending_from(Id::ZERO).take(limit), true);
    field(out, "consumers").array(group.consumer_count());
    for (name, consumer) in group.consumers() {
        out.map(5);
        field(out, "name").bulk(name);
        field(out, "seen-time").integer(consumer.seen_ms);
        field(out, "active-time").integer(consumer.active_ms);
        let held = group.pending_of(consumer, Id::ZERO).take(limit);
        pending_list(out, consumer.pending_count(), held, false);
    }
}

fn position(out: &mut Replies, Group { position, .. }: &Group, entries: &Entries) {
    reply::id(field(out, "last-delivered-id"), position.last_id);
    optional(field(out, "entries-read"), position.entries_read, Replies::integer);
    optional(field(out, "lag"), position.lag(entries), Replies::integer);
}

fn pending_list<'a>(
    out: &mut Replies,
    total: usize,
    shown: impl Iterator<Item = (Id, &'a Pending)> + Clone,
    with_owners: bool,
) {
    count(out, "pel-count", total);
    reply::counted(field(out, "pending"), shown, |out, (id, pending)| {
        out.array(3 + usize::from(with_owners));
        reply::id(out, id);
        if with_owners {
            out.bulk(pending.owner());
        }
        out.integer(pending.delivery.at_ms);
        out.integer(pending.delivery.count);
    });
}

/// Writes a name; write its value next.
fn field<'a>(out: &'a mut Replies, name: &str) -> &'a mut Replies {
    out.bulk(name.as_bytes());
    out
}

fn count(out: &mut Replies, name: &str, count: usize) {
    field(out, name).integer(count as i64);
}

fn optional<T>(out: &mut Replies, value: Option<T>, write: fn(&mut Replies, T)) {
    match value {
        Some(value) => write(out, value),
        None => out.null(),
    }
}
