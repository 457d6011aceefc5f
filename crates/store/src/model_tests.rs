//! Random operations on a keyspace and on a plain map, which must agree.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use crate::*;

type Row = (Vec<u8>, (Vec<u8>, Option<u64>));

fn row(entry: &Entry) -> Row {
    let value = entry.as_string().unwrap();
    (entry.key().to_vec(), (value.to_vec(), entry.expiry()))
}

/// The store takes its caller's word for a key's slot, so three slots can be made to grow large.
fn slot_of(key: &[u8]) -> u16 {
    [0, 77, 16383][usize::from(key[0]) % 3]
}

struct World<'a> {
    keyspace: &'a Keyspace,
    /// Holds expired keys until the store reports them, as a replica would.
    model: BTreeMap<Vec<u8>, (Vec<u8>, Option<u64>)>,
    now_ms: u64,
    rng: Rng,
}

impl<'a> World<'a> {
    fn new(keyspace: &'a Keyspace, seed: u64) -> Self {
        println!("seed {seed}");
        Self { keyspace, model: BTreeMap::new(), now_ms: 1000, rng: Rng::with_seed(seed) }
    }

    fn forget(&mut self, activity: Activity) {
        for entry in activity.expired {
            assert!(entry.expiry().unwrap() < self.now_ms);
            assert_eq!(self.model.remove_entry(entry.key()), Some(row(&entry)));
        }
    }

    /// One random command; `removal_percent` decides whether the tables grow or shrink.
    fn step(&mut self, removal_percent: u8) {
        self.now_ms += self.rng.u64(..2);
        let key = self.rng.u16(..1500).to_le_bytes().to_vec();
        let len =
            if self.rng.u8(..) == 0 { 65_520 } else { *self.rng.choice(&[0, 20, 245]).unwrap() };
        let bytes = vec![self.rng.u8(..); len + self.rng.usize(..30)];
        let expiry = (self.rng.u8(..4) == 0).then(|| self.now_ms + self.rng.u64(..3000));
        let now = Now { unix_ms: self.now_ms, expiry_mode: ExpiryMode::Remove };
        let (mut guard, mut activity) = (self.keyspace.lock(slot_of(&key)), Activity::default());
        // The hint may be right, for another key, or absent.
        let hinted =
            if self.rng.bool() { key.clone() } else { self.rng.u16(..1500).to_le_bytes().to_vec() };
        let likely = guard.prefetch_entry(self.keyspace.hash(&hinted), Intent::Write);
        let mut db = guard.db(now, &mut activity).expect(likely);
        let old =
            self.model.get(&key).filter(|(_, at)| at.is_none_or(|at| at >= now.unix_ms)).cloned();
        let (old_value, old_expiry) = old.clone().unwrap_or_default();
        let new = match self.rng.u8(..5) {
            _ if self.rng.u8(..100) < removal_percent => {
                assert_eq!(db.remove(&key).map(|entry| row(&entry).1), old);
                None
            }
            0 => {
                db.set_string(&key, &bytes, expiry.map_or(Ttl::Clear, Ttl::At));
                Some((bytes, expiry))
            }
            1 => {
                db.set_string(&key, &bytes, Ttl::Keep);
                Some((bytes, old_expiry))
            }
            2 => {
                db.insert(Entry::string(b"other", &bytes, None).copy_as(&key, expiry));
                Some((bytes, expiry))
            }
            3 => {
                assert_eq!(db.set_expiry(&key, expiry), old.is_some());
                old.map(|_| (old_value, expiry))
            }
            _ => {
                let (offset, mut value) = (self.rng.usize(..old_value.len() + 4), old_value);
                value.resize(value.len().max(offset + bytes.len()), 0);
                value[offset..offset + bytes.len()].copy_from_slice(&bytes);
                assert_eq!(db.write_string(&key, offset, &bytes), value.len());
                Some((value, old_expiry))
            }
        };
        assert_eq!(db.read(&key).map(|entry| row(entry).1), new);
        self.forget(activity);
        match new {
            Some(new) => self.model.insert(key, new),
            None => self.model.remove(&key),
        };
    }

