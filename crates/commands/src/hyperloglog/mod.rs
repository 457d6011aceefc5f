//! The HyperLogLog commands, on strings that are byte for byte those of Redis.

mod dense;
mod estimate;
mod hash;
mod sketch;
mod sparse;
#[cfg(test)]
mod tests;

use mortise_resp::Args;
use mortise_store::{Entry, ExpiryMode, Ttl};
use sketch::{CACHE_AT, Registers, STALE, STALE_AT, Sketch};

use crate::call::SlotCall;
use crate::command::{Access, Command, Flags, KeySpec};
use crate::error::Outcome;
use crate::outbox::Class;
use crate::{Error, types};

pub const COMMANDS: &[Command] = &[
    Command::writer("pfadd", -2, pfadd)
        .flags(&[Flags::FAST])
        .keys(&[KeySpec::at(1).to(Access::EXTEND)])
        .docs("key [element] ...", "Adds elements to a HyperLogLog."),
    Command::reader("pfcount", -2, pfcount)
        .flags(&[Flags::MAY_REPLICATE])
        .keys(&[KeySpec::rest(1, 1).to(Access::RW.union(Access::ACCESS))])
        .docs("key ...", "Estimates how many distinct elements some HyperLogLogs have seen."),
    Command::writer("pfmerge", -2, pfmerge)
        .keys(&[
            KeySpec::at(1).to(Access::EXTEND.union(Access::ACCESS)),
            KeySpec::rest(2, 1).to(Access::READ),
        ])
        .docs("destination-key [source-key] ...", "Adds HyperLogLogs to another."),
];

#[inline]
fn sketch(entry: Option<&Entry>) -> Result<Option<Sketch<'_>>, Error> {
    types::string(entry)?.map(Sketch::parse).transpose()
}

/// The setting is the master's at the time of the write, so replay must not use its own. It has no
/// limit, and [`store`] logs the result when the limit has had an effect.
fn sparse_limit(call: &SlotCall) -> usize {
    match call.db.now().expiry_mode {
        ExpiryMode::Ignore if call.server.is_none() => usize::MAX,
        _ => call.limits.sparse_hll_bytes(),
    }
}

fn store(call: &mut SlotCall, key: &[u8], mut string: Vec<u8>, was_promoted: bool) {
    string[STALE_AT] |= STALE;
    call.db.set_string(key, &string, Ttl::Keep);
    if was_promoted {
        call.log(&[b"SET", key, &string, b"KEEPTTL"]);
    }
}

fn pfadd(call: &mut SlotCall, args: Args) -> Outcome {
    let (key, limit) = (&args[1], sparse_limit(call));
    let updates = args.from(2).map(hash::register_and_rank);
    let old = sketch(call.db.touch(key))?;
    let has_changed = if old.is_some_and(Sketch::is_dense) {
        add_in_place(call, key, updates)?
    } else {
        // Changes go to a copy, which is dropped if the string turns out to be damaged.
        let mut copy = old.is_none().then(|| Sketch::EMPTY.bytes.to_vec());
        for update in updates {
            match &mut copy {
                Some(string) => sketch::raise(string, update, limit)?,
                None => copy = old.unwrap_or(Sketch::EMPTY).raised(update, limit)?,
            }
        }
        let was_promoted = copy.as_deref().is_some_and(|bytes| Sketch { bytes }.is_dense());
        copy.map(|string| store(call, key, string, was_promoted)).is_some()
    };
    if has_changed {
        call.notify(Class::STRING, "pfadd", key);
    }
    call.out.integer(has_changed.into());
    Ok(())
}

/// For a dense string. Returns whether it changed.
fn add_in_place(
    call: &mut SlotCall,
    key: &[u8],
    updates: impl Iterator<Item = (usize, u8)>,
) -> Result<bool, Error> {
    let mut has_changed = false;
    for update in updates {
        let string = types::string(call.db.peek(key))?.unwrap_or_default();
        let Some((at, group)) = dense::raised(string, update) else { continue };
        let flags = string[STALE_AT];
        call.db.write_string(key, at, &group);
        if flags & STALE == 0 {
            call.db.write_string(key, STALE_AT, &[flags | STALE]);
        }
        has_changed = true;
    }
    Ok(has_changed)
}

/// The highest value of each register among `keys`, and whether any of them is dense.
fn union<'k>(
    call: &mut SlotCall,
    keys: impl Iterator<Item = &'k [u8]>,
) -> Result<(Box<Registers>, bool), Error> {
    let (mut registers, mut any_is_dense) = (Box::new([0; _]), false);
    for key in keys {
        if let Some(sketch) = sketch(call.db.read(key))? {
            sketch.merge_into(&mut registers)?;
            any_is_dense |= sketch.is_dense();
        }
    }
    Ok((registers, any_is_dense))
}

fn pfcount(call: &mut SlotCall, args: Args) -> Outcome {
    let count = match args.len() {
        2 => count_and_cache(call, &args[1])?,
        _ => estimate::count(&estimate::histogram(&union(call, args.from(1))?.0)),
    };
    call.out.integer(count);
    Ok(())
}

fn count_and_cache(call: &mut SlotCall, key: &[u8]) -> Result<i64, Error> {
    let Some(sketch) = sketch(call.db.read(key))? else { return Ok(0) };
    if let Some(count) = sketch.cached_count() {
        return Ok(count);
    }
    let count = estimate::count(&sketch.histogram()?);
    // The cache is part of the string, so only a node that may write fills it, and logs that.
    if call.db.now().expiry_mode == ExpiryMode::Remove {
        let (cache, mut digits) = (count.to_le_bytes(), itoa::Buffer::new());
        call.db.write_string(key, CACHE_AT, &cache);
        call.log(&[b"SETRANGE", key, digits.format(CACHE_AT).as_bytes(), &cache]);
    }
    Ok(count)
}

fn pfmerge(call: &mut SlotCall, args: Args) -> Outcome {
    let (key, limit) = (&args[1], sparse_limit(call));
    let (registers, any_is_dense) = union(call, args.from(1))?;
    let old = sketch(call.db.peek(key))?.unwrap_or(Sketch::EMPTY);
    let string = if any_is_dense {
        dense::encode(old.bytes, &registers)
    } else {
        old.raised_to(&registers, limit)?
    };
    let was_promoted = !any_is_dense && Sketch { bytes: &string }.is_dense();
    store(call, key, string, was_promoted);
    call.notify(Class::STRING, "pfadd", key);
    call.out.ok();
    Ok(())
}
