//! Removing the fields of hashes once they have expired. As with keys, that is a write of its own,
//! which is reported apart from the command that happened to cause it.

use std::{iter, mem};

use crate::db::{Db, ExpiryMode};
use crate::entry::{Editor, Entry, Kind, View};
use crate::values::hash::Hash;
use crate::values::packed::{put_element, take_element};

/// A hash of up to this many fields loses all that have expired whenever a command uses it.
const FEW_FIELDS: usize = 512;
/// The sweep lets a hash wait a millisecond for this many fields, so that each reading of one of its
/// pieces finds several to remove...
const FIELDS_PER_WAITED_MS: usize = 256;
/// ...but no longer than this.
const MAX_WAIT_MS: usize = 4096;

/// Fields that were removed from one hash because they had expired.
pub struct ExpiredFields {
    pub key: Box<[u8]>,
    /// They were its last, so the key is gone too.
    pub emptied: bool,
    names: Vec<u8>,
}

impl ExpiredFields {
    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.names[..];
        iter::from_fn(move || (!rest.is_empty()).then(|| take_element(&mut rest)))
    }
}

impl Entry {
    /// Whether it is a hash in which some field has an expiry.
    #[inline(always)]
    pub fn has_field_expiries(&self) -> bool {
        self.is(Kind::Hash) && self.view::<Hash>().is_some_and(View::<Hash>::has_expiries)
    }

    /// When the sweep should next look at its fields.
    #[inline(always)]
    pub(crate) fn fields_sweep_at(&self) -> Option<u64> {
        if self.has_field_expiries() { self.next_field_sweep() } else { None }
    }

    #[cold]
    fn next_field_sweep(&self) -> Option<u64> {
        let hash = self.view::<Hash>()?;
        let wait_ms = (hash.len() / FIELDS_PER_WAITED_MS).min(MAX_WAIT_MS).next_power_of_two();
        Some(hash.due()? | (wait_ms as u64 - 1))
    }
}

impl Db<'_, '_> {
    /// Removes those of `fields` that have expired from the hash at `key`, if this node may.
    #[inline(always)]
    pub fn expire_fields<'w>(&mut self, key: &[u8], fields: impl IntoIterator<Item = &'w [u8]>) {
        if self.peek(key).is_some_and(Entry::has_field_expiries) {
            self.expire_named_fields(key, &mut fields.into_iter());
        }
    }

    /// The same for all of its fields, which takes time in proportion to how many have expired.
    #[inline]
    pub fn expire_all_fields(&mut self, key: &[u8]) {
        while self.due_hash(key).is_some() {
            self.expire_some_fields(key);
        }
    }

    #[cold]
    fn expire_named_fields(&mut self, key: &[u8], fields: &mut dyn Iterator<Item = &[u8]>) {
        let now = self.now();
        let Some(hash) = self.due_hash(key) else { return };
        if hash.len() <= FEW_FIELDS {
            return self.expire_all_fields(key);
        }
        self.remove_as_expired(key, |hash, names| {
            for field in fields {
                if hash.view().get(field).is_some_and(|item| now.is_past(item.expiry)) {
                    hash.remove(field);
                    put_element(names, field);
                }
            }
        });
    }

    /// Reads at most a few hundred fields, and returns a bound on how many.
    pub(crate) fn expire_some_fields(&mut self, key: &[u8]) -> usize {
        let (now_ms, mut read) = (self.now().unix_ms, 0);
        self.remove_as_expired(key, |hash, names| {
            read = hash.view().len().min(FEW_FIELDS);
            hash.remove_some_expired(now_ms, |field| put_element(names, field));
        });
        read
    }

    /// The hash at `key`, if it may have expired fields and this node may remove them.
    #[inline]
    fn due_hash(&mut self, key: &[u8]) -> Option<View<'_, Hash>> {
        let now = self.now();
        let hash = self.peek(key)?.view::<Hash>()?;
        (now.expiry_mode == ExpiryMode::Remove && now.is_past(hash.due())).then_some(hash)
    }

    fn remove_as_expired(
        &mut self,
        key: &[u8],
        remove: impl FnOnce(&mut Editor<Hash>, &mut Vec<u8>),
    ) {
        // This is neither the command's own write nor a use of the key.
        let activity = self.activity();
        let (writes, changes) = (activity.writes, activity.changes.len());
        let no_touch = mem::replace(&mut activity.no_touch, true);
        let mut names = Vec::new();
        let emptied = self.edit(key, |hash| {
            remove(hash, &mut names);
            hash.has_vanished()
        });
        let activity = self.activity();
        (activity.writes, activity.no_touch) = (writes, no_touch);
        if names.is_empty() {
            // The hash has only learnt that the expiry that it was due for has since been changed.
            activity.changes.truncate(changes);
        } else {
            let emptied = emptied == Ok(Some(true));
            activity.expired_fields.push(ExpiredFields { key: key.into(), emptied, names });
        }
    }
}
