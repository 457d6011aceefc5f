//! How far a group has read, and how far it lags.
//!
//! A stream does not number its entries, so a count is unknown when deletions hide it.

use super::{Entries, Id};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The last id that was delivered.
    pub last_id: Id,
    /// How many of all the entries ever added are behind it.
    pub entries_read: Option<i64>,
}

impl Position {
    /// Moves on to the next entry, `id`.
    #[inline]
    pub fn advance(&mut self, entries: &Entries, id: Id) {
        let skips_none = entries.first_id() <= self.last_id && !entries.has_gap_from(self.last_id);
        self.entries_read = match self.entries_read {
            Some(read) if skips_none => Some(read.saturating_add(1)),
            _ => entries.added_up_to(id),
        };
        self.last_id = id;
    }

    /// How many entries are still to be delivered.
    pub fn lag(&self, entries: &Entries) -> Option<i64> {
        if entries.is_empty() || self.last_id.max(entries.max_deleted_id) < entries.first_id() {
            return Some(entries.len() as i64);
        }
        let counted = self.entries_read.filter(|_| !entries.has_gap_from(self.last_id));
        Some(entries.added - counted.or_else(|| entries.added_up_to(self.last_id))?)
    }
}

impl Entries {
    /// Whether an entry at or after `id` was deleted.
    #[inline]
    fn has_gap_from(&self, id: Id) -> bool {
        self.max_deleted_id != Id::ZERO && id <= self.max_deleted_id
    }

    /// How many entries were added up to `id`, which is known only at the stream's two ends.
    pub fn added_up_to(&self, id: Id) -> Option<i64> {
        if self.added == 0 || id == self.last_id {
            return Some(self.added);
        }
        if self.is_empty() {
            return (id < self.last_id).then_some(self.added);
        }
        let is_known = id <= self.first_id() && self.max_deleted_id < self.first_id();
        is_known.then(|| self.added - self.len() as i64 + i64::from(id == self.first_id()))
    }
}
