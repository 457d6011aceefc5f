//! What was done to a slot, for the caller to log, count and pass on.

use crate::entry::{Entry, SharedString};
use crate::field_expiry::ExpiredFields;

/// What happened to a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Added,
    Modified,
    Removed,
    Expired,
    /// Nothing: it was to be read, and was missing.
    Missed,
    /// Nothing: it was to be removed, and was missing.
    AlreadyGone,
}

impl Change {
    pub fn is_write(self) -> bool {
        matches!(self, Self::Added | Self::Modified | Self::Removed | Self::Expired)
    }
}

#[derive(Default)]
pub struct Activity {
    /// Keys that were removed because they had expired.
    pub expired: Vec<Entry>,
    pub expired_fields: Vec<ExpiredFields>,
    /// Other changes.
    pub writes: u64,
    pub hits: u64,
    pub misses: u64,
    /// A large value was used, so the next commands are worth a [`crate::Trail`].
    pub met_large: bool,
    /// Using a key leaves its idle time alone.
    pub no_touch: bool,
    /// What happened to the keys of observed slots, in order.
    pub changes: Vec<(Box<[u8]>, Change)>,
    /// Every slot counts as observed.
    pub observes_all: bool,
    /// A value in the running request that may be stored without a copy.
    pub offered: Option<SharedString>,
}

impl Activity {
    #[inline(always)]
    pub(crate) fn observes(&self, slot_is_observed: bool) -> bool {
        slot_is_observed | self.observes_all
    }

    #[cold]
    pub(crate) fn record(&mut self, key: &[u8], change: Change) {
        self.changes.push((key.into(), change));
    }
}
