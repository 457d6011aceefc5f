use std::sync::Arc;

use mortise_slot_map::{Route, Routes, key_slot};

use crate::testing::TestClient;
use crate::{Admission, Duty, Replayer, Role};

const SPOILT: &str = "-EXECABORT Transaction discarded because of previous errors.";

#[test]
fn commands_queue_and_then_all_run_whatever_some_reply() {
    let mut client = TestClient::new();
    assert_eq!(
        client.send("MULTI\nSET a x\nINCR a\nMULTI\nWATCH a\nPING\nGET a\nEXEC\nEXEC\nDISCARD"),
        "+OK +QUEUED +QUEUED -ERR MULTI calls can not be nested \
         -ERR WATCH inside MULTI is not allowed +QUEUED +QUEUED \
         *4 +OK -ERR value is not an integer or out of range +PONG $1 x \
         -ERR EXEC without MULTI -ERR DISCARD without MULTI"
    );
    assert_eq!(client.send("MULTI\nSET a y\nDISCARD\nGET a"), "+OK +QUEUED +OK $1 x");
    assert_eq!(client.send("MULTI\nSET a y\nRESET\nGET a"), "+OK +QUEUED +RESET $1 x");
    assert_eq!(client.send("MULTI\nEXEC"), "+OK *0");
}

#[test]
fn a_refused_command_spoils_the_transaction() {
    let mut client = TestClient::new();
    client.server.routes.store(Arc::new(Routes::from_fn(|slot| match slot == key_slot(b"far") {
        true => Route::Moved("127.0.0.1:7001".into()),
        false => Route::Here,
    })));
    for refused in ["NOPE", "GET", "GET far", "DEL a b", "LOCK.ACQUIRE a me 100", "SAVE"] {
        let replies = client.send(&format!("MULTI\nSET a 1\n{refused}\nEXEC\nEXISTS a"));
        assert!(replies.ends_with(&format!("{SPOILT} :0")), "{refused}: {replies}");
    }
    assert_eq!(
        client.send("MULTI\nSET a 1\nSET b 1\nEXEC\nEXISTS a"),
        "+OK +QUEUED +QUEUED -CROSSSLOT Keys in request don't hash to the same slot :0"
    );
    assert_eq!(
        client.send("MULTI\nSET a 1\nEXEC now\nEXISTS a"),
        "+OK +QUEUED -EXECABORT Transaction discarded because of: \
         wrong number of arguments for 'exec' command :0"
    );
}

#[test]
fn several_effects_are_logged_as_one_transaction() {
    let mut client = TestClient::new();
    client.send("MULTI\nSET a 1\nGET a\nEXEC\nMULTI\nINCR a\nFLUSHALL\nSET a 5 EX 1\nEXEC");
    let effects = ["SET a 1", "MULTI", "INCR a", "FLUSHALL", "SET a 5 PXAT 1001000", "EXEC"];
    assert_eq!(client.logged(), effects);
    let mut replica = TestClient::new();
    replica.replay(&effects);
    assert_eq!(replica.send("GET a\nDBSIZE"), "$1 5 :1");
    let cut = Replayer::default().run(&replica.server.keyspace, b"MULTI\nINCR a\n", 0);
    assert_eq!(cut.err().unwrap().problem, "it is cut short");
}

#[test]
fn it_waits_whole_for_a_backlog() {
    let mut client = TestClient::new();
    *client.journal.admission.lock() = Admission::Backlogged;
    assert_eq!(client.send("MULTI\nGET a\nSET a 1\nEXEC"), "+OK +QUEUED +QUEUED");
    *client.journal.admission.lock() = Admission::Open;
    assert_eq!(client.send("EXEC"), "*2 $-1 +OK");
}

#[test]
fn commands_on_the_whole_node_see_its_writes() {
    assert_eq!(
        TestClient::new()
            .send("SET b 1\nMULTI\nSET a 1\nKEYS a\nDBSIZE\nFLUSHALL\nRANDOMKEY\nEXEC"),
        "+OK +OK +QUEUED +QUEUED +QUEUED +QUEUED +QUEUED *5 +OK *1 $1 a :2 +OK $-1"
    );
}

#[test]
fn administrative_commands_reply_in_their_places() {
    let mut client = TestClient::new();
    let transaction = "MULTI\nINCR a\nCONFIG SET timeout 7\nINCR a\nCONFIG GET timeout\nEXEC";
    let replies = client.send(&format!("{transaction}\nPING"));
    assert!(replies.ends_with("+QUEUED *4 :1 +OK :2 *2 $7 timeout $1 7 +PONG"), "{replies}");
    let muted = format!("CLIENT REPLY OFF\n{transaction}\nCLIENT REPLY ON\nGET a");
    assert_eq!(client.send(&muted), "+OK $1 4");
}

