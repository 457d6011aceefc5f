use crate::testing::TestClient;

/// A RESP3 client that tracks with `options`, and another that does not.
fn tracking(options: &str) -> (TestClient, TestClient) {
    let mut reader = TestClient::new();
    reader.send("HELLO 3");
    assert_eq!(reader.send(&format!("CLIENT TRACKING ON {options}")), "+OK");
    let other = reader.another();
    (reader, other)
}

/// The keys that have been invalidated, with a bar between messages.
fn invalidated(client: &mut TestClient) -> String {
    let pushes = client.receive();
    let keys = |message: &str| {
        let words = message.split_whitespace().filter(|word| !word.starts_with(['*', '$']));
        words.collect::<Vec<_>>().join(" ")
    };
    pushes.split(">2 $10 invalidate").skip(1).map(keys).collect::<Vec<_>>().join(" | ")
}

#[test]
fn a_key_is_invalidated_once_for_each_read() {
    let (mut reader, mut writer) = tracking("");
    reader.send("GET a\nMGET {b}1 {b}2\nSET c 1\nTTL d");
    writer.send("SET a 1\nSET a 2\nDEL {b}1\nSET {b}2 1\nSET c 2\nSET d 1 PX 1");
    assert_eq!(invalidated(&mut reader), "a | {b}2 | d");
    reader.send("GET d");
    writer.now_ms += 5;
    writer.send("GET d\nGET a");
    assert_eq!(invalidated(&mut reader), "d");
    reader.send("GET a");
    writer.send("FLUSHALL\nSET a 3");
    assert_eq!(invalidated(&mut reader), "_");
}

#[test]
fn an_invalidation_follows_the_reply_that_it_invalidates() {
    let (mut client, _) = tracking("");
    let invalidation = ">2 $10 invalidate *1 $1 k";
    assert_eq!(client.send("GET k\nSET k 1\nGET k"), format!("_ +OK {invalidation} $1 1"));
    let replies = client.send("MULTI\nINCR k\nGET k\nINCR k\nGET k\nEXEC");
    assert!(replies.ends_with(&format!("*4 :2 $1 2 :3 $1 3 {invalidation} {invalidation}")));
}

#[test]
fn noloop_spares_only_the_client_s_own_writes() {
    let (mut reader, mut writer) = tracking("NOLOOP");
    assert!(!reader.send("GET k\nMULTI\nSET k 1\nGET k\nEXEC").contains("invalidate"));
    writer.send("SET k 2 PX 1");
    assert_eq!(invalidated(&mut reader), "k");
    reader.send("GET k");
    reader.now_ms += 5;
    assert!(reader.send("GET k").contains("invalidate"));
}

#[test]
fn a_script_s_reads_are_tracked_and_its_declared_keys_are_not() {
    let (mut reader, mut writer) = tracking("");
    reader.send("EVAL \"return redis.call('get', KEYS[2])\" 2 {k}1 {k}2");
    writer.send("MSET {k}1 v {k}2 v");
    assert_eq!(invalidated(&mut reader), "{k}2");
}

#[test]
fn noloop_does_not_hide_what_a_woken_client_writes() {
    let (mut reader, mut mover) = tracking("NOLOOP");
    mover.send("BLMOVE {l}from {l}to LEFT LEFT 0");
    assert!(reader.send("LLEN {l}to\nRPUSH {l}from x").ends_with("invalidate *1 $5 {l}to"));
}

#[test]
fn a_read_that_blocked_is_invalidated_after_its_reply() {
    let (mut reader, mut writer) = tracking("");
    reader.send("XREAD BLOCK 0 STREAMS s $");
    writer.send("XADD s 1-1 f v");
    let heard = reader.receive();
    assert!(heard.starts_with("%1 $1 s") && heard.ends_with("invalidate *1 $1 s"), "{heard}");
}

#[test]
fn caching_reverses_the_rule_for_one_command_or_transaction() {
    for (mode, answer, expected) in
        [("OPTIN", "YES", "b | {d}1 | {d}2"), ("OPTOUT", "NO", "a | c | e")]
    {
        let (mut reader, mut writer) = tracking(mode);
        let caching = format!("CLIENT CACHING {answer}");
        reader.send(&format!("GET a\n{caching}\nCLIENT ID\nGET b\nGET c"));
        reader.send(&format!("{caching}\nMULTI\nGET {{d}}1\nGET {{d}}2\nEXEC\nGET e"));
        writer.send("SET a 1\nSET b 1\nSET c 1\nMSET {d}1 1 {d}2 1\nSET e 1");
        assert_eq!(invalidated(&mut reader), expected);
    }
}

