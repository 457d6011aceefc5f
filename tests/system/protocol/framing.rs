//! Where requests start and end, and what happens to bytes that are no request.

use std::net::Shutdown;

use super::*;

#[test]
fn a_malformed_frame_closes_its_connection_alone_after_the_earlier_replies() {
    let node = start_on_one_thread(&[]);
    let mut bystander = node.connect();
    let endless_line = "x".repeat(70_000);
    for (frame, problem) in [
        ("*x\r\n", "invalid multibulk length"),
        ("*16777217\r\n", "invalid multibulk length"),
        ("*99999999999999999999\r\n", "invalid multibulk length"),
        ("*1\r\n+PING\r\n", "expected '$', got '+'"),
        ("*1\r\n\r\n", "expected '$', got '\\r'"),
        ("*1\r\n$-1\r\n", "invalid bulk length"),
        ("*1\r\n$536870913\r\n", "invalid bulk length"),
        ("*1\r\n$3\r\nPING\r\n", "invalid CRLF in request"),
        ("GET \"open\r\n", "unbalanced quotes in request"),
        (&endless_line, "too big inline request"),
        ("POST / HTTP/1.1\r\nHost: localhost\r\n\r\n", "this port does not speak HTTP"),
    ] {
        let mut client = node.connect();
        client.send_bytes(format!("SET k before\r\nPING\r\n{frame}SET k after\r\n").as_bytes());
        assert_eq!(
            last_words(client),
            format!("+OK\r\n+PONG\r\n-ERR Protocol error: {problem}\r\n")
        );
        assert_eq!(bystander.run("GET k").text(), "before");
    }
}

#[test]
fn inline_commands_mix_with_arrays_and_blank_lines() {
    let node = Node::start(&[]);
    let mut client = node.connect();
    client.send_bytes(
        b"set 'a b' \"1\\x41\\n\"\n\r\n*0\r\n*2\r\n$3\r\nGET\r\n$3\r\na b\r\n  PING \r\n",
    );
    client.expect_bytes(b"+OK\r\n$3\r\n1A\n\r\n+PONG\r\n");
}

#[test]
fn requests_may_be_split_at_every_byte() {
    let node = start_on_one_thread(&[]);
    let (mut client, mut observer) = (node.connect(), node.connect());
    for (request, reply) in [
        ("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$10\r\n*1\r\n$0\r\n\r\n\r\n", "+OK\r\n"),
        ("GET 'k'\r\n", "$10\r\n*1\r\n$0\r\n\r\n\r\n"),
    ] {
        for (sent, byte) in request.bytes().enumerate() {
            // Otherwise TCP could join the bytes again.
            wait_until("the last byte is read", || total_of_clients(&mut observer, "qbuf") == sent);
            client.send_bytes(&[byte]);
        }
        client.expect_bytes(reply.as_bytes());
    }
}

#[test]
fn a_client_that_stops_sending_gets_every_reply_and_its_unfinished_request_is_dropped() {
    let node = Node::start(&[]);
    let (mut client, value) = (node.connect(), "v".repeat(60_000));
    set(&mut client, "k", value.as_bytes());
    client.send_bytes(&b"GET k\r\n".repeat(300));
    client.send_bytes(b"*2\r\n$3\r\nDEL\r\n$1\r\nk");
    client.stream.shutdown(Shutdown::Write).unwrap();
    assert!(last_words(client) == format!("$60000\r\n{value}\r\n").repeat(300));
    assert_eq!(node.run("EXISTS k").integer(), 1);
}

#[test]
fn damaged_requests_never_stop_the_node() {
    let node = start_on_one_thread(&[]);
    let requests =
        b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$2\r\n10\r\nINCRBY k 5\r\n*2\r\n$3\r\nGET\r\n$1\r\nk\r\n";
    for seed in 0..200 {
        let (mut rng, mut bytes) = (fastrand::Rng::with_seed(seed), requests.to_vec());
        for _ in 0..rng.usize(1..5) {
            let at = rng.usize(..bytes.len());
            bytes[at] = *rng.choice(b"*$-09\r\n\"' \0\xff").unwrap();
        }
        let mut client = node.connect();
        client.send_bytes(&bytes);
        client.stream.shutdown(Shutdown::Write).unwrap();
        let replies = client.until_closed();
        let mut rest = &replies[..];
        while let Ok(Some((_, len))) = Value::decode(rest) {
            rest = &rest[len..];
        }
        assert_eq!(rest, b"", "seed {seed}");
    }
    assert_served(&mut node.connect());
}
