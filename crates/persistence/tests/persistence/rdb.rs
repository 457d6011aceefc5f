//! The RDB codec. Inputs in other writers' encodings are spelled out byte by byte.

use crc_fast::{CrcAlgorithm, checksum};
use fastrand::Rng;
use mortise_persistence::Result;
use mortise_persistence::rdb::{self, Batch, Header, KeyCounts, Pieces, Reader, RestoreError};
use mortise_store::Entry;

use crate::common::{random_bytes, rdb_file};

type Owned = (Vec<u8>, Vec<u8>, Option<u64>);

pub fn entries(file: &[u8]) -> Result<Vec<Entry>> {
    let (mut reader, mut batch) = (Reader::new(file, "test.rdb")?, Batch::default());
    let mut entries = Vec::new();
    while reader.read_batch(&mut batch)? {
        while let Some(entry) = batch.next_entry()? {
            entries.push(entry);
        }
    }
    Ok(entries)
}

fn text(entry: &Entry) -> Vec<u8> {
    entry.as_string().unwrap_or(b"another type").to_vec()
}

fn read(file: &[u8]) -> Result<Vec<Owned>> {
    Ok(entries(file)?.iter().map(|it| (it.key().to_vec(), text(it), it.expiry())).collect())
}

pub fn checksummed(parts: &[&[u8]]) -> Vec<u8> {
    let bytes = parts.concat();
    [&bytes[..], &checksum(CrcAlgorithm::Crc64Redis, &bytes).to_le_bytes()].concat()
}

pub fn file(magic: &str, body: &[u8]) -> Vec<u8> {
    checksummed(&[magic.as_bytes(), body, b"\xff"])
}

fn owned(key: &str, value: &str, expires_at_ms: Option<u64>) -> Owned {
    (key.into(), value.into(), expires_at_ms)
}

fn restore(payload: &[u8]) -> Result<Vec<u8>, RestoreError> {
    rdb::restore(b"k", None, payload, usize::MAX).map(|entry| text(&entry))
}

const EVERY_ENCODING: &[u8] = b"\xfa\x0aredis-bits\xc0\x40\xfe\x00\xfb\x04\x02\xf4\x05\x01\x00\
    \x00\xc0\x85\xc1\x39\x30\
    \xfd\x02\x00\x00\x00\xf8\x40\x80\x00\x01a\xc2\x00\x00\x00\x80\
    \xfa\x09slot-info\x051,1,0\
    \xfc\x01\x01\x00\x00\x00\x00\x00\x00\xf9\x07\x00\x01b\xc3\x06\x0c\x01xy\xe0\x01\x01\
    \x00\x80\x00\x00\x00\x01c\x81\x00\x00\x00\x00\x00\x00\x00\x01d";

#[test]
fn keys_of_every_size_round_trip_across_batches() {
    let mut rng = Rng::with_seed(1);
    let sizes = [0, 1, 63, 64, 16_383, 16_384, 262_143, 1_500_000, 9_000_000].into_iter();
    let entries: Vec<Owned> = (sizes.chain((0..6000).map(|index| index % 300)))
        .map(|size| {
            let expiry = rng.bool().then(|| rng.u64(..1 << 63));
            (random_bytes(&mut rng, size % 70), random_bytes(&mut rng, size), expiry)
        })
        .collect();
    let (mut whole, mut in_pieces) = (Vec::new(), Vec::new());
    let keys: Vec<_> =
        entries.iter().map(|(key, value, at)| Entry::string(key, value, *at)).collect();
    for entry in &keys {
        rdb::encode_entry(&mut whole, entry);
        rdb::encode_string_head(&mut in_pieces, entry);
        in_pieces.extend_from_slice(&text(entry));
    }
    assert!(whole == in_pieces && whole == Pieces::new(keys).collect::<Vec<_>>().concat());
    let key_counts = Some(KeyCounts { total: 1 << 40, expiring: 70 });
    let (libraries, library_notes) = (vec![b"code".into()], vec![b"note".into()]);
    let header =
        Header { key_counts, libraries, library_notes, ..Header::default() }.with("name", "value");
    let file = rdb_file(&header, &whole);
    assert_eq!(Reader::new(&file[..], "").unwrap().header(), &header);
    assert!(read(&file).unwrap() == entries);
}

