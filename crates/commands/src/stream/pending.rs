//! Acknowledging and listing the entries that a group has delivered.

use mortise_resp::{Args, Replies};
use mortise_store::values::stream::{Entries, Group, Id, Pending, Stream};

use super::{ids, reply, unix_ms};
use crate::Error;
use crate::args::integer;
use crate::call::SlotCall;
use crate::error::Outcome;

pub fn xack(call: &mut SlotCall, args: Args) -> Outcome {
    let acknowledge = |group: &mut Group, _: &Entries| -> Result<_, Error> {
        Ok(ids::parse_all(args.from(3))?.filter(|&id| group.acknowledge(id)).count())
    };
    let count = call.db.edit::<Stream, _>(&args[1], |editor| {
        editor.edit_group(&args[2], acknowledge, |count| matches!(count, Ok(1..)))
    })?;
    call.out.integer(count.flatten().unwrap_or(Ok(0))? as i64);
    Ok(())
}

pub fn xpending(call: &mut SlotCall, args: Args) -> Outcome {
    let listing = (args.len() > 3).then(|| Listing::parse(args)).transpose()?;
    let (key, name, now_ms) = (&args[1], &args[2], unix_ms(call));
    let group = call.db.view::<Stream>(key)?.and_then(|view| view.stream().group(name));
    let group = group.ok_or_else(|| reply::no_key_or_group(key, name, ""))?;
    let Some(listing) = listing else {
        summary(call.out, group);
        return Ok(());
    };
    match listing.consumer.map(|name| group.consumer(name)) {
        None => listing.write(call.out, group.pending_from(listing.start), now_ms),
        Some(Some(consumer)) => {
            listing.write(call.out, group.pending_of(consumer, listing.start), now_ms)
        }
        Some(None) => call.out.array(0),
    }
    Ok(())
}

fn summary(out: &mut Replies, group: &Group) {
    out.array(4);
    out.integer(group.pending_count() as i64);
    let Some((lowest, highest)) = group.pending_span() else {
        out.null();
        out.null();
        return out.null_array();
    };
    reply::id(out, lowest);
    reply::id(out, highest);
    let holders = group.consumers().filter(|(_, consumer)| consumer.pending_count() > 0);
    reply::counted(out, holders, |out, (name, consumer)| {
        out.array(2);
        out.bulk(name);
        out.bulk(itoa::Buffer::new().format(consumer.pending_count()).as_bytes());
    });
}

struct Listing<'a> {
    min_idle_ms: i64,
    start: Id,
    end: Id,
    limit: usize,
    consumer: Option<&'a [u8]>,
}

impl<'a> Listing<'a> {
    fn parse(args: Args<'a>) -> Result<Self, Error> {
        if !(6..=9).contains(&args.len()) {
            return Err(Error::SYNTAX);
        }
        let has_idle = args[3].eq_ignore_ascii_case(b"IDLE");
        let (min_idle_ms, at) = if has_idle { (integer(&args[4])?, 5) } else { (0, 3) };
        let limit = integer(args.get(at + 2).ok_or(Error::SYNTAX)?)?.max(0) as usize;
        let (start, end) = (ids::start(&args[at])?, ids::end(&args[at + 1])?);
        Ok(Self { min_idle_ms, start, end, limit, consumer: args.get(at + 3) })
    }

    fn write<'p>(
        &self,
        out: &mut Replies,
        pending: impl Iterator<Item = (Id, &'p Pending)>,
        now_ms: i64,
    ) {
        let listed: Vec<_> = pending
            .take_while(|(id, _)| *id <= self.end)
            .filter(|(_, pending)| pending.delivery.idle_ms(now_ms) >= self.min_idle_ms)
            .take(self.limit)
            .collect();
        out.array(listed.len());
        for (id, pending) in listed {
            out.array(4);
            reply::id(out, id);
            out.bulk(pending.owner());
            out.integer(pending.delivery.idle_ms(now_ms));
            out.integer(pending.delivery.count);
        }
    }
}
