//! A locked slot as a command sees it: at one instant, with expired keys gone.

use crate::activity::{Activity, Change};
use crate::entry::{Collection, Editor, Entry, Kind, MAX_INLINE_BYTES, View};
use crate::hash::KeyHash;
use crate::keyspace::SlotGuard;
use crate::snapshot::Capture;
use crate::usage::Usage;

/// What happens to a key whose expiry has passed. Removing it is a write, which not everyone may make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExpiryMode {
    /// It is removed and reported in [`Activity::expired`].
    Remove,
    /// It reads as missing and stays. Only for commands that do not write.
    Hide,
    /// It is still there: for replaying a log, which says itself when keys expired.
    Ignore,
}

/// The instant at which a command runs.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub unix_ms: u64,
    pub expiry_mode: ExpiryMode,
}

impl Now {
    #[inline]
    pub fn has_expired(self, entry: &Entry) -> bool {
        self.is_past(entry.expiry())
    }

    /// Whether most commands find the key.
    #[inline]
    pub fn shows(self, entry: &Entry) -> bool {
        !self.has_expired(entry) && !entry.is_absence()
    }

    /// Whether a key or a field with this expiry counts as gone.
    #[inline]
    pub fn is_past(self, expiry: Option<u64>) -> bool {
        expiry.is_some_and(|expiry| expiry < self.unix_ms) && self.expiry_mode != ExpiryMode::Ignore
    }

    /// Whether giving a key or a field this expiry removes it at once.
    #[inline]
    pub fn has_reached(self, expiry: u64) -> bool {
        expiry <= self.unix_ms && self.expiry_mode != ExpiryMode::Ignore
    }
}

/// What a write does to the key's expiry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ttl {
    Keep,
    Clear,
    At(u64),
}

impl Ttl {
    #[inline(always)]
    fn after(self, old_expiry: Option<u64>) -> Option<u64> {
        match self {
            Self::Keep => old_expiry,
            Self::Clear => None,
            Self::At(expiry) => Some(expiry),
        }
    }
}

/// The key holds another type of value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrongType;

/// Where an entry is, until its table next gains or loses one.
#[derive(Clone, Copy)]
pub struct Place {
    /// Any hash in the entry's segment.
    pub(crate) hash: KeyHash,
    pub(crate) cell: usize,
}

/// Every key given to it must belong to its slot.
pub struct Db<'a, 'k> {
    pub(crate) guard: &'a mut SlotGuard<'k>,
    now: Now,
    activity: &'a mut Activity,
    /// Tried before a key is hashed and sought. It may be stale.
    likely: Option<Place>,
    /// A key that was taken for missing is a cached miss, which a write to it must replace.
    met_absence: bool,
}

impl<'k> SlotGuard<'k> {
    #[inline]
    pub fn db<'a>(&'a mut self, now: Now, activity: &'a mut Activity) -> Db<'a, 'k> {
        Db { guard: self, now, activity, likely: None, met_absence: false }
    }
}

