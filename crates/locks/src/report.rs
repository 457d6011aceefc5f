//! Questions that change nothing. These types cross the bus: add variants at the end.

use serde::{Deserialize, Serialize};

use crate::lock::Grant;
use crate::table::Table;
use crate::{Bytes, Mode};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Query {
    Info { name: Bytes },
    Scan { cursor: u64 },
    Counter,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Report {
    /// `mode` is `None` for a free lock. The waiters are in order, each with its owner.
    Info {
        mode: Option<Mode>,
        holders: Vec<Holder>,
        waiters: Vec<(Bytes, Mode)>,
    },
    Page {
        cursor: u64,
        names: Vec<Bytes>,
    },
    /// No token so far is higher.
    Counter(u64),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub owner: Bytes,
    pub token: u64,
    pub left_ms: u64,
    pub holds: u64,
}

impl Report {
    pub(crate) fn of(table: &Table, last_token: u64, query: &Query, now_us: u64) -> Self {
        let lock = match query {
            Query::Info { name } => table.get(name),
            Query::Counter => return Self::Counter(last_token),
            &Query::Scan { cursor } => {
                let (cursor, names) = table.page(cursor);
                return Self::Page { cursor, names };
            }
        };
        let holder = |grant: &Grant| Holder {
            owner: grant.owner.clone(),
            token: grant.token,
            left_ms: grant.ends_us.saturating_sub(now_us) / 1000,
            holds: grant.holds.len() as u64,
        };
        let queue = lock.iter().flat_map(|lock| &lock.queue);
        Self::Info {
            mode: lock.map(|lock| lock.mode),
            holders: lock.iter().flat_map(|lock| &lock.grants).map(holder).collect(),
            waiters: queue.map(|waiter| (waiter.claim.owner.clone(), waiter.claim.mode)).collect(),
        }
    }
}