#[test]
fn a_broadcast_has_one_message_for_each_prefix() {
    let (mut reader, mut writer) = tracking("BCAST PREFIX a PREFIX bb NOLOOP");
    writer.send("MSET bb{k} 1 a2{k} 1 b{k} 1 a1{k} 1 a2{k} 2");
    assert_eq!(invalidated(&mut reader), "a1{k} a2{k} | bb{k}");
    reader.check(
        "SET a 1 => +OK
        CLIENT TRACKING ON BCAST PREFIX b => -ERR Prefix 'b' overlaps with an existing prefix 'bb'. Prefixes for a single client must not overlap.
        CLIENT TRACKING ON BCAST PREFIX c PREFIX cd => -ERR Prefix 'c' overlaps with another provided prefix 'cd'. Prefixes for a single client must not overlap.
        CLIENT TRACKINGINFO => %3 $5 flags ~3 $2 on $5 bcast $6 noloop $8 redirect :0 $8 prefixes *2 $1 a $2 bb
        RESET => +RESET
        CLIENT GETREDIR => :-1",
    );
    assert!(writer.send("INFO").contains("tracking_total_prefixes:0"));
}

#[test]
fn invalidations_can_be_redirected_until_the_target_leaves() {
    let (mut reader, mut target) = tracking("");
    reader.check("CLIENT TRACKING ON REDIRECT 2 => +OK\nCLIENT GETREDIR => :2");
    assert_eq!(reader.send("GET k\nSET k 1"), "_ +OK");
    assert_eq!(target.receive(), "", "it would take a message for a reply");
    target.send("SUBSCRIBE __redis__:invalidate");
    reader.send("GET k\nSET k 2");
    assert_eq!(target.receive(), "*3 $7 message $20 __redis__:invalidate *1 $1 k");
    target.send("QUIT");
    assert_eq!(reader.send("GET k\nSET k 3"), "$1 2 +OK >2 $21 tracking-redir-broken :2");
    assert!(reader.send("CLIENT INFO").contains(" flags=tR "));
}

#[test]
fn the_table_keeps_to_its_limit_and_tells_of_every_key_that_it_forgets() {
    let (mut reader, mut other) = tracking("");
    other.server.hub.tracker.set_max_keys(10);
    let reads: String = (0..100).map(|n| format!("GET {n}\n")).collect();
    assert_eq!(reader.send(&reads).matches("invalidate").count(), 90);
    other.server.hub.tracker.set_max_keys(3);
    assert!(!other.server.hub.tracker.tidy(|| true));
    assert_eq!(reader.receive().matches("invalidate").count(), 7);
    assert!(other.send("INFO stats").contains("tracking_total_keys:3 tracking_total_items:3"));
}

#[test]
fn a_key_does_not_keep_the_connections_that_have_left() {
    let (mut staying, mut other) = tracking("");
    staying.send("GET k");
    for _ in 0..200 {
        other.another().send("CLIENT TRACKING ON\nGET k\nQUIT");
    }
    let info = other.send("INFO stats");
    let items = info.split(' ').find_map(|field| field.strip_prefix("tracking_total_items:"));
    assert!(items.unwrap().parse::<usize>().unwrap() <= 4, "{info}");
    other.send("SET k v");
    assert_eq!(invalidated(&mut staying), "k");
}

#[test]
fn options_that_do_not_go_together_are_refused() {
    TestClient::new().check(
        "CLIENT TRACKING MAYBE => -ERR syntax error
        CLIENT TRACKING ON PREFIX => -ERR syntax error
        CLIENT TRACKING ON PREFIX a => -ERR PREFIX option requires BCAST mode to be enabled
        CLIENT TRACKING ON BCAST OPTIN => -ERR OPTIN and OPTOUT are not compatible with BCAST
        CLIENT TRACKING ON OPTIN OPTOUT => -ERR You can't use both OPTIN and OPTOUT
        CLIENT TRACKING ON REDIRECT 9 => -ERR The client ID you want redirect to does not exist
        CLIENT TRACKING ON REDIRECT 1 REDIRECT 1 => -ERR A client can only redirect to a single other client
        CLIENT TRACKINGINFO => *6 $5 flags *1 $3 off $8 redirect :-1 $8 prefixes *0
        CLIENT TRACKING ON OPTIN => +OK
        CLIENT CACHING NO => -ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.
        CLIENT TRACKING ON OPTOUT => -ERR You can't switch OPTIN/OPTOUT mode before disabling tracking for this client, and then re-enabling it with a different mode.",
    );
}
