//! What follows from the locks, and so is left out of snapshots.

use std::collections::BTreeMap;

use crate::table::Table;
use crate::{Bytes, limits};

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Index {
    /// The lock of each grant, by the end of its lease and its token.
    pub ends: BTreeMap<(u64, u64), Bytes>,
    pub waiters: usize,
    /// Holds and waiters. A waiter counts already, so that there is room to grant it.
    pub claims: usize,
    pub claim_bytes: usize,
}

impl Index {
    pub fn of(table: &Table) -> Self {
        let (mut index, mut ends) = (Self::default(), Vec::new());
        for (name, lock) in table.iter() {
            for grant in &lock.grants {
                ends.push(((grant.ends_us, grant.token), name.clone()));
                grant.holds.iter().for_each(|hold| index.add_claim(grant.bytes(name, hold)));
            }
            lock.queue.iter().for_each(|waiter| index.add_claim(waiter.claim.bytes(name)));
            index.waiters += lock.queue.len();
        }
        Self { ends: ends.into_iter().collect(), ..index }
    }

    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.claims < limits::CLAIMS && self.claim_bytes + bytes <= limits::CLAIM_BYTES
    }

    pub fn add_claim(&mut self, bytes: usize) {
        self.claims += 1;
        self.claim_bytes += bytes;
    }

    pub fn remove_claim(&mut self, bytes: usize) {
        self.claims -= 1;
        self.claim_bytes -= bytes;
    }
}