#[test]
fn the_encodings_of_redis_and_valkey_are_read() {
    let expected = [
        owned("-123", "12345", None),
        owned("a", "-2147483648", Some(2000)),
        owned("b", "xyxyxyxyxyxy", Some(257)),
        owned("c", "d", None),
    ];
    for magic in ["REDIS0006", "REDIS0010", "REDIS0012", "REDIS0014", "VALKEY080"] {
        assert_eq!(read(&file(magic, EVERY_ENCODING)).unwrap(), expected);
    }
    for unchecked in
        [&b"REDIS0004\x00\x01k\x01v\xff"[..], b"REDIS0011\x00\x01k\x01v\xff\0\0\0\0\0\0\0\0"]
    {
        assert_eq!(read(unchecked).unwrap(), [owned("k", "v", None)]);
    }
}

#[test]
fn lzf_agrees_with_another_implementation() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..100 {
        let letters = rng.u8(1..4);
        let text: Vec<u8> = (0..rng.usize(200..9000)).map(|_| rng.u8(..letters)).collect();
        let packed = lzf::compress(&text).unwrap();
        let [stored, expanded] =
            [&packed, &text].map(|it| (0x4000 | it.len() as u16).to_be_bytes());
        let payload = checksummed(&[b"\x00\xc3", &stored, &expanded, &packed, b"\x0b\x00"]);
        assert!(restore(&payload).unwrap() == text);
    }
}

