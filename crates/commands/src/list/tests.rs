use crate::testing::TestClient;

const WRONG_TYPE: &str = "-WRONGTYPE Operation against a key holding the wrong kind of value";

#[test]
fn elements_come_and_go_at_both_ends() {
    TestClient::new().check(
        "LPUSHX l a => :0
         LPUSH l b a => :2
         RPUSHX l 7 -0 => :4
         LRANGE l 0 -1 => *4 $1 a $1 b $1 7 $2 -0
         LPOP l => $1 a
         RPOP l 2 => *2 $2 -0 $1 7
         LPOP l 9223372036854775807 => *1 $1 b
         EXISTS l => :0",
    );
}

#[test]
fn a_count_changes_the_shape_of_an_empty_reply() {
    let mut client = TestClient::new();
    client.check(
        "RPOP l => $-1
         RPOP l 0 => *-1
         LPOS l a => $-1
         LPOS l a COUNT 0 => *0
         RPUSH l a => :1
         RPOP l 0 => *0
         LPOP l -1 => -ERR value is out of range, must be positive
         LPOP l 1 1 => -ERR wrong number of arguments for 'lpop' command",
    );
    client.send("HELLO 3");
    client.check("LPOP none 1 => _\nLPOS none a COUNT 2 => *0\nLMPOP 1 none LEFT => _");
}

#[test]
fn indexes_count_from_either_end() {
    TestClient::new().check(
        "LINDEX l x => $-1
         LSET l x v => -ERR no such key
         RPUSH l a b c d => :4
         LINDEX l -4 => $1 a
         LINDEX l -5 => $-1
         LINDEX l 4 => $-1
         LINDEX l x => -ERR value is not an integer or out of range
         LSET l -1 z => +OK
         LSET l 4 z => -ERR index out of range
         LSET l 4294967296 z => -ERR index out of range
         LRANGE l -9223372036854775808 9223372036854775807 => *4 $1 a $1 b $1 c $1 z
         LRANGE l 0 -5 => *0
         LRANGE l 3 1 => *0
         LTRIM l 1 -2 => +OK
         LRANGE l 0 9 => *2 $1 b $1 c
         LTRIM l 1 0 => +OK
         EXISTS l => :0",
    );
}

#[test]
fn elements_are_found_by_value() {
    TestClient::new().check(
        "LINSERT l BEFORE 1 x => :0
         RPUSH l 1 01 1 b 1 => :5
         LPOS l 1 RANK 2 => :2
         LPOS l 1 RANK -1 COUNT 2 => *2 :4 :2
         LPOS l 1 COUNT 0 MAXLEN 4 => *2 :0 :2
         LPOS l 1 RANK 4 => $-1
         LPOS l 1 COUNT -1 => -ERR COUNT can't be negative
         LPOS l 1 MAXLEN => -ERR syntax error
         LINSERT l AFTER b x => :6
         LINSERT l BEFORE c x => :-1
         LINSERT l NEAR b x => -ERR syntax error
         LREM l -2 1 => :2
         LRANGE l 0 -1 => *4 $1 1 $2 01 $1 b $1 x
         LREM l 0 c => :0
         LREM l -9223372036854775808 x => :1",
    );
}

#[test]
fn a_move_is_whole_or_not_at_all() {
    TestClient::new().check(&format!(
        "SET {{t}}s v => +OK
         RPOPLPUSH {{t}}a {{t}}s => $-1
         RPUSH {{t}}a x y => :2
         RPOPLPUSH {{t}}a {{t}}s => {WRONG_TYPE}
         LMOVE {{t}}a {{t}}a LEFT LEFT => $1 x
         LMOVE {{t}}a {{t}}b LEFT RIGHT => $1 x
         PEXPIRE {{t}}a 50 => :1
         RPOPLPUSH {{t}}a {{t}}a => $1 y
         PTTL {{t}}a => :50
         BLMOVE {{t}}a {{t}}b RIGHT LEFT 0 => $1 y
         LRANGE {{t}}b 0 -1 => *2 $1 y $1 x
         EXISTS {{t}}a => :0"
    ));
}

#[test]
fn several_lists_are_tried_in_order() {
    TestClient::new().check(
        "RPUSH {t}b x y z => :3
         BRPOP {t}a {t}b 0 => *2 $4 {t}b $1 z
         LMPOP 2 {t}a {t}b LEFT COUNT 5 => *2 $4 {t}b *2 $1 x $1 y
         LMPOP 2 {t}a {t}b LEFT => *-1
         LMPOP 0 a LEFT => -ERR numkeys should be greater than 0
         LMPOP 9223372036854775807 a LEFT => -ERR syntax error
         LMPOP 1 a LEFT COUNT 0 => -ERR count should be greater than 0
         LMPOP 1 a LEFT COUNT 1 COUNT 1 => -ERR syntax error
         BLMPOP -1 1 a LEFT => -ERR timeout is negative
         BLPOP a soon => -ERR timeout is not a float or out of range",
    );
}

#[test]
fn another_type_is_refused_and_left_alone() {
    let mut client = TestClient::new();
    client.send("SET k v");
    let commands = "LPUSH k a,RPUSHX k a,LPOP k 0,LLEN k,LINDEX k 0,LRANGE k 1 0,LPOS k a,LSET k 0 a,\
        LINSERT k AFTER a b,LREM k 0 a,LTRIM k 1 0,BLPOP k 0,LMPOP 1 k LEFT,BRPOPLPUSH k k 0";
    for command in commands.split(',') {
        assert_eq!(client.send(command), WRONG_TYPE, "{command}");
    }
    assert_eq!(client.logged(), ["SET k v"]);
}

#[test]
fn only_changes_are_logged_and_never_as_commands_that_block() {
    TestClient::new().check_effects(
        "RPUSH {t}a 1 2 3 4 5 => RPUSH {t}a 1 2 3 4 5
         LPOP {t}a 0 =>
         LTRIM {t}a 0 -1 =>
         LREM {t}a 0 x =>
         LINSERT {t}a AFTER x y =>
         BLPOP {t}b {t}a 1 => LPOP {t}a 1
         BRPOPLPUSH {t}a {t}b 1 => LMOVE {t}a {t}b RIGHT LEFT
         BLMPOP 1 1 {t}a RIGHT COUNT 9 => RPOP {t}a 3",
    );
}

#[test]
fn a_long_element_comes_back_whole() {
    let (mut client, long) = (TestClient::new(), "x".repeat(60_000));
    client.send(&format!("RPUSH l a {long} b"));
    assert_eq!(client.send("LRANGE l 0 -1"), format!("*3 $1 a $60000 {long} $1 b"));
}
