use std::thread;

use super::{expect, subscriber, words};
use crate::support::*;

#[test]
fn each_publisher_s_messages_reach_every_subscriber_in_order() {
    const COUNT: usize = 3000;
    let node = Node::start(&["--threads", "3"]);
    let lines = ["SUBSCRIBE news", "PSUBSCRIBE n*", "SUBSCRIBE news"];
    let mut subscribers = lines.map(|line| subscriber(&node, line));
    thread::scope(|scope| {
        for publisher in 0..2 {
            let mut connection = node.connect();
            scope.spawn(move || {
                // Some of them wait for a write, and some for nothing.
                let write = |n| if n % 50 == 0 { "INCR writes\r\n" } else { "" };
                let line = |n| format!("{}PUBLISH news {publisher}:{n}\r\n", write(n));
                connection.send_bytes((0..COUNT).map(line).collect::<String>().as_bytes());
                (0..COUNT + COUNT / 50).for_each(|_| assert!(connection.reply().integer() > 0));
            });
        }
        for subscriber in &mut subscribers {
            let mut next = [0; 2];
            for _ in 0..2 * COUNT {
                let payload = subscriber.reply().items().last().unwrap().text();
                let publisher = usize::from(payload.starts_with('1'));
                assert_eq!(payload, format!("{publisher}:{}", next[publisher]));
                next[publisher] += 1;
            }
        }
    });
}

#[test]
fn no_message_comes_before_its_subscription_or_after_it() {
    let node = Node::start(&["--threads", "2"]);
    let (mut publisher, mut fickle) = (node.connect(), node.connect());
    thread::scope(|scope| {
        let subscribing = scope.spawn(move || {
            let mut heard = 0;
            while heard < 500 {
                assert_eq!(words(&fickle.run("SUBSCRIBE c")), "subscribe c 1");
                fickle.send_bytes(b"UNSUBSCRIBE c\r\nECHO over\r\n");
                loop {
                    match &*words(&fickle.reply()) {
                        "message c m" => heard += 1,
                        other => break assert_eq!(other, "unsubscribe c 0"),
                    }
                }
                expect(&mut fickle, "over");
            }
        });
        while !subscribing.is_finished() {
            publisher.send_bytes(&b"PUBLISH c m\r\n".repeat(100));
            (0..100).for_each(|_| assert!(publisher.reply().integer() <= 1));
        }
    });
}

#[test]
fn a_subscriber_that_does_not_read_is_cut_off_and_the_others_miss_nothing() {
    let node = Node::start(&["--client-output-buffer-limit", "pubsub 1mb 0 0"]);
    let [slow, mut prompt] = ["SUBSCRIBE c"; 2].map(|line| subscriber(&node, line));
    let (mut publisher, payload) = (node.connect(), "x".repeat(100_000));
    let mut published = 0;
    wait_until("the slow one is gone", || {
        let receivers = publisher.call(&["PUBLISH", "c", &payload]).integer();
        assert_eq!(prompt.reply().items()[2].text(), payload);
        published += payload.len();
        receivers == 1
    });
    assert!(published > 1 << 20 && slow.until_closed().len() < published - (1 << 19));
}

#[test]
fn a_subscriber_is_never_idle_and_its_subscriptions_end_with_it() {
    let node = Node::start(&[]);
    let mut listening = subscriber(&node, "SUBSCRIBE c");
    node.ok("CONFIG SET timeout 1");
    node.connect().until_closed();
    node.connect().until_closed();
    // On a busy machine a new connection may be closed as idle before it has spoken.
    wait_until("the timeout is lifted", || {
        node.connect().try_call(&["CONFIG", "SET", "timeout", "0"]).ok() == Some(Value::ok())
    });
    assert_eq!(node.run("PUBLISH c still").integer(), 1);
    expect(&mut listening, "message c still");
    drop(listening);
    wait_until("the channel is gone", || node.number("pubsub_channels") == 0);
}

#[test]
fn a_key_that_nobody_touches_announces_its_expiry() {
    let node = Node::start(&["--notify-keyspace-events", "Ex"]);
    let mut listening = subscriber(&node, "SUBSCRIBE __keyevent@0__:expired");
    node.ok("SET brief v PX 1");
    expect(&mut listening, "message __keyevent@0__:expired brief");
}
