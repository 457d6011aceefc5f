use fastrand::Rng;

use crate::testing::TestClient;

/// A stream `s` of the entries `1-0 f v` and so on, with a group `g` that has read none.
fn with_entries(count: u32) -> TestClient {
    let mut client = TestClient::new();
    client.send("XGROUP CREATE s g 0 MKSTREAM");
    (1..=count).for_each(|ms| drop(client.send(&format!("XADD s {ms} f v"))));
    client
}

#[test]
fn ids_rise_even_when_the_clock_does_not() {
    TestClient::new().check(
        "XADD s 0-* f v => $3 0-1
         XADD s * f v => $9 1000000-0
         XADD s * f v => $9 1000000-1
         XADD s 2000000-18446744073709551615 f v => $28 2000000-18446744073709551615
         XADD s 2000000-* f v => -ERR The ID specified in XADD is equal or smaller than the target stream top item
         XADD s * f v => $9 2000001-0
         XADD s 2000001-* f v => $9 2000001-1
         XADD s 18446744073709551615-18446744073709551615 f v => $41 18446744073709551615-18446744073709551615
         XADD s * f v => -ERR The stream has exhausted the last possible ID, unable to add more items
         XLEN s => :7",
    );
}

#[test]
fn a_refused_write_makes_no_key() {
    let mut client = TestClient::new();
    client.check(
        "XADD s 0-0 f v => -ERR The ID specified in XADD must be greater than 0-0
         XADD s 1-x f v => -ERR Invalid stream ID specified as stream command argument
         XADD s * f v g => -ERR wrong number of arguments for 'xadd' command
         XADD s NOMKSTREAM MAXLEN 1 => -ERR wrong number of arguments for 'xadd' command
         XADD s MAXLEN 1 LIMIT 1 * f v => -ERR syntax error, LIMIT cannot be used without the special ~ option
         XADD s NOMKSTREAM * f v => $-1
         XGROUP CREATE s g x MKSTREAM => -ERR Invalid stream ID specified as stream command argument
         XSETID s 1 => -ERR no such key
         EXISTS s => :0",
    );
    assert!(client.logged().is_empty());
}

