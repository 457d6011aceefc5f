//! `CLIENT PAUSE`: holding all commands, or those that change something.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use mortise_resp::{Args, Value};
use mortise_slot_map::SLOT_COUNT;
use parking_lot::Mutex;

use crate::args::{keyword, timeout_ms};
use crate::call::NodeCall;
use crate::command::{Command, Flags};
use crate::error::Outcome;
use crate::{Error, Session};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Paused {
    Writes,
    All,
}

impl Paused {
    /// Whether a request must wait. A transaction or script that may write finds out by itself.
    pub(crate) fn holds(self, command: &Command, session: &Session) -> bool {
        let publishes = || session.transaction.as_ref().is_some_and(|queued| queued.publishes());
        match command.name {
            _ if session.is_inside_reply() => false,
            "client|unpause" => false,
            _ if self == Self::All => true,
            "exec" => publishes(),
            _ => command.flags.intersects(Flags::WRITE | Flags::MAY_REPLICATE),
        }
    }
}

#[derive(Default)]
pub struct Pause {
    /// It stays set until a request or the sweep for expired keys calls [`Self::at`].
    is_on: AtomicBool,
    /// When each kind of pause ends. A later one never shortens an earlier one.
    until_ms: Mutex<[u64; 2]>,
}

impl Pause {
    /// Whether writes are held. Ask while holding the slot.
    #[inline(always)]
    pub(crate) fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// What is paused now.
    pub(crate) fn at(&self, now_ms: u64) -> Option<Paused> {
        let until_ms = self.until_ms.lock();
        let kinds = [Paused::All, Paused::Writes];
        let paused = kinds.into_iter().find(|&kind| now_ms < until_ms[kind as usize]);
        if paused.is_none() && self.is_on() {
            self.is_on.store(false, Relaxed);
        }
        paused
    }

    fn change(&self, change: impl FnOnce(&mut [u64; 2])) {
        let mut until_ms = self.until_ms.lock();
        change(&mut until_ms);
        self.is_on.store(*until_ms != [0; 2], Relaxed);
    }
}

pub fn pause(call: &mut NodeCall, args: Args) -> Outcome {
    let kind = match &*keyword(args.get(3).unwrap_or(b"ALL")) {
        _ if args.len() > 4 => return Err(Error::subcommand_syntax("CLIENT", &args[1])),
        b"WRITE" => Paused::Writes,
        b"ALL" => Paused::All,
        _ => return Err(Error::fixed("ERR CLIENT PAUSE mode must be WRITE or ALL")),
    };
    if let Some(duration) = timeout_ms(&args[2], call.now.unix_ms)? {
        // The present millisecond is partly over.
        let end_ms = call.now.unix_ms + duration.as_millis() as u64 + 1;
        let pause = &call.server.clients.pause;
        pause.change(|until_ms| until_ms[kind as usize] = end_ms.max(until_ms[kind as usize]));
        // Writes that other threads have begun end before the reply.
        call.locks.may_retry = false;
        (0..SLOT_COUNT as u16).try_for_each(|slot| call.locks.visit(slot, |_| {}))?;
    }
    // This ends the batch, whose other requests were planned without the pause.
    call.defer(async { Ok(Value::ok()) });
    Ok(())
}

pub fn unpause(call: &mut NodeCall, _: Args) -> Outcome {
    call.server.clients.pause.change(|until_ms| *until_ms = [0; 2]);
    call.out.ok();
    Ok(())
}
