use mortise_resp::{Replies, encode_command};

use crate::Executor;
use crate::testing::TestClient;

#[test]
fn set_obeys_its_options() {
    TestClient::new().check(
        "SET k a XX => $-1
         SET k a nx NX GET => $-1
         SET k b NX GET => $1 a
         SET k b XX GET EX 1 EX 9 => $1 a
         SET k c KEEPTTL => +OK
         PTTL k => :9000
         GETSET k d => $1 c
         PTTL k => :-1
         SET k e KEEPTTL EX 50 => -ERR syntax error
         SET k e NX XX => -ERR syntax error
         SET k e PERSIST => -ERR syntax error
         SET k e EX => -ERR syntax error
         SET k e EX 1.5 => -ERR value is not an integer or out of range
         SET k e PX 0 => -ERR invalid expire time in 'set' command
         SETEX k 9223372036854775 e => -ERR invalid expire time in 'setex' command
         PSETEX k -1 e => -ERR invalid expire time in 'psetex' command
         SET k e GET EXAT 1 => $1 d
         EXISTS k => :0",
    );
}

#[test]
fn getex_and_getdel_change_what_they_read() {
    TestClient::new().check(
        "GETEX k EX 0 => $-1
         GETEX k NX => -ERR syntax error
         SETNX k a => :1
         SETNX k b => :0
         GETEX k EX 0 => -ERR invalid expire time in 'getex' command
         GETEX k KEEPTTL => -ERR syntax error
         GETEX k PX 70 => $1 a
         GETEX k => $1 a
         PTTL k => :70
         GETEX k PERSIST => $1 a
         PTTL k => :-1
         GETDEL k => $1 a
         GETDEL k => $-1",
    );
}

#[test]
fn several_strings_are_stored_together_or_not_at_all() {
    TestClient::new().check(
        "MSET {t}a 1 {t}b => -ERR wrong number of arguments for 'mset' command
         MSET a 1 b 2 => -CROSSSLOT Keys in request don't hash to the same slot
         MSETNX {t}a 1 {t}a 2 => :1
         MSETNX {t}b 3 {t}a 4 => :0
         MSET {t}c x {t}d y => +OK
         MGET {t}a {t}b {t}d => *3 $1 2 $-1 $1 y",
    );
}

#[test]
fn ranges_are_clamped_as_in_redis() {
    TestClient::new().check(
        "GETRANGE k 0 -1 => $0
         SET k dowel => +OK
         GETRANGE k -70 -30 => $1 d
         GETRANGE k -30 -70 => $0
         GETRANGE k 0 -30 => $1 d
         GETRANGE k 2 -30 => $0
         GETRANGE k 5 9 => $0
         SUBSTR k 3 70 => $2 el
         GETRANGE k -9223372036854775808 9223372036854775807 => $5 dowel
         GETRANGE k -0 1 => -ERR value is not an integer or out of range",
    );
}

#[test]
fn strings_grow_up_to_the_limit_and_keep_their_expiry() {
    let mut client = TestClient::new();
    client.server.limits.set_bulk_bytes(20);
    client.check(
        "SETRANGE k 99 '' => :0
         EXISTS k => :0
         APPEND k '' => :0
         EXPIRE k 5 => :1
         SETRANGE k 2 ab => :4
         APPEND k c => :5
         GET k => $5 \0\0abc
         SETRANGE k -1 x => -ERR offset is out of range
         SETRANGE k 19 x => :20
         APPEND k x => -ERR string exceeds maximum allowed size (proto-max-bulk-len)
         SETRANGE k 9223372036854775807 x => -ERR string exceeds maximum allowed size (proto-max-bulk-len)
         STRLEN k => :20
         TTL k => :5",
    );
}