impl<'k> Db<'_, 'k> {
    pub fn slot(&mut self) -> &mut SlotGuard<'k> {
        self.guard
    }

    #[inline]
    pub fn usage(&self) -> &'k Usage {
        &self.guard.keyspace.usage
    }

    #[inline]
    pub fn now(&self) -> Now {
        self.now
    }

    #[inline]
    pub fn activity(&mut self) -> &mut Activity {
        self.activity
    }

    /// Says where the key that will be asked for probably is.
    #[inline]
    pub fn expect(self, likely: Option<Place>) -> Self {
        Self { likely, ..self }
    }

    /// Looks up a key for its value: a use of the key, and a hit or a miss.
    #[inline(always)]
    pub fn read(&mut self, key: &[u8]) -> Option<&Entry> {
        let (now_ms, no_touch) = (self.now.unix_ms, self.activity.no_touch);
        let (usage, place) = (self.usage(), self.count_lookup(key)?);
        let entry = self.entry_at(place);
        usage.touch(entry, now_ms, no_touch);
        Some(entry)
    }

    /// Looks up a key for facts about it: a hit or a miss, but not a use.
    #[inline]
    pub fn inspect(&mut self, key: &[u8]) -> Option<&Entry> {
        self.count_lookup(key).map(|place| &*self.entry_at(place))
    }

    /// Looks up a key that is about to be written, which counts as nothing by itself.
    #[inline]
    pub fn peek(&mut self, key: &[u8]) -> Option<&Entry> {
        let place = self.find(key)?;
        Some(self.entry_at(place))
    }

    /// Looks up a key that is about to be written, and counts as a use even if it then is not.
    #[inline(always)]
    pub fn touch(&mut self, key: &[u8]) -> Option<&Entry> {
        let (now_ms, no_touch, place) = (self.now.unix_ms, self.activity.no_touch, self.find(key)?);
        let usage = self.usage();
        let entry = self.entry_at(place);
        usage.touch(entry, now_ms, no_touch);
        Some(entry)
    }

    /// As [`Self::read`], for several keys at once.
    pub fn read_many<'w>(
        &mut self,
        keys: impl Iterator<Item = &'w [u8]> + Clone,
    ) -> Vec<Option<&Entry>> {
        // Removing an expired key moves others, so all of that comes first.
        keys.clone().for_each(|key| _ = self.read(key));
        let (keyspace, table) = (self.guard.keyspace, &self.guard.slot.table);
        let look_up = |key| {
            let hash = keyspace.hash(key);
            let segment = table.segment(hash);
            segment.find(hash, key).map(|cell| segment.entry(cell))
        };
        keys.map(|key| look_up(key).filter(|entry| self.now.shows(entry))).collect()
    }

    /// As [`Self::read`], for a value of one type.
    #[inline(always)]
    pub fn view<T: Collection>(&mut self, key: &[u8]) -> Result<Option<View<'_, T>>, WrongType> {
        let (now_ms, no_touch, usage) = (self.now.unix_ms, self.activity.no_touch, self.usage());
        let Some(Place { hash, cell }) = self.count_lookup(key) else { return Ok(None) };
        let entry = self.guard.slot.table.segment_mut(hash).entry_mut(cell);
        usage.touch(entry, now_ms, no_touch);
        let view = entry.view().ok_or(WrongType)?;
        self.activity.met_large |= matches!(view, View::Large(_));
        Ok(Some(view))
    }

    /// As [`Self::peek`], for a value of one type.
    #[inline]
    pub fn peek_view<T: Collection>(
        &mut self,
        key: &[u8],
    ) -> Result<Option<View<'_, T>>, WrongType> {
        self.peek(key).map(|entry| entry.view().ok_or(WrongType)).transpose()
    }

    /// Lets `edit` change the value at `key`, if there is one. A key that it leaves empty is removed.
    #[inline]
    pub fn edit<T: Collection, R>(
        &mut self,
        key: &[u8],
        edit: impl FnOnce(&mut Editor<'_, T>) -> R,
    ) -> Result<Option<R>, WrongType> {
        self.find(key).map(|place| self.edit_at(place, edit)).transpose()
    }

    /// As [`Self::edit`], but a missing key is an empty value, which is stored if `edit` adds to it.
    #[inline]
    pub fn edit_or_create<T: Collection, R>(
        &mut self,
        key: &[u8],
        edit: impl FnOnce(&mut Editor<'_, T>) -> R,
    ) -> Result<R, WrongType> {
        if let Some(place) = self.find(key) {
            return self.edit_at(place, edit);
        }
        let mut entry = Entry::empty::<T>(key, None);
        let mut editor = entry.editor().ok_or(WrongType)?;
        let outcome = edit(&mut editor);
        if editor.has_changed() && !editor.has_vanished() {
            self.add(entry);
        }
        Ok(outcome)
    }

    #[inline(always)]
    fn edit_at<T: Collection, R>(
        &mut self,
        place: Place,
        edit: impl FnOnce(&mut Editor<'_, T>) -> R,
    ) -> Result<R, WrongType> {
        let slot = &mut *self.guard.slot;
        let entry = slot.table.segment_mut(place.hash).entry_mut(place.cell);
        Capture::preserve(&slot.capture, slot.mark, entry);
        self.guard.keyspace.usage.touch(entry, self.now.unix_ms, self.activity.no_touch);
        let had_field_expiries = T::KIND == Kind::Hash && entry.has_field_expiries();
        self.activity.met_large |= entry.is_large();
        let mut editor = entry.editor().ok_or(WrongType)?;
        let outcome = edit(&mut editor);
        if editor.has_changed() {
            self.activity.writes += 1;
            let has_vanished = editor.has_vanished();
            if !has_vanished && self.activity.observes(slot.is_observed) {
                self.activity.record(entry.key(), Change::Modified);
            }
            if T::KIND == Kind::Hash {
                let fields_sweep_at = entry.fields_sweep_at();
                self.account_for_fields(place.hash, had_field_expiries, fields_sweep_at);
            }
            if has_vanished {
                self.take(place, Change::Removed);
            }
        }
        Ok(outcome)
    }

    /// Makes `key` hold a string, whatever it held.
    #[inline]
    pub fn set_string(&mut self, key: &[u8], value: &[u8], ttl: Ttl) {
        if value.len() > MAX_INLINE_BYTES {
            return self.set_large_string(key, value, ttl);
        }
        match self.find(key) {
            Some(place) => {
                self.change(place, |entry| entry.set_string(value, ttl.after(entry.expiry())))
            }
            None => self.add(Entry::string(key, value, ttl.after(None))),
        }
    }

    #[cold]
    fn set_large_string(&mut self, key: &[u8], value: &[u8], ttl: Ttl) {
        let offered = self.activity.offered.take_if(|offered| offered.can_stand_for(value));
        let value = offered.unwrap_or_else(|| value.to_vec().into());
        let new = |old_expiry| Entry::sharing(key, value, ttl.after(old_expiry));
        match self.find(key) {
            Some(place) => self.change(place, |entry| entry.replace(new(entry.expiry()))),
            None => self.add(new(None)),
        }
    }

    /// Writes into the string at `key`, which is created and padded with zeros as needed, and
    /// returns its new length.
    pub fn write_string(&mut self, key: &[u8], offset: usize, bytes: &[u8]) -> usize {
        if let Some(place) = self.find(key) {
            return self.change(place, |entry| entry.write_string(offset, bytes));
        }
        let mut entry = Entry::string(key, b"", None);
        let len = entry.write_string(offset, bytes);
        self.add(entry);
        len
    }

    /// Stores `entry` in place of whatever its key held.
    #[inline]
    pub fn insert(&mut self, entry: Entry) {
        match self.find(entry.key()) {
            Some(place) => self.change(place, |old| old.replace(entry)),
            None => self.add(entry),
        }
    }

    /// Returns whether the key exists.
    pub fn set_expiry(&mut self, key: &[u8], expiry: Option<u64>) -> bool {
        self.find(key).map(|place| self.change(place, |entry| entry.set_expiry(expiry))).is_some()
    }

    /// Makes a key look unused for `seconds`, or for as long as its clock can show with room to grow.
    pub fn set_idle(&mut self, key: &[u8], seconds: u64) {
        let (usage, now_ms) = (self.usage(), self.now.unix_ms);
        self.find(key).inspect(|&place| usage.set_idle(self.entry_at(place), now_ms, seconds));
    }

    /// Sets a key's counter, if uses are being counted.
    pub fn set_frequency(&mut self, key: &[u8], count: u8) {
        let (usage, now_ms) = (self.usage(), self.now.unix_ms);
        self.find(key).inspect(|&place| usage.set_frequency(self.entry_at(place), now_ms, count));
    }

    pub fn remove(&mut self, key: &[u8]) -> Option<Entry> {
        let Some(place) = self.find(key) else {
            self.forget_absence(key);
            self.report(key, Change::AlreadyGone);
            return None;
        };
        self.activity.writes += 1;
        Some(self.take(place, Change::Removed))
    }

    #[inline(always)]
    fn count_lookup(&mut self, key: &[u8]) -> Option<Place> {
        let Some(place) = self.find(key) else {
            self.activity.misses += 1;
            self.report(key, Change::Missed);
            return None;
        };
        self.activity.hits += 1;
        Some(place)
    }

    /// The place of a key that has not expired, unless it is a cached miss.
    #[inline(always)]
    fn find(&mut self, key: &[u8]) -> Option<Place> {
        let place = self.find_entry(key)?;
        if self.entry_at(place).is_absence() {
            self.met_absence = true;
            return None;
        }
        Some(place)
    }

    /// The cached miss under `key`, as a use of it.
    pub fn absence(&mut self, key: &[u8]) -> Option<&Entry> {
        let (now_ms, place) = (self.now.unix_ms, self.find_entry(key)?);
        let (usage, no_touch) = (self.usage(), self.activity.no_touch);
        let entry = Some(self.entry_at(place)).filter(|entry| entry.is_absence())?;
        usage.touch(entry, now_ms, no_touch);
        Some(entry)
    }

    /// Call when `key` was taken for missing, and is now written or removed.
    #[inline(always)]
    fn forget_absence(&mut self, key: &[u8]) {
        if self.met_absence
            && let Some(place) = self.seek(key)
        {
            self.activity.writes += 1;
            self.take(place, Change::AlreadyGone);
        }
    }

    #[inline(always)]
    fn find_entry(&mut self, key: &[u8]) -> Option<Place> {
        let place = match self.likely {
            Some(place) if self.guard.slot.table.segment(place.hash).holds_at(place.cell, key) => {
                place
            }
            _ => self.seek(key)?,
        };
        let now = self.now;
        if now.has_expired(self.entry_at(place)) {
            self.expire(place);
            return None;
        }
        Some(place)
    }

    fn seek(&mut self, key: &[u8]) -> Option<Place> {
        let hash = self.guard.keyspace.hash(key);
        self.likely =
            self.guard.slot.table.segment(hash).find(hash, key).map(|cell| Place { hash, cell });
        self.likely
    }

    #[inline(always)]
    fn entry_at(&mut self, place: Place) -> &mut Entry {
        self.guard.slot.table.segment_mut(place.hash).entry_mut(place.cell)
    }

    #[cold]
    fn expire(&mut self, place: Place) {
        if self.now.expiry_mode == ExpiryMode::Remove {
            let entry = self.take(place, Change::Expired);
            self.activity.expired.push(entry);
        }
    }

    pub(crate) fn take(&mut self, place: Place, how: Change) -> Entry {
        let mut entry = self.guard.slot.table.segment_mut(place.hash).remove(place.cell);
        self.report(entry.key(), how);
        self.guard.retire(&mut entry);
        self.guard.release_if_empty();
        entry
    }

    #[inline(always)]
    fn change<T>(
        &mut self,
        Place { hash, cell }: Place,
        change: impl FnOnce(&mut Entry) -> T,
    ) -> T {
        let slot = &mut *self.guard.slot;
        let entry = slot.table.segment_mut(hash).entry_mut(cell);
        Capture::preserve(&slot.capture, slot.mark, entry);
        let (was_volatile, had_field_expiries) = (entry.is_volatile(), entry.has_field_expiries());
        let outcome = change(entry);
        self.guard.keyspace.usage.touch(entry, self.now.unix_ms, self.activity.no_touch);
        if self.activity.observes(slot.is_observed) {
            self.activity.record(entry.key(), Change::Modified);
        }
        let (expiry, fields_sweep_at) = (entry.expiry(), entry.fields_sweep_at());
        self.account(hash, was_volatile, expiry);
        self.account_for_fields(hash, had_field_expiries, fields_sweep_at);
        outcome
    }

    fn add(&mut self, mut entry: Entry) {
        assert!(self.now.expiry_mode != ExpiryMode::Hide, "a hidden key may be in the table");
        self.forget_absence(entry.key());
        self.usage().begin(&mut entry, self.now.unix_ms);
        entry.set_mark(self.guard.slot.mark);
        self.report(entry.key(), Change::Added);
        let (expiry, keyspace) = (entry.expiry(), self.guard.keyspace);
        let (hash, fields_sweep_at) = (keyspace.hash(entry.key()), entry.fields_sweep_at());
        self.guard.slot.table.insert(hash, entry, &keyspace.hasher);
        keyspace.census.keys.add(self.guard.number, 1);
        self.account(hash, false, expiry);
        self.account_for_fields(hash, false, fields_sweep_at);
    }

    #[inline(always)]
    fn account_for_fields(&mut self, hash: KeyHash, had_expiries: bool, sweep_at: Option<u64>) {
        let change = i64::from(sweep_at.is_some()) - i64::from(had_expiries);
        self.guard.keyspace.census.volatile_hashes.add(self.guard.number, change);
        if let Some(sweep_at) = sweep_at {
            self.guard.schedule_sweep(hash, sweep_at);
        }
    }

    #[inline(always)]
    fn report(&mut self, key: &[u8], change: Change) {
        if self.activity.observes(self.guard.slot.is_observed) {
            self.activity.record(key, change);
        }
    }

    #[inline]
    fn account(&mut self, hash: KeyHash, was_volatile: bool, expiry: Option<u64>) {
        self.activity.writes += 1;
        let change = i64::from(expiry.is_some()) - i64::from(was_volatile);
        self.guard.keyspace.census.volatile.add(self.guard.number, change);
        if let Some(expiry) = expiry {
            self.guard.schedule_sweep(hash, expiry);
        }
    }
}
