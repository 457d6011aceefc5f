use std::net::Shutdown;
use std::time::{Duration, Instant};

use super::*;

#[test]
fn a_grant_is_fenced_reentrant_and_safe_to_ask_for_again() {
    let node = Node::start(&[]);
    let token = node.run("LOCK.ACQUIRE job ann 600000 HOLD 1").integer();
    assert!(token < 1 << 53);
    assert_eq!(node.run("LOCK.ACQUIRE job ann 1 HOLD 1").integer(), token);
    assert_eq!(node.run("lock.acquire job ann 1 hold 2").integer(), token);
    assert!(node.run("LOCK.ACQUIRE job ann 1 SHARED").error().starts_with("LOCKMODE"));
    assert_eq!(node.run(&format!("LOCK.EXTEND job ann {token} 1")), ONE);
    assert_eq!(node.run(&format!("LOCK.EXTEND job bob {token} 1")), ZERO);
    node.run("FLUSHALL");
    assert_eq!(node.run("LOCK.ACQUIRE job bob 1000 WAIT 20"), Value::Null);

    let release = |hold| node.run(&format!("LOCK.RELEASE job ann {token} HOLD {hold}"));
    assert_eq!([release(1), release(1)], [ONE, ZERO]);
    assert_eq!(node.run("LOCK.ACQUIRE job bob 600000"), Value::Null);
    assert_eq!(release(2), ONE);
    let next = node.run("LOCK.ACQUIRE job ann 600000 HOLD 2").integer();
    assert!(next > token);
    assert_eq!([release(2), node.run(&format!("LOCK.BREAK job {token}"))], [ZERO, ZERO]);
    assert_eq!(node.run(&format!("LOCK.BREAK job {next}")), ONE);
    assert_eq!(node.run("LOCK.INFO job").items()[1].text(), "free");
}

#[test]
fn waiters_are_served_in_order_unless_they_have_left() {
    let node = Node::start(&[]);
    let first = node.run("LOCK.ACQUIRE doc r1 600000 SHARED").integer();
    let gone = waiter(&node, "doc", "gone", &[]);
    let mut half_closed = waiter(&node, "doc", "half", &[]);
    let mut writer = waiter(&node, "doc", "writer", &[]);
    assert_eq!(node.run("LOCK.ACQUIRE doc r2 600000 SHARED"), Value::Null);
    let mut readers = ["r2", "r3"].map(|owner| waiter(&node, "doc", owner, &["SHARED"]));
    drop(gone);
    half_closed.stream.shutdown(Shutdown::Write).unwrap();
    wait_until("both have left", || owners(&node, "doc")[1] == ["writer", "r2", "r3"]);
    assert!(matches!(half_closed.try_reply(), Ok(Value::Null) | Err(_)));

    assert_eq!(node.run(&format!("LOCK.RELEASE doc r1 {first}")), ONE);
    assert_eq!(writer.reply().integer(), first + 1);
    assert_eq!(writer.run(&format!("LOCK.RELEASE doc writer {}", first + 1)), ONE);
    assert_eq!(readers.each_mut().map(|it| it.reply().integer()), [first + 2, first + 3]);
}

#[test]
fn a_lease_lapses_but_not_early() {
    let (node, sent) = (Node::start(&[]), Instant::now());
    let tokens = ["a", "b"].map(|it| node.run(&format!("LOCK.ACQUIRE pool {it} 400 PERMITS 2")));
    let third = node.run("LOCK.ACQUIRE pool c 600000 PERMITS 2 WAIT 60000").integer();
    assert!(sent.elapsed() >= Duration::from_millis(400));
    assert!(third > tokens[1].integer());
    assert_eq!(node.run(&format!("LOCK.EXTEND pool a {} 1000", tokens[0].integer())), ZERO);
}

#[test]
fn a_scan_lists_every_held_lock_once() {
    let node = Node::start(&[]);
    let mut clients: Vec<_> = (0..50).map(|_| node.connect()).collect();
    for number in 0..1200 {
        clients[number % 50].send(&["LOCK.ACQUIRE", &format!("n{number}"), "ann", "600000"]);
    }
    (0..1200).for_each(|number| assert!(clients[number % 50].reply().integer() > 0));
    let (mut cursor, mut names, mut pages) = ("0".to_owned(), Vec::new(), 0);
    while pages == 0 || cursor != "0" {
        let page = node.run(&format!("LOCK.SCAN {cursor} MATCH n*7"));
        names.extend(
            page.items()[1].items().iter().map(|it| it.text()[1..].parse::<u32>().unwrap()),
        );
        (cursor, pages) = (page.items()[0].text(), pages + 1);
    }
    names.sort();
    assert_eq!((names, pages), ((7..1200).step_by(10).collect(), 3));
}

#[test]
fn bad_arguments_are_refused() {
    let node = Node::start(&[]);
    for (command, error) in [
        (format!("LOCK.INFO {}", "n".repeat(513)), "ERR a lock's name must have 1 to 512 bytes"),
        (format!("LOCK.ACQUIRE n {} 1", "o".repeat(257)), "ERR an owner must have 1 to 256 bytes"),
        ("LOCK.ACQUIRE n o 0".into(), "ERR ttl-ms must be from 1 to 600000"),
        ("LOCK.EXTEND n o 1 600001".into(), "ERR ttl-ms must be from 1 to 600000"),
        ("LOCK.ACQUIRE n o 1 WAIT -1".into(), "ERR WAIT must be from 0 to 86400000"),
        ("LOCK.ACQUIRE n o 1 PERMITS 0".into(), "ERR PERMITS must be from 1 to 4096"),
        ("LOCK.ACQUIRE n o 1 SHARED PERMITS 2".into(), "ERR syntax error"),
        ("LOCK.ACQUIRE n o 1 HOLD".into(), "ERR syntax error"),
        ("LOCK.RELEASE n o 1 HOLD".into(), "ERR syntax error"),
        ("LOCK.BREAK n -1".into(), "ERR value is not an integer or out of range"),
        ("LOCK.SCAN x".into(), "ERR invalid cursor"),
    ] {
        assert_eq!(node.run(&command).error(), error);
    }
    assert!(node.run("LOCK.SCAN 0").items()[1].items().is_empty());
    assert_eq!(node.run("COMMAND GETKEYS LOCK.ACQUIRE n o 1").items()[0].text(), "n");
}
