use std::sync::Arc;

use mortise_persistence::rdb::{PIECE_BYTES, encode_entry};
use mortise_persistence::rebuild;
use mortise_slot_map::{Route, Routes, SlotSet, key_slot};
use mortise_store::{Activity, Entry, ExpiryMode, Now};

use super::*;
use crate::testing::TestClient;
use crate::{Admission, Duty, Replayer, Role};

fn entry(client: &TestClient, key: &str) -> Entry {
    let now = Now { unix_ms: 0, expiry_mode: ExpiryMode::Ignore };
    let (mut slot, mut activity) =
        (client.server.keyspace.lock(key_slot(key.as_bytes())), Activity::default());
    let mut db = slot.db(now, &mut activity);
    let entry = db.peek(key.as_bytes()).unwrap();
    entry.copy_as(entry.key(), entry.expiry())
}

/// A master that is importing the slot of "k".
fn target() -> (TestClient, Importer) {
    let (client, slot) = (TestClient::new(), key_slot(b"k"));
    let routes = Routes::from_fn(|_| Route::Here).with_incoming((slot..=slot).into());
    client.server.routes.store(routes.into());
    let importer = Importer::new(client.server.clone(), client.server.duty.load().gate.clone());
    (client, importer)
}

fn many(command: &str, count: usize, item: impl Fn(usize) -> String) -> String {
    let line = |from: usize| (from..from + 100).map(&item).collect::<Vec<_>>().join(" ");
    (0..count).step_by(100).map(|from| format!("{command} {}\n", line(from))).collect()
}

#[test]
fn every_type_is_rebuilt_the_same_from_bounded_pieces() {
    let long = "x".repeat(90);
    let stream = (1..3000).map(|n| format!("XADD k {n}-1 f {long}{n}\n")).collect::<String>()
        + "XGROUP CREATE k g 0\nXGROUP CREATE k idle $\nXGROUP CREATECONSUMER k g spare
           XREADGROUP GROUP g a COUNT 50 STREAMS k >\nXREADGROUP GROUP g b COUNT 50 STREAMS k >\n";
    let stream_reads = "XRANGE k - +\nXINFO STREAM k\nXINFO GROUPS k\nXPENDING k g - + 999";
    let cases = [
        ("SETRANGE k 700000 end\nSETRANGE k 5 start".into(), "GET k"),
        ("SET k \"\"".into(), "GET k"),
        (many("RPUSH k", 9000, |n| format!("{n} {long}")), "LRANGE k 0 -1"),
        (many("SADD k", 9000, |n| format!("{n} {long}{n}")), "SORT k ALPHA"),
        (
            many("ZADD k", 9000, |n| format!("{n}.1 {long}{n}")) + "ZADD k -inf a",
            "ZRANGE k 0 -1 WITHSCORES",
        ),
        (
            many("HSET k", 9000, |n| format!("{n} {long}"))
                + "HPEXPIREAT k 5000000 FIELDS 2 7 8999",
            "HLEN k\nHMGET k 0 7 8999\nHPEXPIRETIME k FIELDS 3 6 7 8999",
        ),
        (stream.clone() + "XDEL k 70-1 2999-1\nXTRIM k MINID 20", stream_reads),
        (stream.clone() + "XTRIM k MINID 20", stream_reads),
        (stream + "XTRIM k MAXLEN 0", stream_reads),
        ("XADD k MAXLEN 0 5-5 f v".into(), "XINFO STREAM k"),
        (
            "BF.RESERVE k 0.001 200000\n".to_owned() + &many("BF.MADD k", 500, |n| n.to_string()),
            "BF.INFO k\nDUMP k",
        ),
        ("LOCK.FENCE k 7".into(), "DUMP k"),
    ];
    for (writes, reads) in cases {
        let (mut source, (mut target, mut importer)) = (TestClient::new(), target());
        assert!(!source.send(&format!("{writes}\nPEXPIREAT k 9000000")).contains("-ERR"));
        for piece in rebuild(entry(&source, "k")) {
            assert!(piece.len() < 3 * PIECE_BYTES);
            assert_eq!(importer.take(&piece, target.now_ms), Ok(Reception::Taken));
        }
        let reads = format!("{reads}\nTYPE k\nPEXPIRETIME k");
        // How entries are grouped in memory may differ.
        let read = |client: &mut TestClient| {
            let text = client.send(&reads);
            let start = text.find("radix-tree-keys").zip(text.find("last-generated-id"));
            start.map_or(text.clone(), |(from, to)| [&text[..from], &text[to..]].concat())
        };
        assert!(read(&mut source) == read(&mut target), "{}", &writes[..writes.len().min(40)]);
    }
}

