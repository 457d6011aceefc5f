//! The codecs of lists, sets, hashes and sorted sets. Other writers' forms are spelled out.

use fastrand::Rng;
use mortise_persistence::rdb::{self, Header, PIECE_BYTES, Pieces, RestoreError, listpack};
use mortise_store::Entry;
use mortise_store::values::hash::Hash;
use mortise_store::values::list::{End, List};
use mortise_store::values::set::Set;
use mortise_store::values::sorted_set::SortedSet;

use crate::common::{random_bytes, rdb_file};
use crate::rdb::{checksummed, entries, file, mutate};

/// The elements between spaces, sorted if the type has no order.
fn show(entry: &Entry) -> String {
    let text = |bytes: &[u8]| bytes.escape_ascii().to_string();
    let mut parts: Vec<String> = Vec::new();
    if let Some(set) = entry.view::<Set>() {
        parts.extend(set.iter().map(|member| member.with_bytes(text)));
    } else if let Some(hash) = entry.view::<Hash>() {
        parts.extend(
            hash.iter()
                .map(|it| format!("{}={}", it.name.with_bytes(text), it.value.with_bytes(text))),
        );
    }
    parts.sort();
    if let Some(list) = entry.view::<List>() {
        parts.extend(list.iter().map(|element| element.with_bytes(text)));
    } else if let Some(set) = entry.view::<SortedSet>() {
        parts.extend(set.iter().map(|(member, score)| format!("{}={score}", text(member))));
    }
    format!("{:?} {}", entry.kind(), parts.join(" "))
}

fn restore(value: &[u8]) -> Result<String, RestoreError> {
    rdb::restore(b"k", None, &checksummed(&[value, b"\x0b\x00"]), 1000).map(|entry| show(&entry))
}

/// Reads a file in which `value` is followed by another key.
fn load(value: &[u8]) -> mortise_persistence::Result<Vec<Entry>> {
    entries(&file("REDIS0011", &[&value[..1], b"\x01k", &value[1..], b"\x00\x01z\x00"].concat()))
}

fn listpack_value(prefix: &[u8], elements: &str) -> Vec<u8> {
    let mut writer = listpack::Writer::default();
    elements.split_whitespace().for_each(|element| writer.push(element.as_bytes()));
    let bytes = writer.finish();
    [prefix, &[bytes.len() as u8], &bytes].concat()
}

/// A string that holds the ziplist of `a` and 5.
const ZIPLIST: &[u8] = b"\x10\x10\0\0\0\x0d\0\0\0\x02\0\x00\x01a\x03\xf6\xff";

/// The first of each type is what Mortise writes.
fn every_form() -> Vec<(Vec<u8>, &'static str)> {
    let integers =
        b"\x0a\x27\x27\0\0\0\x1c\0\0\0\x05\0\x00\xfe\xff\x03\xc0\x00\x01\x04\xf0\0\0\x80\
        \x05\xd0\0\0\0\x01\x06\xe0\0\0\0\0\x01\0\0\0\xff";
    vec![
        (b"\x01\x03\x01a\xc0\x05\x01a".into(), "List a 5 a"),
        ([b"\x0a", ZIPLIST].concat(), "List a 5"),
        (integers.into(), "List -1 256 -8388608 16777216 4294967296"),
        ([b"\x0e\x02", ZIPLIST, ZIPLIST].concat(), "List a 5 a 5"),
        (listpack_value(b"\x12\x02\x01\x03big\x02", "a -7"), "List big a -7"),
        (b"\x02\x02\xc0\x01\xc1\x00\x01".into(), "Set 1 256"),
        (b"\x0b\x0c\x02\0\0\0\x02\0\0\0\xff\xff\x07\x00".into(), "Set -1 7"),
        (listpack_value(b"\x14", "b 1 a"), "Set 1 a b"),
        (b"\x04\x02\x01f\x01v\x01g\x00".into(), "Hash f=v g="),
        (b"\x09\x09\x01\x01f\x01\x02v??\xff".into(), "Hash f=v"),
        ([b"\x0d", ZIPLIST].concat(), "Hash a=5"),
        (listpack_value(b"\x10", "f 1 2 v"), "Hash 2=v f=1"),
        (b"\x05\x01\x01m\0\0\0\0\0\0\xf8\x3f".into(), "SortedSet m=1.5"),
        (b"\x03\x03\x01a\xfe\x01b\xff\x01c\x041e-1".into(), "SortedSet b=-inf c=0.1 a=inf"),
        ([b"\x0c", ZIPLIST].concat(), "SortedSet a=5"),
        (listpack_value(b"\x11", "a -inf 7 2 b 2.5"), "SortedSet a=-inf 7=2 b=2.5"),
    ]
}

#[test]
fn every_form_is_read_and_ours_is_written_exactly() {
    for (value, expected) in every_form() {
        assert_eq!(restore(&value).unwrap(), expected);
        let loaded = load(&value).unwrap();
        assert_eq!((loaded.len(), &*show(&loaded[0])), (2, expected));
        if matches!(value[0], 1 | 2 | 4 | 5) {
            assert_eq!(rdb::dump(&loaded[0]), checksummed(&[&value, b"\x0b\x00"]), "{expected}");
        }
        for length in 0..value.len() {
            assert_eq!(restore(&value[..length]), Err(RestoreError::BadFormat), "{expected}");
        }
    }
}

