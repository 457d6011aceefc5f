//! Adding elements at an end, from the request or from another list.

use mortise_resp::{Args, Replies};
use mortise_store::values::list::{End, List};
use mortise_store::{Editor, Kind};

use super::end;
use super::pop::pop_name;
use crate::Error;
use crate::args::timeout_seconds;
use crate::block::Block;
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;

#[inline(always)]
fn push_name(end: End) -> &'static str {
    if end == End::Head { "lpush" } else { "rpush" }
}

/// Returns the new length.
#[inline(always)]
fn push_all(list: &mut Editor<'_, List>, args: Args, end: End) -> usize {
    let mut len = 0;
    for at in 2..args.len() {
        len = list.push(end, &args[at]);
    }
    len
}

#[inline(always)]
pub fn push(call: &mut SlotCall, args: Args, end: End) -> Outcome {
    let len = call.db.edit_or_create(&args[1], |list| push_all(list, args, end))?;
    call.notify(Class::LIST, push_name(end), &args[1]);
    call.out.integer(len as i64);
    Ok(())
}

pub fn push_if_present(call: &mut SlotCall, args: Args, end: End) -> Outcome {
    let len = call.db.edit(&args[1], |list| push_all(list, args, end))?;
    if len.is_some() {
        call.notify(Class::LIST, push_name(end), &args[1]);
    }
    call.out.integer(len.unwrap_or(0) as i64);
    Ok(())
}

pub fn lmove(call: &mut SlotCall, args: Args) -> Outcome {
    move_or_null(call, args, end(&args[3])?, end(&args[4])?)
}

pub fn rpoplpush(call: &mut SlotCall, args: Args) -> Outcome {
    move_or_null(call, args, End::Tail, End::Head)
}

pub fn blmove(call: &mut SlotCall, args: Args) -> Outcome {
    move_or_block(call, args, end(&args[3])?, end(&args[4])?)
}

pub fn brpoplpush(call: &mut SlotCall, args: Args) -> Outcome {
    move_or_block(call, args, End::Tail, End::Head)
}

fn move_or_null(call: &mut SlotCall, args: Args, from: End, to: End) -> Outcome {
    if !try_move(call, &args[1], &args[2], from, to)? {
        call.out.null();
    }
    Ok(())
}

fn move_or_block(call: &mut SlotCall, args: Args, from: End, to: End) -> Outcome {
    let timeout = timeout_seconds(&args[args.len() - 1], call.db.now().unix_ms)?;
    if !try_move(call, &args[1], &args[2], from, to)? {
        return call
            .block(Block { at_once: Replies::null, ..Block::on(1..2, Kind::List, timeout) });
    }
    let word = |end| if end == End::Head { &b"LEFT"[..] } else { b"RIGHT" };
    call.log(&[b"LMOVE", &args[1], &args[2], word(from), word(to)]);
    Ok(())
}

/// Returns false, without a reply, if there is no source.
fn try_move(
    call: &mut SlotCall,
    source: &[u8],
    destination: &[u8],
    from: End,
    to: End,
) -> Result<bool, Error> {
    let list = call.db.peek_view::<List>(source)?.unwrap_or_default();
    let Some(element) = list.walk(from, 0).next() else { return Ok(false) };
    let element = element.to_vec();
    // Pushing comes first: it may fail, and a list of one that is moved onto itself keeps its expiry.
    call.db.edit_or_create::<List, _>(destination, |list| list.push(to, &element))?;
    call.db.edit::<List, _>(source, |list| list.trim(from, 1))?;
    // As in Redis, a move is one change towards the next snapshot.
    call.db.activity().writes -= 1;
    call.notify(Class::LIST, push_name(to), destination);
    call.notify(Class::LIST, pop_name(from), source);
    call.notify_if_removed(source);
    call.out.bulk(&element);
    Ok(true)
}
