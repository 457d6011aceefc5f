//! The wire protocol, its limits and bad input.

mod crowds;
mod framing;
mod limits;
mod traffic;

use crate::support::*;

const MB: usize = 1 << 20;

/// With one I/O thread, a client that is served shares that thread with the one that misbehaves.
fn start_on_one_thread(flags: &[&str]) -> Node {
    Node::start(&[&["--threads", "1"], flags].concat())
}

#[track_caller]
fn assert_served(client: &mut Connection) {
    assert_eq!(client.run("PING").text(), "PONG");
}

#[track_caller]
fn set(client: &mut Connection, key: &str, value: &[u8]) {
    assert_eq!(client.call(&[b"SET", key.as_bytes(), value]), Value::ok());
}

/// Everything that the server says before it closes the connection.
#[track_caller]
fn last_words(client: Connection) -> String {
    String::from_utf8(client.until_closed()).unwrap()
}

/// A figure such as `qbuf`, summed over the lines of `CLIENT LIST`.
fn total_of_clients(observer: &mut Connection, name: &str) -> usize {
    let list = observer.run("CLIENT LIST").text();
    let figures =
        list.split_whitespace().filter_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    figures.map(|figure| figure.parse::<usize>().unwrap()).sum()
}

fn client_count(observer: &mut Connection) -> usize {
    observer.run("INFO clients").field("connected_clients").parse().unwrap()
}

/// A node closes earlier connections, such as the one that saw it start, in its own time.
#[track_caller]
fn wait_until_alone(observer: &mut Connection) {
    wait_until("earlier clients are gone", || client_count(observer) == 1);
}

/// Counts memory that is allocated, whether or not it has been touched.
fn used_memory(observer: &mut Connection) -> usize {
    observer.run("INFO memory").field("used_memory").parse().unwrap()
}
