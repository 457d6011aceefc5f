use std::collections::BTreeSet;
use std::sync::Arc;

use mortise_slot_map::{Route, Routes, key_slot};

use crate::testing::TestClient;

#[test]
fn every_condition_of_expire_must_hold() {
    TestClient::new().check(
        "EXPIRE k 5 => :0
         SET k v => +OK
         EXPIREAT k 5000 XX LT => :0
         EXPIREAT k 5000 GT => :0
         EXPIREAT k 5000 LT => :1
         EXPIREAT k 5001 NX => :0
         EXPIREAT k 5001 XX LT => :0
         EXPIREAT k 5000 GT => :0
         EXPIREAT k 4999 XX GT => :0
         EXPIREAT k 4999 xx lt => :1
         EXPIRETIME k => :4999
         EXPIRE k x NX GT => -ERR NX and XX, GT or LT options at the same time are not compatible
         EXPIRE k 5 LT GT => -ERR GT and LT options at the same time are not compatible
         EXPIRE k 5 soon => -ERR Unsupported option soon
         EXPIRE k -9223372036854776 => -ERR invalid expire time in 'expire' command
         PEXPIRE k 9223372036854775807 => -ERR invalid expire time in 'pexpire' command",
    );
}

#[test]
fn a_key_lasts_through_its_last_millisecond_and_seconds_are_rounded() {
    let mut client = TestClient::new();
    client.check(
        "SET k v PX 1499 => +OK
         TTL k => :1
         PEXPIRE k 1500 => :1
         TTL k => :2
         EXPIRETIME k => :1002
         PEXPIRETIME k => :1001500",
    );
    client.now_ms += 1500;
    client.check("PTTL k => :0");
    client.now_ms += 1;
    client.check("PERSIST k => :0\nPTTL k => :-2\nTYPE k => +none");
}

#[test]
fn the_expiry_goes_with_the_value() {
    TestClient::new().check(
        "RENAME {t}a {t}a => -ERR no such key
         SET {t}a 1 EXAT 5000 => +OK
         RENAME {t}a {t}b => +OK
         RENAME {t}b {t}b => +OK
         RENAMENX {t}b {t}b => :0
         COPY {t}b {t}c DB 0 => :1
         EXPIRETIME {t}c => :5000
         SET {t}a 2 => +OK
         RENAMENX {t}a {t}b => :0
         COPY {t}a {t}c => :0
         COPY {t}a {t}c REPLACE => :1
         RENAME {t}a {t}b => +OK
         EXPIRETIME {t}b => :-1
         EXPIRETIME {t}c => :-1
         EXISTS {t}a {t}b {t}b => :2
         COPY {t}b {t}b => -ERR source and destination objects are the same
         COPY {t}b {t}c DB 1 => -ERR DB index is out of range
         MOVE {t}b 0 => -ERR MOVE is not allowed in cluster mode
         UNLINK {t}b {t}b {t}c => :2",
    );
}

#[test]
fn expiries_are_logged_as_instants_or_deletions() {
    TestClient::new().check_effects(
        "EXPIRE k 5 =>
         SET k v => SET k v
         PERSIST k =>
         RENAME k k =>
         EXPIRE k 5 NX => PEXPIREAT k 1005000
         EXPIRE k 6 NX =>
         PEXPIRE k 5 => PEXPIREAT k 1000005
         EXPIREAT k 2000 GT => PEXPIREAT k 2000000
         COPY k {k}2 => COPY k {k}2
         PERSIST k => PERSIST k
         EXPIRE k 0 => DEL k
         PEXPIREAT {k}2 -5 => DEL {k}2",
    );
}

#[test]
fn looking_at_a_key_is_not_a_use_of_it() {
    let mut client = TestClient::new();
    client.send("SET k 12");
    client.now_ms += 7000;
    client.check(
        "TYPE k => +string
         EXISTS k => :1
         TTL k => :-1
         OBJECT ENCODING k => $3 int
         OBJECT REFCOUNT k => :1
         OBJECT FREQ none => $-1
         CLIENT NO-TOUCH ON => +OK
         INCR k => :13
         GET k => $2 13
         OBJECT IDLETIME k => :7
         TOUCH k {k}none => :1
         OBJECT IDLETIME k => :0",
    );
    client.now_ms += 2000;
    let replies = client.send("GET k\nOBJECT IDLETIME k\nRESET\nGET k\nOBJECT IDLETIME k");
    assert_eq!(replies, "$2 13 :2 +RESET $2 13 :0");
}

