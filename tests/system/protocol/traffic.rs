//! Valid traffic that is large, concurrent or left to expire.

use std::thread;

use mortise_resp::encode_command;

use super::*;

#[test]
fn a_pipeline_larger_than_the_socket_buffers_completes_when_sent_before_reading() {
    let node = Node::start(&[]);
    let mut client = node.connect();
    let word = |number: usize| format!("{number:08}").repeat(500);
    (0..16_000).for_each(|number| client.send(&["ECHO", &word(number)]));
    (0..16_000).for_each(|number| assert!(client.reply().text() == word(number), "reply {number}"));
}

#[test]
fn a_value_of_many_megabytes_comes_back_whole() {
    let node = Node::start(&[]);
    let (mut client, mut value) = (node.connect(), vec![0; 12 * MB + 1]);
    fastrand::Rng::with_seed(1).fill(&mut value);
    set(&mut client, "k", &value);
    // The reply on its way must not see the write that follows it.
    client.send_bytes(b"GET k\r\nSETRANGE k 12000000 changed\r\nGET k\r\n");
    assert!(client.reply() == Value::bulk(value.clone()));
    assert_eq!(client.reply().integer(), value.len() as i64);
    value[12_000_000..][..7].copy_from_slice(b"changed");
    assert!(client.reply() == Value::bulk(value));
}

#[test]
fn increments_on_several_threads_each_see_a_count_of_their_own() {
    const KEYS: usize = 5;
    const CLIENTS: usize = 8;
    const ROUNDS: usize = 500;
    let node = Node::start(&["--threads", "4"]);
    let increment = |number: usize| {
        // Clients take the slots in different orders, which would deadlock locks that wait.
        let keys = (0..KEYS * ROUNDS).map(|step| step * (number % (KEYS - 1) + 1) % KEYS);
        let (mut client, mut pipeline) = (node.connect(), Vec::new());
        keys.clone().for_each(|key| encode_command(&mut pipeline, &["INCR", &key.to_string()]));
        client.send_bytes(&pipeline);
        keys.map(|key| (key, client.reply().integer() as usize)).collect::<Vec<_>>()
    };
    let mut seen = thread::scope(|scope| {
        let clients: [_; CLIENTS] =
            std::array::from_fn(|number| scope.spawn(move || increment(number)));
        clients.map(|client| client.join().unwrap()).concat()
    });
    seen.sort_unstable();
    let expected = (0..KEYS).flat_map(|key| (1..=CLIENTS * ROUNDS).map(move |count| (key, count)));
    assert!(seen.into_iter().eq(expected));
}

#[test]
fn keys_that_nobody_reads_are_removed_when_they_expire() {
    let node = Node::start(&[]);
    let mut client = node.connect();
    // Half are spread over the slots, and half fill several segments of one.
    for tag in ["", "{one}"] {
        (0..3000)
            .for_each(|number| client.send(&["SET", &format!("{tag}{number}"), "v", "PX", "50"]));
        (0..3000).for_each(|_| assert_eq!(client.reply(), Value::ok()));
    }
    assert_eq!(client.run("SET {one}later v EX 1000"), Value::ok());
    wait_until("they are removed", || client.run("INFO stats").field("expired_keys") == "6000");
    assert_eq!(client.run("DBSIZE").integer(), 1);
}
