//! Commands on the fields that they name.

use mortise_resp::{Args, Replies};
use mortise_store::values::dict::Text;
use mortise_store::values::hash::{Field, Hash};
use mortise_store::{Db, View};

use super::live::{edit, read};
use crate::Error;
use crate::args::{integer, pairs};
use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;
use crate::set::write_text;
use crate::string::long_double::LongDouble;

#[inline(always)]
fn write_value(out: &mut Replies, item: Option<Field>) {
    match item {
        Some(item) => write_text(out, item.value),
        None => out.null(),
    }
}

/// The one field that a command names after its key.
#[inline(always)]
fn read_field<'a>(db: &'a mut Db, args: Args) -> Result<Option<Field<'a>>, Error> {
    Ok(read(db, &args[1], [&args[2]])?.get(&args[2]))
}

pub fn hget(call: &mut SlotCall, args: Args) -> Outcome {
    write_value(call.out, read_field(&mut call.db, args)?);
    Ok(())
}

pub fn hexists(call: &mut SlotCall, args: Args) -> Outcome {
    call.out.integer(read_field(&mut call.db, args)?.is_some().into());
    Ok(())
}

pub fn hstrlen(call: &mut SlotCall, args: Args) -> Outcome {
    call.out.integer(
        read_field(&mut call.db, args)?.map_or(0, |item| item.value.with_bytes(<[u8]>::len) as i64),
    );
    Ok(())
}

pub fn hmget(call: &mut SlotCall, args: Args) -> Outcome {
    let hash = read(&mut call.db, &args[1], args.from(2))?;
    call.out.array(args.len() - 2);
    args.from(2).for_each(|field| write_value(call.out, hash.get(field)));
    Ok(())
}

pub fn hset(call: &mut SlotCall, args: Args) -> Outcome {
    let added = set(call, args, "hset")?;
    call.out.integer(added as i64);
    Ok(())
}

pub fn hmset(call: &mut SlotCall, args: Args) -> Outcome {
    set(call, args, "hmset")?;
    call.out.ok();
    Ok(())
}

#[inline(always)]
fn set(call: &mut SlotCall, args: Args, command: &str) -> Result<usize, Error> {
    if args.len() % 2 == 1 {
        return Err(Error::arity(command));
    }
    let added = edit(&mut call.db, &args[1], args.from(2).step_by(2), |hash| {
        pairs(args, 2).filter(|(field, value)| hash.insert(field, value)).count()
    })?;
    call.notify(Class::HASH, "hset", &args[1]);
    Ok(added)
}

pub fn hsetnx(call: &mut SlotCall, args: Args) -> Outcome {
    let (key, field) = (&args[1], &args[2]);
    let is_new = edit(&mut call.db, key, [field], |hash| {
        hash.view().get(field).is_none() && hash.insert(field, &args[3])
    })?;
    if is_new {
        call.notify(Class::HASH, "hset", key);
    }
    call.out.integer(is_new.into());
    Ok(())
}

pub fn hdel(call: &mut SlotCall, args: Args) -> Outcome {
    let key = &args[1];
    let removed = edit(&mut call.db, key, args.from(2), |hash| {
        args.from(2).filter(|field| hash.remove(field)).count()
    })?;
    if removed > 0 {
        call.notify(Class::HASH, "hdel", key);
        call.notify_if_removed(key);
    }
    call.out.integer(removed as i64);
    Ok(())
}

pub fn hincrby(call: &mut SlotCall, args: Args) -> Outcome {
    let (key, field, amount) = (&args[1], &args[2], integer(&args[3])?);
    let sum = edit(&mut call.db, key, [field], |hash| {
        let (old, expiry) = number_in(hash.view(), field);
        let old = old.integer().ok_or(Error::fixed("ERR hash value is not an integer"))?;
        let sum = old.checked_add(amount);
        let sum = sum.ok_or(Error::fixed("ERR increment or decrement would overflow"))?;
        hash.put(field, Text::Integer(sum), expiry);
        Ok::<_, Error>(sum)
    })??;
    call.notify(Class::HASH, "hincrby", key);
    call.out.integer(sum);
    Ok(())
}

pub fn hincrbyfloat(call: &mut SlotCall, args: Args) -> Outcome {
    let (key, field) = (&args[1], &args[2]);
    let amount = LongDouble::parse(&args[3]).ok_or(Error::NOT_A_FLOAT)?;
    // Numbers beyond a double's range are finite, and have no double.
    if amount.to_double().is_some_and(f64::is_infinite) {
        return Err(Error::fixed("ERR value is NaN or Infinity"));
    }
    let (text, expiry) = edit(&mut call.db, key, [field], |hash| {
        let (old, expiry) = number_in(hash.view(), field);
        let old = old
            .with_bytes(LongDouble::parse)
            .ok_or(Error::fixed("ERR hash value is not a float"))?;
        let text = (old + amount).to_text();
        let text = text.ok_or(Error::fixed("ERR increment would produce NaN or Infinity"))?;
        hash.put(field, text.as_bytes().into(), expiry);
        Ok::<_, Error>((text, expiry))
    })??;
    // Whoever reads the log need not round as we do.
    call.log(&[b"HSET", key, field, text.as_bytes()]);
    // `HSET` clears the expiry.
    if let Some(expiry) = expiry {
        super::expiry::log_expiry(call, key, expiry, &[field]);
    }
    call.notify(Class::HASH, "hincrbyfloat", key);
    call.out.bulk(text.as_bytes());
    Ok(())
}

/// A counter's text, which is zero if it is missing, and the expiry that it keeps as it counts.
#[inline(always)]
fn number_in<'a>(hash: View<'a, Hash>, field: &[u8]) -> (Text<'a>, Option<u64>) {
    hash.get(field).map_or((Text::Integer(0), None), |item| (item.value, item.expiry))
}
