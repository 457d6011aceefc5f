//! Commit policies, admission and failing disks, step by step.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use mortise_persistence::disk::SimDisk;
use mortise_persistence::{Admission, Error, Event, Fsync, Storage};

use crate::common::*;

fn offsets(storage: &Storage) -> [u64; 3] {
    let log = storage.log();
    [log.written(), log.synced(), log.committed()]
}

/// The answer once the writer has had its turn.
fn admit(storage: &Storage, bytes: usize) -> Admission {
    if storage.log().admit(bytes) == Admission::Wait {
        storage.step();
    }
    storage.log().admit(bytes)
}

#[test]
fn each_policy_commits_when_it_says() {
    let (_disk, storage) = start(Fsync::Always);
    let log = storage.log();
    log.append(b"1");
    assert_eq!(offsets(&storage), [0, 0, 0]);
    storage.step();
    assert_eq!(offsets(&storage), [1, 1, 1]);

    log.set_fsync(Fsync::EverySecond);
    write(&storage, b"2");
    assert_eq!(offsets(&storage), [2, 1, 2]);
    storage.tick();
    assert_eq!(offsets(&storage), [2, 2, 2]);

    log.set_fsync(Fsync::No);
    write(&storage, b"3");
    storage.tick();
    assert_eq!(offsets(&storage), [3, 2, 3]);
    assert_eq!(log.request_sync(), 3);
    storage.step();
    assert_eq!(offsets(&storage), [3, 3, 3]);

    write(&storage, b"4");
    log.set_fsync(Fsync::Always);
    assert_eq!(offsets(&storage), [4, 3, 4]);
    storage.step();
    assert_eq!(offsets(&storage), [4, 4, 4]);
}

#[test]
fn a_group_costs_one_write_and_one_sync() {
    let (disk, storage) = start(Fsync::Always);
    write(&storage, b"first");
    disk.crash_after(2);
    (0..20).for_each(|_| _ = storage.log().stage(&[b"in ", b"parts"]));
    storage.step();
    assert!(!disk.is_dead());
    assert_eq!(storage.log().committed(), 165);
}

#[test]
fn writers_wait_while_the_backlog_is_over_its_bound() {
    let (_disk, storage) = start(Fsync::Always);
    assert_eq!(admit(&storage, 50_000), Admission::Go);
    let mut admitted = 0;
    while storage.log().admit(1000) == Admission::Go {
        admitted = storage.log().append(&[1; 1000]);
    }
    assert_eq!(admitted, 7000);
    assert_eq!(admit(&storage, 1000), Admission::Go);
}

#[test]
fn writers_wait_while_too_much_is_unsynced() {
    let mut options = options(Fsync::No);
    options.limits.segment = u64::MAX;
    let (storage, _) = open(&SimDisk::new(1), &options).unwrap();
    write(&storage, &[1; 25_000]);
    assert_eq!(storage.log().admit(1), Admission::Wait);
    assert_eq!((admit(&storage, 1), storage.log().synced()), (Admission::Go, 25_000));
}

#[test]
fn a_full_disk_refuses_writes_before_they_run_until_there_is_room() {
    let (disk, storage) = start(Fsync::Always);
    disk.set_capacity(10_000);
    assert_eq!(admit(&storage, 20_000), Admission::DiskFull);
    let mut end = 0;
    while admit(&storage, 100) == Admission::Go {
        end = write(&storage, &[1; 100]);
        assert_eq!(storage.log().committed(), end);
    }
    assert!(end > 6000, "only {end} bytes were admitted");
    assert_eq!(admit(&storage, 100), Admission::DiskFull);
    assert!(storage.log().is_disk_full());

    disk.set_capacity(disk.used_bytes());
    disk.power_cycle();
    let (storage, data) = open(&disk, &options(Fsync::Always)).unwrap();
    assert_eq!((data.len() as u64, admit(&storage, 500)), (end, Admission::DiskFull));

    disk.set_capacity(usize::MAX);
    storage.tick();
    assert_eq!(admit(&storage, 500), Admission::Go);
    assert!(!storage.log().is_disk_full());
}

#[test]
fn a_write_that_overshoots_a_full_disk_waits_for_room() {
    let (disk, storage) = start(Fsync::Always);
    disk.set_capacity(5000);
    write(&storage, &[1; 9000]);
    write(&storage, b"behind it");
    storage.tick();
    assert_eq!((offsets(&storage), admit(&storage, 1)), ([0; 3], Admission::DiskFull));
    assert!(storage.log().sync().unwrap_err().is_disk_full());
    assert!(disk.used_bytes() < 2000, "a failed reservation is given back");

    disk.set_capacity(usize::MAX);
    storage.tick();
    assert_eq!((offsets(&storage), admit(&storage, 1)), ([9009; 3], Admission::Go));
    assert_eq!(stored(&disk).len(), 9009);
}

