//! Keys crossing an open slot: sent under a ticket, in doubt, and then here or there for good.

use std::collections::BTreeSet;
use std::sync::Arc;

use mortise_persistence::rdb;
use mortise_resp::{Args, Value, parse_integer};
use mortise_slot_map::{Finding, Inquiry, NodeId, Topic};
use mortise_store::{Entry, Memo};

use super::answers::inquire;
use super::migrate::{DELETED, Errand, target_error};
use super::step::{Held, Mark, TIMELESS, step};
use super::{Exchange, Link};
use crate::call::NodeCall;
use crate::engine::Scope;
use crate::error::Outcome;
use crate::outbox::Class;
use crate::{Error, Role, Server};

const FIRST_KEY: usize = 4;
const KEY_WORDS: usize = 3;
const VOID_TICKET: Error = Error::fixed("ERR The ticket for these keys is no longer valid");

impl Errand {
    /// Moves the keys to `peer`, which is in this cluster. Returns whether there were any.
    pub async fn cross(&self, link: &mut dyn Link, peer: NodeId) -> Result<bool, Error> {
        let (server, slot) = (&self.server, self.slot);
        if self.order.copies {
            return Err(Error::fixed(
                "ERR MIGRATE COPY would leave a key on two shards of one cluster",
            ));
        }
        // The ticket precedes the doubt, so whoever inherits the doubt can revoke the ticket.
        let (turned_at, ticket) = self.obtain_ticket(peer).await?;
        let (request, mark) = step(server, slot, |held| {
            let opened_at = self.opening_to(held, peer).filter(|&(_, turn)| turn == turned_at);
            let (opened_at, _) = opened_at.ok_or_else(|| self.not_migrating())?;
            let mode = if self.order.replaces { "REPLACE" } else { "NEW" };
            let mut words =
                ["CLUSTER", "RECEIVE", &ticket.to_string(), mode].map(Vec::from).to_vec();
            let mut keys = BTreeSet::new();
            for (key, expiry, payload) in self.pack(held) {
                words.extend([key.to_vec(), expiry.unwrap_or(0).to_string().into(), payload]);
                keys.insert(key.to_vec());
            }
            if keys.is_empty() {
                return Ok(None);
            }
            held.set_memo(Some(Memo { opened_at, ticket, keys }));
            Ok(Some(words))
        })
        .await?;
        mark.durable(server).await?;
        let (mut exchange, mut replies) = (Exchange::default(), Vec::new());
        match request {
            Some(words) => exchange.push(&words),
            None => return Ok(false),
        }
        link.call(&exchange, &mut replies).await?;
        if let Some(error) = replies.iter().find_map(target_error) {
            resolve(server, slot).await?;
            return Err(error);
        }
        conclude(server, slot, ticket, true).await.map(|()| true)
    }

    /// When the slot was opened and last turned, if its keys are to go to `peer`.
    fn opening_to(&self, held: &Held, peer: NodeId) -> Option<(u64, u64)> {
        let opening = held.opening().filter(|opening| opening.is_source && opening.peer == peer)?;
        Some((opening.opened_at, opening.turned_at))
    }

    fn not_migrating(&self) -> Error {
        let slot = self.slot;
        Error::new(format!("ERR Slot {slot} is not migrating from this node to the target"))
    }

    async fn obtain_ticket(&self, peer: NodeId) -> Result<(u64, u64), Error> {
        let (server, slot) = (&self.server, self.slot);
        let mut has_caught_up = false;
        loop {
            let (opening, _) = step(server, slot, |held| Ok(self.opening_to(held, peer))).await?;
            match opening {
                Some((_, epoch)) => {
                    let inquiry = Inquiry { slot, epoch, topic: Topic::Ticket };
                    if let Finding::Ticket(ticket) = inquire(server, peer, inquiry).await {
                        return Ok((epoch, ticket));
                    }
                    self.pause().await?;
                }
                None if has_caught_up => return Err(self.not_migrating()),
                None => has_caught_up = server.cluster.catch_up().await.map(|_| true)?,
            }
        }
    }
}

