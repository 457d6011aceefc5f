//! Deletes the keys that a node still holds in slots that another node has owned since.
//!
//! Giving up a slot deletes nothing, so that taking it straight back loses nothing.

use std::sync::atomic::Ordering::Acquire;

use mortise_slot_map::SlotSet;
use mortise_store::{Activity, ExpiryMode, Flushed, Now};

use super::LocalMap;
use crate::effects::Effects;
use crate::engine::Scope;
use crate::moving::CLEAR_EFFECT;
use crate::{Counter, Error, Role, Server};

const ROLE_CHANGE_WAITS: usize = 100;

impl Server {
    /// Empties the slots that other nodes own, except the `spared`. A busy one is left for later.
    /// Returns whether there is nothing more to do under the present map.
    pub fn drop_stale_keys(&self, spared: &SlotSet) -> bool {
        let LocalMap { me, topology } = self.cluster.map();
        // A replica gets the deletions from its master.
        if !topology.is_master(me) {
            return true;
        }
        // Until it serves, it may be applying a log that has more of them.
        if self.loading.load(Acquire) || self.duty.load().role != Role::Master {
            return false;
        }
        let foreign = topology.assigned().without(&topology.current_slots(me));
        empty(self, &foreign.without(spared)) == Ok(true)
    }
}

/// Empties `slots`, which this node is about to take.
pub async fn clear(server: &Server, slots: &SlotSet) -> Result<(), Error> {
    // A node that has just left a cluster is about to become the master of a new one.
    for _ in (0..ROLE_CHANGE_WAITS).take_while(|_| server.duty.load().role == Role::Changing) {
        server.journal.next_change().await;
    }
    while !empty(server, slots)? {
        server.journal.next_change().await;
    }
    // Or a crash could bring the keys back after the slots are this node's.
    server.journal.settled().await;
    Ok(())
}

/// Returns whether no slot had to be left for later.
fn empty(server: &Server, slots: &SlotSet) -> Result<bool, Error> {
    let mut flushed = Flushed::default();
    let mut occupied = slots.iter().filter(|&slot| server.keyspace.key_count_in(slot) > 0);
    let outcome =
        occupied.try_fold(true, |all, slot| Ok(empty_one(server, slot, &mut flushed)? && all));
    if flushed.key_count() > 0 {
        server.clients.count(Counter::Writes, flushed.key_count());
        server.journal.flush();
        server.host.free(flushed);
    }
    outcome
}

fn empty_one(server: &Server, number: u16, flushed: &mut Flushed) -> Result<bool, Error> {
    let Ok(mut slot) = server.lock_soon(number) else { return Ok(false) };
    // It has become this shard's meanwhile, and whoever took it cleared it first.
    if server.routes.load().holds_keys_of(number) {
        return Ok(true);
    }
    let (mut effects, mut activity) = (Effects::default(), Activity::default());
    if !effects.begin_write(server.admit(0))? {
        return Ok(false);
    }
    effects.log(&[CLEAR_EFFECT, itoa::Buffer::new().format(number).as_bytes()]);
    let now = Now { unix_ms: 0, expiry_mode: ExpiryMode::Ignore };
    let mut scope = Scope { server, now, activity: &mut activity, effects: &mut effects };
    scope.flush(&mut slot, flushed);
    scope.finish_alone(&mut slot);
    Ok(true)
}