#[test]
fn what_cannot_be_loaded_is_named() {
    let cases: [(&str, &[u8], &str); 16] = [
        (
            "REDIS0011",
            b"\x07\x04a\r\n\x1b\x00",
            r#"key "a\r\n\x1b" of type module value (RDB type 7) at byte 9"#,
        ),
        ("REDIS0012", b"\x17\xc0\x07", r#"key "7" of type hash with field expiry"#),
        ("VALKEY080", b"\x18\x01k", "of type unknown (RDB type 24)"),
        (
            "REDIS0011",
            b"\xfe\x03\x00\x01k\x01v",
            r#"key "k" of type string (RDB type 0) in database 3"#,
        ),
        ("REDIS0011", b"\xf6\x0f#!lua name=x\nab", r##"function library "#!lua name=x""##),
        ("REDIS0011", b"\xf7\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03", r#"module type "ReJSON-RL""#),
        ("REDIS0014", b"\xf3\x01", "a module's metadata for a key"),
        ("VALKEY080", b"\xf3\x01", "an unfinished slot import"),
        ("REDIS0015", b"", "format version 15, and this release reads up to 14"),
        ("VALKEY081", b"", "format version 81, and this release reads up to 80"),
        ("*2\r\n$6\r\nS", b"", "does not start like an RDB file"),
        ("REDIS0011", b"\x00\x01k\x80\xff\xff\xff\xff", "at byte 9: the file ends too early"),
        ("REDIS0011", b"\x00\x01k\x81\xff\xff\xff\xff\xff\xff\xff\xff", "claims 4 GiB or more"),
        ("REDIS0011", b"\x00\x01k\xc3\x01\x80\x7f\xff\xff\xff\x00", "claims over 512 MiB"),
        ("REDIS0011", b"\x00\x01k\x01v\x00\x01k\xc3\x02\x03\x20\x00", "at byte 14: a compressed"),
        ("REDIS0011", b"\xfd\x01\x00\x00\x00", "an expiry time has no key"),
    ];
    for (magic, body, expected) in cases {
        let message = read(&file(magic, body)).unwrap_err().to_string();
        assert!(message.starts_with("test.rdb ") && message.contains(expected), "{message}");
    }
    let with_commands = [&file("REDIS0011", b"")[..], b"*1\r\n"].concat();
    assert!(read(&with_commands).unwrap_err().to_string().ends_with("data follows the end mark"));
}

#[test]
fn restore_checks_what_redis_checks() {
    let dumped = rdb::dump(&Entry::string(b"k", b"value", None));
    assert_eq!(restore(&dumped).unwrap(), b"value");
    for version in [b"\x06\x00", b"\x0e\x00", b"\x50\x00"] {
        assert_eq!(restore(&checksummed(&[b"\x00\xc0\x0a", version])).unwrap(), b"10");
    }
    for wrong in
        [&dumped[2..], b"", &checksummed(&[b"\x00\x01v\x0f\x00"]), &checksummed(&[b"\x0b"])]
    {
        assert_eq!(restore(wrong), Err(RestoreError::VersionOrChecksum));
    }
    for body in [&b""[..], b"\x00\x05v", b"\x63\x01v"] {
        assert_eq!(restore(&checksummed(&[body, b"\x0b\x00"])), Err(RestoreError::BadFormat));
    }
    let module = restore(&checksummed(&[b"\x07\x01v\x0b\x00"])).unwrap_err().to_string();
    assert!(module.ends_with("cannot store a value of type module value (RDB type 7)"), "{module}");
}

#[test]
fn a_pinned_string_stays_pinned_and_no_note_is_lost() {
    const NOTE: &[u8] = b"\xfa\x12mortise-key-pinned\x00";
    let (pinned, mut body) = (Entry::pinned_string(b"k", b"7", Some(258)), Vec::new());
    rdb::encode_entry(&mut body, &pinned);
    assert_eq!(body, [NOTE, b"\xfc\x02\x01\0\0\0\0\0\0\x00\x01k\x017"].concat());
    rdb::encode_entry(&mut body, &Entry::string(b"plain", b"7", None));
    // Some batches end inside a note.
    let loaded = entries(&rdb_file(&Header::default(), &body.repeat(100_000))).unwrap();
    assert!(loaded.iter().map(Entry::is_pinned).eq([true, false].repeat(100_000)));

    let payload = rdb::dump(&pinned);
    assert_eq!(payload, checksummed(&[b"\x00\x017", NOTE, b"\x0b\x00"]));
    assert!(rdb::restore(b"k", None, &payload, 0).unwrap().is_pinned());
    let long = [&b"\x00\x01k\x80\x00\x01\x00\x00"[..], &[0; 1 << 16]].concat();
    for (after, expected) in [
        (&b""[..], "a note has no key"),
        (b"\xfa\x0fmortise-key-new\x00\x00\x01k\x01v", "the note \"mortise-key-new\""),
        (&long, "only a short string"),
    ] {
        let message = read(&file("REDIS0011", &[NOTE, after].concat())).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

pub fn mutate(rng: &mut Rng, original: &[u8]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..rng.usize(1..4) {
        let position = rng.usize(..bytes.len());
        match rng.u8(..3) {
            0 => bytes[position] = rng.u8(..),
            1 => bytes.insert(position, [0x80, 0x81, 0xc3, 0xff][rng.usize(..4)]),
            _ => _ = bytes.remove(position),
        }
    }
    bytes
}

#[test]
fn mutated_input_never_panics_and_never_passes_the_checksum() {
    let (mut rng, original) = (Rng::with_seed(3), file("REDIS0012", EVERY_ENCODING));
    let mut decoded = 0;
    for _ in 0..1000 {
        let mutated = mutate(&mut rng, &original);
        assert!(mutated == original || read(&mutated).is_err());
        // With a matching checksum, the mutation reaches the decoders.
        decoded += usize::from(read(&file("REDIS0012", &mutate(&mut rng, EVERY_ENCODING))).is_ok());
        for _ in 0..20 {
            let value = mutate(&mut rng, b"\x00\xc3\x06\x0c\x01xy\xe0\x01\x01");
            decoded += usize::from(restore(&checksummed(&[&value, b"\x0b\x00"])).is_ok());
        }
    }
    assert!((100..20_000).contains(&decoded), "{decoded} were decoded");
}
