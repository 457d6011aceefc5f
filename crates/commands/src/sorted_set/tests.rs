use std::collections::HashSet;

use crate::testing::TestClient;

/// Runs a script on `z`, which holds `a` to `e` with scores 1 to 5, packed and then large.
fn check_both_forms(script: &str) {
    for padding in [1, 65] {
        let (mut client, extra) = (TestClient::new(), "x".repeat(padding));
        client.send(&format!("ZADD z 1 a 2 b 3 c 4 d 5 e 0 {extra}\nZREM z {extra}"));
        client.check(script);
    }
}

#[test]
fn options_decide_what_zadd_changes() {
    check_both_forms(
        "ZADD z 1 a 9 b 6 f => :1
         ZADD z CH 1 a 2 b 7 g => :2
         ZADD z NX CH 9 a => :0
         ZADD z XX CH 9 h => :0
         ZADD z GT CH 0 a 8 b 1 i => :2
         ZADD z LT CH 9 a 7 b => :1
         ZMSCORE z a b h => *3 $1 1 $1 7 $-1
         ZADD z INCR 0.5 a => $3 1.5
         ZADD z GT INCR 0 a => $-1
         ZADD z XX INCR 1 none => $-1
         ZINCRBY z -2.5 new => $4 -2.5
         ZADD none XX 1 a => :0
         EXISTS none => :0",
    );
}

#[test]
fn a_bad_zadd_changes_nothing() {
    check_both_forms(
        "ZADD z 9 a x b => -ERR value is not a valid float
         ZADD z 9 a 1 => -ERR syntax error
         ZADD z nan a => -ERR value is not a valid float
         ZADD z NX XX 9 a => -ERR XX and NX options at the same time are not compatible
         ZADD z GT LT 9 a => -ERR GT, LT, and/or NX options at the same time are not compatible
         ZADD z INCR 9 a 9 b => -ERR INCR option supports a single increment-element pair
         ZINCRBY z NX a => -ERR syntax error
         ZINCRBY z inf b => $3 inf
         ZINCRBY z -inf b => -ERR resulting score is not a number (NaN)
         ZADD z GT INCR -inf b => -ERR resulting score is not a number (NaN)
         ZADD z NX INCR -inf b => $-1
         ZMSCORE z a b => *2 $1 1 $3 inf",
    );
}

#[test]
fn negative_zero_is_stored_as_zero() {
    check_both_forms(
        "ZINCRBY z -0 n => $2 -0
         ZADD z 0 m => :1
         ZRANGE z 0 -0 BYSCORE WITHSCORES => *4 $1 m $1 0 $1 n $1 0
         ZADD z CH -0 m => :0",
    );
}

#[test]
fn ranks_count_from_either_end() {
    check_both_forms(
        "ZRANK z b => :1
         ZREVRANK z b WITHSCORE => *2 :3 $1 2
         ZRANK z none => $-1
         ZRANK z none WITHSCORE => *-1
         ZRANK z b WITHSCORES => -ERR syntax error
         ZREVRANK z b WITHSCORE x => -ERR wrong number of arguments for 'zrevrank' command
         ZRANGE z -2 9223372036854775807 => *2 $1 d $1 e
         ZRANGE z -9223372036854775808 0 REV => *1 $1 e
         ZREVRANGE z 1 2 WITHSCORES => *4 $1 d $1 4 $1 c $1 3
         ZRANGE z 3 1 => *0
         ZRANGE z 0 0 LIMIT 3 -1 => *1 $1 a
         ZREMRANGEBYRANK z 1 -2 => :3
         ZREM z a e none => :2
         ZCARD z => :0",
    );
}

