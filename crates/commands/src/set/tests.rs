use std::collections::BTreeSet;

use crate::testing::TestClient;

const WRONG_TYPE: &str = "-WRONGTYPE Operation against a key holding the wrong kind of value";

fn add(client: &mut TestClient, key: &str, members: impl Iterator<Item = String>) {
    client.send(&format!("SADD {key} {}", members.collect::<Vec<_>>().join(" ")));
}

/// The strings in a reply, none of which looks like a header.
fn strings(reply: &str) -> Vec<String> {
    reply.split(' ').filter(|word| !word.starts_with(['*', '$'])).map(String::from).collect()
}

fn distinct(client: &mut TestClient, command: &str) -> BTreeSet<String> {
    let found = strings(&client.send(command));
    let distinct: BTreeSet<_> = found.iter().cloned().collect();
    assert_eq!(distinct.len(), found.len(), "{command} repeats a member");
    distinct
}

#[test]
fn members_come_and_go() {
    TestClient::new().check(
        "SADD s 3 1 -2 1 => :3
         SMEMBERS s => *3 $2 -2 $1 1 $1 3
         SISMEMBER s 01 => :0
         SADD s 01 a => :2
         SMISMEMBER s 1 01 b => *3 :1 :1 :0
         SREM s 1 b a => :2
         SCARD s => :3
         SSCAN s 0 MATCH *1 => *2 $1 0 *1 $2 01
         SSCAN s 0 NOVALUES => -ERR syntax error
         SSCAN none 0 COUNT 0 => *2 $1 0 *0
         SSCAN none x => -ERR invalid cursor
         SREM s -2 3 01 => :3
         EXISTS s => :0
         SMISMEMBER s a => *1 :0",
    );
}

#[test]
fn another_type_is_refused_even_where_it_cannot_change_the_result() {
    let mut client = TestClient::new();
    client.send("SET {k}text v\nSADD {k}s a");
    for command in [
        "SADD {k}text a",
        "SREM {k}text a",
        "SPOP {k}text 0",
        "SRANDMEMBER {k}text 0",
        "SMOVE {k}s {k}text a",
        "SMOVE {k}s {k}text b",
        "SINTER {k}none {k}text",
        "SINTERCARD 2 {k}none {k}text",
        "SDIFF {k}none {k}text",
        "SUNIONSTORE {k}s {k}none {k}text",
        "GET {k}s",
    ] {
        assert_eq!(client.send(command), WRONG_TYPE, "{command}");
    }
    client.check("SMOVE {k}none {k}text a => :0\nSMEMBERS {k}s => *1 $1 a");
}

#[test]
fn only_changes_are_logged() {
    TestClient::new().check_effects(
        "SADD {k}s a => SADD {k}s a
         SADD {k}s a =>
         SREM {k}s b =>
         SMOVE {k}s {k}s a =>
         SMOVE {k}s {k}t b =>
         SMOVE {k}s {k}t a => SMOVE {k}s {k}t a
         SINTERSTORE {k}u {k}s {k}t =>
         SUNIONSTORE {k}u {k}s {k}t => SUNIONSTORE {k}u {k}s {k}t
         SPOP {k}t 0 =>
         SPOP {k}t => SREM {k}t a
         SPOP {k}u 5 => DEL {k}u",
    );
}

#[test]
fn a_store_replaces_its_destination_and_its_expiry() {
    TestClient::new().check(
        "SADD {k}a 1 2 3 => :3
         SET {k}d text EX 9 => +OK
         SUNIONSTORE {k}d {k}a {k}none => :3
         TTL {k}d => :-1
         SREM {k}d 1 => :1
         SDIFFSTORE {k}a {k}a {k}d => :1
         SMEMBERS {k}a => *1 $1 1
         SDIFFSTORE {k}a {k}a {k}a => :0
         EXISTS {k}a => :0",
    );
}

