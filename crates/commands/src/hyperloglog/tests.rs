use crate::testing::TestClient;

const DAMAGED: &str = "-INVALIDOBJ Corrupted HLL object detected";
const INVALID: &str = "-WRONGTYPE Key is not a valid HyperLogLog string value.";

fn add(client: &mut TestClient, key: &str, numbers: std::ops::Range<usize>) {
    let numbers: Vec<_> = numbers.map(|number| number.to_string()).collect();
    for batch in numbers.chunks(500) {
        client.send(&format!("PFADD {key} {}", batch.join(" ")));
    }
}

fn string(client: &TestClient, key: &str) -> Vec<u8> {
    let mut slot = client.server.keyspace.lock(mortise_slot_map::key_slot(key.as_bytes()));
    let now = mortise_store::Now { unix_ms: 0, expiry_mode: mortise_store::ExpiryMode::Ignore };
    slot.db(now, &mut Default::default()).peek(key.as_bytes()).unwrap().as_string().unwrap().into()
}

/// The bytes and counts in these tests are those of Redis 7.2.
#[test]
fn a_sparse_string_has_redis_s_bytes() {
    let mut client = TestClient::new();
    client.check("PFCOUNT h => :0\nPFADD h => :1\nPFADD h => :0");
    assert_eq!(string(&client, "h"), b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\x80\x7f\xff");
    client.check("PFADD h a b longer-than-a-word => :1\nPFCOUNT h => :3\nPFADD h b => :0");
    assert_eq!(
        string(&client, "h"),
        b"HYLL\x01\0\0\0\x03\0\0\0\0\0\0\0\x45\xda\x80\x6b\xca\x84\x4b\xfb\x80\x42\x5a"
    );
    client.check("PFADD h c => :1");
    assert_eq!(string(&client, "h")[8..16], *b"\x03\0\0\0\0\0\0\x80");
}

#[test]
fn counts_and_lengths_are_redis_s_in_both_encodings() {
    let mut client = TestClient::new();
    add(&mut client, "{t}few", 0..1000);
    add(&mut client, "{t}more", 800..1400);
    add(&mut client, "{t}many", 500..20_000);
    client.check(
        "PFCOUNT {t}few => :1001
         STRLEN {t}few => :1923
         PFCOUNT {t}many => :19371
         STRLEN {t}many => :12304
         PFCOUNT {t}few {t}none {t}many => :19891
         PFMERGE {t}more {t}few => +OK
         PFCOUNT {t}more => :1411
         STRLEN {t}more => :2604
         PFMERGE {t}few {t}many => +OK
         PFCOUNT {t}few => :19891
         STRLEN {t}few => :12304
         PFADD {t}few 7 => :0
         PFADD {t}few x y z w v => :1
         PFCOUNT {t}few => :19893",
    );
}

#[test]
fn a_damaged_string_is_refused_and_left_alone() {
    let mut client = TestClient::new();
    let header = r"\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80";
    for (start, runs, error) in [
        (r"HYLX\x01", r"\x7f\xff", INVALID),
        (r"HYLL\x02", r"\x7f\xff", INVALID),
        (r"HYLL\x00", r"\x7f\xff", INVALID),
        (r"HYLL\x01", "", DAMAGED),
        (r"HYLL\x01", r"\x7f", DAMAGED),
        (r"HYLL\x01", r"\x7f\xfe", DAMAGED),
        (r"HYLL\x01", r"\x7f\xfe\x83", DAMAGED),
        (r"HYLL\x01", r"\x7f\xff\x00", DAMAGED),
    ] {
        client.send(&format!(r#"SET {{t}}h "{start}{header}{runs}""#));
        client.check(&format!(
            "PFCOUNT {{t}}h => {error}
             PFCOUNT {{t}}none {{t}}h => {error}
             PFMERGE {{t}}none {{t}}h => {error}
             EXISTS {{t}}none => :0"
        ));
    }
    // Its runs reach the register of "a", but not that of "b".
    client.send(&format!(r#"SET h "HYLL\x01{header}\x75\x00""#));
    let before = string(&client, "h");
    client.check(&format!("PFADD h a b => {DAMAGED}"));
    assert_eq!(string(&client, "h"), before);
    client.check(&format!("PFADD h a => :1\nSET h short => +OK\nPFADD h => {INVALID}"));
}

#[test]
fn replay_makes_the_same_bytes_whatever_the_setting_was() {
    let mut master = TestClient::new();
    for (key, limit) in [("{t}low", 40), ("{t}high", 9000)] {
        master.server.limits.set_sparse_hll_bytes(limit);
        master.send(&format!("PFADD {key}\nPEXPIREAT {key} 9000000"));
        add(&mut master, key, 0..2500);
        master.send(&format!("PFCOUNT {key}\nPFADD {key} one-more"));
    }
    master.send("PFMERGE {t}sparse {t}high\nPFCOUNT {t}sparse");
    master.server.limits.set_sparse_hll_bytes(100);
    master.send("PFMERGE {t}dense {t}high");
    let mut replica = TestClient::new();
    let effects = master.journal.bytes.lock();
    crate::Replayer::default().run(&replica.server.keyspace, &effects, 0).unwrap();
    for (key, is_sparse) in [("{t}low", 0), ("{t}high", 1), ("{t}sparse", 1), ("{t}dense", 0)] {
        assert_eq!(string(&replica, key)[4], is_sparse, "{key}");
        assert_eq!(string(&replica, key), string(&master, key), "{key}");
    }
    replica.check("PEXPIRETIME {t}low => :9000000");
}

#[test]
fn only_a_node_that_may_write_caches_the_count() {
    let mut client = TestClient::new();
    client.send("PFADD h a");
    let stale = string(&client, "h");
    *client.journal.admission.lock() = crate::Admission::Refused(crate::Error::SYNTAX);
    client.check("PFCOUNT h => :1");
    assert_eq!(string(&client, "h"), stale);
    *client.journal.admission.lock() = crate::Admission::Open;
    client
        .check_effects("PFCOUNT h => SETRANGE h 8 \x01\0\0\0\0\0\0\0\nPFCOUNT h =>\nPFADD h a =>");
}
