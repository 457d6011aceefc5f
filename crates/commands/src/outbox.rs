//! What commands have to tell other clients, gathered until their effects have an offset.

use std::mem;
use std::sync::Arc;

use mortise_store::{Activity, Change};

pub(crate) use crate::pubsub::Class;
use crate::pubsub::{Condition, Hub, Letters};
use crate::tracking::{Reader, Touch, Touched};

/// A request that touches more keys than this invalidates all instead, so that memory is bounded.
const MAX_TOUCHED_KEYS: usize = 1 << 20;
/// Room for more than this is not kept.
const KEPT_TOUCHED_KEYS: usize = 1024;

#[derive(Default)]
pub(crate) struct Outbox {
    /// The events that anyone wants.
    pub classes: Class,
    /// Some client tracks keys.
    is_tracked: bool,
    /// There may be something to release.
    has_news: bool,
    letters: Letters,
    /// How many of the activity's changes, and of its hashes with expired fields, have had their events.
    announced: usize,
    announced_hashes: usize,
    touched: Touched,
    is_flushed: bool,
    /// The tracking client whose request this is.
    author: Option<Arc<Reader>>,
}

impl Outbox {
    /// Finds out what is wanted. Call it once the slots are locked, so that a client which has read
    /// one of them is seen to be tracking.
    #[inline(always)]
    pub fn listen(&mut self, hub: &Hub, activity: &mut Activity) {
        const OF_THE_STORE: Class = Class::EXPIRED.union(Class::NEW_KEY).union(Class::KEY_MISS);
        (self.classes, self.is_tracked) = (hub.events.wanted(), hub.tracker.is_active());
        activity.observes_all = self.is_tracked | self.classes.intersects(OF_THE_STORE);
    }

    pub fn letters(&mut self) -> &mut Letters {
        self.has_news = true;
        &mut self.letters
    }

    /// Adds a command's event if anyone wants its class, after those of the changes that led to it.
    #[inline(always)]
    pub fn notify(&mut self, activity: &Activity, class: Class, event: &str, key: &[u8]) {
        if self.classes.intersects(class) {
            self.add_event(activity, event, key);
        }
    }

    #[inline(never)]
    fn add_event(&mut self, activity: &Activity, event: &str, key: &[u8]) {
        self.announce_changes(activity);
        self.classes.announce(event, key, self.letters());
    }

    fn announce_changes(&mut self, activity: &Activity) {
        let first = mem::replace(&mut self.announced_hashes, activity.expired_fields.len());
        for fields in &activity.expired_fields[first..] {
            self.announce(Class::HASH, "hexpired", &fields.key);
            if fields.emptied {
                self.announce(Class::GENERIC, "del", &fields.key);
            }
        }
        let first = mem::replace(&mut self.announced, activity.changes.len());
        for (key, change) in &activity.changes[first..] {
            let (class, event) = match change {
                Change::Added => (Class::NEW_KEY, "new"),
                Change::Missed => (Class::KEY_MISS, "keymiss"),
                Change::Expired => (Class::EXPIRED, "expired"),
                Change::Modified | Change::Removed | Change::AlreadyGone => continue,
            };
            self.announce(class, event, key);
        }
    }

    fn announce(&mut self, class: Class, event: &str, key: &[u8]) {
        if self.classes.contains(class) {
            self.classes.announce(event, key, self.letters());
        }
    }

    /// Takes note of the activity's expired fields, which the caller then removes.
    pub fn note_expired_fields(&mut self, activity: &Activity) {
        self.announce_changes(activity);
        self.announced_hashes = 0;
        if self.is_tracked {
            activity.expired_fields.iter().for_each(|hash| self.touch(&hash.key, Touch::Changed));
        }
    }

    /// Takes note of the activity's changes, which the caller then removes. `writes` says whose they are.
    pub fn note_changes(&mut self, activity: &Activity, writes: Touch) {
        self.announce_changes(activity);
        self.announced = 0;
        if self.is_tracked {
            for (key, change) in activity.changes.iter().filter(|(_, change)| change.is_write()) {
                self.touch(key, if *change == Change::Expired { Touch::Changed } else { writes });
            }
        }
    }

    /// Says that the command which has just run is of a tracking client, and what it may cache.
    pub fn note_reads<'a>(&mut self, author: &Arc<Reader>, keys: impl Iterator<Item = &'a [u8]>) {
        (self.author, self.has_news) = (Some(author.clone()), true);
        keys.for_each(|key| self.touch(key, Touch::Read));
    }

    fn touch(&mut self, key: &[u8], touch: Touch) {
        if self.touched.len() < MAX_TOUCHED_KEYS {
            self.touched.push((key.into(), touch));
        } else {
            self.is_flushed = true;
        }
        self.has_news = true;
    }

    /// Says that every key is gone.
    pub fn note_flush(&mut self) {
        (self.is_flushed, self.has_news) = (true, true);
    }

    #[inline(always)]
    pub fn has_news(&self) -> bool {
        self.has_news
    }

    /// Passes it all on. Call it while the slots are locked, so that each key's news is in order.
    #[inline(never)]
    pub fn release(&mut self, hub: &Hub, condition: Option<Condition>) {
        self.has_news = false;
        let author = self.author.take();
        if mem::take(&mut self.is_flushed) {
            hub.tracker.flush(condition.clone());
        } else if !self.touched.is_empty() {
            hub.tracker.note(&self.touched, author.as_ref(), &condition);
        }
        self.touched.clear();
        self.touched.shrink_to(KEPT_TOUCHED_KEYS);
        if !self.letters.is_empty() {
            hub.dispatch(&mut self.letters, condition);
        }
    }
}
