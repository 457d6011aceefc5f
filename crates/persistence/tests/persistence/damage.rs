//! Telling a torn tail, which is cut, from damage, which is refused.

use mortise_persistence::disk::SimDisk;
use mortise_persistence::{Fsync, check};

use crate::common::*;

/// Three records in the first segment, and a process that then died.
fn three_records(fsync: Fsync) -> SimDisk {
    let (disk, storage) = start(fsync);
    for batch in ["first", "second", "third"] {
        write(&storage, batch.as_bytes());
    }
    disk
}

fn spoil(disk: &SimDisk, payload: &str) {
    let position = find(disk, &segment(1), payload.as_bytes());
    edit(disk, &segment(1), |bytes| bytes[position] ^= 1);
}

#[test]
fn a_torn_last_record_is_reported_and_cut() {
    let disk = three_records(Fsync::Always);
    spoil(&disk, "third");
    let torn = check(disk.clone()).unwrap().torn_tail.unwrap();
    assert_eq!((torn.file.as_str(), torn.position), ("sim/log.00000001.aof", 123));

    let (storage, data) = open(&disk, &options(Fsync::Always)).unwrap();
    assert_eq!(data, b"firstsecond");
    write(&storage, b"!");
    assert_eq!(check(disk.clone()).unwrap().torn_tail, None);
    assert_eq!(stored(&disk), b"firstsecond!");
}

#[test]
fn damage_to_a_synced_record_is_refused_with_its_place() {
    let disk = three_records(Fsync::Always);
    disk.power_cycle();
    spoil(&disk, "second");
    let message = refusal(&disk);
    assert!(message.starts_with("sim/log.00000001.aof is damaged at byte 77:"), "{message}");
    assert!(message.contains("log offset 5 "), "{message}");
}

#[test]
fn a_hole_in_the_unsynced_tail_is_cut_only_after_a_reboot() {
    let disk = three_records(Fsync::No);
    spoil(&disk, "second");
    assert!(refusal(&disk).contains("damaged at byte 77"));
    disk.power_cycle();
    assert_eq!(stored(&disk), b"first");
}

#[test]
fn an_idle_second_leaves_proof_that_the_last_record_was_synced() {
    let (disk, storage) = start(Fsync::EverySecond);
    write(&storage, b"only");
    storage.tick();
    spoil(&disk, "only");
    disk.power_cycle();
    assert!(refusal(&disk).contains("damaged at byte 32"));
}

#[test]
fn a_value_that_holds_real_records_is_not_taken_for_them() {
    let (disk, storage) = start(Fsync::Always);
    write(&storage, b"first");
    write(&storage, b"second");
    let copy = disk.files()[&segment(1)][..200].to_vec();
    write(&storage, &[b"torn", &copy[..]].concat());
    spoil(&disk, "torn");
    assert_eq!(stored(&disk), b"firstsecond");
}

/// A snapshot, and a log of several segments that starts before it.
fn closed_directory() -> (SimDisk, Vec<u8>) {
    let disk = SimDisk::new(1);
    let mut options = options(Fsync::EverySecond);
    options.limits.segment = 300;
    let (storage, mut data) = open(&disk, &options).unwrap();
    for index in 0..14 {
        let batch = [b'a' + index; 30];
        write(&storage, &batch);
        if index == 2 {
            save(&storage, &data).unwrap();
        }
        data.extend_from_slice(&batch);
    }
    storage.close().unwrap();
    assert!(check(disk.clone()).unwrap().segments >= 3);
    (disk, data)
}

#[test]
fn after_a_clean_close_every_flipped_bit_is_refused_and_named() {
    let (disk, _) = closed_directory();
    disk.power_cycle();
    for (name, original) in disk.files() {
        for position in 0..original.len() {
            edit(&disk, &name, |bytes| bytes[position] ^= 1 << (position % 8));
            let message = refusal(&disk);
            assert!(message.contains(&name), "{name} at {position}: {message}");
            disk.put(&name, &original);
        }
    }
}

#[test]
fn after_a_clean_close_every_shortened_file_is_refused_and_named() {
    let (disk, data) = closed_directory();
    for (name, original) in disk.files() {
        for length in 0..original.len() {
            disk.put(&name, &original[..length]);
            let message = refusal(&disk);
            assert!(message.contains(&name), "{name} cut to {length}: {message}");
        }
        disk.put(&name, &original);
    }
    assert_eq!(stored(&disk), data);
}

#[test]
fn every_missing_file_is_refused_and_named() {
    let files = closed_directory().0.files();
    for missing in files.keys() {
        let disk = SimDisk::new(1);
        for (name, bytes) in files.iter().filter(|(name, _)| *name != missing) {
            disk.put(name, bytes);
        }
        assert!(refusal(&disk).starts_with(&format!("sim/{missing} is missing")));
    }
}

#[test]
fn a_segment_under_another_number_is_refused() {
    let (disk, _) = closed_directory();
    disk.put(&segment(2), &disk.files()[&segment(3)]);
    assert!(refusal(&disk).contains("it is segment 3, renamed"));
}

#[test]
fn a_newer_format_is_refused() {
    for name in [MANIFEST, &segment(1)] {
        let disk = three_records(Fsync::Always);
        edit(&disk, name, |bytes| bytes[8] = 2);
        assert!(refusal(&disk).starts_with(&format!("sim/{name} has format version 2")));
    }
}