#[test]
fn only_a_change_to_a_watched_key_stops_exec() {
    let changes = ["SET a 1", "DEL a", "PEXPIRE a 99", "RENAME a {a}2", "FLUSHALL", "SET b 1"];
    let others = ["GET a", "SET a 2 NX", "PERSIST a", "SET {a}2 1", "DEL b", "LPUSH a x"];
    let cases = changes.map(|change| (change, "*-1")).into_iter();
    for (command, reply) in cases.chain(others.map(|other| (other, "*1 :2"))) {
        let mut client = TestClient::new();
        client.send("SET a 1\nWATCH a a\nWATCH b\nMULTI\nINCR a");
        client.another().send(command);
        assert_eq!(client.send("EXEC"), reply, "{command}");
        assert_eq!(client.send("SET a 1\nMULTI\nINCR a\nEXEC"), "+OK +OK +QUEUED *1 :2");
        let observers = &client.server.observers;
        assert!(!observers.is_observing(key_slot(b"a")) && !observers.is_observing(key_slot(b"b")));
    }
}

#[test]
fn a_watched_key_changes_by_expiring_unless_it_had_already() {
    for (watched_after_ms, reply) in [(0, "*-1"), (11, "*1 +PONG")] {
        let mut client = TestClient::new();
        client.send("SET a 1 PX 10");
        client.now_ms += watched_after_ms;
        client.send("WATCH a\nMULTI\nPING");
        client.now_ms += 20;
        assert_eq!(client.send("EXEC"), reply);
        assert_eq!(client.logged().last().unwrap(), "DEL a");
    }
}

#[test]
fn a_watch_does_not_outlive_its_term_and_sees_a_master_s_writes() {
    let mut client = TestClient::new();
    client.send("WATCH a\nMULTI\nGET a");
    client.session.take_condition();
    client.server.duty.store(Duty::ungated(Role::Master).into());
    assert_eq!(client.send("EXEC"), "*-1");
    client.send("WATCH a\nMULTI\nGET a");
    client.replay(&["SET a 1"]);
    assert_eq!(client.send("EXEC"), "*-1");
}

#[test]
fn transactions_that_watch_each_other_s_slots_are_serial() {
    let first = TestClient::new();
    let turns = |mut client: TestClient, own: &str, other: &str| {
        // A request that has to wait for the other thread gets no reply, and is sent again.
        let mut send = |lines: &str| {
            let reply = |line| loop {
                match client.send(line) {
                    reply if reply.is_empty() => {}
                    reply => break reply,
                }
            };
            lines.lines().map(reply).collect::<Vec<_>>().join(" ")
        };
        let mut taken = 0;
        while taken < 200 {
            let is_free = send(&format!("WATCH {other}\nEXISTS {other}")) == "+OK :0";
            if is_free && send(&format!("MULTI\nSET {own} 1\nEXEC")).ends_with("*1 +OK") {
                assert_eq!(send(&format!("EXISTS {other}\nDEL {own}")), ":0 :1");
                taken += 1;
            }
            send("UNWATCH");
        }
    };
    std::thread::scope(|scope| {
        let second = first.another();
        scope.spawn(move || turns(second, "a", "b"));
        turns(first, "b", "a");
    });
}

#[test]
fn a_replica_s_readers_never_see_half_of_one() {
    let mut replica = TestClient::new();
    let mut reader = replica.another();
    let effects = [&["MULTI"][..], &["INCR a"; 100], &["EXEC"]].concat();
    std::thread::scope(|scope| {
        let applying = scope.spawn(|| (0..200).for_each(|_| replica.replay(&effects)));
        while !applying.is_finished() {
            let seen = reader.send("GET a");
            assert!(seen.is_empty() || seen == "$-1" || seen.ends_with("00"), "{seen}");
        }
    });
}

#[test]
fn a_fence_refuses_a_lower_token_and_all_that_follows_it() {
    let mut client = TestClient::new();
    client.check(
        "LOCK.FENCE f 7 => +OK
         LOCK.FENCE f 7 => +OK
         LOCK.FENCE f 6 => -FENCED Token 6 is older than 7
         LOCK.FENCE f 0 => -ERR a token must be a positive integer
         GET f => $1 7
         SET {f}text abc => +OK
         LOCK.FENCE {f}text 1 => -ERR the key holds no token",
    );
    let sell = |token| format!("MULTI\nGET {{f}}n\nLOCK.FENCE f {token}\nINCR {{f}}n\nEXEC");
    assert!(client.send(&sell(6)).ends_with("+QUEUED -FENCED Token 6 is older than 7"));
    assert!(client.send(&sell(8)).ends_with("+QUEUED *3 $-1 +OK :1"));
    assert_eq!(
        client.send("MULTI\nINCR {f}n\nLOCK.FENCE f 9\nEXEC\nGET {f}n"),
        format!("+OK +QUEUED -ERR LOCK.FENCE must come before any write {SPOILT} $1 1")
    );
    let effects =
        ["LOCK.FENCE f 7", "SET {f}text abc", "MULTI", "LOCK.FENCE f 8", "INCR {f}n", "EXEC"];
    assert_eq!(client.logged(), effects);
}
