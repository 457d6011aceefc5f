//! `LOCK.ACQUIRE`, `LOCK.EXTEND`, `LOCK.RELEASE`, `LOCK.BREAK` and `LOCK.ADVANCE`.

use std::future::poll_fn;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use mortise_locks::{Bytes, Claim, Mode, Op, Outcome as LockOutcome, limits};
use mortise_resp::{Args, Value};

use super::{name, word};
use crate::Error;
use crate::args::{integer, keyword};
use crate::call::NodeCall;
use crate::error::Outcome;

pub fn acquire(call: &mut NodeCall, args: Args) -> Outcome {
    let (name, owner, ttl_ms) = (name(&args[1])?, owner(&args[2])?, ttl(&args[3])?);
    let (mut wait_ms, mut mode, mut hold) = (None, None, None);
    let mut words = args.from(4);
    while let Some(option) = words.next() {
        let mut value = || words.next().ok_or(Error::SYNTAX);
        match &*keyword(option) {
            b"WAIT" if wait_ms.is_none() => {
                wait_ms = Some(number("WAIT", value()?, 0, limits::WAIT_MS)?);
            }
            b"SHARED" if mode.is_none() => mode = Some(Mode::Shared),
            b"PERMITS" if mode.is_none() => {
                let permits = number("PERMITS", value()?, 1, limits::HOLDERS_PER_LOCK)?;
                mode = Some(Mode::Permits(permits));
            }
            b"HOLD" if hold.is_none() => hold = Some(hold_id(value()?)?),
            _ => return Err(Error::SYNTAX),
        }
    }
    let (hold, mode) = (hold.unwrap_or_default(), mode.unwrap_or_default());
    let claim = Claim { owner, hold, mode, ttl_ms };
    submit(call, Op::Acquire { name, claim, wait_ms: wait_ms.unwrap_or(0) })
}

pub fn extend(call: &mut NodeCall, args: Args) -> Outcome {
    let (name, owner, token) = (name(&args[1])?, owner(&args[2])?, token(&args[3])?);
    submit(call, Op::Extend { name, owner, token, ttl_ms: ttl(&args[4])? })
}

pub fn release(call: &mut NodeCall, args: Args) -> Outcome {
    let (name, owner, token) = (name(&args[1])?, owner(&args[2])?, token(&args[3])?);
    let hold = match args.len() {
        4 => Bytes::default(),
        6 if args[4].eq_ignore_ascii_case(b"HOLD") => hold_id(&args[5])?,
        _ => return Err(Error::SYNTAX),
    };
    submit(call, Op::Release { name, owner, token, hold })
}

pub fn force_release(call: &mut NodeCall, args: Args) -> Outcome {
    submit(call, Op::Break { name: name(&args[1])?, token: token(&args[2])? })
}

/// The wall clock covers the tokens that another cluster granted after its counter was read.
pub fn advance(call: &mut NodeCall, args: Args) -> Outcome {
    let (given, most) = (token(&args[1])?, limits::ADVANCED_TOKEN);
    if given > most {
        return Err(Error::new(format!("ERR the token must be from 0 to {most}")));
    }
    let waits = match args.len() {
        2 => true,
        3 if args[2].eq_ignore_ascii_case(b"NOWAIT") => false,
        _ => return Err(Error::SYNTAX),
    };
    let clock = call.now.unix_ms.saturating_mul(1000).min(limits::TOKEN_FLOOR);
    submit(call, Op::Advance { token: given.max(clock), waits })
}

fn submit(call: &mut NodeCall, op: Op) -> Outcome {
    let client = call.session.client.clone();
    let departure =
        poll_fn(
            move |_| if client.has_left.load(Relaxed) { Poll::Ready(()) } else { Poll::Pending },
        );
    let outcome = call.server.cluster.change_lock(op, Box::pin(departure));
    call.defer(async {
        Ok(match outcome.await? {
            LockOutcome::Granted(token) => Value::Integer(token as i64),
            LockOutcome::NotGranted => Value::Null,
            LockOutcome::Done => Value::Integer(1),
            LockOutcome::Gone => Value::Integer(0),
            LockOutcome::Denied(denial) => return Err(Error::new(denial.to_string())),
        })
    });
    Ok(())
}

fn owner(owner: &[u8]) -> Result<Bytes, Error> {
    word("an owner", owner, 1, limits::OWNER_BYTES)
}

fn hold_id(id: &[u8]) -> Result<Bytes, Error> {
    word("a HOLD id", id, 0, limits::HOLD_BYTES)
}

fn ttl(word: &[u8]) -> Result<u32, Error> {
    number("ttl-ms", word, 1, limits::LEASE_MS)
}

fn token(word: &[u8]) -> Result<u64, Error> {
    integer(word)?.try_into().or(Err(Error::NOT_AN_INTEGER))
}

fn number(what: &str, word: &[u8], least: u32, most: u32) -> Result<u32, Error> {
    let number = u32::try_from(integer(word)?).ok().filter(|it| (least..=most).contains(it));
    number.ok_or_else(|| Error::new(format!("ERR {what} must be from {least} to {most}")))
}