#[test]
fn a_counter_that_would_overflow_stays_as_it_was() {
    TestClient::new().check(
        "DECRBY n -9223372036854775808 => -ERR decrement would overflow
         EXISTS n => :0
         INCRBY n -9223372036854775808 => :-9223372036854775808
         DECR n => -ERR increment or decrement would overflow
         INCR n => :-9223372036854775807
         SET n 9223372036854775807 EX 5 => +OK
         INCR n => -ERR increment or decrement would overflow
         DECRBY n 9223372036854775806 => :1
         INCRBYFLOAT n 0.5 => $3 1.5
         INCR n => -ERR value is not an integer or out of range
         INCRBYFLOAT n inf => -ERR increment would produce NaN or Infinity
         INCRBYFLOAT n nan => -ERR value is not a valid float
         GET n => $3 1.5
         TTL n => :5",
    );
}

#[test]
fn lcs_gives_the_subsequence_its_length_or_its_runs() {
    let mut client = TestClient::new();
    client.server.limits.set_bulk_bytes(4 * 8 * 8);
    client.check(
        "MSET {t}a mortise {t}b mortals {t}c mortises => +OK
         LCS {t}a {t}b => $5 morts
         LCS {t}a {t}none LEN => :0
         LCS {t}a {t}b IDX => *4 $7 matches *2 *2 *2 :5 :5 *2 :6 :6 *2 *2 :0 :3 *2 :0 :3 $3 len :5
         LCS {t}a {t}b IDX MINMATCHLEN 2 WITHMATCHLEN => *4 $7 matches *1 *3 *2 :0 :3 *2 :0 :3 :4 $3 len :5
         LCS {t}a {t}b IDX LEN => -ERR If you want both the length and indexes, please just use IDX.
         LCS {t}a {t}c => -ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
    );
}

#[test]
fn effects_depend_on_neither_the_clock_nor_rounding() {
    TestClient::new().check_effects(
        "SETEX k 5 1 => SET k 1 PXAT 1005000
         PSETEX k 5 1 => SET k 1 PXAT 1000005
         SET k 0.1 XX GET PX 7 => SET k 0.1 PXAT 1000007
         INCRBYFLOAT k 0.2 => SET k 0.3 KEEPTTL
         GETEX k =>
         GETEX k EX 1 => PEXPIREAT k 1001000
         GETEX k PERSIST => PERSIST k
         GETEX k PERSIST =>
         INCR k =>
         SETNX k 2 =>
         SETRANGE k 0 '' =>
         GETEX k PXAT 5 => DEL k
         SET k 1 PXAT 5 =>
         GETDEL k =>
         INCR k => INCR k
         APPEND k 0 => APPEND k 0
         SET k 1 PXAT 5 => DEL k",
    );
}

#[test]
fn common_commands_allocate_nothing_once_their_entries_exist() {
    let mut client = TestClient::new();
    client.journal.bytes.lock().reserve(4096);
    let commands = "SET n 10 EX 50,INCR n,EXPIRE n 60 GT,TTL n,GETEX n PX 70,GET n,SETEX n 9 10,\
        MSET {t}a 1 {t}b 2,APPEND {t}a 0,SET {t}b 3,MGET {t}a {t}b,EXISTS {t}a {t}c,DEL {t}c";
    let mut input = Vec::new();
    for command in commands.split(',') {
        encode_command(&mut input, &command.split(' ').collect::<Vec<_>>());
    }
    let (mut executor, mut out) = (Executor::default(), Replies::default());
    let mut run = || {
        let progress = executor.run(&client.server, &mut client.session, &input, &mut out, 1);
        assert_eq!(progress.consumed, input.len());
        out.advance(out.len());
    };
    run();
    assert_eq!(allocation_counter::measure(run).count_total, 0);
}

#[test]
fn replay_stores_an_expiry_that_has_passed() {
    let mut client = TestClient::new();
    client.replay(&["SET k 1 PXAT 5", "INCR k", "PEXPIREAT k 6", "APPEND k 0", "PERSIST k"]);
    client.check("GET k => $2 20");
}
