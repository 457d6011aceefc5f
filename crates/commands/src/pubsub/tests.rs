use std::sync::Arc;

use bytes::Bytes;
use mortise_slot_map::{Route, Routes, key_slot};
use parking_lot::Mutex;

use super::*;
use crate::testing::TestClient;
use crate::{Duty, Gate, Journal, Role, Wait};

fn pair() -> (TestClient, TestClient) {
    let one = TestClient::new();
    (one.another(), one)
}

#[test]
fn channels_patterns_and_shard_channels_are_counted_and_heard_apart() {
    let (mut listener, mut other) = pair();
    listener.check(
        "UNSUBSCRIBE => *3 $11 unsubscribe $-1 :0
        SUBSCRIBE a a => *3 $9 subscribe $1 a :1 *3 $9 subscribe $1 a :1
        PSUBSCRIBE [ab] => *3 $10 psubscribe $4 [ab] :2
        SSUBSCRIBE a => *3 $10 ssubscribe $1 a :1
        SSUBSCRIBE a b => -CROSSSLOT Keys in request don't hash to the same slot",
    );
    other.check(
        "PUBLISH a 1 => :2
        PUBLISH b 2 => :1
        SPUBLISH a 3 => :1
        SPUBLISH b 4 => :0
        PUBSUB CHANNELS => *1 $1 a
        PUBSUB SHARDCHANNELS b* => *0
        PUBSUB NUMSUB a b => *4 $1 a :1 $1 b :0
        PUBSUB SHARDNUMSUB a => *2 $1 a :1
        PUBSUB NUMPAT => :1",
    );
    assert!(other.send("CLIENT LIST TYPE pubsub").contains("flags=P db=0 sub=1 psub=1 ssub=1"));
    assert_eq!(
        listener.receive(),
        "*3 $7 message $1 a $1 1 *4 $8 pmessage $4 [ab] $1 a $1 1 \
         *4 $8 pmessage $4 [ab] $1 b $1 2 *3 $8 smessage $1 a $1 3"
    );
    listener.check(
        "PUNSUBSCRIBE => *3 $12 punsubscribe $4 [ab] :1
        UNSUBSCRIBE x a => *3 $11 unsubscribe $1 x :1 *3 $11 unsubscribe $1 a :0
        PING => *2 $4 pong $0
        SUNSUBSCRIBE => *3 $12 sunsubscribe $1 a :0
        PING => +PONG",
    );
    other.check("PUBLISH a 5 => :0\nPUBSUB NUMPAT => :0");
}

#[test]
fn a_resp2_subscriber_may_do_little_until_it_resets() {
    let (mut listener, mut other) = pair();
    let refusal = |name| {
        format!(
            "-ERR Can't execute '{name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / \
             RESET are allowed in this context"
        )
    };
    assert!(listener.send("SUBSCRIBE a\nGET k").ends_with(&refusal("get")));
    assert_eq!(listener.send("PUBSUB NUMPAT"), refusal("pubsub|numpat"));
    assert_eq!(listener.send("PUBLISH a m"), refusal("publish"));
    listener.check("PING hi => *2 $4 pong $2 hi\nRESET => +RESET\nGET k => $-1");
    other.check("PUBLISH a m => :0");
}

#[test]
fn in_resp3_messages_are_pushes_between_whole_replies() {
    let mut client = TestClient::new();
    client.send("HELLO 3");
    client.check("SUBSCRIBE a => >3 $9 subscribe $1 a :1\nPING => +PONG");
    assert_eq!(
        client.send("MULTI\nPUBLISH a 1\nPUBLISH a 2\nGET k\nEXEC"),
        "+OK +QUEUED +QUEUED +QUEUED *3 :1 :1 _ >3 $7 message $1 a $1 1 >3 $7 message $1 a $1 2"
    );
    assert_eq!(
        client.send("CLIENT REPLY OFF\nPUBLISH a 3\nUNSUBSCRIBE"),
        ">3 $7 message $1 a $1 3 >3 $11 unsubscribe $1 a :0"
    );
}

#[test]
fn both_copies_of_a_message_come_before_the_next() {
    let (mut listener, mut publisher) = pair();
    listener.send("SUBSCRIBE a\nPSUBSCRIBE *");
    publisher.send("PUBLISH a x\nPUBLISH a y");
    assert_eq!(listener.receive().matches(['x', 'y']).collect::<String>(), "xxyy");
}

#[test]
fn a_transaction_that_ends_its_own_subscription_is_followed_by_no_message() {
    let mut client = TestClient::new();
    let replies = client.send("MULTI\nSUBSCRIBE a\nPUBLISH a m\nUNSUBSCRIBE\nEXEC\nPING");
    assert!(replies.ends_with("*3 *3 $9 subscribe $1 a :1 :1 *3 $11 unsubscribe $1 a :0 +PONG"));
}

#[test]
fn a_shard_channel_follows_its_slot() {
    let (mut listener, mut other) = pair();
    listener.send("SSUBSCRIBE a\nSSUBSCRIBE b");
    let lost = key_slot(b"a");
    let route = |slot| if slot == lost { Route::Moved("h:1".into()) } else { Route::Here };
    other.server.routes.store(Routes::from_fn(route).into());
    other.server.hub.note_lost_slots();
    assert_eq!(listener.receive(), "*3 $12 sunsubscribe $1 a :1");
    listener.check("SUNSUBSCRIBE a => *3 $12 sunsubscribe $1 a :1");
    other.check(
        "SPUBLISH a m => -MOVED 15495 h:1
        SSUBSCRIBE a => -MOVED 15495 h:1
        PUBSUB SHARDCHANNELS => *1 $1 b",
    );
}