#[test]
fn listings_leave_out_expired_keys_and_slots_served_elsewhere() {
    let mut client = TestClient::new();
    client.check("RANDOMKEY => $-1");
    for i in 0..300 {
        client.send(&format!("SET brief{i} v PX 1\nSET {{away}}{i} v"));
    }
    client.now_ms += 2;
    let route = |slot| if slot == key_slot(b"away") { Route::Down } else { Route::Here };
    client.server.routes.store(Arc::new(Routes::from_fn(route)));
    client.check(
        "RANDOMKEY => $-1
         SET k v => +OK
         RANDOMKEY => $1 k
         KEYS * => *1 $1 k
         KEYS {away}* => *0
         SCAN 0 COUNT 1000 TYPE String => *2 $1 0 *1 $1 k
         SCAN 0 COUNT 1000 TYPE list => *2 $1 0 *0",
    );
}

#[test]
fn scan_checks_its_arguments() {
    TestClient::new().check(
        "SCAN x => -ERR invalid cursor
         SCAN 18446744073709551616 => -ERR invalid cursor
         SCAN -1 => *2 $1 0 *0
         SCAN 0 COUNT 0 => -ERR syntax error
         SCAN 0 COUNT x MATCH => -ERR value is not an integer or out of range
         SCAN 0 MATCH => -ERR syntax error",
    );
}

#[test]
fn a_scan_finds_every_key_that_stays_while_its_table_grows() {
    let mut client = TestClient::new();
    let kept: BTreeSet<_> =
        (0..400).flat_map(|i| [format!("{{t}}kept{i}"), format!("kept{i}")]).collect();
    client.send(&kept.iter().map(|key| format!("SET {key} v\n")).collect::<String>());
    let (mut found, mut cursor, mut added) = (BTreeSet::new(), "0".to_owned(), 0..);
    loop {
        let reply = client.send(&format!("SCAN {cursor} MATCH *kept* COUNT 50"));
        found.extend(reply.split(' ').filter(|word| word.contains("kept")).map(str::to_owned));
        cursor = reply.split(' ').nth(2).unwrap().to_owned();
        if cursor == "0" {
            break;
        }
        client.send(
            &added.by_ref().take(45).map(|i| format!("SET {{t}}{i} v\n")).collect::<String>(),
        );
    }
    assert_eq!(found, kept);
    assert_eq!(client.send("KEYS {t}kept*").matches("kept").count(), 400);
}

#[test]
fn a_pattern_with_a_hash_tag_scans_one_slot() {
    let mut client = TestClient::new();
    client.send(&(0..300).map(|i| format!("SET other{i} v\n")).collect::<String>());
    client.check("SET a{t}b v => +OK\nSCAN 0 MATCH a{t}* => *2 $1 0 *1 $5 a{t}b");
}

/// What Redis 8.8 dumps for a string of 50 `a`s, quoted for an inline command.
const COMPRESSED: &str = r#""\x00\xc3\t2\x01aa\xe0%\x00\x01aa\x0e\x00{\xf7\x90\xc6\xf8&\xef\xb8""#;

#[test]
fn restore_checks_as_redis_does() {
    TestClient::new().check(
        &"RESTORE k 0 x => -ERR DUMP payload version or checksum are wrong
         RESTORE k -1 x => -ERR Invalid TTL value, must be >= 0
         RESTORE k 0 @ IDLETIME -1 => -ERR Invalid IDLETIME value, must be >= 0
         RESTORE k 0 @ FREQ 256 => -ERR Invalid FREQ value, must be >= 0 and <= 255
         RESTORE k 0 @ FREQ 1 IDLETIME 1 => -ERR syntax error
         RESTORE k 0 @ IDLETIME => -ERR syntax error
         RESTORE k 9223372036854775807 @ => -ERR invalid expire time in 'restore' command
         DUMP k => $-1
         RESTORE k 0 @ IDLETIME 5000 => +OK
         OBJECT IDLETIME k => :5000
         STRLEN k => :50
         RESTORE k x x => -BUSYKEY Target key name already exists.
         RESTORE k 0 @ REPLACE IDLETIME 9223372036854775807 => +OK
         OBJECT IDLETIME k => :8388607"
            .replace('@', COMPRESSED),
    );
}