    fn run(&mut self, steps: usize, removal_percent: u8) {
        (0..steps).for_each(|_| self.step(removal_percent));
    }

    /// One step on each slot that is due; returns whether any was.
    fn sweep(&mut self) -> bool {
        let slots: Vec<u16> = self.keyspace.slots_to_sweep(0, self.now_ms).collect();
        for &slot in &slots {
            let mut activity = Activity::default();
            self.keyspace.lock(slot).sweep(self.now_ms, &mut activity);
            self.forget(activity);
        }
        !slots.is_empty()
    }

    /// Scans everything, calling `between` after each step.
    fn scan(&mut self, mut between: impl FnMut(&mut Self)) -> Vec<Row> {
        let (mut rows, mut next) = (Vec::new(), self.keyspace.skip_empty_slots(Cursor::default()));
        while let Some(cursor) = next {
            assert!(cursor.number() < 1 << 53);
            let count = self.rng.usize(1..20);
            next = self
                .keyspace
                .lock(cursor.slot())
                .scan(cursor, count, |entry| rows.push(row(entry)));
            next = next.or_else(|| self.keyspace.next_occupied_slot(cursor.slot()));
            between(self);
        }
        rows.sort();
        rows
    }

    fn check(&mut self) {
        assert!(self.scan(|_| {}) == Vec::from_iter(self.model.clone()));
        assert_eq!(self.keyspace.key_count(), self.model.len() as u64);
        let volatile = self.model.values().filter(|(_, expiry)| expiry.is_some()).count();
        assert_eq!(self.keyspace.volatile_count(), volatile as u64);
    }
}

#[test]
fn the_keyspace_agrees_with_a_map_as_it_grows_and_shrinks() {
    for seed in 0..4 {
        let keyspace = Keyspace::new(seed.into());
        let mut world = World::new(&keyspace, seed);
        for removal_percent in [5, 95, 20, 100, 0] {
            for _ in 0..60 {
                world.run(100, removal_percent);
                world.sweep();
            }
            world.check();
        }
    }
}

#[test]
fn a_scan_finds_every_key_that_stays_while_tables_change() {
    for seed in 0..12 {
        let keyspace = Keyspace::new(seed.into());
        let mut world = World::new(&keyspace, seed);
        let (steps, removal_percent) = if seed % 2 == 0 { (200, 0) } else { (3000, 90) };
        world.run(steps, 0);
        let mut stayed: BTreeSet<_> = world.model.keys().cloned().collect();
        let rows = world.scan(|world| {
            for _ in 0..12 {
                world.step(removal_percent);
                stayed.retain(|key| world.model.contains_key(key));
            }
        });
        let seen: BTreeSet<_> = rows.into_iter().map(|(key, _)| key).collect();
        assert!(stayed.len() > 20 && stayed.is_subset(&seen));
    }
}

#[test]
fn sweeping_removes_every_key_within_five_seconds_of_its_expiry() {
    for seed in 0..6 {
        let keyspace = Keyspace::new(seed.into());
        let mut world = World::new(&keyspace, seed);
        for _ in 0..300 {
            world.run(10, 5);
            world.sweep();
        }
        for _ in 0..10 {
            world.now_ms += 1000;
            // A pass that began earlier ends first, and may leave the slot due again.
            while world.sweep() {}
            let first_expiry = world.model.values().filter_map(|(_, expiry)| *expiry).min();
            assert!(first_expiry.is_none_or(|expiry| expiry + 5000 >= world.now_ms));
        }
        assert_eq!(keyspace.volatile_count(), 0);
        world.check();
    }
}

#[test]
fn a_slot_that_was_sized_ahead_behaves_like_any_other() {
    for keys in [0, 1, 50, 3000] {
        let keyspace = Keyspace::new(1);
        let mut world = World::new(&keyspace, 1);
        for _ in 0..2 {
            (0..16).for_each(|slot| keyspace.lock(slot).reserve(keys));
            world.run(1500, 10);
            world.sweep();
            world.check();
        }
    }
}

