use crate::testing::TestClient;

#[test]
fn bit_zero_is_the_top_of_the_first_byte_for_every_command() {
    TestClient::new().check(
        "GETBIT b 9 => :0
         SETBIT b 1 1 => :0
         SETBIT b 7 1 => :0
         SETBIT b 7 1 => :1
         GET b => $1 A
         BITPOS b 1 => :1
         BITFIELD b GET u2 0 GET i2 1 GET u4 #1 GET u8 4 => *4 :1 :-2 :1 :16
         BITFIELD b SET u3 5 2 => *1 :1
         GET b => $1 B
         GETBIT b 6 => :1",
    );
}

#[test]
fn offsets_end_where_strings_do() {
    let mut client = TestClient::new();
    client.check(
        "GETBIT b 4294967295 => :0
         GETBIT b 4294967296 => -ERR bit offset is not an integer or out of range
         SETBIT b -1 1 => -ERR bit offset is not an integer or out of range
         SETBIT b 0 2 => -ERR bit is not an integer or out of range
         BITFIELD b GET i64 #288230376151711744 => -ERR bit offset is not an integer or out of range",
    );
    client.server.limits.set_bulk_bytes(1 << 20);
    client.check(
        "BITFIELD b SET u2 8388607 1 => -ERR bit offset is not an integer or out of range
         EXISTS b => :0
         SETBIT b 8388607 1 => :0
         BITFIELD b GET u2 8388607 => *1 :2
         BITPOS b 1 => :8388607
         BITCOUNT b => :1",
    );
}

#[test]
fn a_field_overflows_as_it_is_told() {
    TestClient::new().check(
        "BITFIELD b SET i8 3 200 GET i8 3 INCRBY i8 3 -100 => *3 :0 :-56 :100
         BITFIELD b OVERFLOW SAT INCRBY i8 3 100 SET u4 20 -1 INCRBY u4 20 -99 => *3 :127 :0 :0
         BITFIELD b OVERFLOW FAIL INCRBY i8 3 1 OVERFLOW WRAP INCRBY i8 3 1 => *2 $-1 :-128
         BITFIELD w SET i64 7 9223372036854775807 INCRBY i64 7 1 => *2 :0 :-9223372036854775808
         BITFIELD w OVERFLOW SAT INCRBY i64 7 -1 GET u63 7 => *2 :-9223372036854775808 :4611686018427387904
         BITFIELD grown OVERFLOW FAIL SET u1 16 2 => *1 $-1
         STRLEN grown => :3
         BITFIELD none SET u8 0 1 OVERFLOW x => -ERR Invalid OVERFLOW type specified
         BITFIELD none GET u8 => -ERR syntax error
         BITFIELD_RO none INCRBY u8 0 1 => -ERR BITFIELD_RO only supports the GET subcommand
         BITFIELD none GET u8 0 => *1 :0
         EXISTS none => :0",
    );
}

#[test]
fn ranges_have_redis_s_edges() {
    TestClient::new().check(
        r#"BITPOS b 0 5 6 => :0
           BITPOS b 1 => :-1
           BITCOUNT b 0 x => -ERR value is not an integer or out of range
           SET b "\xff\xff" => +OK
           BITPOS b 0 1 => :16
           BITPOS b 0 1 -1 => :-1
           BITPOS b 0 2 => :-1
           BITPOS b 2 => -ERR The bit argument must be 1 or 0.
           BITCOUNT b 1 => :8
           BITCOUNT b -9 -8 => :8
           BITCOUNT b -8 -9 => :0
           BITCOUNT b -9223372036854775808 9223372036854775807 BIT => :16
           BITCOUNT b 0 1 WORD => -ERR syntax error"#,
    );
}

#[test]
fn counting_and_finding_agree_with_looking_at_each_bit() {
    let (mut client, mut rng) = (TestClient::new(), fastrand::Rng::with_seed(1));
    for _ in 0..60 {
        let (len, fill) = (rng.usize(1..900), rng.bool());
        let mut bits = vec![fill; len * 8];
        client.send(&format!(r#"SET b "{}""#, if fill { r"\xff" } else { r"\x00" }.repeat(len)));
        for _ in 0..rng.usize(..6) {
            let at = rng.usize(..bits.len());
            bits[at] = !fill;
            client.send(&format!("SETBIT b {at} {}", u8::from(!fill)));
        }
        for span in [3, 12, 100, 9000, 9000] {
            let start = rng.usize(..bits.len());
            let end = (start + rng.usize(..span)).min(bits.len() - 1);
            let ones = bits[start..=end].iter().filter(|&&bit| bit).count();
            client.check(&format!("BITCOUNT b {start} {end} BIT => :{ones}"));
            for bit in [0, 1] {
                let found =
                    (start..=end).find(|&at| bits[at] == (bit == 1)).map_or(-1, |at| at as i64);
                client.check(&format!("BITPOS b {bit} {start} {end} BIT => :{found}"));
            }
        }
    }
}

#[test]
fn shorter_strings_are_padded_with_zeros() {
    let mut client = TestClient::new();
    for (key, letter, len) in [("a", "c", 9000), ("b", "e", 20_000), ("c", "a", 10)] {
        client.send(&format!("SET {{t}}{key} {}", letter.repeat(len)));
    }
    client.check(
        "BITOP AND {t}r {t}a {t}b {t}c => :20000
         BITCOUNT {t}r => :30
         BITOP OR {t}r {t}a {t}none {t}b => :20000
         GETRANGE {t}r 8999 9000 => $2 ge
         BITOP XOR {t}r {t}b {t}a {t}b => :20000
         BITCOUNT {t}r => :36000
         PEXPIRE {t}r 100 => :1
         BITOP NOT {t}r {t}r => :20000
         BITCOUNT {t}r => :124000
         PTTL {t}r => :-1
         BITOP NOT {t}r {t}a {t}b => -ERR BITOP NOT must be called with a single source key.
         BITOP NAND {t}r {t}a => -ERR syntax error
         BITOP OR {t}r {t}none => :0
         EXISTS {t}r => :0",
    );
}

#[test]
fn another_type_is_refused() {
    let mut client = TestClient::new();
    client.send("RPUSH k v");
    for command in [
        "GETBIT k 0",
        "SETBIT k 0 1",
        "BITCOUNT k",
        "BITPOS k 0",
        "BITOP OR k k",
        "BITFIELD k",
        "BITFIELD k SET u1 0 1",
    ] {
        assert!(client.send(command).starts_with("-WRONGTYPE"), "{command}");
    }
}

#[test]
fn growth_is_logged_even_if_no_bit_changes() {
    TestClient::new().check_effects(
        "SETBIT b 9 0 => SETBIT b 9 0
         SETBIT b 9 0 =>
         BITFIELD b SET u8 0 0 GET u8 99 =>
         BITFIELD b OVERFLOW FAIL SET u1 99 2 => BITFIELD b OVERFLOW FAIL SET u1 99 2
         BITOP NOT none none =>",
    );
}
