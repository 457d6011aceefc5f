use fastrand::Rng;
use mortise_store::Entry;
use mortise_store::values::stream::{Delivery, Group, Position};

use super::*;
use crate::rdb::listpack::Writer;
use crate::rdb::{PIECE_BYTES, Pieces, dump, encode_entry};

const ORIGINAL: u8 = 15;
/// The parts of a stream with the entry `1-1 a b`, which is pending for consumer `c` of group `g`.
const ID: &[u8] = b"\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x01";
const LISTPACK: &[u8] =
    b"\x1d\0\0\0\x0a\0\x01\x01\0\x01\x01\x01\x81a\x02\0\x01\x02\x01\0\x01\0\x01\x81b\x02\x04\x01\xff";
const TIME: &[u8] = b"\xc3\x3d\x26\xd6\xa2\x01\0\0";

fn sample(form: u8) -> Vec<u8> {
    let since = |first, bytes: &'static [u8]| if form >= first { bytes } else { b"" };
    let entries =
        [b"\x01\x10", ID, b"\x1d", LISTPACK, b"\x01\x01\x01", since(WITH_LAG, b"\x01\x01\0\0\x01")];
    let group = [b"\x01\x01g\x01\x01", since(WITH_LAG, b"\x01"), b"\x01", ID, TIME, b"\x01"];
    let consumer = [b"\x01\x01c", TIME, since(WITH_ACTIVE_TIME, TIME), b"\x01", ID];
    let later = [since(WITH_RELEASES, b"\0"), since(WITH_PRODUCERS, b"\x40\x64\x40\x64\0\0\0")];
    [&entries[..], &group, &consumer, &later].concat().concat()
}

fn decode(form: u8, bytes: &[u8], max_expanded_bytes: usize) -> Parsed<Entry> {
    let (mut cursor, mut scratch) = (Cursor(bytes), Scratch::default());
    let mut input = Input::new(&mut cursor, &mut scratch, 14);
    input.expansion_left = max_expanded_bytes;
    crate::rdb::types::read(form, &mut input, b"k", None).map(Option::unwrap)
}

/// A payload without its type, version and checksum.
fn encode(entry: &Entry) -> Vec<u8> {
    let payload = dump(entry);
    assert_eq!(payload[0], WITH_ACTIVE_TIME);
    payload[1..payload.len() - 10].into()
}

/// A stream of one node at id 0-0, from the words of its listpack.
fn with_node(words: &str, len: u8) -> Vec<u8> {
    let mut writer = Writer::default();
    words.split_whitespace().for_each(|word| writer.push(word.as_bytes()));
    let listpack = writer.finish();
    let size = (listpack.len() as u32).to_be_bytes();
    [&b"\x01\x10"[..], &[0; 16], b"\x80", &size, &listpack, &[0x40, len], b"\x7f\xff\0\0"].concat()
}

#[test]
fn every_form_is_read_and_that_of_redis_7_2_is_written() {
    for form in [ORIGINAL, WITH_LAG, WITH_ACTIVE_TIME, WITH_PRODUCERS, WITH_RELEASES] {
        let bytes = sample(form);
        assert_eq!(encode(&decode(form, &bytes, 0).unwrap()), sample(WITH_ACTIVE_TIME), "{form}");
        assert!(
            (0..bytes.len()).all(|end| matches!(decode(form, &bytes[..end], 0), Err(Fault::Short)))
        );
    }
    let followed = [&sample(WITH_ACTIVE_TIME)[..], b"next"].concat();
    let mut cursor = Cursor(&followed);
    skip(&mut cursor).unwrap();
    assert_eq!(cursor.0, b"next");
}

#[test]
fn what_only_a_later_redis_can_hold_is_refused_by_name() {
    for (from_end, what) in [(8, "XNACK"), (3, "idempotent producers")] {
        let mut bytes = sample(WITH_RELEASES);
        let at = bytes.len() - from_end;
        bytes[at] = 1;
        let refusal = decode(WITH_RELEASES, &bytes, 0);
        assert!(
            matches!(refusal, Err(Fault::Unsupported(text)) if text.contains(what) && text.contains("\"k\""))
        );
    }
}