#[test]
fn a_value_that_breaks_its_type_is_refused_with_the_reason() {
    let cases: [(&[u8], &str); 14] = [
        (b"\x02\x02\x011\xc0\x01", "occurs twice"),
        (b"\x04\x02\x01f\x01v\x01f\x01w", "occurs twice"),
        (&listpack_value(b"\x11", "a 1 a 2"), "occurs twice"),
        (&listpack_value(b"\x10", "f v g"), "lacks an element"),
        (&listpack_value(b"\x11", "a nan"), "not a number"),
        (&listpack_value(b"\x11", "a 1x"), "not a number"),
        (b"\x05\x01\x01m\0\0\0\0\0\0\xf8\x7f", "not a number"),
        (b"\x03\x01\x01m\xfd", "not a number"),
        (b"\x0b\x0c\x02\0\0\0\x02\0\0\0\x07\x00\x07\x00", "intset is invalid"),
        (b"\x0b\x08\x08\0\0\0\xff\xff\xff\xff", "intset is invalid"),
        (b"\x14\x0c\x0c\0\0\0\x01\0\xf0\xff\xff\xff\x7f\xff", "listpack is invalid"),
        (b"\x0a\x0e\x0e\0\0\0\x0a\0\0\0\x02\0\x00\x01a\xff", "ziplist or zipmap is invalid"),
        (b"\x12\x01\x03\x01a", "node of an unknown kind"),
        (b"\x01\x81\xff\xff\xff\xff\xff\xff\xff\xff\x01a", "test.rdb"),
    ];
    for (value, reason) in cases {
        assert_eq!(restore(value), Err(RestoreError::BadFormat), "{reason}");
        let message = load(value).err().expect(reason).to_string();
        assert!(message.contains(reason), "{message}");
    }
}

#[test]
fn a_value_without_elements_makes_no_key() {
    let packed = [&b"\x12\x01\x02"[..], b"\x14", b"\x10", b"\x11"].map(|it| listpack_value(it, ""));
    for value in packed.into_iter().chain([1, 2, 4, 5].map(|code| vec![code, 0])) {
        assert_eq!(restore(&value), Err(RestoreError::BadFormat));
        assert_eq!(load(&value).unwrap().len(), 1);
    }
}

#[test]
fn the_limit_on_expansion_covers_all_of_a_payload() {
    let hundred = b"\xc3\x05\x40\x64\x00x\xe0\x5a\x00";
    let list = |count: u8| restore(&[&[1, count][..], &hundred.repeat(count.into())].concat());
    assert_eq!(list(10).unwrap().matches('x').count(), 1000);
    assert_eq!(list(11), Err(RestoreError::ExpandsTooFar));
}

#[test]
fn whatever_mutated_input_is_accepted_is_a_sound_value() {
    let (mut rng, mut accepted) = (Rng::with_seed(4), 0);
    for (value, _) in every_form() {
        for _ in 0..1500 {
            let payload = checksummed(&[&mutate(&mut rng, &value), b"\x0b\x00"]);
            if let Ok(entry) = rdb::restore(b"k", None, &payload, 1000) {
                let again = rdb::restore(b"k", None, &rdb::dump(&entry), 0).unwrap();
                assert_eq!(show(&again), show(&entry));
                accepted += 1;
            }
        }
    }
    assert!(accepted > 1000, "{accepted}");
}

fn one_of_each(elements: &[Vec<u8>]) -> Vec<Entry> {
    let each = || elements.iter().map(Vec::as_slice);
    vec![
        Entry::build::<List>(b"l", None, |list| each().for_each(|it| _ = list.push(End::Head, it))),
        Entry::build::<Set>(b"s", None, |set| each().for_each(|it| _ = set.add(it.into()))),
        Entry::build::<Hash>(b"h", None, |hash| each().for_each(|it| _ = hash.insert(it, it))),
        Entry::build::<SortedSet>(b"z", Some(7), |set| {
            each().for_each(|it| _ = set.insert(it, it.len() as f64 / 3.0));
        }),
    ]
}

#[test]
fn large_values_are_written_in_pieces_and_read_back() {
    let mut rng = Rng::with_seed(5);
    let mut elements: Vec<Vec<u8>> = vec![vec![b'x'; 2 * PIECE_BYTES], vec![]];
    for _ in 0..3000 {
        elements.push((rng.i64(..) >> rng.u8(..64)).to_string().into());
        elements.push(random_bytes(&mut rng, 30));
    }
    let (values, mut whole) = (one_of_each(&elements), Vec::new());
    values.iter().for_each(|entry| rdb::encode_entry(&mut whole, entry));
    let expected: Vec<_> = values.iter().map(|entry| (show(entry), entry.expiry())).collect();
    let pieces: Vec<_> = Pieces::new(values).collect();
    assert!(pieces.iter().all(|piece| piece.len() <= PIECE_BYTES) && pieces.concat() == whole);
    let loaded = entries(&rdb_file(&Header::default(), &whole)).unwrap();
    assert!(loaded.iter().map(|entry| (show(entry), entry.expiry())).eq(expected));
}

#[test]
fn a_value_too_large_for_a_batch_is_decoded_as_it_is_read() {
    let element = |number: u32| number.to_le_bytes().repeat(1000);
    let mut body = b"\x00\x01a\x00\x01\x01k\x4b\xb8".to_vec();
    (0..3000).for_each(|number| body.extend([&b"\x4f\xa0"[..], &element(number)].concat()));
    let mut file = rdb_file(&Header::default(), &[&body[..], b"\x00\x01z\x00"].concat());
    let loaded = entries(&file).unwrap();
    assert!(loaded.iter().map(Entry::key).eq([b"a", b"k", b"z"]));
    assert!(
        loaded[1].view::<List>().unwrap().iter().map(|it| it.to_vec()).eq((0..3000).map(element))
    );

    let error = |file: &[u8]| entries(file).err().unwrap().to_string();
    assert!(error(&file[..10_000_000]).ends_with("at byte 15: the file ends too early"));
    file[10_000_000] ^= 1;
    assert!(error(&file).contains("the checksum there does not match"));
}
