//! Deletes the keys that a node still holds in slots that another node has owned since.
//!
//! Giving up a slot deletes nothing, so that taking it straight back loses nothing.

use std::sync::atomic::Ordering::Acquire;
use std::task::Poll;

use mortise_slot_map::{ClusterId, SlotSet};
use mortise_store::{Activity, Cursor, ExpiryMode, Now};

use super::LocalMap;
use super::slot_keys::KEYS_PER_STEP;
use crate::engine::Scope;
use crate::journal::Effects;
use crate::{Admission, Counter, Error, Role, Server};

const ROLE_CHANGE_WAITS: usize = 100;

/// Clears, in the background, the slots that other nodes own.
#[derive(Default)]
pub struct StaleKeys {
    /// The map that the round in progress, or the last one, is for.
    version: Option<(ClusterId, u64)>,
    /// Where that round goes on from; `None` once it is over.
    next: Option<Cursor>,
}

impl StaleKeys {
    /// Deletes keys for as long as `has_time` allows. Returns whether there is more to do now.
    pub fn run(&mut self, server: &Server, mut has_time: impl FnMut() -> bool) -> bool {
        let LocalMap { me, topology } = server.cluster.map();
        let version = Some((topology.cluster(), topology.epoch()));
        if self.version != version {
            *self = Self { version, next: Some(Cursor::start_of(0)) };
        }
        // A replica gets the deletions from its master.
        if self.next.is_none() || !topology.is_master(me) || server.loading.load(Acquire) {
            return false;
        }
        let foreign = topology.assigned().without(&topology.current_slots(me));
        while let Some(cursor) = self.next {
            let mut following = None;
            if foreign.contains(cursor.slot()) {
                let is_admitted = matches!(server.admit(0), Admission::Open | Admission::Unlogged);
                if !is_admitted || !has_time() {
                    return is_admitted;
                }
                let Ok(after) = delete_some(server, cursor) else { return false };
                following = after;
            }
            self.next = following.or_else(|| server.keyspace.next_occupied_slot(cursor.slot()));
        }
        false
    }
}

/// Empties `slots`, which this node is about to take, letting other connections run between steps.
pub async fn clear(server: &Server, slots: &SlotSet) -> Result<(), Error> {
    // A node that has just left a cluster is about to become the master of a new one.
    for _ in (0..ROLE_CHANGE_WAITS).take_while(|_| server.duty.load().role == Role::Changing) {
        server.journal.next_change().await;
    }
    for slot in slots.iter() {
        let mut next = (server.keyspace.key_count_in(slot) > 0).then(|| Cursor::start_of(slot));
        while let Some(cursor) = next {
            while server.admit(0) == Admission::Backlogged {
                server.journal.next_change().await;
            }
            next = delete_some(server, cursor)?;
            yield_now().await;
        }
    }
    // Or a crash could bring the keys back after the slots are this node's.
    server.journal.settled().await;
    Ok(())
}

/// Deletes a few keys from `cursor` on, and logs it. Returns where to go on from.
fn delete_some(server: &Server, cursor: Cursor) -> Result<Option<Cursor>, Error> {
    let Ok(mut slot) = server.lock_soon(cursor.slot()) else { return Ok(Some(cursor)) };
    // It has become this shard's meanwhile, and whoever took it cleared it first.
    if server.routes.load().is_in_my_shard(cursor.slot()) {
        return Ok(None);
    }
    let (mut effects, mut activity) = (Effects::default(), Activity::default());
    match server.admit(0) {
        Admission::Refused(error) => return Err(error),
        admission => effects.begin(&admission),
    }
    let mut keys = Vec::new();
    let next = slot.scan(cursor, KEYS_PER_STEP, |entry| keys.push(entry.key().to_vec()));
    let now = Now { unix_ms: 0, expiry_mode: ExpiryMode::Ignore };
    for key in &keys {
        slot.db(now, &mut activity).remove(key);
        effects.log(&[b"DEL", key]);
    }
    Scope { server, now, activity: &mut activity, effects: &mut effects }.finish_alone(&mut slot);
    server.clients.count(Counter::Writes, activity.writes);
    Ok(next)
}

async fn yield_now() {
    let mut has_yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
