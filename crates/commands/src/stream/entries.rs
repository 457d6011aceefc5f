//! Entries by id: reading, deleting, and what a stream remembers of them.

use mortise_resp::Args;
use mortise_store::values::stream::{Id, Stream};

use super::{ids, reply};
use crate::Error;
use crate::args::{integer, keyword};
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;

pub fn xlen(call: &mut SlotCall, args: Args) -> Outcome {
    let stream = call.db.view::<Stream>(&args[1])?.unwrap_or_default().stream();
    call.out.integer(stream.entries.len() as i64);
    Ok(())
}

pub fn xrange(call: &mut SlotCall, args: Args) -> Outcome {
    range(call, args, false)
}

pub fn xrevrange(call: &mut SlotCall, args: Args) -> Outcome {
    range(call, args, true)
}

fn range(call: &mut SlotCall, args: Args, backwards: bool) -> Outcome {
    let (start, end) = if backwards { (&args[3], &args[2]) } else { (&args[2], &args[3]) };
    let (start, end) = (ids::start(start)?, ids::end(end)?);
    let (mut limit, mut words) = (usize::MAX, args.from(4));
    while let Some(word) = words.next() {
        let count = words.next().filter(|_| word.eq_ignore_ascii_case(b"COUNT"));
        limit = integer(count.ok_or(Error::SYNTAX)?)?.max(0) as usize;
    }
    match call.db.view::<Stream>(&args[1])?.map(|view| &view.stream().entries) {
        None => call.out.array(0),
        Some(_) if limit == 0 => call.out.null_array(),
        Some(entries) if backwards => {
            reply::counted(call.out, entries.range_back(start, end).take(limit), reply::entry)
        }
        Some(entries) => reply::entries(call.out, entries.range(start, end, limit)),
    }
    Ok(())
}

pub fn xdel(call: &mut SlotCall, args: Args) -> Outcome {
    let deleted = call.db.edit::<Stream, Result<_, Error>>(&args[1], |editor| {
        let delete = |&id: &Id| {
            editor.stream().entries.get(id).is_some() && editor.stream_mut().entries.delete(id)
        };
        Ok(ids::parse_all(args.from(2))?.filter(delete).count())
    })?;
    let deleted = deleted.unwrap_or(Ok(0))?;
    if deleted > 0 {
        call.notify(Class::STREAM, "xdel", &args[1]);
    }
    call.out.integer(deleted as i64);
    Ok(())
}

pub fn xsetid(call: &mut SlotCall, args: Args) -> Outcome {
    let below =
        |what| Err(Error::new(format!("ERR The ID specified in XSETID is smaller than {what}")));
    let last_id = ids::parse(&args[2])?;
    let (mut added, mut max_deleted_id, mut words) = (None, Id::ZERO, args.from(3));
    while let Some(word) = words.next() {
        match (&*keyword(word), words.next()) {
            (b"ENTRIESADDED", Some(count)) => match integer(count)? {
                ..0 => return Err(Error::fixed("ERR entries_added must be positive")),
                count => added = Some(count),
            },
            (b"MAXDELETEDID", Some(id)) => match ids::parse(id)? {
                id if id > last_id => return below("the provided max_deleted_entry_id"),
                id => max_deleted_id = id,
            },
            _ => return Err(Error::SYNTAX),
        }
    }
    let outcome = call.db.edit::<Stream, _>(&args[1], |editor| {
        let entries = &editor.stream().entries;
        if last_id < entries.max_deleted_id {
            return below("current max_deleted_entry_id");
        }
        if entries.last().is_some_and(|top| last_id < top.id) {
            return below("the target stream top item");
        }
        if added.is_some_and(|added| added < entries.len() as i64) {
            return Err(Error::fixed(
                "ERR The entries_added specified in XSETID is smaller than the target stream length",
            ));
        }
        let entries = &mut editor.stream_mut().entries;
        (entries.last_id, entries.added) = (last_id, added.unwrap_or(entries.added));
        if max_deleted_id != Id::ZERO {
            entries.max_deleted_id = max_deleted_id;
        }
        Ok(())
    })?;
    outcome.ok_or(Error::NO_SUCH_KEY)??;
    call.notify(Class::STREAM, "xsetid", &args[1]);
    call.out.ok();
    Ok(())
}
