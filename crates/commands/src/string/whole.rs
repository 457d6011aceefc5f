//! Reading and storing whole strings.

use mortise_resp::Args;
use mortise_store::Ttl;

use super::options::{Options, TtlOption, expiry};
use crate::args::{TimeForm, pairs};
use crate::call::{SlotCall, reply_string};
use crate::command::Access;
use crate::error::Outcome;
use crate::keys::{clear_expiry, delete, expire_at, expire_now};
use crate::outbox::Class;
use crate::{Error, types};

/// Replies with the string under `key`, or with null.
#[inline]
fn reply_with(call: &mut SlotCall, key: &[u8]) -> Outcome {
    reply_string(call.out, call.db.read(key))
}

#[inline(always)]
fn store(call: &mut SlotCall, key: &[u8], value: &[u8], ttl: Ttl) {
    call.db.set_string(key, value, ttl);
    call.notify(Class::STRING, "set", key);
}

#[inline]
fn store_until(call: &mut SlotCall, key: &[u8], value: &[u8], expiry: u64) {
    if !call.db.now().is_past(Some(expiry)) {
        store(call, key, value, Ttl::At(expiry));
        call.notify(Class::GENERIC, "expire", key);
        if call.is_logged() {
            call.log(&[b"SET", key, value, b"PXAT", itoa::Buffer::new().format(expiry).as_bytes()]);
        }
    } else {
        expire_now(call, key);
    }
}

pub fn get(call: &mut SlotCall, args: Args) -> Outcome {
    reply_with(call, &args[1])
}

pub fn mget(call: &mut SlotCall, args: Args) -> Outcome {
    call.out.array(args.len() - 1);
    for key in args.from(1) {
        reply_with(call, key).unwrap_or_else(|_| call.out.null());
    }
    Ok(())
}

pub fn getdel(call: &mut SlotCall, args: Args) -> Outcome {
    reply_with(call, &args[1])?;
    delete(call, &args[1]);
    Ok(())
}

pub fn getex(call: &mut SlotCall, args: Args) -> Outcome {
    let (key, now_ms) = (&args[1], call.db.now().unix_ms);
    match Options::of_getex(args.from(2))?.ttl {
        // Redis judges the amount only once it has found a string.
        Some((TtlOption::Given(form), amount)) if types::string(call.db.peek(key))?.is_some() => {
            let expiry = expiry("getex", form, amount, now_ms)?;
            reply_with(call, key)?;
            expire_at(call, key, expiry.cast_signed());
        }
        Some((TtlOption::Persist, _)) => {
            reply_with(call, key)?;
            if clear_expiry(call, key) {
                call.log(&[b"PERSIST", key]);
            }
        }
        _ => reply_with(call, key)?,
    }
    Ok(())
}

pub fn getset(call: &mut SlotCall, args: Args) -> Outcome {
    reply_with(call, &args[1])?;
    store(call, &args[1], &args[2], Ttl::Clear);
    Ok(())
}

pub fn set(call: &mut SlotCall, args: Args) -> Outcome {
    if args.len() > 3 {
        return set_with_options(call, args);
    }
    store(call, &args[1], &args[2], Ttl::Clear);
    call.out.ok();
    Ok(())
}

fn set_with_options(call: &mut SlotCall, args: Args) -> Outcome {
    let (key, value, options) = (&args[1], &args[2], Options::of_set(args.from(3))?);
    let ttl = match options.ttl {
        Some((TtlOption::Given(form), amount)) => {
            Ttl::At(expiry("set", form, amount, call.db.now().unix_ms)?)
        }
        Some((TtlOption::Keep, _)) => Ttl::Keep,
        _ => Ttl::Clear,
    };
    let allowed =
        options.must_exist.is_none_or(|must_exist| call.db.peek(key).is_some() == must_exist);
    match (options.get, allowed) {
        (true, _) => reply_with(call, key)?,
        (false, true) => call.out.ok(),
        (false, false) => call.out.null(),
    }
    match ttl {
        _ if !allowed => {}
        Ttl::At(expiry) => store_until(call, key, value, expiry),
        _ => store(call, key, value, ttl),
    }
    Ok(())
}

pub fn access_of_set(words: &[&[u8]]) -> Access {
    let reads = words[3..].iter().any(|word| word.eq_ignore_ascii_case(b"GET"));
    if reads { Access::READ_AND_CHANGE } else { Access::OVERWRITE }
}

pub fn setex(call: &mut SlotCall, args: Args) -> Outcome {
    set_for(call, args, "setex", TimeForm::Seconds)
}

pub fn psetex(call: &mut SlotCall, args: Args) -> Outcome {
    set_for(call, args, "psetex", TimeForm::Milliseconds)
}

fn set_for(call: &mut SlotCall, args: Args, command: &str, form: TimeForm) -> Outcome {
    let expiry = expiry(command, form, &args[2], call.db.now().unix_ms)?;
    store_until(call, &args[1], &args[3], expiry);
    call.out.ok();
    Ok(())
}

pub fn mset(call: &mut SlotCall, args: Args) -> Outcome {
    if args.len().is_multiple_of(2) {
        return Err(Error::arity("mset"));
    }
    store_pairs(call, args);
    call.out.ok();
    Ok(())
}

pub fn msetnx(call: &mut SlotCall, args: Args) -> Outcome {
    if args.len().is_multiple_of(2) {
        return Err(Error::arity("msetnx"));
    }
    let all_new = pairs(args, 1).all(|(key, _)| call.db.peek(key).is_none());
    if all_new {
        store_pairs(call, args);
    }
    call.out.integer(all_new.into());
    Ok(())
}

fn store_pairs(call: &mut SlotCall, args: Args) {
    pairs(args, 1).for_each(|(key, value)| store(call, key, value, Ttl::Clear));
}
