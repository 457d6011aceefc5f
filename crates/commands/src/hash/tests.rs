use std::collections::BTreeSet;

use crate::testing::TestClient;

/// Gives `key` the fields `f0`, `f1` and so on, each with its number as its value.
pub fn fill(client: &mut TestClient, key: &str, len: usize) {
    for start in (0..len).step_by(1000) {
        let pairs = (start..len.min(start + 1000)).map(|number| format!(" f{number} {number}"));
        client.send(&format!("HSET {key}{}", pairs.collect::<String>()));
    }
}

#[test]
fn a_small_hash_keeps_the_order_of_its_fields() {
    TestClient::new().check(
        "HSET h b 1 a 2 b 3 => :2
         HMSET h c 4 a longer => +OK
         HSETNX h c 5 => :0
         HSETNX h d 6 => :1
         HGETALL h => *8 $1 b $1 3 $1 a $6 longer $1 c $1 4 $1 d $1 6
         HDEL h a a x => :1
         HKEYS h => *3 $1 b $1 c $1 d
         HVALS h => *3 $1 3 $1 4 $1 6
         HMGET h d a => *2 $1 6 $-1
         HEXISTS h a => :0
         HSTRLEN h b => :1
         HLEN h => :3
         HSCAN h 0 COUNT 1 MATCH [bd] => *2 $1 0 *4 $1 b $1 3 $1 d $1 6
         HSCAN h 0 NOVALUES MATCH c => *2 $1 0 *1 $1 c
         OBJECT ENCODING h => $8 listpack
         HDEL h b c d => :3
         EXISTS h => :0
         HMGET h a => *1 $-1
         HGETALL h => *0",
    );
}

#[test]
fn a_refused_command_changes_nothing() {
    let mut client = TestClient::new();
    client.send("SET text v\nHSET h word x padded ' 1' most 9223372036854775807 huge 1e4932");
    let logged = client.logged();
    client.check(
        "HSET new a 1 b => -ERR wrong number of arguments for 'hset' command
         HMSET new a 1 b => -ERR wrong number of arguments for 'hmset' command
         HINCRBY text a x => -ERR value is not an integer or out of range
         HINCRBY text a 1 => -WRONGTYPE Operation against a key holding the wrong kind of value
         HINCRBY h padded 1 => -ERR hash value is not an integer
         HINCRBY h most 1 => -ERR increment or decrement would overflow
         HINCRBYFLOAT h word 1 => -ERR hash value is not a float
         HINCRBYFLOAT h huge 1e4932 => -ERR increment would produce NaN or Infinity
         HINCRBYFLOAT new a -inf => -ERR value is NaN or Infinity
         HINCRBYFLOAT new a nan => -ERR value is not a valid float
         HRANDFIELD h 1 VALUES => -ERR syntax error
         HRANDFIELD h x VALUES => -ERR value is not an integer or out of range
         HRANDFIELD new -4611686018427387904 WITHVALUES => -ERR value is out of range
         HRANDFIELD h -99999999999 => -ERR value is out of range
         HSCAN h 0 TYPE hash => -ERR syntax error
         HDEL new a => :0
         EXISTS new => :0",
    );
    assert_eq!(client.logged(), logged);
}

#[test]
fn counters_count_and_a_decimal_sum_is_logged_as_its_result() {
    let mut client = TestClient::new();
    client.check("HINCRBY h n 9 => :9\nHINCRBY h n 1 => :10\nHINCRBYFLOAT h n 0.1 => $4 10.1");
    client.check_effects(
        "HINCRBYFLOAT h n -1.1 => HSET h n 9
         HINCRBY h n 1 => HINCRBY h n 1
         HSETNX h n 1 =>
         HDEL h other =>",
    );
}

#[test]
fn a_large_hash_is_scanned_in_steps_and_its_copy_is_its_own() {
    let mut client = TestClient::new();
    fill(&mut client, "{h}", 2000);
    client.check(
        "OBJECT ENCODING {h} => $9 hashtable
         COPY {h} {h}copy => :1
         HINCRBY {h} f1999 1 => :2000
         HDEL {h}copy f7 => :1
         HMGET {h} f7 f1999 => *2 $1 7 $4 2000
         HMGET {h}copy f7 f1999 => *2 $-1 $4 1999",
    );
    let (mut cursor, mut found, mut steps) = (String::from("0"), BTreeSet::new(), 0);
    while steps == 0 || cursor != "0" {
        let reply = client.send(&format!("HSCAN {{h}} {cursor} COUNT 100 NOVALUES"));
        found.extend(reply.split(' ').filter(|word| word.starts_with('f')).map(String::from));
        (cursor, steps) = (reply.split(' ').nth(2).unwrap().into(), steps + 1);
    }
    assert!(found.len() == 2000 && steps >= 19, "{} in {steps} steps", found.len());
}

#[test]
fn resp3_has_maps_and_pairs() {
    let mut client = TestClient::new();
    client.check("HSET h a 1 => :1\nHRANDFIELD h -2 WITHVALUES => *4 $1 a $1 1 $1 a $1 1");
    client.send("HELLO 3");
    client.check(
        "HGETALL h => %1 $1 a $1 1
         HGETALL none => %0
         HRANDFIELD h => $1 a
         HRANDFIELD h 2 => *1 $1 a
         HRANDFIELD h 2 WITHVALUES => *1 *2 $1 a $1 1
         HRANDFIELD none => _
         HRANDFIELD none 1 => *0",
    );
}