/// `CLUSTER RECEIVE`. It stores all of the keys together with a receipt, or nothing.
pub fn receive(call: &mut NodeCall, args: Args) -> Outcome {
    if !(args.len() - FIRST_KEY).is_multiple_of(KEY_WORDS) {
        return Err(Error::arity("cluster|receive"));
    }
    let number = |word| parse_integer(word).and_then(|number| u64::try_from(number).ok());
    let (ticket, server) = (number(&args[2]).ok_or(VOID_TICKET)?, call.server);
    let slot = server.keyspace.slot_of(&args[FIRST_KEY]);
    let unpack = |at: usize| {
        let expiry = Some(number(&args[at + 1]).ok_or(Error::NOT_AN_INTEGER)?).filter(|&at| at > 0);
        if server.keyspace.slot_of(&args[at]) != slot {
            return Err(Error::CROSS_SLOT);
        }
        rdb::restore(&args[at], expiry, &args[at + 2], server.limits.bulk_bytes())
            .map_err(|error| Error::new(format!("ERR {error}")))
    };
    let places = (FIRST_KEY..args.len()).step_by(KEY_WORDS);
    let entries = places.clone().map(unpack).collect::<Result<Vec<Entry>, _>>()?;
    call.locks.slot(slot)?;
    call.begin_write(args.encoded().len())?;
    let now = mortise_store::Now { unix_ms: call.now.unix_ms, ..TIMELESS };
    let scope = Scope { server, now, activity: call.activity, effects: call.effects };
    let mut held = Held::new(call.locks.held(slot), scope);
    let opened_at = redeem(&held, ticket).ok_or(VOID_TICKET)?;
    let mut db = held.slot.db(now, held.scope.activity);
    if &args[3] != b"REPLACE" && entries.iter().any(|entry| db.peek(entry.key()).is_some()) {
        return Err(Error::fixed("BUSYKEY Target key name already exists."));
    }
    held.scope.listen();
    held.together(|held| {
        for (at, entry) in places.zip(entries) {
            let (key, expiry, payload) = (&args[at], &args[at + 1], &args[at + 2]);
            held.slot.db(now, held.scope.activity).insert(entry);
            held.scope.effects.log(&[b"RESTORE", key, expiry, payload, b"REPLACE", b"ABSTTL"]);
            held.notify(key, (Class::GENERIC, "restore"));
        }
        held.set_memo(Some(Memo { opened_at, ticket, keys: BTreeSet::new() }));
    });
    held.scope.note_changes(held.slot);
    let (server, gate) = (server.clone(), held.gate);
    call.defer(async move {
        Mark::new(&server, gate).durable(&server).await?;
        Ok(Value::ok())
    });
    Ok(())
}

/// Uses up the ticket, if it is the slot's present one, and returns when the slot was opened.
fn redeem(held: &Held, number: u64) -> Option<u64> {
    let (mut tickets, slot) = (held.scope.server.transfers.tickets.lock(), held.slot.number());
    tickets.get(&slot).filter(|ticket| ticket.number == number)?;
    let (ticket, opening) = (tickets.remove(&slot)?, held.opening()?);
    let is_valid = ticket.turned_at == opening.turned_at && Arc::ptr_eq(&ticket.gate, &held.gate);
    is_valid.then_some(opening.opened_at)
}

/// Ends the doubt about the keys sent under `ticket`, deleting them if they `arrived`.
async fn conclude(server: &Server, slot: u16, ticket: u64, arrived: bool) -> Outcome {
    let ((), mark) = step(server, slot, |held| {
        // Without it, the target has been forgotten and the keys are being served again.
        let memo = held.memo().filter(|memo| memo.ticket == ticket);
        let memo = memo.ok_or(Error::fixed("IOERR The slot was closed during the transfer"))?;
        held.together(|held| {
            memo.keys.iter().filter(|_| arrived).for_each(|key| held.remove(key, DELETED));
            held.set_memo(None);
        });
        Ok(())
    })
    .await?;
    mark.committed(server).await
}

/// Tries once to learn what became of the slot's keys in doubt. No `MIGRATE` may be sending them.
async fn resolve(server: &Arc<Server>, slot: u16) -> Outcome {
    let find = |held: &mut Held| Ok(held.opening().cloned().zip(held.memo()));
    let (Some((opening, memo)), _) = step(server, slot, find).await? else { return Ok(()) };
    if memo.is_receipt() {
        return Ok(());
    }
    let topic = Topic::Revoke { opened_at: memo.opened_at, ticket: memo.ticket };
    match inquire(server, opening.peer, Inquiry { slot, epoch: opening.turned_at, topic }).await {
        Finding::Yes => conclude(server, slot, memo.ticket, true).await,
        Finding::No => conclude(server, slot, memo.ticket, false).await,
        _ => Ok(()),
    }
}

/// Resolves the doubts that a failed `MIGRATE` or an earlier master left, and drops what is left
/// of slots that have closed. Call it every few milliseconds.
pub async fn tend(server: &Arc<Server>) {
    let routes = server.routes.load_full();
    // A note that is newer than these routes is lost, and the target then only asks again.
    server.transfers.drained.lock().retain(|&slot, _| routes.opening(slot).is_some());
    if server.duty.load().role != Role::Master {
        return;
    }
    let is_void = |slot, memo: &Memo| {
        let map = server.cluster.map().topology;
        map.open_slot(slot).is_none_or(|open| open.opened_at != memo.opened_at)
    };
    for (slot, memo) in server.keyspace.memos.all() {
        let outcome = if is_void(slot, &memo) {
            let drop_memo = |held: &mut Held| {
                if server.keyspace.memos.get(slot).is_some_and(|memo| is_void(slot, &memo)) {
                    held.set_memo(None);
                }
                Ok(())
            };
            step(server, slot, drop_memo).await.map(drop)
        } else if !memo.is_receipt()
            && let Some(_turn) = super::migrate::Turn::take(server, slot)
        {
            resolve(server, slot).await
        } else {
            Ok(())
        };
        // This node cannot write now, so the rest would fail too.
        if outcome.is_err() {
            return;
        }
    }
}
