//! Moving keys as Redis's tools do: `CLUSTER SETSLOT`, `ASK` and `MIGRATE`.
//!
//! At every instant a key of an open slot is served by at most one of the slot's two shards:
//!
//! - The source serves only keys that it holds, so it never gains one (`placement`).
//! - The target creates a key only once the source has vouched that it lacks it.
//! - A key crosses under a ticket. The source stops serving it before it is sent, and deletes or
//!   serves it again only once the target has said, for good, whether it came (`transfer`).
//!
//! `docs/resharding-with-redis-cli.md` has the whole argument.

mod answers;
mod carrier;
mod migrate;
mod order;
mod placement;
mod setslot;
mod step;
mod transfer;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

pub use answers::answer;
pub use carrier::{Carrier, Destination, Exchange, Greeted, Later, Link};
pub(crate) use migrate::migrate;
pub(crate) use order::key_positions;
use parking_lot::Mutex;
pub(crate) use placement::{Detour, Division, Passage, Pause};
pub(crate) use setslot::{bump_epoch, disown, reclaim, set_slot};
pub(crate) use step::MEMO_NOTE;
pub(crate) use transfer::receive;
pub use transfer::tend;

use crate::{Error, Gate};

/// What a node knows of keys on the move that it may safely forget in a crash.
#[derive(Default)]
pub struct Transfers {
    carrier: OnceLock<Arc<dyn Carrier>>,
    /// The slots in which a `MIGRATE` is running, with the keys that it is sending out of the cluster.
    leaving: Mutex<BTreeMap<u16, BTreeSet<Vec<u8>>>>,
    tickets: Mutex<BTreeMap<u16, Ticket>>,
    /// The slots whose sources are known to hold nothing, with when they were turned.
    drained: Mutex<BTreeMap<u16, u64>>,
    /// The slots that this node is turning. Until both masters route by a turn, each would send
    /// clients to the other.
    turning: Mutex<Vec<u16>>,
}

/// Keeps a slot among those that are turning.
struct Turning<'a>(&'a Transfers, u16);

impl Drop for Turning<'_> {
    fn drop(&mut self) {
        let mut turning = self.0.turning.lock();
        turning.iter().position(|&slot| slot == self.1).map(|place| turning.swap_remove(place));
    }
}

/// The right to send keys once, to one master in one term.
struct Ticket {
    number: u64,
    turned_at: u64,
    gate: Arc<Gate>,
}

impl Transfers {
    pub fn connect(&self, carrier: Arc<dyn Carrier>) {
        self.carrier.get_or_init(|| carrier);
    }

    /// Keys that are on their way must not arrive after a flush.
    pub(crate) fn revoke_tickets(&self) {
        self.tickets.lock().clear();
    }

    fn begin_turn(&self, slot: u16) -> Turning<'_> {
        self.turning.lock().push(slot);
        Turning(self, slot)
    }

    fn is_turning(&self, slot: u16) -> bool {
        self.turning.lock().contains(&slot)
    }

    fn carrier(&self) -> Result<&dyn Carrier, Error> {
        let carrier = self.carrier.get().map(|carrier| &**carrier);
        carrier.ok_or(Error::fixed("ERR This node cannot reach others"))
    }
}