#[test]
fn deleted_entries_are_left_out_and_broken_nodes_refused() {
    let sound =
        decode(ORIGINAL, &with_node("2 1 1 a 0  3 1 0 x 4  2 2 0 y 4  0 3 0 1 b z 6", 2), 0)
            .unwrap();
    let entries = &sound.view::<Stream>().unwrap().stream().entries;
    assert!(entries.range(Id::ZERO, Id::MAX, 9).map(|entry| entry.id.ms).eq([2, 3]));
    for (words, len) in [
        ("1 0 1 a 0  2 1 0 x 4", 2),
        ("2 0 1 a 0  2 1 0 x 4", 1),
        ("1 0 1 a 0  3 1 0 x 4", 0),
        ("1 0 1 a 0  2 1 0 x 4  2 2 0 x 4", 1),
        ("2 0 1 a 0  2 2 0 x 4  2 2 0 x 4", 2),
        ("1 0 1 a 0  2 0 0 x 4", 1),
        ("1 0 1 a 0  2 99999 0 x 4", 1),
        ("1 0 1 a 1  2 1 0 x 4", 1),
        ("1 0 1 a 0  2 1 0 x 5", 1),
        ("1 0 1 a 0  0 1 0 0 4", 1),
        ("1 0 1 a 0  0 1 0 9223372036854775807 a", 1),
        ("1 0 9223372036854775807 a", 1),
        ("-1 0 1 a 0", 0),
    ] {
        assert!(
            matches!(decode(ORIGINAL, &with_node(words, len), 0), Err(Fault::Malformed(_))),
            "{words}"
        );
    }
}

#[test]
fn shared_names_count_as_compression() {
    let entries: String = (1..=200).map(|ms| format!(" 2 {ms} 0 v 4")).collect();
    let bytes = with_node(&format!("200 0 1 {} 0{entries}", "n".repeat(10_000)), 200);
    assert!(matches!(decode(ORIGINAL, &bytes, 1_000_000), Err(Fault::ExpandsTooFar)));
    assert!(decode(ORIGINAL, &bytes, 2_000_000).is_ok());
}

#[test]
fn damage_is_refused_or_gives_a_stream_that_can_be_stored_again() {
    let (sound, mut refused) = (sample(WITH_ACTIVE_TIME), 0);
    for (at, byte) in
        (0..sound.len()).flat_map(|at| [0, 1, 2, 0x3f, 0x81, 0xff].map(|byte| (at, byte)))
    {
        let mut damaged = sound.clone();
        damaged[at] = byte;
        let Ok(entry) = decode(WITH_ACTIVE_TIME, &damaged, 0) else {
            refused += 1;
            continue;
        };
        let stored = encode(&entry);
        assert_eq!(encode(&decode(WITH_ACTIVE_TIME, &stored, 0).unwrap()), stored);
    }
    assert!(refused > 3 * sound.len());
}

#[test]
fn a_large_stream_comes_back_the_same_and_is_written_in_pieces() {
    let (mut rng, mut stream) = (Rng::with_seed(1), Stream::EMPTY);
    let mut group = Group::new(Position { last_id: Id::MAX, entries_read: None });
    for ms in 1..12_000 {
        let (id, name) = (Id::new(ms, rng.u64(..) >> rng.u8(..64)), [rng.u8(..2)]);
        let value = rng.i64(..).to_string();
        stream.entries.append(id, [(&name[..], value.as_bytes())].into_iter(), 100);
        group.see_consumer(&name, rng.i64(..));
        group.assign(&name, [(id, Delivery { at_ms: rng.i64(..), count: rng.i64(0..) })]);
    }
    stream.insert_group(b"", group);
    let entry = Entry::build(b"k", None, |editor| editor.set_large(stream));
    let stored = encode(&entry);
    assert!(encode(&decode(WITH_ACTIVE_TIME, &stored, 0).unwrap()) == stored);
    let mut whole = Vec::new();
    encode_entry(&mut whole, &entry);
    let pieces: Vec<_> = Pieces::new(vec![entry]).collect();
    assert!(pieces.len() > 3 && pieces.iter().all(|piece| piece.len() <= PIECE_BYTES + 64));
    assert!(pieces.concat() == whole);
}
