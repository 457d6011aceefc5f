use super::tests::fill;
use crate::testing::TestClient;
use crate::{Admission, Error, Expirer};

fn expire(client: &mut TestClient, key: &str, ms: u64, numbers: std::ops::Range<usize>) {
    for start in numbers.clone().step_by(1000) {
        let batch = start..numbers.end.min(start + 1000);
        let fields: String = batch.clone().map(|number| format!(" f{number}")).collect();
        client.send(&format!("HPEXPIRE {key} {ms} FIELDS {}{fields}", batch.len()));
    }
}

/// Sweeps until nothing is due, and returns the most that one step logged.
fn sweep(client: &TestClient) -> usize {
    let (mut expirer, mut end, mut most) = (Expirer::default(), None, 0);
    let mut measure = || {
        let now = client.journal.bytes.lock().len();
        most = most.max(now - end.replace(now).unwrap_or(now));
        true
    };
    assert!(!expirer.run(&client.server, client.now_ms, &mut measure));
    measure();
    most
}

#[test]
fn expiries_are_set_read_and_removed() {
    TestClient::new().check(
        "HSET h a 1 b 2 c 3 => :3
         HPEXPIRE h 1001 FIELDS 2 a x => *2 :1 :-2
         HTTL h FIELDS 3 a b x => *3 :2 :-1 :-2
         HPTTL h FIELDS 1 a => *1 :1001
         HEXPIRETIME h FIELDS 1 a => *1 :1002
         HPEXPIRETIME h FIELDS 1 a => *1 :1001001
         HEXPIRE h 5 NX FIELDS 2 a b => *2 :0 :1
         HEXPIRE h 5 XX FIELDS 2 a c => *2 :1 :0
         HEXPIREAT h 1005 GT FIELDS 2 a c => *2 :0 :0
         HEXPIREAT h 1005 FIELDS 2 a c LT => *2 :0 :1
         OBJECT ENCODING h => $10 listpackex
         HPERSIST h FIELDS 3 a a x => *3 :1 :-1 :-2
         HINCRBY h b 1 => :3
         HSET h c 4 => :0
         HTTL h FIELDS 2 b c => *2 :5 :-1
         HGETALL h => *6 $1 a $1 1 $1 b $1 3 $1 c $1 4
         HEXPIRE h 0 FIELDS 4 a a b c => *4 :2 :-2 :2 :2
         HEXPIRE h 9 FIELDS 1 a => *1 :-2
         EXISTS h => :0",
    );
}

#[test]
fn malformed_calls_are_refused() {
    TestClient::new().check(
        "SET text v => +OK
         HEXPIRE text x FIELDS 1 a => -WRONGTYPE Operation against a key holding the wrong kind of value
         HTTL text FIELD 1 a => -WRONGTYPE Operation against a key holding the wrong kind of value
         HEXPIRE h -1 FIELDS 1 a => -ERR invalid expire time, must be >= 0
         HPEXPIREAT h 70368744177664 FIELDS 1 a => -ERR invalid expire time in 'hpexpireat' command
         HEXPIRE h 9223372036854775807 FIELDS 1 a => -ERR invalid expire time in 'hexpire' command
         HEXPIRE h 1 XX GT FIELDS 1 a => -ERR Multiple condition flags specified
         HEXPIRE h 1 FIELDS 0 a => -ERR Parameter `numFields` should be greater than 0
         HEXPIRE h 1 FIELDS 9223372036854775807 a => -ERR wrong number of arguments
         HEXPIRE h 1 FIELDS 1 a b => -ERR unknown argument: b
         HEXPIRE h 1 NX FIELDS 1 => -ERR FIELDS requires at least numfields and one field argument
         HEXPIRE h 1 NX NX NX => -ERR missing FIELDS argument
         HTTL h FIELD 1 a => -ERR Mandatory argument FIELDS is missing or not at the right position
         HPERSIST h FIELDS x a => -ERR Number of fields must be a positive integer
         HPERSIST h FIELDS 2 a => -ERR The `numfields` parameter must match the number of arguments",
    );
}

#[test]
fn the_log_has_absolute_times_and_only_the_fields_that_changed() {
    let mut client = TestClient::new();
    client.send("HSET h a 1 b 2");
    client.check_effects(
        "HEXPIRE h 5 FIELDS 2 x a => HPEXPIREAT h 1005000 FIELDS 1 a
         HEXPIRE h 9 NX FIELDS 1 a =>
         HINCRBYFLOAT h a 0.5 => MULTI; HSET h a 1.5; HPEXPIREAT h 1005000 FIELDS 1 a; EXEC
         HPERSIST h FIELDS 1 b =>
         HPERSIST h FIELDS 1 a => HPERSIST h FIELDS 1 a
         HPEXPIREAT h 1000000 FIELDS 2 b x => HDEL h b",
    );
}

#[test]
fn a_command_that_meets_an_expired_field_logs_its_removal_first() {
    let cases = [
        ("HGET h f0", "$-1", ""),
        ("HMGET h f0 f1", "*2 $-1 $1 1", ""),
        ("HTTL h FIELDS 1 f0", "*1 :-2", ""),
        ("HPERSIST h FIELDS 1 f0", "*1 :-2", ""),
        ("HEXPIRE h 9 FIELDS 1 f0", "*1 :-2", ""),
        ("HDEL h f0", ":0", ""),
        ("HRANDFIELD h 0", "*0", ""),
        ("HSETNX h f0 x", ":1", "; HSETNX h f0 x"),
        ("HSET h f1 x f0 x", ":1", "; HSET h f1 x f0 x"),
        ("HINCRBY h f0 5", ":5", "; HINCRBY h f0 5"),
        ("HINCRBYFLOAT h f0 5", "$1 5", "; HSET h f0 5"),
    ];
    for ((command, reply, effect), len) in cases.iter().flat_map(|case| [(case, 2), (case, 600)]) {
        let mut client = TestClient::new();
        fill(&mut client, "h", len);
        client.send("HSET h f0 70\nHPEXPIRE h 10 FIELDS 1 f0");
        client.now_ms += 10;
        client.check("HEXISTS h f0 => :1");
        client.now_ms += 1;
        client.check(&format!("{command} => {reply}"));
        assert_eq!(client.logged()[3..].join("; "), format!("HDEL h f0{effect}"), "{len} fields");
    }
}

