//! Snapshots, and the ways in which operators change a directory.

use std::io::Write;

use mortise_persistence::disk::{Disk, SimDisk};
use mortise_persistence::rdb::Header;
use mortise_persistence::{Error, Fsync, Status, check};

use crate::common::*;

fn foreign_snapshot() -> Vec<u8> {
    rdb_file(&Header::default().with("redis-ver", "7.2.4"), &entry(b"foreign"))
}

#[test]
fn a_snapshot_replaces_the_segments_that_it_covers() {
    let (disk, storage) = start(Fsync::Always);
    let data = vec![7; 15_000];
    data.chunks(1000).for_each(|batch| _ = write(&storage, batch));
    assert_eq!(names(&disk).len(), 5);
    assert_eq!(storage.status().log_bytes, 15_000);

    save(&storage, &data).unwrap();
    write(&storage, b"tail");
    assert_eq!(names(&disk), [SNAPSHOT, &segment(5), MANIFEST]);
    assert_eq!((storage.status().snapshot_offset, storage.status().log_bytes), (15_000, 4));
    storage.close().unwrap();
    assert_eq!(
        check(disk).unwrap().to_string(),
        "snapshot: 1 keys, 15050 bytes, up to offset 15000\n\
         log: offsets 15000 to 15004 in 1 segment, closed cleanly"
    );
}

#[test]
fn compaction_is_due_once_the_log_outgrows_the_snapshot_and_the_minimum() {
    let status = Status { snapshot_bytes: 1000, log_bytes: 600, ..Status::default() };
    assert!(status.is_compaction_due(50, 500));
    assert!(!status.is_compaction_due(100, 500));
    assert!(!status.is_compaction_due(50, 700));
    assert!(!status.is_compaction_due(0, 0));
}

#[test]
fn a_failed_snapshot_leaves_no_litter_and_the_log_running() {
    let faults: [fn(&SimDisk); 3] = [
        |disk| disk.set_capacity(disk.used_bytes() + 5000),
        |disk| disk.fail_sync_after(0),
        |disk| disk.fail_write_after(1),
    ];
    for fault in faults {
        let (disk, storage) = start(Fsync::Always);
        write(&storage, b"kept");
        let mut snapshot = storage.begin_snapshot().unwrap().start(4, Header::default()).unwrap();
        assert!(matches!(storage.begin_snapshot(), Err(Error::SnapshotInProgress)));
        fault(&disk);
        snapshot.write(&entry(&[0; 20_000])).unwrap_err();
        disk.set_capacity(usize::MAX);
        snapshot.commit().unwrap_err();
        assert_eq!(names(&disk), [&segment(1), &segment(2), MANIFEST]);
        assert_eq!(write(&storage, b"!"), storage.log().committed());
        save(&storage, b"kept!").unwrap();
    }
}

#[test]
fn a_foreign_snapshot_is_adopted_and_continued() {
    let disk = SimDisk::new(1);
    disk.put(SNAPSHOT, &foreign_snapshot());
    let (storage, data) = open(&disk, &options(Fsync::Always)).unwrap();
    assert_eq!(data, b"foreign");
    write(&storage, b" and ours");
    disk.power_cycle();
    assert_eq!(stored(&disk), b"foreign and ours");
}

#[test]
fn a_copy_of_the_snapshot_alone_is_a_backup() {
    let (disk, storage) = start(Fsync::Always);
    write(&storage, b"saved");
    save(&storage, b"saved").unwrap();
    let elsewhere = SimDisk::new(2);
    elsewhere.put(SNAPSHOT, &disk.files()[SNAPSHOT]);
    let (storage, data) = open(&elsewhere, &options(Fsync::Always)).unwrap();
    assert_eq!((&data[..], storage.log().appended()), (&b"saved"[..], 5));
    assert!(storage.status().tail_may_be_lost);
}

#[test]
fn a_foreign_or_older_snapshot_over_a_log_is_refused_until_the_log_is_moved() {
    let (disk, storage) = start(Fsync::Always);
    write(&storage, b"a");
    disk.put(SNAPSHOT, &foreign_snapshot());
    assert!(refusal(&disk).contains("move the log.* files away"));

    save(&storage, b"a").unwrap();
    let older = disk.files().remove(SNAPSHOT).unwrap();
    write(&storage, b"b");
    save(&storage, b"ab").unwrap();
    disk.put(SNAPSHOT, &older);
    assert!(refusal(&disk).contains("is not the snapshot that the log beside it continues"));

    for name in names(&disk).iter().filter(|name| name.starts_with("log.")) {
        disk.remove(name).unwrap();
    }
    assert_eq!(stored(&disk), b"a");
}

#[test]
fn starting_without_the_log_replays_it_until_a_snapshot_covers_it() {
    let (disk, storage) = start(Fsync::Always);
    write(&storage, b"logged");
    let (storage, data) = open(&disk, &without_log()).unwrap();
    assert_eq!(data, b"logged");
    assert_eq!(storage.log().append(b" not"), storage.log().committed());
    assert_eq!(stored(&disk), b"logged");

    assert!(matches!(save(&storage, b"log"), Err(Error::OffsetOutOfRange { .. })));
    save(&storage, b"logged not").unwrap();
    assert_eq!(names(&disk), [SNAPSHOT]);
    assert_eq!(stored(&disk), b"logged not");
}

#[test]
fn a_log_switched_on_at_run_time_counts_from_its_first_snapshot() {
    let (disk, storage) = start(Fsync::Always);
    storage.log().append(b"old");
    storage.set_appendonly(false).unwrap();
    write(&storage, b" gap");
    storage.set_appendonly(true).unwrap();
    write(&storage, b" new");
    assert!(storage.status().is_compaction_due(0, u64::MAX));
    assert_eq!(stored(&disk), b"old");

    save(&storage, b"old gap").unwrap();
    assert!(!storage.status().needs_snapshot);
    assert_eq!(stored(&disk), b"old gap new");
}

#[test]
fn a_received_snapshot_replaces_the_data_only_if_it_is_whole() {
    let (disk, storage) = start(Fsync::Always);
    write(&storage, b"ours");
    let receive = |bytes: &[u8]| {
        let mut file = storage.begin_snapshot().unwrap();
        file.write_all(bytes).unwrap();
        file.install(900)
    };
    assert!(matches!(receive(&foreign_snapshot()[..40]), Err(Error::Damaged { .. })));
    assert_eq!(stored(&disk), b"ours");
    receive(&foreign_snapshot()).unwrap();
    assert_eq!(write(&storage, b"!"), 901);
    assert_eq!(stored(&disk), b"foreign!");
}

#[test]
fn the_tail_is_in_doubt_after_a_reboot_without_a_clean_close_until_confirmed() {
    let (disk, storage) = start(Fsync::EverySecond);
    let reopen = || open(&disk, &options(Fsync::EverySecond)).unwrap().0;
    assert!(storage.status().tail_may_be_lost);
    storage.confirm_tail().unwrap();

    let after_kill = reopen();
    assert!(!after_kill.status().tail_may_be_lost);
    after_kill.close().unwrap();
    disk.power_cycle();
    assert!(!reopen().status().tail_may_be_lost);

    disk.power_cycle();
    reopen().close().unwrap();
    assert!(reopen().status().tail_may_be_lost);
}