#[test]
fn restore_builds_no_string_past_the_limit() {
    let mut client = TestClient::new();
    client.server.limits.set_bulk_bytes(49);
    let reply = client.send(&format!("RESTORE k 0 {COMPRESSED}\nEXISTS k"));
    assert_eq!(reply, "-ERR string exceeds maximum allowed size (proto-max-bulk-len) :0");
}

#[test]
fn restore_logs_an_absolute_expiry_that_replay_keeps() {
    let mut client = TestClient::new();
    for options in ["500 @", "1000000 @ ABSTTL REPLACE", "1 @ ABSTTL"] {
        assert_eq!(client.send(&format!("RESTORE k {}", options.replace('@', COMPRESSED))), "+OK");
    }
    let [restored, deleted] = &client.logged()[..] else { panic!("{:?}", client.logged()) };
    assert!(restored.starts_with("RESTORE k 1000500 ") && restored.ends_with(" REPLACE ABSTTL"));
    assert_eq!(deleted, "DEL k");
    client.replay(&[&format!("RESTORE k 5 {COMPRESSED} REPLACE ABSTTL"), "PERSIST k"]);
    client.check("STRLEN k => :50");
}

/// Each type's name, a command that makes a small value, and that value's encoding.
const TYPES: [(&str, &str, &str); 5] = [
    ("list", "RPUSH {t}k a", "listpack"),
    ("set", "SADD {t}k 1", "intset"),
    ("hash", "HSET {t}k f v", "listpack"),
    ("zset", "ZADD {t}k 1 m", "listpack"),
    ("stream", "XADD {t}k 1-1 f v", "stream"),
];

#[test]
fn every_type_is_named_found_copied_and_renamed() {
    for (name, create, encoding) in TYPES {
        let mut client = TestClient::new();
        client.send(&format!("SET {{t}}string v\n{create}"));
        let (payload, encoding) =
            (client.send("DUMP {t}k"), format!("${} {encoding}", encoding.len()));
        client.check(&format!(
            "TYPE {{t}}k => +{name}
             OBJECT ENCODING {{t}}k => {encoding}
             SCAN 0 COUNT 100000 TYPE {name} => *2 $1 0 *1 $4 {{t}}k
             COPY {{t}}k {{t}}copy => :1
             RENAME {{t}}copy {{t}}string => +OK
             DEL {{t}}k => :1
             TYPE {{t}}string => +{name}"
        ));
        assert_eq!(client.send("DUMP {t}string"), payload);
    }
}

#[test]
fn string_commands_leave_other_types_alone_unless_they_overwrite() {
    let refused = "GET @,GETDEL @,GETEX @,GETEX @ EX 0,GETEX @ PERSIST,GETSET @ v,SET @ v GET,\
        SET @ v NX GET,STRLEN @,GETRANGE @ 0 1,SUBSTR @ 0 1,APPEND @ v,SETRANGE @ 0 v,\
        SETRANGE @ 0 \"\",INCR @,DECR @,INCRBY @ 1,DECRBY @ 1,INCRBYFLOAT @ 1";
    for (_, create, _) in TYPES {
        let mut client = TestClient::new();
        client.send(create);
        for command in refused.replace('@', "{t}k").split(',') {
            assert!(client.send(command).starts_with("-WRONGTYPE"), "{command}");
        }
        client.check(
            "MGET {t}k => *1 $-1
             SETNX {t}k v => :0
             LCS {t}k {t}k => -ERR The specified keys must contain string values",
        );
        assert_eq!(client.logged().len(), 1);
        client.check("SET {t}k v KEEPTTL => +OK\nGET {t}k => $1 v");
    }
}