#[test]
fn only_a_master_removes_an_expired_key() {
    let keyspace = Keyspace::new(1);
    let (mut guard, mut activity) = (keyspace.lock(0), Activity::default());
    let at = |unix_ms, expiry_mode| Now { unix_ms, expiry_mode };
    guard.db(at(1, ExpiryMode::Remove), &mut activity).set_string(b"k", b"v", Ttl::At(5));
    for (now, visible, kept) in [
        (at(5, ExpiryMode::Remove), true, 1),
        (at(6, ExpiryMode::Ignore), true, 1),
        (at(6, ExpiryMode::Hide), false, 1),
        (at(6, ExpiryMode::Remove), false, 0),
    ] {
        assert_eq!(guard.db(now, &mut activity).read(b"k").is_some(), visible, "{now:?}");
        assert_eq!((keyspace.key_count(), activity.expired.len() as u64), (kept, 1 - kept));
    }
}

#[test]
fn idle_time_runs_from_the_last_use() {
    let keyspace = Keyspace::new(1);
    let (mut guard, mut activity) = (keyspace.lock(0), Activity::default());
    let at = |unix_ms| Now { unix_ms, expiry_mode: ExpiryMode::Remove };
    guard.db(at(10_000), &mut activity).set_string(b"k", b"v", Ttl::Clear);
    let hundred_days: u32 = 100 * 86_400;
    let idle = |entry: Option<&Entry>, now_ms| keyspace.usage.idle_seconds(entry?, now_ms);
    let mut db = guard.db(at(17_000), &mut activity);
    assert_eq!(idle(db.inspect(b"k"), 10_000 + 1000 * u64::from(hundred_days)), Some(hundred_days));
    assert_eq!(idle(db.inspect(b"k"), 17_000), Some(7));
    assert_eq!(idle(db.read(b"k"), 17_000), Some(0));
    assert_eq!(idle(db.inspect(b"k"), 16_999), Some(0));
}

#[test]
fn random_choices_reach_every_key() {
    let keyspace = Keyspace::new(1);
    let mut world = World::new(&keyspace, 1);
    assert_eq!(keyspace.random_slot(&mut world.rng), None);
    world.run(120, 0);
    let mut pick = || {
        let slot = keyspace.random_slot(&mut world.rng).unwrap();
        keyspace.lock(slot).random_entry(&mut world.rng).unwrap().key().to_vec()
    };
    let picked: BTreeSet<_> = (0..1500).map(|_| pick()).collect();
    assert!(picked.iter().eq(world.model.keys()));
}

#[derive(Default)]
struct Rows(Mutex<Vec<Row>>);

impl SnapshotSink for Rows {
    fn preserve(&self, entry: &Entry) {
        self.0.lock().push(row(entry));
    }
}

#[test]
fn a_snapshot_holds_exactly_the_keys_of_its_instant() {
    let keyspace = Keyspace::new(1);
    let mut world = World::new(&keyspace, 1);
    for round in 0..12 {
        world.run(1500, 10);
        let (expected, sink) = (Vec::from_iter(world.model.clone()), Arc::new(Rows::default()));
        let mut snapshot = keyspace.lock_all().begin_snapshot(sink.clone()).unwrap();
        assert!(keyspace.lock_all().begin_snapshot(sink.clone()).is_none());
        let (abandon, mut flush) = (round % 4 == 1, round % 3 == 2);
        let (mut rows, mut walked) = (Vec::new(), 0);
        while snapshot.step(|entry| rows.push(row(entry))) && !(abandon && walked > 200) {
            if rows.len() > walked {
                walked = rows.len();
                world.run(15, 30);
                world.sweep();
            }
            if flush && walked > 100 {
                assert_eq!(keyspace.lock_all().flush().key_count(), world.model.len() as u64);
                world.model.clear();
                flush = false;
            }
        }
        drop(snapshot);
        if !abandon {
            assert!(!sink.0.lock().is_empty());
            rows.append(&mut sink.0.lock());
            rows.sort();
            assert!(rows == expected, "round {round}");
        }
        world.check();
    }
}