#[test]
fn events_are_sent_by_class_and_in_order() {
    let (mut listener, mut writer) = pair();
    listener.send("PSUBSCRIBE __key*");
    let mut heard = |letters, commands| {
        writer.server.hub.events.configure(Class::from_letters(letters).unwrap());
        writer.now_ms += 10;
        writer.send(commands);
        let pushes = listener.receive();
        let channels = pushes.split(' ').filter_map(|word| word.split_once("@0__:"));
        channels.map(|(_, rest)| rest).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(heard("A", "SET k v"), "");
    assert_eq!(heard("KE$", "SET k v\nDEL k"), "k set");
    assert_eq!(heard("EA", "GET k\nSET k v PX 1"), "set expire");
    assert_eq!(heard("EAnm", "GET k\nSET k v\nSET k w PX 1"), "expired keymiss new set set expire");
    assert_eq!(heard("EAnm", "INCR k\nDEL k k"), "expired new incrby del");
    assert_eq!(heard("EA", "HSET h f v\nHPEXPIRE h 1 FIELDS 1 f"), "hset hexpire");
    assert_eq!(heard("EAn", "HSET h f w"), "hexpired del new hset");
}

#[test]
fn event_settings_read_back() {
    for (given, shown) in [("", ""), ("KEg", "gKE"), ("mnKA", "AnKm"), ("Edtexzhsl$g", "AE")] {
        assert_eq!(Class::from_letters(given).unwrap().to_string(), shown);
    }
    assert_eq!(Class::from_letters("KQ"), None);
}

/// Notes each shipment, with the offset that it waits for.
#[derive(Default)]
struct TestCourier(Mutex<Vec<(Bytes, Reach, Option<u64>)>>);

impl Courier for TestCourier {
    fn has_peers(&self) -> bool {
        true
    }

    fn carry(&self, messages: Bytes, reach: Reach, condition: Option<Condition>) {
        self.0.lock().push((messages, reach, condition.map(|condition| condition.offset)));
    }

    fn congestion(&self) -> Option<Wait> {
        None
    }

    fn dropped_bytes(&self) -> u64 {
        0
    }
}

/// Starts a term in which nothing is committed yet.
fn begin_term(client: &TestClient) {
    let duty = Duty { role: Role::Master, gate: Arc::<Gate>::default() };
    client.server.duty.swap(duty.into()).gate.close();
}

#[test]
fn a_message_waits_for_the_writes_before_it_and_is_lost_with_them() {
    let (mut client, courier) = (TestClient::new(), Arc::new(TestCourier::default()));
    client.server.hub.connect(courier.clone());
    begin_term(&client);
    let offsets = || courier.0.lock().drain(..).map(|(.., offset)| offset).collect::<Vec<_>>();
    client.send("PUBLISH c free\nSET k v\nPUBLISH c bound");
    assert_eq!(offsets(), [None, Some(client.journal.end())]);
    client.send("MULTI\nPUBLISH c early\nSET k w\nEXEC");
    assert_eq!(offsets(), [Some(client.journal.end())]);

    client.session.take_condition();
    begin_term(&client);
    client.send("GET k\nPUBLISH c too-late");
    assert_eq!(offsets(), []);
}

#[test]
fn what_a_courier_carries_is_delivered_however_it_is_cut() {
    let (mut publisher, courier) = (TestClient::new(), Arc::new(TestCourier::default()));
    publisher.server.hub.connect(courier.clone());
    publisher.send("PUBLISH '' 1\nPUBLISH long-channel 2\nSPUBLISH long-channel 3");
    let stream: Vec<u8> = courier.0.lock().iter().flat_map(|(bytes, ..)| bytes.to_vec()).collect();
    for cut in 0..stream.len() {
        let (mut listener, mut arrivals) = (TestClient::new(), Arrivals::default());
        listener.send("SUBSCRIBE '' long-channel\nSSUBSCRIBE long-channel");
        let hub = &listener.server.hub;
        let first = arrivals.deliver(hub, &stream[..cut]).unwrap();
        assert_eq!(arrivals.deliver(hub, &stream[first..]), Ok(stream.len() - first));
        assert_eq!(arrivals.deliver(hub, b"FLUSHALL a b\r\n"), Err(NotAMessage));
        assert_eq!(
            listener.receive(),
            "*3 $7 message $0  $1 1 *3 $7 message $12 long-channel $1 2 \
             *3 $8 smessage $12 long-channel $1 3"
        );
    }
}

#[test]
fn an_inbox_that_is_not_emptied_has_a_limit_too() {
    let (mut listener, mut publisher) = pair();
    listener.server.hub.set_buffer_limit(1000);
    listener.send("SUBSCRIBE c");
    publisher.send(&"PUBLISH c message\n".repeat(100));
    let mut out = mortise_resp::Replies::default();
    listener.session.write_pushes(&publisher.server, &mut out);
    assert!(out.overflowed() && out.is_empty());
}
