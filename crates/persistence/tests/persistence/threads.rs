//! The log's own threads, with callers that are woken only by its events.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use mortise_persistence::disk::{Disk, RealDisk, SimDisk};
use mortise_persistence::rdb::Header;
use mortise_persistence::{Admission, Fsync, Options, Storage};
use parking_lot::{Condvar, Mutex};

use crate::common::*;

struct Node {
    storage: Storage,
    events: Arc<(Mutex<u64>, Condvar)>,
    data: Mutex<Vec<u8>>,
}

impl Node {
    fn start(disk: impl Disk + 'static, options: Options) -> Self {
        let events = Arc::new((Mutex::new(0), Condvar::new()));
        let (shared, (recovery, data)) = (events.clone(), load(disk).unwrap());
        let storage = recovery.finish(&Options { threads: true, ..options }, move |_| {
            *shared.0.lock() += 1;
            shared.1.notify_all();
        });
        Self { storage: storage.unwrap(), events, data: Mutex::new(data) }
    }

    fn wait_until(&self, mut condition: impl FnMut() -> bool) {
        loop {
            let seen = *self.events.0.lock();
            if condition() {
                return;
            }
            let (mut count, limit) = (self.events.0.lock(), Duration::from_secs(120));
            let wait = self.events.1.wait_while_for(&mut count, |count| *count == seen, limit);
            assert!(!wait.timed_out(), "no event came");
        }
    }

    fn append(&self, batch: &[u8]) -> u64 {
        let mut data = self.data.lock();
        data.extend_from_slice(batch);
        self.storage.log().append(batch)
    }

    /// Three writers, while the policy changes and snapshots are taken.
    fn work(&self, batches: usize, longest: usize) {
        let log = self.storage.log();
        let client = |seed| {
            let mut rng = fastrand::Rng::with_seed(seed);
            for _ in 0..batches {
                let length = rng.usize(1..longest);
                self.wait_until(|| log.admit(length) == Admission::Go);
                let end = self.append(&vec![rng.u8(..); length]);
                if rng.u8(..4) == 0 {
                    self.wait_until(|| log.committed() >= end);
                }
            }
        };
        thread::scope(|scope| {
            (0..3).for_each(|seed| _ = scope.spawn(move || client(seed)));
            for fsync in [Fsync::EverySecond, Fsync::No, Fsync::Always] {
                log.set_fsync(fsync);
                let file = self.storage.begin_snapshot().unwrap();
                let data = self.data.lock().clone();
                let mut snapshot = file.start(data.len() as u64, Header::default()).unwrap();
                snapshot.write(&entry(&data)).unwrap();
                snapshot.commit().unwrap();
            }
        });
        let end = self.append(b"last");
        self.wait_until(|| log.committed() == end);
    }
}

#[test]
fn concurrent_writers_and_snapshots_survive_a_power_loss() {
    for seed in 0..10 {
        let disk = SimDisk::new(seed);
        let node = Node::start(disk.clone(), options(Fsync::Always));
        node.work(100, 700);
        disk.kill();
        drop(node.storage);
        disk.power_cycle();
        assert!(stored(&disk) == *node.data.lock(), "seed {seed}");
    }
}

#[test]
fn a_real_directory_round_trips_in_private_files() {
    let dir = tempfile::tempdir().unwrap();
    let disk = || RealDisk::new(dir.path()).unwrap();
    let node = Node::start(disk(), Options::default());
    node.work(10, 400_000);
    node.append(&vec![9; 3 << 20]);
    node.storage.close().unwrap();
    assert!(load(disk()).unwrap().1 == *node.data.lock());
    for file in dir.path().read_dir().unwrap() {
        assert_eq!(file.unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn replacing_a_large_snapshot_spares_backups_that_read_it_or_link_to_it() {
    let dir = tempfile::tempdir().unwrap();
    let (snapshot, link) = (dir.path().join(SNAPSHOT), dir.path().join("backup"));
    let node = Node::start(RealDisk::new(dir.path()).unwrap(), without_log());
    let make_large = || File::create(&snapshot).unwrap().set_len(40 << 20).unwrap();

    make_large();
    let being_copied = File::open(&snapshot).unwrap();
    save(&node.storage, b"").unwrap();
    assert_eq!(being_copied.metadata().unwrap().len(), 40 << 20);

    make_large();
    fs::hard_link(&snapshot, &link).unwrap();
    save(&node.storage, b"").unwrap();
    assert_eq!(link.metadata().unwrap().len(), 40 << 20);
}

#[test]
fn the_threads_sync_every_second_and_notice_freed_space_unasked() {
    let disk = SimDisk::new(1);
    let node = Node::start(disk.clone(), options(Fsync::EverySecond));
    let log = node.storage.log();
    let end = node.append(b"small");
    node.wait_until(|| log.synced() == end);

    disk.set_capacity(5000);
    let end = node.append(&[1; 9000]);
    node.wait_until(|| log.admit(1) == Admission::DiskFull);
    disk.set_capacity(usize::MAX);
    node.wait_until(|| log.committed() == end);
}
