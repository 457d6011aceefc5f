//! Commands on the members of one set.

use std::hash::Hash;

use fastrand::Rng;
use mortise_resp::{Args, Replies};
use mortise_store::values::dict::Text;
use mortise_store::values::packed::{put_element, take_element};
use mortise_store::values::set::{Member, Set};
use mortise_store::{Db, View};

use crate::call::SlotCall;
use crate::error::Outcome;
use crate::outbox::Class;
use crate::sample::{self, Population, Sample};
use crate::{Error, args, glob, scan};

/// How many members one logged `SREM` names.
const LOGGED_BATCH: usize = 1024;

/// A missing key is an empty set.
#[inline(always)]
fn read<'a>(db: &'a mut Db, key: &[u8]) -> Result<View<'a, Set>, Error> {
    Ok(db.view(key)?.unwrap_or_default())
}

#[inline(always)]
pub fn write_text(out: &mut Replies, text: Text) {
    text.with_bytes(|bytes| out.bulk(bytes));
}

pub fn write_set(out: &mut Replies, set: View<Set>) {
    out.set(set.len());
    set.iter().for_each(|member| write_text(out, member));
}

pub fn sadd(call: &mut SlotCall, args: Args) -> Outcome {
    let added = call.db.edit_or_create::<Set, _>(&args[1], |set| {
        args.from(2).filter(|&member| set.add(member.into())).count()
    })?;
    if added > 0 {
        call.notify(Class::SET, "sadd", &args[1]);
    }
    call.out.integer(added as i64);
    Ok(())
}

pub fn srem(call: &mut SlotCall, args: Args) -> Outcome {
    let removed = remove(call, &args[1], args.from(2))?;
    call.out.integer(removed as i64);
    Ok(())
}

#[inline]
fn remove<'a>(
    call: &mut SlotCall,
    key: &[u8],
    members: impl Iterator<Item = &'a [u8]>,
) -> Result<usize, Error> {
    let removed = call
        .db
        .edit::<Set, _>(key, |set| members.filter(|&member| set.remove(member.into())).count())?
        .unwrap_or(0);
    if removed > 0 {
        call.notify(Class::SET, "srem", key);
        call.notify_if_removed(key);
    }
    Ok(removed)
}

pub fn smove(call: &mut SlotCall, args: Args) -> Outcome {
    let (source, destination, member) = (&args[1], &args[2], &args[3]);
    let is_member = call.db.peek_view::<Set>(source)?.map(|set| set.contains(member.into()));
    if is_member.is_some() {
        call.db.peek_view::<Set>(destination)?;
    }
    let moves = is_member == Some(true);
    if moves && source != destination {
        remove(call, source, [member].into_iter())?;
        if call.db.edit_or_create::<Set, _>(destination, |set| set.add(member.into()))? {
            call.notify(Class::SET, "sadd", destination);
        }
    }
    call.out.integer(moves.into());
    Ok(())
}

pub fn scard(call: &mut SlotCall, args: Args) -> Outcome {
    call.out.integer(read(&mut call.db, &args[1])?.len() as i64);
    Ok(())
}

pub fn sismember(call: &mut SlotCall, args: Args) -> Outcome {
    call.out.integer(read(&mut call.db, &args[1])?.contains(args[2].into()).into());
    Ok(())
}

pub fn smismember(call: &mut SlotCall, args: Args) -> Outcome {
    let set = read(&mut call.db, &args[1])?;
    call.out.array(args.len() - 2);
    args.from(2).for_each(|member| call.out.integer(set.contains(member.into()).into()));
    Ok(())
}

pub fn smembers(call: &mut SlotCall, args: Args) -> Outcome {
    write_set(call.out, read(&mut call.db, &args[1])?);
    Ok(())
}

pub fn sscan(call: &mut SlotCall, args: Args) -> Outcome {
    let cursor = scan::cursor(&args[2])?;
    let (set, mut found, mut next) = (read(&mut call.db, &args[1])?, Vec::new(), 0);
    if !set.is_empty() {
        let scan::Options { pattern, count, .. } = scan::Options::parse(args, 3, b"")?;
        found.reserve(count.saturating_add(2).min(set.len()));
        next = set.scan(cursor, count, |member| found.push(member));
        if pattern != b"*" {
            found.retain(|member| member.with_bytes(|bytes| glob::matches(pattern, bytes)));
        }
    }
    scan::reply_cursor(call.out, next);
    call.out.array(found.len());
    found.into_iter().for_each(|member| write_text(call.out, member));
    Ok(())
}

pub fn srandmember(call: &mut SlotCall, args: Args) -> Outcome {
    let sample = Sample::parse(args, None)?;
    sample::reply(call.out, sample, read(&mut call.db, &args[1])?)
}

impl<'a> Population for View<'a, Set> {
    type Member = Member<'a>;

    fn size(&self) -> usize {
        self.len()
    }

    fn members(&self) -> impl Iterator<Item = Member<'a>> {
        self.iter()
    }

    fn pick(&self, rng: &mut Rng) -> Option<Member<'a>> {
        self.random(rng)
    }

    fn identity(member: Member<'a>) -> impl Hash + Eq {
        member
    }

    fn write(out: &mut Replies, member: Member, _: bool) {
        write_text(out, member);
    }
}

pub fn spop(call: &mut SlotCall, args: Args) -> Outcome {
    if args.len() > 3 {
        return Err(Error::SYNTAX);
    }
    let (key, count) = (&args[1], args.get(2).map(args::count).transpose()?);
    let set = call.db.peek_view::<Set>(key)?.unwrap_or_default();
    match count {
        None if set.is_empty() => call.out.null(),
        Some(count) if count == 0 || set.is_empty() => call.out.set(0),
        Some(count) if count >= set.len() => {
            write_set(call.out, set);
            call.db.remove(key);
            call.log(&[b"DEL", key]);
            notify_popped(call, key);
        }
        _ => {
            count.inspect(|&count| call.out.set(count));
            let count = count.unwrap_or(1);
            for done in (0..count).step_by(LOGGED_BATCH) {
                pop(call, key, LOGGED_BATCH.min(count - done))?;
            }
            notify_popped(call, key);
        }
    }
    Ok(())
}

fn notify_popped(call: &mut SlotCall, key: &[u8]) {
    call.notify(Class::SET, "spop", key);
    call.notify_if_removed(key);
}

/// Writes and logs `count` members, which the set has.
fn pop(call: &mut SlotCall, key: &[u8], count: usize) -> Outcome {
    let (is_logged, mut popped, rng) = (call.is_logged(), Vec::new(), &mut Rng::new());
    let mut take = |bytes: &[u8]| {
        call.out.bulk(bytes);
        if is_logged {
            put_element(&mut popped, bytes);
        }
    };
    call.db.edit::<Set, _>(key, |set| {
        (0..count).for_each(|_| set.remove_random(rng, |member| member.with_bytes(&mut take)));
    })?;
    if is_logged {
        let mut rest = &popped[..];
        call.log_in_parts(b"SREM", key, (0..count).map(|_| [take_element(&mut rest)]));
    }
    Ok(())
}