#[test]
fn a_failed_sync_or_write_poisons_the_log() {
    for fault in [SimDisk::fail_sync_after, SimDisk::fail_write_after] {
        let (disk, failures) = (SimDisk::new(1), Arc::new(AtomicUsize::new(0)));
        let seen = failures.clone();
        let listener = move |event: Event| {
            seen.fetch_add(matches!(event, Event::Failed(_)).into(), SeqCst);
        };
        let recovery = load(disk.clone()).unwrap().0;
        let storage = recovery.finish(&options(Fsync::Always), listener).unwrap();
        write(&storage, b"safe");
        fault(&disk, 0);
        write(&storage, b"doubtful");
        storage.log().set_fsync(Fsync::No);
        write(&storage, b"later");
        storage.tick();
        assert!(storage.log().sync().is_err() && save(&storage, b"safe").is_err());
        assert!(storage.close().is_err());
        assert_eq!((storage.log().committed(), storage.log().synced()), (4, 4));
        assert_eq!((storage.log().admit(1), failures.load(SeqCst)), (Admission::Stopped, 1));
    }
}

#[test]
fn a_restart_after_a_failed_sync_really_stores_what_it_replays() {
    let (disk, storage) = start(Fsync::Always);
    disk.fail_sync_after(0);
    write(&storage, b"only cached");
    let (storage, data) = open(&disk, &options(Fsync::Always)).unwrap();
    assert_eq!(data, b"only cached");
    write(&storage, b"!");
    disk.power_cycle();
    assert_eq!(stored(&disk), b"only cached!");
}

#[test]
fn a_start_fails_if_what_it_replayed_is_gone_before_it_is_stored() {
    let (disk, storage) = start(Fsync::Always);
    disk.fail_sync_after(0);
    write(&storage, b"only cached");
    let (recovery, _) = load(disk.clone()).unwrap();
    edit(&disk, &segment(1), |bytes| bytes[32..].fill(0));
    let outcome = recovery.finish(&options(Fsync::Always), |_| {});
    assert!(matches!(outcome, Err(Error::Damaged { position: 32, .. })));
}

#[test]
fn the_log_is_cut_at_any_batch_boundary() {
    let data = random_bytes(&mut fastrand::Rng::with_seed(1), 12_000);
    for boundary in (0..=data.len()).step_by(200) {
        let (disk, storage) = start(Fsync::EverySecond);
        for group in data.chunks(600) {
            group.chunks(200).for_each(|batch| _ = storage.log().append(batch));
            storage.step();
        }
        write(&storage, b"the last batch");
        assert!(matches!(storage.truncate_log(20_000), Err(Error::OffsetOutOfRange { .. })));

        storage.truncate_log(boundary as u64).unwrap();
        assert_eq!(write(&storage, b"new"), boundary as u64 + 3);
        assert!(stored(&disk) == [&data[..boundary], b"new"].concat());
    }
}

#[test]
fn the_log_is_cut_inside_a_batch_whenever_the_machine_stops() {
    let data = random_bytes(&mut fastrand::Rng::with_seed(2), 9000);
    let snapshot_offset = 1500;
    for cut in (snapshot_offset..data.len()).step_by(373).chain([2999, 3001, 8999]) {
        for changes in 0.. {
            let (disk, storage) = start(Fsync::EverySecond);
            write(&storage, &data[..snapshot_offset]);
            save(&storage, &data[..snapshot_offset]).unwrap();
            data[snapshot_offset..].chunks(1500).for_each(|batch| _ = write(&storage, batch));
            storage.log().sync().unwrap();

            disk.crash_after(changes);
            let finished = storage.truncate_log(cut as u64).is_ok();
            drop(storage);
            if changes % 2 == 0 {
                disk.power_cycle()
            } else {
                disk.restart()
            }
            let (storage, kept) = open(&disk, &options(Fsync::Always)).unwrap();
            assert!(kept.len() >= cut && data.starts_with(&kept), "cut {cut}, crash {changes}");
            assert!(!finished || kept.len() == cut, "cut {cut}, crash {changes}");

            storage.truncate_log(cut as u64).unwrap();
            assert_eq!(write(&storage, b"new"), cut as u64 + 3);
            assert!(stored(&disk) == [&data[..cut], b"new"].concat(), "cut {cut}, crash {changes}");
            if finished {
                break;
            }
        }
    }
}
