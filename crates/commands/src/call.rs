//! What a handler is given.

use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use mortise_resp::{Replies, Value};
use mortise_store::{Activity, Db, Entry, Now};

use crate::block::Block;
use crate::effects::Effects;
use crate::engine::{Locks, Retry};
use crate::error::Outcome;
use crate::outbox::Class;
use crate::{Error, Limits, Server, Session};

/// A command on one locked slot.
pub struct SlotCall<'a, 'k> {
    pub db: Db<'a, 'k>,
    pub out: &'a mut Replies,
    /// The server's, or the defaults in replay.
    pub limits: &'a Limits,
    pub(crate) effects: &'a mut Effects,
    /// `None` in replay.
    pub(crate) server: Option<&'a Server>,
}

impl<'a> SlotCall<'a, '_> {
    /// For a command that uses state which only this node has, and so is never logged itself.
    pub fn server(&self) -> Result<&'a Server, Error> {
        self.server.ok_or(Error::fixed("ERR the command cannot be replayed"))
    }

    /// The most memory that one command may reserve for a value.
    pub fn largest_value_bytes(&self) -> usize {
        self.limits.bulk_bytes().min(self.limits.memory.limit_bytes().unwrap_or(usize::MAX))
    }

    /// Logs `words` in place of the request, which is logged by default if it changed anything.
    ///
    /// For a write whose result depends on the time or on chance. Call it after the change. Replay
    /// runs it with expiry off, on exactly the keys that this command saw. A replica's readers see
    /// all that one command logs, or none of it.
    #[inline]
    pub fn log(&mut self, words: &[&[u8]]) {
        self.effects.rewrite(self.db.activity(), words);
    }

    /// Logs `command key` with `items` after it, as often as it takes to keep each effect small.
    pub fn log_in_parts<'w, const WORDS: usize>(
        &mut self,
        command: &'w [u8],
        key: &'w [u8],
        items: impl Iterator<Item = [&'w [u8]; WORDS]>,
    ) {
        const PART_WORDS: usize = 4096;
        const PART_BYTES: usize = 1 << 20;
        let (mut items, mut words, mut bytes) = (items.peekable(), vec![command, key], 0);
        while let Some(item) = items.next() {
            bytes += item.iter().map(|word| word.len()).sum::<usize>();
            words.extend(item);
            if words.len() >= PART_WORDS || bytes >= PART_BYTES || items.peek().is_none() {
                self.log(&words);
                words.truncate(2);
                bytes = 0;
            }
        }
    }

    /// Logs that `key` holds only `items`, which `command` adds.
    pub fn log_replacement<'w, const WORDS: usize>(
        &mut self,
        command: &'w [u8],
        key: &'w [u8],
        items: impl Iterator<Item = [&'w [u8]; WORDS]>,
    ) {
        self.log(&[b"DEL", key]);
        self.log_in_parts(command, key, items);
    }

    /// Whether [`Self::log`] does anything, for handlers that must work to build its words.
    #[inline]
    pub fn is_logged(&self) -> bool {
        self.effects.are_logged()
    }

    /// Sends a keyspace event, if anyone wants its class.
    #[inline]
    pub(crate) fn notify(&mut self, class: Class, event: &'static str, key: &[u8]) {
        self.effects.outbox.notify(self.db.activity(), class, event, key);
    }

    /// Sends `del` if the change just made to `key` took its last element.
    #[inline]
    pub fn notify_if_removed(&mut self, key: &[u8]) {
        if self.effects.outbox.classes.contains(Class::GENERIC) && self.db.peek(key).is_none() {
            self.notify(Class::GENERIC, "del", key);
        }
    }

    /// Waits, instead of replying. Return what this returns.
    pub fn block(&mut self, block: Block) -> Outcome {
        self.effects.block = Some(block);
        Err(Error::BLOCKED)
    }
}

/// Replies with the string that `entry` holds, or with null.
#[inline(always)]
pub fn reply_string(out: &mut Replies, entry: Option<&Entry>) -> Outcome {
    match entry.map(|entry| (entry.shared_string(), entry)) {
        None => out.null(),
        Some((Some(shared), _)) => out.shared_bulk(Bytes::from_owner(shared.clone())),
        Some((None, entry)) => out.bulk(entry.as_string().ok_or(Error::WRONG_TYPE)?),
    }
    Ok(())
}

/// A reply that is not ready yet. The connection runs nothing else until it is.
pub type Deferred = Pin<Box<dyn Future<Output = Result<Value, Error>> + Send>>;

/// A command that belongs to no slot. It reaches slots only through `locks`, as it may be part of a
/// transaction or script that holds some.
pub struct NodeCall<'a, 'k> {
    pub server: &'k Arc<Server>,
    pub session: &'a mut Session,
    pub out: &'a mut Replies,
    pub now: Now,
    pub(crate) locks: &'a mut Locks<'k>,
    pub(crate) activity: &'a mut Activity,
    pub(crate) effects: &'a mut Effects,
    pub(crate) deferred: Option<Deferred>,
}

impl NodeCall<'_, '_> {
    /// Replies with what `reply` comes to, instead of writing to `out`.
    pub fn defer(&mut self, reply: impl Future<Output = Result<Value, Error>> + Send + 'static) {
        self.deferred = Some(Box::pin(reply));
    }

    /// Asks to write about `bytes` to the slots that it holds. If it must wait, it will run again.
    pub(crate) fn begin_write(&mut self, bytes: usize) -> Outcome {
        match self.effects.begin_write(self.server.admit(bytes))? {
            true => Ok(()),
            false => Err(self.locks.give_up(Retry::Later)),
        }
    }
}
