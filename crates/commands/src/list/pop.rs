//! Taking elements from an end.

use std::ops::Range;

use mortise_resp::{Args, Replies};
use mortise_store::Kind;
use mortise_store::values::list::{End, List};

use super::end;
use super::inside::reply_elements;
use crate::Error;
use crate::args::{count, multiple_pop, timeout_seconds};
use crate::block::Block;
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;

/// That of the command, and of its keyspace event.
#[inline(always)]
pub fn pop_name(end: End) -> &'static str {
    if end == End::Head { "lpop" } else { "rpop" }
}

/// Replies with up to `most` elements, after what `begin` writes when it is told how many. Returns
/// that number, or nothing and no reply if there is no list.
#[inline(always)]
fn take(
    call: &mut SlotCall,
    key: &[u8],
    end: End,
    most: usize,
    begin: impl FnOnce(&mut Replies, usize),
) -> Result<Option<usize>, Error> {
    let taken = call.db.edit::<List, _>(key, |list| {
        let view = list.view();
        let taken = most.min(view.len());
        begin(call.out, taken);
        reply_elements(call.out, view.walk(end, 0), taken);
        list.trim(end, taken);
        taken
    })?;
    if taken > Some(0) {
        call.notify(Class::LIST, pop_name(end), key);
        call.notify_if_removed(key);
    }
    Ok(taken)
}

#[inline(always)]
pub fn pop(call: &mut SlotCall, args: Args, end: End) -> Outcome {
    match args.len() {
        2 if take(call, &args[1], end, 1, |_, _| ())?.is_none() => call.out.null(),
        3 if take(call, &args[1], end, count(&args[2])?, Replies::array)?.is_none() => {
            call.out.null_array()
        }
        2 | 3 => {}
        _ => return Err(Error::arity(pop_name(end))),
    }
    Ok(())
}

/// Takes from the first of `keys` that holds a list, and replies with that key and then one element
/// or, given `most`, an array of them. Returns false, without a reply, if there is none.
fn take_from_first(
    call: &mut SlotCall,
    args: Args,
    keys: Range<usize>,
    end: End,
    most: Option<usize>,
) -> Result<bool, Error> {
    for key in args.from(keys.start).take(keys.len()) {
        let begin = |out: &mut Replies, taken| {
            out.array(2);
            out.bulk(key);
            if most.is_some() {
                out.array(taken);
            }
        };
        if let Some(taken) = take(call, key, end, most.unwrap_or(1), begin)? {
            let name = if end == End::Head { b"LPOP" } else { b"RPOP" };
            call.log(&[name, key, itoa::Buffer::new().format(taken).as_bytes()]);
            return Ok(true);
        }
    }
    Ok(false)
}

fn take_or_block(
    call: &mut SlotCall,
    args: Args,
    keys: Range<usize>,
    end: End,
    most: Option<usize>,
    timeout: &[u8],
) -> Outcome {
    let timeout = timeout_seconds(timeout, call.db.now().unix_ms)?;
    match take_from_first(call, args, keys.clone(), end, most)? {
        true => Ok(()),
        false => call.block(Block::on(keys, Kind::List, timeout)),
    }
}

pub fn blocking_pop(call: &mut SlotCall, args: Args, end: End) -> Outcome {
    let last = args.len() - 1;
    take_or_block(call, args, 1..last, end, None, &args[last])
}

pub fn lmpop(call: &mut SlotCall, args: Args) -> Outcome {
    let (keys, end, most) = multiple_pop(args, 1, end)?;
    if !take_from_first(call, args, keys, end, Some(most))? {
        call.out.null_array();
    }
    Ok(())
}

pub fn blmpop(call: &mut SlotCall, args: Args) -> Outcome {
    let (keys, end, most) = multiple_pop(args, 2, end)?;
    take_or_block(call, args, keys, end, Some(most), &args[1])
}
