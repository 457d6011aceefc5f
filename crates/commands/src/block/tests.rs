use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use mortise_slot_map::{Route, Routes, key_slot};

use crate::testing::TestClient;
use crate::{Duty, Journal, Role};

fn blocked(on: &TestClient, command: &str) -> TestClient {
    let mut client = on.another();
    assert_eq!(client.send(command), "", "{command}");
    client
}

#[test]
fn waiters_are_served_in_order_before_the_next_command() {
    let mut pusher = TestClient::new();
    let mut waiters =
        ["BLPOP q 0\nPING", "BLPOP {q}2 q 0", "BRPOP q 0"].map(|pop| blocked(&pusher, pop));
    assert_eq!(pusher.send("RPUSH q a b\nLLEN q"), ":2 :0");
    let replies = waiters.each_mut().map(TestClient::receive);
    assert_eq!(replies, ["*2 $1 q $1 a +PONG", "*2 $1 q $1 b", ""]);
    assert_eq!(pusher.logged(), ["RPUSH q a b", "LPOP q 1", "LPOP q 1"]);
    assert_eq!(waiters[1].session.depends_on, pusher.journal.end());
    assert_eq!(waiters[2].time_out(), "*-1");
    assert!(!pusher.server.observers.is_observing(key_slot(b"q")));
}

#[test]
fn one_waiter_s_move_serves_the_next() {
    let mut pusher = TestClient::new();
    let mut last = blocked(&pusher, "BLPOP {q}2 0");
    let mut mover = blocked(&pusher, "BLMOVE q {q}2 LEFT LEFT 0");
    pusher.send("RPUSH q a");
    assert_eq!([mover.receive(), last.receive()], ["$1 a", "*2 $4 {q}2 $1 a"]);
}

#[test]
fn a_transaction_never_blocks_and_shows_waiters_only_its_end() {
    let mut pusher = TestClient::new();
    let mut waiter = blocked(&pusher, "BLPOP q 0");
    assert!(
        pusher
            .send("MULTI\nBLPOP q 0\nRPUSH q a\nDEL q\nSET q x\nEXEC")
            .ends_with("*4 *-1 :1 :1 +OK")
    );
    assert_eq!(waiter.receive(), "");
    pusher.send("MULTI\nDEL q\nLPUSH q a\nLPUSH q b\nEXEC");
    assert_eq!(waiter.receive(), "*2 $1 q $1 b");
}

#[test]
fn a_client_that_has_left_takes_nothing() {
    let mut pusher = TestClient::new();
    let [closed, unnoticed, mut staying] = ["BLPOP q 0"; 3].map(|pop| blocked(&pusher, pop));
    drop(closed);
    unnoticed.session.client.has_left.store(true, Relaxed);
    assert_eq!(pusher.send("RPUSH q a b\nLRANGE q 0 -1"), ":2 *1 $1 b");
    assert_eq!(staying.receive(), "*2 $1 q $1 a");
}

#[test]
fn a_reply_that_was_served_beats_its_timeout() {
    let mut pusher = TestClient::new();
    let mut waiter = blocked(&pusher, "BLPOP q 1");
    pusher.send("RPUSH q a");
    assert_eq!(waiter.time_out(), "*2 $1 q $1 a");
}

#[test]
fn another_client_can_end_the_wait() {
    let mut other = TestClient::new();
    for (how, reply) in [("", "*-1"), ("ERROR", "-UNBLOCKED client unblocked via CLIENT UNBLOCK")] {
        let mut waiter = blocked(&other, "BLPOP q 0");
        let unblock = format!("CLIENT UNBLOCK {} {how}", waiter.session.client.id);
        assert_eq!([other.send(&unblock), other.send(&unblock)], [":1", ":0"]);
        assert_eq!(waiter.receive(), reply);
    }
}

#[test]
fn a_former_master_takes_nothing_for_its_waiters_and_redirects_them() {
    let mut node = TestClient::new();
    let mut waiter = blocked(&node, "BLPOP q 0");
    node.server.duty.store(Duty::ungated(Role::Replica { readable: true }).into());
    node.server.routes.store(Arc::new(Routes::from_fn(|_| Route::Moved("127.0.0.1:7001".into()))));
    node.replay(&["RPUSH q a"]);
    assert_eq!(waiter.receive(), "-MOVED 11958 127.0.0.1:7001");
    assert_eq!(node.server.keyspace.key_count(), 1);
}

#[test]
fn a_push_while_the_slot_is_briefly_divided_is_not_missed() {
    let mut pusher = TestClient::new();
    let (mut waiter, whole) = (blocked(&pusher, "BLPOP q 0"), pusher.server.routes.load_full());
    pusher.server.routes.store(whole.guarding([11958].into()).into());
    pusher.check("RPUSH q a => :1");
    pusher.server.routes.store(whole);
    pusher.server.reroute_blocked();
    assert_eq!(waiter.receive(), "*2 $1 q $1 a");
}

#[test]
fn waiters_keep_their_order_into_a_new_term() {
    let mut pusher = TestClient::new();
    let [mut first, mut second] = ["BLPOP q 0"; 2].map(|pop| blocked(&pusher, pop));
    pusher.server.duty.store(Duty::ungated(Role::Master).into());
    pusher.server.reroute_blocked();
    assert_eq!([second.receive(), first.receive()], ["", ""]);
    pusher.send("RPUSH q a");
    assert_eq!([second.receive(), first.receive()], ["", "*2 $1 q $1 a"]);
}