#[test]
fn combinations_agree_with_a_tree_across_forms() {
    let mut client = TestClient::new();
    let shapes = [(0, ""), (9, ""), (400, ""), (900, ""), (30, "m"), (300, "m")];
    let mut models = Vec::new();
    for (index, (len, prefix)) in shapes.into_iter().enumerate() {
        let name = |number: usize| format!("{}{number}", if number < 20 { "" } else { prefix });
        let model: BTreeSet<_> = (0..len).map(|number| name(number * (index % 3 + 1))).collect();
        add(&mut client, &format!("{{k}}{index}"), model.iter().cloned());
        models.push(model);
    }
    for (a, b, c) in (0..36).map(|pair| (pair / 6, pair % 6, pair % 5)) {
        let keys = format!("{{k}}{a} {{k}}{b} {{k}}{c}");
        let (a, b, c) = (&models[a], &models[b], &models[c]);
        let common = &(a & b) & c;
        client.check(&format!("SINTERCARD 3 {keys} LIMIT 5 => :{}", common.len().min(5)));
        for (name, model) in [("SINTER", common), ("SUNION", &(a | b) | c), ("SDIFF", &(a - b) - c)]
        {
            assert_eq!(distinct(&mut client, &format!("{name} {keys}")), model, "{name} {keys}");
            client.check(&format!("{name}STORE {{k}}d {keys} => :{}", model.len()));
            assert_eq!(distinct(&mut client, "SMEMBERS {k}d"), model, "{name}STORE {keys}");
        }
    }
}

#[test]
fn bad_counts_are_refused() {
    TestClient::new().check(
        "SADD s a => :1
         SINTERCARD 0 s => -ERR numkeys should be greater than 0
         SINTERCARD 2 s => -ERR Number of keys can't be greater than number of args
         SINTERCARD 1 s LIMIT -1 => -ERR LIMIT can't be negative
         SINTERCARD 1 s LIMIT => -ERR syntax error
         SPOP s -1 => -ERR value is out of range, must be positive
         SPOP s 1 2 => -ERR syntax error
         SRANDMEMBER s x 2 => -ERR syntax error
         SRANDMEMBER s -9223372036854775808 => -ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807
         SRANDMEMBER s -16777217 => -ERR value is out of range
         SRANDMEMBER none -16777217 => *0
         SRANDMEMBER s 9223372036854775807 => *1 $1 a
         SRANDMEMBER s -2 => *2 $1 a $1 a
         SRANDMEMBER none => $-1",
    );
}

#[test]
fn samples_have_their_size_and_reach_every_member() {
    for (len, prefix) in [(20, ""), (20, "m"), (140, "m")] {
        let mut client = TestClient::new();
        add(&mut client, "s", (0..len).map(|number| format!("{prefix}{number}")));
        for count in [len / 6, len / 2, len - 1, len + 1] {
            let mut seen = BTreeSet::new();
            for _ in 0..40 * len / count {
                let sample = distinct(&mut client, &format!("SRANDMEMBER s {count}"));
                assert_eq!(sample.len(), count.min(len));
                seen.extend(sample);
            }
            assert_eq!(seen, distinct(&mut client, "SMEMBERS s"));
        }
    }
}

#[test]
fn replay_removes_the_members_that_were_popped() {
    let (mut client, mut replica) = (TestClient::new(), TestClient::new());
    add(&mut client, "s", (0..3000).map(|number| number.to_string()));
    let popped = &distinct(&mut client, "SPOP s 2500") | &distinct(&mut client, "SPOP s");
    let left = distinct(&mut client, "SMEMBERS s");
    assert!(popped.len() == 2501 && left.len() == 499 && popped.is_disjoint(&left));
    replica.replay(&client.logged().iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(distinct(&mut replica, "SMEMBERS s"), left);
}

#[test]
fn a_scan_of_a_large_set_takes_steps_and_finds_all() {
    let mut client = TestClient::new();
    add(&mut client, "s", (0..2000).map(|number| number.to_string()));
    let (mut cursor, mut found, mut steps) = (String::from("0"), BTreeSet::new(), 0);
    while steps == 0 || cursor != "0" {
        let mut reply = strings(&client.send(&format!("SSCAN s {cursor} MATCH *7 COUNT 100")));
        (cursor, steps) = (reply.remove(0), steps + 1);
        found.extend(reply);
    }
    assert!(found.len() == 200 && steps >= 19, "{} in {steps} steps", found.len());
}

#[test]
fn resp3_has_sets() {
    let mut client = TestClient::new();
    client.send("HELLO 3\nSADD s a");
    client.check(
        "SMEMBERS s => ~1 $1 a
         SINTER s => ~1 $1 a
         SRANDMEMBER s 1 => *1 $1 a
         SPOP s 1 => ~1 $1 a
         SPOP s 1 => ~0
         SPOP s => _",
    );
}
