//! Reading and changing a list by index or by value.

use bytes::Bytes;
use mortise_resp::{Args, Replies};
use mortise_store::MAX_PACKED_BYTES;
use mortise_store::values::list::{Element, End, List, Walk};

use crate::Error;
use crate::args::{count, integer, keyword, span};
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;

/// Replies with the next `count` elements, of which there must be as many.
#[inline(always)]
pub fn reply_elements(out: &mut Replies, mut walk: Walk<'_>, count: usize) {
    for _ in 0..count {
        reply_element(out, walk.next().expect("the caller has counted them"));
    }
}

#[inline(always)]
fn reply_element(out: &mut Replies, element: Element<'_>) {
    match element {
        Element::Shared(shared) if shared.as_ref().len() > MAX_PACKED_BYTES => {
            out.shared_bulk(Bytes::from_owner(shared.clone()))
        }
        _ => element.with_bytes(|bytes| out.bulk(bytes)),
    }
}

/// The element that `index`, which counts from the tail if it is negative, names among `len`.
fn place(index: i64, len: usize) -> Option<usize> {
    let from_head = if index < 0 { index + len as i64 } else { index };
    usize::try_from(from_head).ok().filter(|&place| place < len)
}

/// A number whose sign says from which end to count.
fn directed(number: i64) -> (End, usize) {
    (if number < 0 { End::Tail } else { End::Head }, number.unsigned_abs() as usize)
}

fn rank(word: &[u8]) -> Result<(End, usize), Error> {
    const ZERO: &str = "ERR RANK can't be zero: use 1 to start from the first match, 2 from the \
        second ... or use negative to start from the end of the list";
    const TOO_LOW: &str = "ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807";
    match integer(word)? {
        0 => Err(Error::fixed(ZERO)),
        i64::MIN => Err(Error::fixed(TOO_LOW)),
        number => Ok(directed(number)),
    }
}

/// A limit of zero is none.
fn limit(most: usize) -> usize {
    if most == 0 { usize::MAX } else { most }
}

pub fn llen(call: &mut SlotCall, args: Args) -> Outcome {
    call.out.integer(call.db.view::<List>(&args[1])?.unwrap_or_default().len() as i64);
    Ok(())
}

pub fn lindex(call: &mut SlotCall, args: Args) -> Outcome {
    let element = match call.db.view::<List>(&args[1])? {
        Some(list) => place(integer(&args[2])?, list.len())
            .and_then(|place| list.walk(End::Head, place).next()),
        None => None,
    };
    match element {
        Some(element) => reply_element(call.out, element),
        None => call.out.null(),
    }
    Ok(())
}

pub fn lrange(call: &mut SlotCall, args: Args) -> Outcome {
    let (start, stop) = (integer(&args[2])?, integer(&args[3])?);
    let list = call.db.view::<List>(&args[1])?.unwrap_or_default();
    let span = span(start, stop, list.len());
    call.out.array(span.len());
    reply_elements(call.out, list.walk(End::Head, span.start), span.len());
    Ok(())
}

pub fn lpos(call: &mut SlotCall, args: Args) -> Outcome {
    let ((mut from, mut nth), mut wanted, mut searched) = ((End::Head, 1), None, 0);
    let mut words = args.from(3);
    while let Some(option) = words.next() {
        let value = words.next().ok_or(Error::SYNTAX)?;
        let count = |message| count(value).map_err(|_| Error::fixed(message));
        match &*keyword(option) {
            b"RANK" => (from, nth) = rank(value)?,
            b"COUNT" => wanted = Some(count("ERR COUNT can't be negative")?),
            b"MAXLEN" => searched = count("ERR MAXLEN can't be negative")?,
            _ => return Err(Error::SYNTAX),
        }
    }
    let list = call.db.view::<List>(&args[1])?.unwrap_or_default();
    let mut positions = list.positions(&args[2], from, limit(searched)).skip(nth - 1);
    if let Some(wanted) = wanted {
        let positions: Vec<_> = positions.take(limit(wanted)).collect();
        call.out.array(positions.len());
        positions.into_iter().for_each(|position| call.out.integer(position as i64));
    } else if let Some(position) = positions.next() {
        call.out.integer(position as i64);
    } else {
        call.out.null();
    }
    Ok(())
}

pub fn lset(call: &mut SlotCall, args: Args) -> Outcome {
    let outcome = call.db.edit::<List, _>(&args[1], |list| -> Outcome {
        let place = place(integer(&args[2])?, list.view().len());
        list.replace(place.ok_or(Error::fixed("ERR index out of range"))?, &args[3]);
        Ok(())
    });
    outcome?.ok_or(Error::NO_SUCH_KEY)??;
    call.notify(Class::LIST, "lset", &args[1]);
    call.out.ok();
    Ok(())
}

pub fn linsert(call: &mut SlotCall, args: Args) -> Outcome {
    let past_pivot = match &*keyword(&args[2]) {
        b"BEFORE" => 0,
        b"AFTER" => 1,
        _ => return Err(Error::SYNTAX),
    };
    let len = call.db.edit::<List, _>(&args[1], |list| {
        let pivot = list.view().positions(&args[3], End::Head, usize::MAX).next();
        pivot.map_or(-1, |pivot| {
            list.insert(pivot + past_pivot, &args[4]);
            list.view().len() as i64
        })
    })?;
    if len > Some(0) {
        call.notify(Class::LIST, "linsert", &args[1]);
    }
    call.out.integer(len.unwrap_or(0));
    Ok(())
}

pub fn lrem(call: &mut SlotCall, args: Args) -> Outcome {
    let (from, most) = directed(integer(&args[2])?);
    let removed =
        call.db.edit::<List, _>(&args[1], |list| list.remove(&args[3], from, limit(most)))?;
    if removed > Some(0) {
        call.notify(Class::LIST, "lrem", &args[1]);
        call.notify_if_removed(&args[1]);
    }
    call.out.integer(removed.unwrap_or(0) as i64);
    Ok(())
}

pub fn ltrim(call: &mut SlotCall, args: Args) -> Outcome {
    let (start, stop) = (integer(&args[2])?, integer(&args[3])?);
    let trimmed = call.db.edit::<List, _>(&args[1], |list| {
        let len = list.view().len();
        let kept = span(start, stop, len);
        list.trim(End::Tail, len - kept.end);
        list.trim(End::Head, kept.start);
    })?;
    if trimmed.is_some() {
        call.notify(Class::LIST, "ltrim", &args[1]);
        call.notify_if_removed(&args[1]);
    }
    call.out.ok();
    Ok(())
}
