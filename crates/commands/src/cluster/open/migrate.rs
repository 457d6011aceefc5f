//! `MIGRATE`. No slot is locked while it waits, and only its own keys are held up.

use std::collections::BTreeSet;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::Instant;

use mortise_persistence::rdb;
use mortise_resp::{Args, Value};
use mortise_slot_map::{NodeId, Route, Routes};
use mortise_store::{ExpiryMode, Now};

use super::order::Order;
use super::step::{DEPOSED, Held, holds, step, with_entry};
use super::{Exchange, Link};
use crate::args::parse;
use crate::call::NodeCall;
use crate::engine::redirection;
use crate::error::Outcome;
use crate::outbox::Class;
use crate::{Client, Error, Server};

pub const DELETED: (Class, &str) = (Class::GENERIC, "del");

/// One call of `MIGRATE`.
pub struct Errand {
    pub server: Arc<Server>,
    pub order: Order,
    pub slot: u16,
    client: Arc<Client>,
    started: Instant,
    started_at_ms: u64,
}

pub fn migrate(call: &mut NodeCall, args: Args) -> Outcome {
    if call.locks.is_nested {
        return Err(Error::fixed("ERR MIGRATE cannot run in a transaction or script"));
    }
    let order = Order::parse(args, call.session.client.is_tls())?;
    let Some(slot) = call.server.shared_slot(order.keys.iter().map(Vec::as_slice))? else {
        call.out.simple("NOKEY");
        return Ok(());
    };
    let (server, started, started_at_ms) = (call.server.clone(), Instant::now(), call.now.unix_ms);
    let errand =
        Errand { server, order, slot, client: call.session.client.clone(), started, started_at_ms };
    errand.check_route(&errand.server.routes.load())?;
    call.defer(async move {
        Ok(if errand.run().await? { Value::ok() } else { Value::Simple("NOKEY".into()) })
    });
    Ok(())
}

/// The error for a reply of the other server that is not `OK`.
pub fn target_error(reply: &Value) -> Option<Error> {
    const BEFORE: &str = "ERR Target instance replied with error: ";
    match reply {
        Value::Simple(text) if text == "OK" => None,
        Value::Error(text) => Some(Error::new([BEFORE, text].concat())),
        _ => Some(Error::new([BEFORE, "an unexpected reply"].concat())),
    }
}

impl Errand {
    /// Returns whether any of the keys existed.
    async fn run(&self) -> Result<bool, Error> {
        let (server, slot) = (&self.server, self.slot);
        let look = |held: &mut Held| {
            self.check_route(&held.routes)?;
            Ok(self.order.keys.iter().any(|key| holds(held.slot, key)))
        };
        if let (false, mark) = step(server, slot, look).await? {
            return mark.committed(server).await.map(|()| false);
        }
        let carrier = server.transfers.carrier()?;
        let (mut link, mut greeted) = carrier.dial(self.order.destination.clone()).await?;
        let id = match greeted.pop() {
            Some(Value::Bulk(id)) => parse(&id),
            _ => None,
        };
        greeted.iter().find_map(target_error).map_or(Ok(()), Err)?;
        let turn = self.await_turn().await?;
        let is_member = |id: &NodeId| server.cluster.map().topology.nodes().contains_key(id);
        match id.filter(is_member) {
            Some(peer) => self.cross(&mut *link, peer).await,
            None => self.leave(&mut *link, turn).await,
        }
    }

    fn check_route(&self, routes: &Routes) -> Outcome {
        match *routes.route(self.slot) == Route::Here || routes.opening(self.slot).is_some() {
            true => Ok(()),
            false => Err(redirection(self.slot, routes, &self.client)),
        }
    }

