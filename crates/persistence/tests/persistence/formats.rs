//! The exact bytes of each format. Every later release must still read them.

use mortise_persistence::Fsync;
use mortise_persistence::disk::SimDisk;
use mortise_persistence::rdb;
use mortise_store::Entry;

use crate::common::*;

/// A snapshot of "old", then a log with "new" and an empty record, closed cleanly.
const VERSION_1: [(&str, &str); 3] = [
    (
        "dump.rdb",
        "524544495330303131 fa 0e6d6f72746973652d6f6666736574 0133 fe00
         00 0464617461 036f6c64
         ff 540ebd14dfa20818",
    ),
    (
        "log.00000002.aof",
        "4d4f52545345474d 01000000 03731136 0200000000000000 3dfeb5aae597dc88
         3dfeb5aae597dc88 0300000000000000 0300000000000000 0300000000000000 2efc43d7 48b0cd44
         6e6577
         3dfeb5aae597dc88 0600000000000000 0600000000000000 0000000000000000 00000000 10203b75",
    ),
    (
        "log.manifest",
        "4d4f52544d414e49 01000000 b433784e 0300000000000000 0100000000000000
         3000000000000000 457361fb97a3eb6e 0300000000000000 0200000000000000 0300000000000000
         0300000000000000 0600000000000000
         0000000000000000 0000000000000000 0000000000000000 0000000000000000 0000000000000000
         0000000000000000 0000000000000000",
    ),
];

fn bytes(spaced_hex: &str) -> Vec<u8> {
    hex::decode(spaced_hex.split_whitespace().collect::<String>()).unwrap()
}

#[test]
fn version_1_is_written_exactly() {
    let (disk, storage) = start(Fsync::Always);
    write(&storage, b"old");
    save(&storage, b"old").unwrap();
    write(&storage, b"new");
    storage.tick();
    storage.close().unwrap();
    assert_eq!(disk.files(), VERSION_1.map(|(name, hex)| (name.to_owned(), bytes(hex))).into());
}

#[test]
fn version_1_opens() {
    let disk = SimDisk::new(2);
    VERSION_1.iter().for_each(|(name, hex)| disk.put(name, &bytes(hex)));
    assert_eq!(open(&disk, &options(Fsync::Always)).unwrap().1, b"oldnew");
}

#[test]
fn a_header_never_crosses_a_sector() {
    for (first_payload, second_header) in [(400, 472), (401, 512), (440, 512), (441, 513)] {
        let (disk, storage) = start(Fsync::Always);
        write(&storage, &vec![1; first_payload]);
        write(&storage, b"second");
        assert_eq!(find(&disk, &segment(1), b"second"), second_header + 40);
    }
}

#[test]
fn an_expiring_key_and_a_dump_payload_are_written_exactly() {
    let (key, mut entry) = (Entry::string(b"k", b"value", Some(258)), Vec::new());
    rdb::encode_entry(&mut entry, &key);
    let payload = rdb::dump(&key);
    assert_eq!(entry, bytes("fc 0201000000000000 00 016b 0576616c7565"));
    assert_eq!(payload, bytes("00 0576616c7565 0b00 e8297c4b3c3572e7"));
}

#[test]
fn a_stale_mark_and_a_cached_miss_keep_their_bytes() {
    let cached = [Entry::string(b"k", b"v", Some(258)), Entry::absence(b"k", 258)];
    let golden = [
        // In a file, and as the payload that the log holds.
        [
            "fa 146d6f72746973652d6b65792d7374616c652d6174 080700000000000000
             fc 0201000000000000 00 016b 0176",
            "00 0176 fa 146d6f72746973652d6b65792d7374616c652d6174 080700000000000000
             0b00 60f7f3f0be7cd88c",
        ],
        [
            "fa 0f6d6f72746973652d6f776e2d6b6579 14 fc 0201000000000000 e1 016b 0700000000000000",
            "e1 0700000000000000 0b00 321f5f3f658679bd",
        ],
    ];
    for (entry, golden) in cached.into_iter().zip(golden) {
        let (entry, [record, payload]) = (entry.going_stale_at(Some(7)), golden.map(bytes));
        let mut written = Vec::new();
        rdb::encode_entry(&mut written, &entry);
        assert_eq!((&written, &rdb::dump(&entry)), (&record, &payload));
        let facts = |it: &Entry| (it.is_absence(), it.stale_at(), it.expiry());
        assert_eq!(facts(&rdb::decode_entries(&record).unwrap()[0]), facts(&entry));
        assert_eq!(facts(&rdb::restore(b"k", Some(258), &payload, 9).unwrap()), facts(&entry));
    }
}