#[test]
fn what_a_target_takes_is_logged_and_replays_the_same() {
    let (mut source, (mut target, mut importer)) = (TestClient::new(), target());
    source.send("SET k v PX 1\nHSET {k}h f v");
    target.send("SET {k}left-over v");
    let (slot, mut records) = (key_slot(b"k"), Vec::new());
    ["k", "{k}h"].iter().for_each(|key| encode_entry(&mut records, &entry(&source, key)));
    let mut effects = importer.clearing(&(slot..=slot).into());
    log_load(&mut effects, slot, &records);
    // What was applied before a failure is logged too.
    effects.extend(b"*2\r\n$7\r\nPERSIST\r\n$1\r\nk\r\n*2\r\n$4\r\nINCR\r\n$1\r\nk\r\n");
    assert!(importer.take(&effects, 2_000_000).unwrap_err().contains("not an integer"));

    let mut replica = TestClient::new();
    let log = target.journal.bytes.lock().clone();
    Replayer::default().run_serving(&replica.server, &log, 2_000_000).unwrap();
    for node in [&mut target, &mut replica] {
        node.now_ms = 2_000_000;
        node.check("GET k => $1 v\nHGET {k}h f => $1 v\nEXISTS {k}left-over => :0");
    }
    target.check("DBSIZE => :0");
}

#[test]
fn the_effects_of_moves_keep_their_bytes() {
    let golden = b"*2\r\n$13\r\nMORTISE.CLEAR\r\n$4\r\n7629\r\n\
        *3\r\n$12\r\nMORTISE.LOAD\r\n$4\r\n7629\r\n$5\r\n\0\x01k\x01v\r\n";
    let (mut effects, mut records, mut client) = (Vec::new(), Vec::new(), TestClient::new());
    encode_entry(&mut records, &Entry::string(b"k", b"v", None));
    log_clear(&mut effects, 7629);
    log_load(&mut effects, 7629, &records);
    assert_eq!(effects, golden);
    client.send("SET {k}old v");
    Replayer::default().run(&client.server.keyspace, golden, 0).unwrap();
    client.check("GET k => $1 v\nDBSIZE => :1");
}

#[test]
fn a_target_takes_nothing_outside_its_move_or_its_term() {
    let set = |key: &str| format!("SET {key} v\r\n").into_bytes();
    let (mut client, mut importer) = target();
    assert_eq!(importer.take(&set("other"), 0).unwrap_err(), "the slot is not being imported");
    assert_eq!(importer.take(b"FLUSHALL\r\n", 0).unwrap_err(), "it is not for one slot");
    *client.journal.admission.lock() = Admission::Backlogged;
    assert_eq!(importer.take(&set("k"), 0), Ok(Reception::Later));
    *client.journal.admission.lock() = Admission::Open;
    client.server.duty.store(Arc::new(Duty::ungated(Role::Master)));
    assert_eq!(importer.take(&set("k"), 0).unwrap_err(), "the target is no longer a master");
    assert_eq!((client.server.keyspace.key_count(), client.logged().len()), (0, 0));
    client.send("FLUSHALL");
    assert_eq!(importer.check_intact().unwrap_err(), "the target was flushed");
}

/// Routes the slot of "k" elsewhere, and starts to import it from there.
fn take_back(client: &TestClient) -> Importer {
    let slots = SlotSet::from(7629..=7629);
    let route = |slot| if slots.contains(slot) { Route::Moved("a:1".into()) } else { Route::Here };
    client.server.routes.store(Routes::from_fn(route).with_incoming(slots.clone()).into());
    let mut importer = Importer::new(client.server.clone(), client.server.duty.load().gate.clone());
    importer.take(&importer.clearing(&slots), client.now_ms).unwrap();
    importer
}