    /// Waits until no other transfer in the slot is running or in doubt.
    async fn await_turn(&self) -> Result<Turn<'_>, Error> {
        loop {
            if let Some(turn) = Turn::take(&self.server, self.slot)
                && !step(&self.server, self.slot, |held| Ok(held.is_in_doubt())).await?.0
            {
                return Ok(turn);
            }
            self.pause().await?;
        }
    }

    /// Waits a little, unless the time is up.
    pub async fn pause(&self) -> Outcome {
        if self.started.elapsed() >= self.order.destination.timeout {
            return Err(Error::fixed("IOERR error or timeout waiting for the target instance"));
        }
        self.server.journal.next_change().await;
        Ok(())
    }

    fn now_ms(&self) -> u64 {
        self.started_at_ms + self.started.elapsed().as_millis() as u64
    }

    /// Each key that exists, with its expiry and its payload. Expired keys and cached misses are
    /// removed instead, or a tool would find them in the slot for ever.
    pub fn pack(&self, held: &mut Held) -> Vec<(&[u8], Option<u64>, Vec<u8>)> {
        let now = Now { unix_ms: self.now_ms(), expiry_mode: ExpiryMode::Remove };
        let mut packed = Vec::new();
        for key in &self.order.keys {
            let pack = |entry: &_| now.shows(entry).then(|| (entry.expiry(), rdb::dump(entry)));
            match with_entry(held.slot, key, pack) {
                Some(Some((expiry, payload))) => packed.push((&key[..], expiry, payload)),
                Some(None) => held.remove(key, (Class::EXPIRED, "expired")),
                None => {}
            }
        }
        packed
    }

    /// Sends the keys to a server outside the cluster, and deletes those that it has taken.
    async fn leave(&self, link: &mut dyn Link, turn: Turn<'_>) -> Result<bool, Error> {
        let (server, slot) = (&self.server, self.slot);
        if !self.order.copies {
            turn.guard(true);
        }
        let mut exchange = Exchange::default();
        let (sent, packed_at) = step(server, slot, |held| {
            self.check_route(&held.routes)?;
            let mut sent = Vec::new();
            for (key, expiry, payload) in self.pack(held) {
                let ttl =
                    expiry.map_or(0, |at| at.saturating_sub(self.now_ms()).max(1)).to_string();
                let words = [b"RESTORE-ASKING", key, ttl.as_bytes(), &payload, b"REPLACE"];
                exchange.push(&words[..words.len() - usize::from(!self.order.replaces)]);
                sent.push(key);
            }
            if !self.order.copies {
                turn.freeze(sent.iter().map(|key| key.to_vec()).collect());
            }
            Ok(sent)
        })
        .await?;
        // The other server must not get a write that a failover could undo.
        packed_at.committed(server).await?;
        let mut replies = Vec::new();
        let linked = link.call(&exchange, &mut replies).await;
        if !self.order.copies {
            let ((), mark) = step(server, slot, |held| {
                if !Arc::ptr_eq(&held.gate, &packed_at.gate) {
                    return Err(DEPOSED);
                }
                self.check_route(&held.routes).or(Err(Error::fixed(
                    "IOERR The slot changed hands before the keys could be deleted",
                )))?;
                let taken = sent.iter().zip(&replies).filter(|(_, to)| target_error(to).is_none());
                held.together(|held| taken.for_each(|(key, _)| held.remove(key, DELETED)));
                turn.freeze(BTreeSet::new());
                Ok(())
            })
            .await?;
            mark.committed(server).await?;
        }
        replies.iter().find_map(target_error).map_or(linked, Err).map(|()| !sent.is_empty())
    }
}

/// The right to send a slot's keys, or to resolve a doubt about them.
pub struct Turn<'a> {
    server: &'a Server,
    slot: u16,
}

impl<'a> Turn<'a> {
    pub fn take(server: &'a Server, slot: u16) -> Option<Self> {
        match server.transfers.leaving.lock().entry(slot) {
            Entry::Vacant(free) => _ = free.insert(BTreeSet::new()),
            Entry::Occupied(_) => return None,
        }
        Some(Self { server, slot })
    }

    /// Takes the slot off the hot path, or puts it back.
    fn guard(&self, is_guarded: bool) {
        if self.server.routes.load().guarded().contains(&self.slot) != is_guarded {
            let toggled = BTreeSet::from([self.slot]);
            self.server.routes.rcu(|routes| routes.guarding(routes.guarded() ^ &toggled));
        }
    }

    /// Holds up requests for `keys`, in a slot that was guarded before it was locked.
    fn freeze(&self, keys: BTreeSet<Vec<u8>>) {
        self.server.transfers.leaving.lock().insert(self.slot, keys);
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.guard(false);
        self.server.transfers.leaving.lock().remove(&self.slot);
    }
}