#[test]
fn ranges_and_trims_order_ids_as_numbers() {
    TestClient::new().check(
        "XADD s 9-9 a 1 => $3 9-9
         XADD s 9-10 a 2 => $4 9-10
         XADD s 10-0 b 3 c 4 => $4 10-0
         XRANGE s (9-9 9 => *1 *2 $4 9-10 *2 $1 a $1 2
         XREVRANGE s + - COUNT 1 => *1 *2 $4 10-0 *4 $1 b $1 3 $1 c $1 4
         XRANGE s + - => *0
         XRANGE s - + COUNT 0 => *-1
         XRANGE s - (0-0 => -ERR invalid end ID for the interval
         XTRIM s MINID 9-10 => :1
         XDEL s 9-10 x => -ERR Invalid stream ID specified as stream command argument
         XDEL s 9-10 9-10 10 => :2
         TYPE s => +stream
         XSETID s 9 => -ERR The ID specified in XSETID is smaller than current max_deleted_entry_id",
    );
}

#[test]
fn approximate_trims_take_whole_nodes_and_are_logged_as_exact() {
    let mut client = TestClient::new();
    client.server.limits.set_stream_node_entries(10);
    (1..=55).for_each(|ms| drop(client.send(&format!("XADD s {ms} f v"))));
    client.check_effects(
        "XTRIM s MAXLEN ~ 46 =>
         XTRIM s MAXLEN ~ 0 LIMIT 19 => XTRIM s MAXLEN = 45
         XTRIM s MINID ~ 30 => XTRIM s MAXLEN = 35
         XADD s MAXLEN ~ 27 56-* f v => XADD s 56-0 f v
         XADD s NOMKSTREAM MAXLEN ~ 27 * f v => XADD s MAXLEN = 27 1000000-0 f v
         XTRIM s MAXLEN 26 => XTRIM s MAXLEN = 26
         XDEL s 1 =>",
    );
}

#[test]
fn reads_reply_for_the_streams_that_have_something() {
    let mut client = with_entries(2);
    client.check(
        "XADD {s}t 5 f v => $3 5-0
         XREAD COUNT 1 STREAMS s {s}none {s}t 0 0 0 => *2 *2 $1 s *1 *2 $3 1-0 *2 $1 f $1 v *2 $4 {s}t *1 *2 $3 5-0 *2 $1 f $1 v
         XREAD STREAMS s {s}t $ 5 => *-1
         XREAD STREAMS s + => *1 *2 $1 s *1 *2 $3 2-0 *2 $1 f $1 v
         XREAD STREAMS s t 0 0 => -CROSSSLOT Keys in request don't hash to the same slot
         XREAD STREAMS s t 0 => -ERR Unbalanced 'xread' list of streams: for each stream key an ID or '$' must be specified.
         COMMAND GETKEYS XREADGROUP GROUP STREAMS STREAMS STREAMS s > => *1 $1 s
         XREADGROUP GROUP g c STREAMS s {s}t > > => -NOGROUP No such key '{s}t' or consumer group 'g' in XREADGROUP with GROUP option
         XINFO CONSUMERS s g => *0
         XREADGROUP GROUP g c STREAMS s 0 => *1 *2 $1 s *0
         XREADGROUP GROUP g c NOACK STREAMS s s > > => *1 *2 $1 s *2 *2 $3 1-0 *2 $1 f $1 v *2 $3 2-0 *2 $1 f $1 v
         XREADGROUP GROUP g c STREAMS s > => *-1",
    );
    client.send("HELLO 3");
    client.check("XREAD STREAMS s 1 => %1 $1 s *1 *2 $3 2-0 *2 $1 f $1 v");
}

#[test]
fn group_reads_are_logged_as_claims() {
    let mut client = with_entries(4);
    client.check_effects(
        "XREADGROUP GROUP g c COUNT 2 STREAMS s > => MULTI; XGROUP CREATECONSUMER s g c; XCLAIM s g c 0 1-0 2-0 TIME 1000000 RETRYCOUNT 1 FORCE JUSTID; XGROUP SETID s g 2-0 ENTRIESREAD 2; EXEC
         XREADGROUP GROUP g c NOACK STREAMS s > => XGROUP SETID s g 4-0 ENTRIESREAD 4
         XREADGROUP GROUP g c STREAMS s > =>
         XDEL s 1 => XDEL s 1
         XREADGROUP GROUP g c STREAMS s 0 => XCLAIM s g c 0 2-0 TIME 1000000 RETRYCOUNT 2 FORCE JUSTID
         XAUTOCLAIM s g c 0 - => MULTI; XCLAIM s g c 0 2-0 TIME 1000000 RETRYCOUNT 3 FORCE JUSTID; XACK s g 1-0; EXEC
         XCLAIM s g c 5 2 =>
         XCLAIM s g c 5 2 LASTID 9 => XGROUP SETID s g 9-0 ENTRIESREAD 4
         XACK s g 1 =>
         XGROUP CREATECONSUMER s g c =>",
    );
    client.now_ms += 70;
    client.check(
        "XREADGROUP GROUP g c STREAMS s > => *-1
         XINFO CONSUMERS s g => *1 *8 $4 name $1 c $7 pending :1 $4 idle :0 $8 inactive :70",
    );
}

#[test]
fn all_effects_of_a_read_or_claim_are_one_transaction() {
    let mut client = with_entries(1);
    client.send("XGROUP CREATE {s}2 g 0 MKSTREAM\nXADD {s}2 1 f v");
    client.send("XGROUP CREATECONSUMER s g c\nXGROUP CREATECONSUMER {s}2 g c");
    client.check_effects(
        "XREADGROUP GROUP g c NOACK STREAMS s {s}2 > > => MULTI; XGROUP SETID s g 1-0 ENTRIESREAD 1; XGROUP SETID {s}2 g 1-0 ENTRIESREAD 1; EXEC
         XCLAIM s g d 0 1 FORCE => MULTI; XGROUP CREATECONSUMER s g d; XCLAIM s g d 0 1-0 TIME 1000000 RETRYCOUNT 2 FORCE JUSTID; EXEC
         XACK s g 1 => XACK s g 1",
    );
    let mut reader = client.another();
    reader.check_effects("XREADGROUP GROUP g e BLOCK 0 STREAMS s > => XGROUP CREATECONSUMER s g e");
    client.check_effects(
        "XADD s 2 f v => XADD s 2-0 f v; MULTI; XCLAIM s g e 0 2-0 TIME 1000000 RETRYCOUNT 1 FORCE JUSTID; XGROUP SETID s g 2-0 ENTRIESREAD 2; EXEC",
    );
}

#[test]
fn entries_are_claimed_once_they_are_idle() {
    let mut client = with_entries(3);
    client.send("XREADGROUP GROUP g a STREAMS s >");
    client.now_ms += 50;
    client.check(
        "XCLAIM s g b 51 1 => *0
         XCLAIM s g b 50 1 IDLE 7 => *1 *2 $3 1-0 *2 $1 f $1 v
         XPENDING s g => *4 :3 $3 1-0 $3 3-0 *2 *2 $1 a $1 2 *2 $1 b $1 1
         XPENDING s g - + 9 b => *1 *4 $3 1-0 $1 b :7 :2
         XPENDING s g IDLE 8 - (3-0 9 => *1 *4 $3 2-0 $1 a :50 :1
         XDEL s 2 => :1
         XREADGROUP GROUP g a COUNT 1 STREAMS s 0 => *1 *2 $1 s *1 *2 $3 2-0 *-1
         XAUTOCLAIM s g b 8 - COUNT 1 JUSTID => *3 $3 3-0 *0 *1 $3 2-0
         XAUTOCLAIM s g b 8 3 JUSTID => *3 $3 0-0 *1 $3 3-0 *0
         XACK s g 1 1 => :1
         XGROUP DELCONSUMER s g b => :1
         XPENDING s g => *4 :0 $-1 $-1 *-1",
    );
}

#[test]
fn lag_is_unknown_while_a_deletion_lies_ahead() {
    let mut client = with_entries(4);
    for (command, read_and_lag) in [
        ("PING", "$-1 $3 lag :4"),
        ("XREADGROUP GROUP g c COUNT 1 STREAMS s >", ":1 $3 lag :3"),
        ("XDEL s 3", ":1 $3 lag $-1"),
        ("XREADGROUP GROUP g c STREAMS s >", ":4 $3 lag :0"),
    ] {
        client.send(command);
        let groups = client.send("XINFO GROUPS s");
        assert!(groups.ends_with(read_and_lag), "{command}: {groups}");
    }
}

#[test]
fn replay_ends_with_the_same_groups_whatever_its_clock_and_nodes() {
    let templates = [
        "XADD s #-* f v",
        "XADD s #-* f v",
        "XADD s MAXLEN ~ 30 #-* g %",
        "XDEL s ? ?",
        "XTRIM s MINID ~ ?",
        "XREADGROUP GROUP g c% COUNT % STREAMS s >",
        "XREADGROUP GROUP h c% COUNT 1 NOACK STREAMS s >",
        "XREADGROUP GROUP g c% STREAMS s ?",
        "XCLAIM s g c% % ? ? ?",
        "XCLAIM s h c% 0 ? IDLE % FORCE LASTID ?",
        "XAUTOCLAIM s g c% % ? COUNT 2",
        "XACK s g ? ?",
        "XGROUP SETID s g ?",
        "XGROUP DELCONSUMER s g c%",
    ];
    let (mut rng, mut master, mut replica) =
        (Rng::with_seed(1), with_entries(0), TestClient::new());
    master.server.limits.set_stream_node_entries(3);
    master.send("XGROUP CREATE s h $");
    let mut replayed = 0;
    for step in 100..1600 {
        let template = *rng.choice(&templates).unwrap();
        let fill = |letter| match letter {
            '#' => (step / 4).to_string(),
            '?' => (step / 4 - rng.u32(..20)).to_string(),
            '%' => rng.u8(..4).to_string(),
            _ => String::from(letter),
        };
        let command: String = template.chars().map(fill).collect();
        assert!(!master.send(&command).starts_with('-'), "{command}");
        master.now_ms += 1;
        if step % 50 != 49 {
            continue;
        }
        let effects = master.logged();
        replica.now_ms = 5;
        replica.replay(&effects[replayed..].iter().map(String::as_str).collect::<Vec<_>>());
        (replica.now_ms, replayed) = (master.now_ms, effects.len());
        for read in
            ["XINFO GROUPS s", "XRANGE s - +", "XPENDING s g - + 999", "XPENDING s h - + 999"]
        {
            assert_eq!(replica.send(read), master.send(read), "{read} at step {step}");
        }
    }
}