#[test]
fn a_hash_goes_with_its_last_field_and_takes_its_own_expiry_along() {
    let mut client = TestClient::new();
    client.send("HSET h a 1\nHPEXPIRE h 10 FIELDS 1 a\nEXPIRE h 100");
    client.now_ms += 11;
    client.check_effects("HSET h b 2 => HDEL h a; HSET h b 2");
    client.check("TTL h => :-1\nHKEYS h => *1 $1 b");
}

#[test]
fn a_node_that_may_not_write_hides_expired_fields() {
    for len in [3, 600] {
        let mut client = TestClient::new();
        fill(&mut client, "h", len);
        expire(&mut client, "h", 10, 1..len);
        *client.journal.admission.lock() = Admission::Refused(Error::fixed("READONLY no"));
        let logged = client.logged();
        client.now_ms += 9000;
        sweep(&client);
        client.check(&format!(
            "HMGET h f0 f1 => *2 $1 0 $-1
             HGETALL h => *2 $2 f0 $1 0
             HRANDFIELD h -2 => *2 $2 f0 $2 f0
             HRANDFIELD h 5 => *1 $2 f0
             HSCAN h 0 COUNT 1000 => *2 $1 0 *2 $2 f0 $1 0
             HTTL h FIELDS 1 f1 => *1 :-2
             HLEN h => :{len}"
        ));
        assert_eq!(client.logged(), logged);
    }
}

#[test]
fn picking_among_hidden_fields_does_not_gather_the_whole_hash() {
    const LEN: usize = 4000;
    let mut client = TestClient::new();
    fill(&mut client, "h", LEN);
    expire(&mut client, "h", 10, 0..LEN / 2);
    *client.journal.admission.lock() = Admission::Refused(Error::fixed("READONLY no"));
    client.now_ms += 11;
    let mut allocated = |command: &str, count: usize| {
        let mut reply = String::new();
        let bytes = allocation_counter::measure(|| reply = client.send(command)).bytes_total;
        let picked = reply.split(' ').filter_map(|word| word.strip_prefix('f')?.parse().ok());
        assert_eq!(picked.filter(|number| (LEN / 2..LEN).contains(number)).count(), count);
        bytes
    };
    allocated("HRANDFIELD h 2001", LEN / 2);
    allocated("HRANDFIELD h 399", 399);
    let baseline = allocated("HEXISTS h f0", 0);
    for (command, count) in [("HRANDFIELD h", 1), ("HRANDFIELD h 9", 9), ("HRANDFIELD h -9", 9)] {
        assert!(allocated(command, count) < baseline + 20_000, "{command}");
    }
}

#[test]
fn replay_expires_nothing() {
    let mut client = TestClient::new();
    client.replay(&[
        "HSET h a 1 b 2",
        "HPEXPIREAT h 5 FIELDS 2 a b",
        "HINCRBY h a 1",
        "HPEXPIREAT h 2000000 FIELDS 1 a",
    ]);
    client.check("HGETALL h => *2 $1 a $1 2");
}

#[test]
fn the_sweep_follows_a_hash_wherever_it_goes() {
    let mut client = TestClient::new();
    let keyspace = client.server.keyspace.clone();
    client.send("HSET {k}a f0 0 f1 1\nHEXPIRE {k}a 1 FIELDS 1 f0\nHEXPIRE {k}a 60 FIELDS 1 f1");
    client.send("COPY {k}a {k}b\nCOPY {k}a {k}c\nCOPY {k}a {k}d\nCOPY {k}a {k}e\nRENAME {k}a {k}f");
    client.send("SET {k}b text\nHPERSIST {k}c FIELDS 2 f0 f1\nDEL {k}d\nEXPIRE {k}e 30");
    client.now_ms += 7000;
    sweep(&client);
    let mut swept = client.logged().split_off(12);
    swept.sort();
    assert_eq!(swept, ["HDEL {k}e f0", "HDEL {k}f f0"]);
    assert!(keyspace.has_field_expiries());
    client.now_ms += 60_000;
    sweep(&client);
    assert!(keyspace.key_count() == 2 && !keyspace.has_field_expiries());
    client.send("HEXPIRE {k}c 9 FIELDS 1 f0\nFLUSHALL");
    assert!(!keyspace.has_field_expiries());
}

#[test]
fn fields_that_expire_together_are_swept_in_small_steps() {
    const LEN: usize = 30_000;
    let (mut client, mut replica) = (TestClient::new(), TestClient::new());
    fill(&mut client, "h", LEN);
    expire(&mut client, "h", 10, 0..LEN);
    expire(&mut client, "h", 20_000, 0..700);
    client.now_ms += 9000;
    assert!(sweep(&client) < 64 << 10);
    replica.replay(&client.logged().iter().map(String::as_str).collect::<Vec<_>>());
    client.check("HLEN h => :700");
    replica.check("HLEN h => :700");
    client.now_ms += 20_000;
    sweep(&client);
    assert_eq!(client.server.keyspace.key_count(), 0);
}
