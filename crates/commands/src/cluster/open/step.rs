//! Short pieces of work on a locked slot, between which a transfer waits.

use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::task::Poll;

use mortise_slot_map::{Opening, Routes};
use mortise_store::{Activity, Entry, ExpiryMode, Memo, Now, SlotGuard};

use crate::effects::Effects;
use crate::engine::Scope;
use crate::error::Outcome;
use crate::outbox::Class;
use crate::{Counter, Error, Gate, NOTE_COMMAND, Server};

/// The kind of note in the stream that sets or clears a slot's memo.
pub const MEMO_NOTE: &[u8] = b"SLOT-MEMO";

/// Keys are where they are stored, whether or not they have expired.
pub const TIMELESS: Now = Now { unix_ms: 0, expiry_mode: ExpiryMode::Ignore };
pub const DEPOSED: Error =
    Error::fixed("IOERR This node stopped being a master before the transfer was confirmed");

/// A slot that is locked on a master that may write.
pub struct Held<'a, 'k> {
    pub slot: &'a mut SlotGuard<'k>,
    pub scope: Scope<'a>,
    pub routes: Arc<Routes>,
    pub gate: Arc<Gate>,
}

/// What is stored under `key`, be it expired or a cached miss.
pub fn with_entry<R>(
    slot: &mut SlotGuard,
    key: &[u8],
    read: impl FnOnce(&Entry) -> R,
) -> Option<R> {
    let mut activity = Activity { no_touch: true, ..Activity::default() };
    let mut db = slot.db(TIMELESS, &mut activity);
    match db.peek(key) {
        Some(entry) => Some(read(entry)),
        None => db.absence(key).map(read),
    }
}

pub fn holds(slot: &mut SlotGuard, key: &[u8]) -> bool {
    with_entry(slot, key, |_| ()).is_some()
}

/// The memo of a slot that is open, unless it is left from an earlier opening.
pub fn current_memo(server: &Server, slot: u16, opening: &Opening) -> Option<Arc<Memo>> {
    server.keyspace.memos.get(slot).filter(|memo| memo.opened_at == opening.opened_at)
}

/// Whether any of `keys` must not be served, since another server may have it.
pub fn has_frozen<'w>(
    server: &Server,
    slot: u16,
    opening: Option<&Opening>,
    mut keys: impl Iterator<Item = &'w [u8]>,
) -> bool {
    let memo = opening.and_then(|opening| current_memo(server, slot, opening));
    let leaving = server.transfers.leaving.lock();
    let frozen = [memo.as_ref().map(|memo| &memo.keys), leaving.get(&slot)];
    keys.any(|key| frozen.iter().flatten().any(|frozen| frozen.contains(key)))
}

impl<'a, 'k> Held<'a, 'k> {
    pub fn new(slot: &'a mut SlotGuard<'k>, scope: Scope<'a>) -> Self {
        let (routes, gate) =
            (scope.server.routes.load_full(), scope.server.duty.load().gate.clone());
        Self { slot, scope, routes, gate }
    }

    pub fn opening(&self) -> Option<&Opening> {
        self.routes.opening(self.slot.number())
    }

    pub fn memo(&self) -> Option<Arc<Memo>> {
        current_memo(self.scope.server, self.slot.number(), self.opening()?)
    }

    pub fn is_in_doubt(&self) -> bool {
        self.memo().is_some_and(|memo| !memo.is_receipt())
    }

    pub fn is_empty(&self) -> bool {
        self.scope.server.keyspace.key_count_in(self.slot.number()) == 0
    }

    pub fn set_memo(&mut self, memo: Option<Memo>) {
        let number = self.slot.number();
        self.scope.effects.log(&[NOTE_COMMAND, MEMO_NOTE, &Memo::encode(number, memo.as_ref())]);
        self.scope.server.keyspace.memos.set(number, memo);
    }

    /// Logs what `work` does as one transaction.
    pub fn together(&mut self, work: impl FnOnce(&mut Self)) {
        let start = self.scope.effects.len();
        work(self);
        self.scope.effects.enclose_in_transaction(start);
    }

    pub fn remove(&mut self, key: &[u8], (class, event): (Class, &'static str)) {
        let existed = self.slot.db(TIMELESS, self.scope.activity).remove(key).is_some();
        self.scope.effects.log(&[b"DEL", key]);
        if existed {
            self.notify(key, (class, event));
        }
    }

    pub fn notify(&mut self, key: &[u8], (class, event): (Class, &'static str)) {
        self.scope.effects.outbox.notify(self.scope.activity, class, event, key);
    }
}

/// All that a master had done by the end of a step.
pub struct Mark {
    pub gate: Arc<Gate>,
    offset: u64,
}

impl Mark {
    /// Call while no effect is still to be appended.
    pub fn new(server: &Server, gate: Arc<Gate>) -> Self {
        Self { gate, offset: server.journal.end() }
    }

    /// Waits until no failover can undo it.
    pub async fn committed(&self, server: &Server) -> Outcome {
        server.journal.flush();
        std::future::poll_fn(|context| {
            let is_over = || self.gate.committed() >= self.offset || self.gate.is_closed();
            if !is_over() {
                self.gate.wake_at(self.offset, context.waker());
            }
            if is_over() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        if self.gate.committed() >= self.offset { Ok(()) } else { Err(DEPOSED) }
    }

    /// Waits until it is fsynced too. Otherwise a loss of power, which may cost the last second's
    /// writes, could cost keys of any age.
    pub async fn durable(&self, server: &Server) -> Outcome {
        let settled = server.journal.settled();
        self.committed(server).await?;
        settled.await;
        Ok(())
    }
}

/// Runs `work` once the slot is free and the log has room.
pub async fn step<R>(
    server: &Server,
    slot: u16,
    mut work: impl FnMut(&mut Held) -> Result<R, Error>,
) -> Result<(R, Mark), Error> {
    loop {
        if let Some(done) = try_step(server, slot, &mut work).transpose() {
            server.journal.flush();
            return done;
        }
        server.journal.next_change().await;
    }
}

fn try_step<R>(
    server: &Server,
    number: u16,
    work: &mut impl FnMut(&mut Held) -> Result<R, Error>,
) -> Result<Option<(R, Mark)>, Error> {
    let Ok(mut slot) = server.lock_soon(number) else { return Ok(None) };
    if server.loading.load(Acquire) {
        return Err(Error::LOADING);
    }
    let (mut effects, mut activity) = (Effects::default(), Activity::default());
    if !effects.begin_write(server.admit(0))? {
        return Ok(None);
    }
    let scope = Scope { server, now: TIMELESS, activity: &mut activity, effects: &mut effects };
    let mut held = Held::new(&mut slot, scope);
    held.scope.listen();
    let outcome = work(&mut held);
    held.scope.finish_alone(held.slot);
    server.clients.count(Counter::Writes, held.scope.activity.writes);
    Ok(Some((outcome?, Mark::new(server, held.gate))))
}