#[test]
fn observers_learn_of_what_happened_while_their_slot_was_away() {
    let mut watcher = TestClient::new();
    let (mut waiter, settled) = (watcher.another(), watcher.server.routes.load_full());
    watcher.check("WATCH k => +OK");
    waiter.send("BLPOP {k}q 0");
    take_back(&watcher).take(b"SET k theirs\r\nRPUSH {k}q a\r\n", 0).unwrap();
    watcher.server.routes.store(settled);
    assert_eq!(watcher.send("MULTI\nSET k mine\nEXEC\nGET k"), "+OK +QUEUED *-1 $6 theirs");
    assert_eq!(waiter.receive(), "*2 $4 {k}q $1 a");
}

#[test]
fn a_watcher_on_a_replica_learns_of_a_key_that_a_move_brings() {
    let (mut client, mut effects, mut records) = (TestClient::new(), Vec::new(), Vec::new());
    client.check("WATCH k => +OK");
    encode_entry(&mut records, &Entry::string(b"k", b"v", None));
    log_load(&mut effects, 7629, &records);
    Replayer::default().run_serving(&client.server, &effects, 0).unwrap();
    assert_eq!(client.send("MULTI\nEXEC"), "+OK *-1");
}

#[test]
fn an_old_watch_does_not_expire_a_key_that_is_arriving() {
    let mut client = TestClient::new();
    client.check("WATCH k => +OK");
    let (settled, mut importer) = (client.server.routes.load_full(), take_back(&client));
    importer.take(b"SET k v PXAT 5\r\n", 0).unwrap();
    assert_eq!(client.send("MULTI\nEXEC"), "+OK *-1");
    importer.take(b"PERSIST k\r\n", 0).unwrap();
    client.server.routes.store(settled);
    client.check("GET k => $1 v");
}

#[test]
fn a_watch_on_a_sealed_slot_fails_a_transaction_on_another() {
    let mut client = TestClient::new();
    client.check("WATCH k => +OK");
    let sealed = Routes::from_fn(|_| Route::Here).pausing(&(7629..=7629).into());
    client.server.routes.store(sealed.into());
    assert_eq!(client.send("MULTI\nSET other v\nEXEC"), "+OK +QUEUED *-1");
}

#[test]
fn effects_are_sorted_by_slot_without_their_transactions() {
    let mut client = TestClient::new();
    client.send("SET a 1\nMULTI\nINCR {k}n\nXGROUP CREATE k g 0 MKSTREAM\nEXEC\nFLUSHALL");
    let (log, mut found) = (client.journal.bytes.lock().clone(), Vec::new());
    for_each_effect(&log, |subject, place| {
        let text = String::from_utf8_lossy(&log[place]);
        found.push((subject, text.lines().nth(2).unwrap().to_owned()));
    });
    let (a, k) = (Subject::Slot(key_slot(b"a")), Subject::Slot(key_slot(b"k")));
    let expected = [(a, "SET"), (k, "INCR"), (k, "XGROUP"), (Subject::EverySlot, "FLUSHALL")];
    assert_eq!(found, expected.map(|(subject, name)| (subject, name.to_owned())));
    assert_eq!(client.server.moves.outgoing_slots(), SlotSet::default());
}

#[test]
fn bad_requests_are_refused() {
    TestClient::new().check(
        "CLUSTER MIGRATESLOTS SLOTS 1 2 NODE a => -ERR syntax error
         CLUSTER MIGRATESLOTS SLOTSRANGE 1 2 3 4 => -ERR syntax error
         CLUSTER MIGRATESLOTS SLOTSRANGE 2 1 NODE a => -ERR start slot number 2 is greater than end slot number 1
         CLUSTER MIGRATESLOTS SLOTSRANGE 1 16384 NODE a => -ERR Invalid or out of range slot
         CLUSTER MIGRATESLOTS SLOTSRANGE 1 2 NODE a => -ERR Invalid node name: a
         CLUSTER CANCELSLOTMIGRATIONS => -ERR No migrations ongoing
         CLUSTER GETSLOTMIGRATIONS => *0",
    );
}
