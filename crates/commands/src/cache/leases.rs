//! The right to fill a key. Leases are in this node's memory only, among the key's observers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use mortise_slot_map::Routes;
use mortise_store::{Activity, Change, Db, Now};
use parking_lot::Mutex;

use crate::effects::Effects;
use crate::engine::Scope;
use crate::{Error, Gate, Server};

const MAX_LEASE_BYTES: usize = 256 << 20;
/// About what a lease takes besides two copies of its key.
const LEASE_BYTES: usize = 300;

pub struct Lease {
    id: u64,
    until_ms: u64,
    /// Under another term or map, the key may have been deleted unobserved.
    issued_under: (Arc<Gate>, Arc<Routes>),
}

#[derive(Default)]
struct Deadlines {
    /// By time and id.
    keys: BTreeMap<(u64, u64), Box<[u8]>>,
    bytes: usize,
    /// Where the round of lapsed leases goes on from, past any whose slot a long script holds.
    next: (u64, u64),
}

pub struct Leases {
    last_id: AtomicU64,
    deadlines: Mutex<Deadlines>,
}

impl Default for Leases {
    /// Ids count on from a random start, so no other node or run has them. Doubles hold them exactly.
    fn default() -> Self {
        Self { last_id: fastrand::u64(1 << 40..1 << 52).into(), deadlines: Mutex::default() }
    }
}

impl Leases {
    /// Call with a lease that has been taken from its key.
    pub(crate) fn forget(&self, lease: &Lease) {
        self.deadlines.lock().remove((lease.until_ms, lease.id));
    }
}

impl Deadlines {
    fn remove(&mut self, deadline: (u64, u64)) {
        self.bytes -= self.keys.remove(&deadline).map_or(0, |key| cost(&key));
    }
}

fn cost(key: &[u8]) -> usize {
    LEASE_BYTES + 2 * key.len()
}

impl Server {
    /// The id of the lease that holds on `key` now.
    pub(super) fn current_lease(&self, db: &Db, key: &[u8]) -> Option<u64> {
        self.observers.with_lease(self.keyspace.slot_of(key), key, |lease| {
            let (gate, routes) = &lease.issued_under;
            let holds = db.now().unix_ms < lease.until_ms
                && Arc::ptr_eq(gate, &self.duty.load().gate)
                && Arc::ptr_eq(routes, &self.routes.load());
            holds.then_some(lease.id)
        })?
    }

    pub(super) fn issue_lease(&self, db: &mut Db, key: &[u8], lease_ms: u64) -> Result<u64, Error> {
        let leases = &self.observers.leases;
        let (id, until_ms) = (leases.last_id.fetch_add(1, Relaxed), db.now().unix_ms + lease_ms);
        let mut deadlines = leases.deadlines.lock();
        if deadlines.bytes + cost(key) > MAX_LEASE_BYTES {
            return Err(Error::fixed("ERR too many fills are under way"));
        }
        deadlines.bytes += cost(key);
        deadlines.keys.insert((until_ms, id), key.into());
        drop(deadlines);
        let issued_under = (self.duty.load().gate.clone(), self.routes.load_full());
        self.observers.grant_lease(db.slot(), key, Lease { id, until_ms, issued_under });
        Ok(id)
    }

    /// Ends some of the leases that have lapsed, and passes each on to whoever waits. Returns
    /// whether there are more.
    pub fn pass_on_lapsed_leases(&self, now_ms: u64) -> bool {
        const STEP_LEASES: usize = 256;
        let mut deadlines = self.observers.leases.deadlines.lock();
        let lapsed = deadlines.keys.range(deadlines.next..).take(STEP_LEASES);
        let lapsed = lapsed.take_while(|&(&(until_ms, _), _)| until_ms <= now_ms);
        let lapsed: Vec<_> = lapsed.map(|(&deadline, key)| (deadline, key.clone())).collect();
        let last = lapsed.get(STEP_LEASES - 1).map(|&(deadline, _)| deadline);
        deadlines.next = last.unwrap_or_default();
        drop(deadlines);
        let (mut activity, mut effects) = (Activity::default(), Effects::default());
        for ((_, id), key) in lapsed {
            let number = self.keyspace.slot_of(&key);
            let Ok(mut slot) = self.lock_soon(number) else { continue };
            if self.observers.with_lease(number, &key, |lease| lease.id) != Some(id) {
                continue;
            }
            let admission = self.admit(0);
            effects.begin(&admission);
            if self.observers.note_change(number, &key, Change::AlreadyGone) {
                effects.ready_keys.push_back((number, key));
            }
            let now = Now { unix_ms: now_ms, expiry_mode: self.expiry_mode(&admission) };
            let mut scope =
                Scope { server: self, now, activity: &mut activity, effects: &mut effects };
            scope.listen();
            scope.serve_waiters(&mut slot);
            scope.finish_alone(&mut slot);
        }
        last.is_some()
    }
}