#[test]
fn score_ranges_have_open_ends_and_limits() {
    check_both_forms(
        "ZCOUNT z (1 3 => :2
         ZCOUNT z 3 (3 => :0
         ZCOUNT z '' 1e999 => :5
         ZCOUNT z 0x2 ' 3' => :2
         ZCOUNT z nan 1 => -ERR min or max is not a float
         ZRANGEBYSCORE z -inf +inf LIMIT 1 2 => *2 $1 b $1 c
         ZREVRANGEBYSCORE z (5 2 LIMIT 1 -1 => *2 $1 c $1 b
         ZRANGE z 1 5 BYSCORE LIMIT -1 2 => *0
         ZRANGE z 1 5 BYSCORE REV => *0
         ZRANGEBYSCORE z 1 5 REV => -ERR syntax error
         ZRANGESTORE {z}to z 4 2 BYSCORE REV LIMIT 0 2 => :2
         ZRANGE {z}to 0 -1 WITHSCORES => *4 $1 c $1 3 $1 d $1 4
         ZRANGESTORE {z}to z 0 -1 WITHSCORES => -ERR syntax error
         ZREMRANGEBYSCORE z (2 inf => :3",
    );
}

#[test]
fn member_ranges_have_open_ends_and_limits() {
    check_both_forms(
        "ZADD z 0 a 0 b 0 c 0 d 0 e => :0
         ZLEXCOUNT z - + => :5
         ZLEXCOUNT z + - => :0
         ZRANGEBYLEX z (a [c => *2 $1 b $1 c
         ZREVRANGEBYLEX z (e [ LIMIT 1 2 => *2 $1 c $1 b
         ZRANGEBYLEX z a c => -ERR min or max not valid string range item
         ZRANGE z - + BYLEX WITHSCORES => \
            -ERR syntax error, WITHSCORES not supported in combination with BYLEX
         ZREMRANGEBYLEX z [bb + => :3",
    );
}

#[test]
fn pops_take_from_either_end() {
    check_both_forms(
        "ZPOPMIN z => *2 $1 a $1 1
         ZPOPMAX z 0 => *0
         ZPOPMAX z -1 => -ERR value is out of range, must be positive
         BZPOPMAX {z}none z 0 => *3 $1 z $1 e $1 5
         ZMPOP 2 {z}none z MAX COUNT 2 => *2 $1 z *2 *2 $1 d $1 4 *2 $1 c $1 3
         BZMPOP x 1 z MIN => -ERR timeout is not a float or out of range
         BZMPOP 0 1 z MIN COUNT 9223372036854775807 => *2 $1 z *1 *2 $1 b $1 2
         ZMPOP 1 z MIN => *-1
         ZPOPMIN z => *0",
    );
}

#[test]
fn resp3_has_doubles_and_pairs() {
    let mut client = TestClient::new();
    client.send("HELLO 3\nZADD z 1.5 a 2 b 3 c");
    client.check(
        "ZRANGE z 0 0 WITHSCORES => *1 *2 $1 a ,1.5
         ZRANK z none WITHSCORE => _
         ZPOPMAX z => *2 $1 c ,3
         ZPOPMAX z 1 => *1 *2 $1 b ,2
         ZUNION 1 z WITHSCORES => *1 *2 $1 a ,1.5
         ZRANDMEMBER z 2 WITHSCORES => *1 *2 $1 a ,1.5
         ZSCAN z 0 => *2 $1 0 *2 $1 a $3 1.5",
    );
}

#[test]
fn sets_of_every_kind_combine() {
    check_both_forms(
        "SADD {z}words a b 7 => :3
         SADD {z}numbers 7 8 => :2
         ZINTER 2 z {z}words WEIGHTS 2 10 WITHSCORES => *4 $1 a $2 12 $1 b $2 14
         ZINTER 2 {z}words {z}numbers WITHSCORES => *2 $1 7 $1 2
         ZINTER 2 z z WEIGHTS -1 1 AGGREGATE MIN => *5 $1 e $1 d $1 c $1 b $1 a
         ZUNION 3 {z}numbers {z}none {z}words => *4 $1 8 $1 a $1 b $1 7
         ZDIFF 2 {z}words {z}numbers => *2 $1 a $1 b
         ZINTERCARD 2 z {z}words => :2
         ZINTERCARD 2 z z LIMIT 3 => :3
         ZUNIONSTORE z 2 z {z}words WEIGHTS 1 3 AGGREGATE MAX => :6
         ZMSCORE z a e => *2 $1 3 $1 5
         ZDIFFSTORE z 3 z {z}numbers {z}words => :3
         ZUNION 0 z => -ERR at least 1 input key is needed for 'zunion' command
         ZUNION 2 z => -ERR syntax error
         ZUNION 1 z WEIGHTS nan => -ERR weight value is not a float
         ZDIFF 1 z WEIGHTS 1 => -ERR syntax error
         ZINTERCARD 1 z LIMIT -1 => -ERR LIMIT can't be negative",
    );
}

#[test]
fn sums_are_never_nan_and_start_with_the_smallest_input() {
    TestClient::new().check(
        "ZADD {t}up inf a => :1
         ZADD {t}down -inf a => :1
         ZUNION 2 {t}up {t}down WITHSCORES => *2 $1 a $1 0
         ZINTER 2 {t}up {t}down WEIGHTS 0 0 AGGREGATE MAX WITHSCORES => *2 $1 a $1 0
         ZADD {t}wide 1e17 a 0 b => :2
         ZADD {t}eight 8 a => :1
         ZINTER 3 {t}wide {t}eight {t}eight WITHSCORES => *2 $1 a $18 100000000000000016",
    );
}

#[test]
fn storing_replaces_any_value_and_its_expiry() {
    for command in ["ZRANGESTORE {t}to {t}z 0 -1", "ZINTERSTORE {t}to 1 {t}z"] {
        TestClient::new().check(&format!(
            "SET {{t}}to v => +OK
             {command} => :0
             EXISTS {{t}}to => :0
             SET {{t}}to v EX 9 => +OK
             ZADD {{t}}z 1 a => :1
             {command} => :1
             TTL {{t}}to => :-1"
        ));
    }
}

#[test]
fn other_types_are_refused() {
    let mut client = TestClient::new();
    client.send("SET s v");
    let commands = "ZADD s 1 a,ZCARD s,ZSCORE s a,ZRANK s a,ZREM s a,ZRANGE s 0 1,ZCOUNT s 0 1,\
        ZPOPMIN s 0,BZPOPMIN {s}none s 0,ZUNION 1 s nonsense,ZSCAN s 0,ZRANDMEMBER s 0,\
        ZREMRANGEBYLEX s - +,ZRANGESTORE s s 0 1";
    for command in commands.split(',') {
        assert!(client.send(command).starts_with("-WRONGTYPE"), "{command}");
    }
}

#[test]
fn draws_and_scans_reach_every_member() {
    for count in [20, 200] {
        let mut client = TestClient::new();
        (0..count).for_each(|number| _ = client.send(&format!("ZADD z {number} m{number}")));
        let members = |reply: &str| -> HashSet<String> {
            reply.split(' ').filter(|word| word.starts_with('m')).map(String::from).collect()
        };
        for wanted in [1, 5, count - 1, count + 1] {
            let drawn = members(&client.send(&format!("ZRANDMEMBER z {wanted}")));
            assert_eq!(drawn.len(), wanted.min(count));
        }
        assert_eq!(members(&client.send("ZRANDMEMBER z -10000")).len(), count);
        let (mut seen, mut cursor) = (HashSet::new(), "0".to_owned());
        while {
            let reply = client.send(&format!("ZSCAN z {cursor} MATCH *0"));
            seen.extend(members(&reply));
            cursor = reply.split(' ').nth(2).unwrap().into();
            cursor != "0"
        } {}
        assert_eq!(seen.len(), count / 10);
    }
}

#[test]
fn what_is_logged_replays_on_any_node() {
    TestClient::new().check_effects(
        "ZADD z 0 a 0 b 0 c 0 d 0 e => ZADD z 0 a 0 b 0 c 0 d 0 e
         ZADD z 0 a =>
         ZINCRBY z 0 a =>
         ZREM z none =>
         ZPOPMIN z 0 =>
         ZREMRANGEBYLEX z [x + =>
         ZRANGESTORE {z}to z [d [b BYLEX REV => ZRANGESTORE {z}to z 1 3
         ZRANGESTORE {z}to z [x + BYLEX => DEL {z}to
         ZDIFFSTORE {z}to 2 z z =>
         ZREMRANGEBYLEX z (a [c => ZREMRANGEBYRANK z 1 2
         BZPOPMAX {z}none z 0 => ZPOPMAX z 1
         BZMPOP 0 1 z MIN COUNT 9 => ZPOPMIN z 2",
    );
}

#[test]
fn a_scan_can_leave_out_the_scores() {
    TestClient::new().check(
        "ZADD z 1 a => :1
         ZSCAN z 0 NOSCORES => *2 $1 0 *1 $1 a
         ZSCAN z 0 NOVALUES => -ERR syntax error",
    );
}
