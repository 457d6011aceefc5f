//! Each limit on a client closes the client that passes it, and no other.

use super::*;

/// Sends `bytes` of a request that claims to be far larger.
fn send_unfinished(client: &mut Connection, bytes: usize) {
    client.send_bytes(b"*16777216\r\n$536870912\r\n");
    client.send_bytes(&vec![b'x'; bytes]);
}

#[test]
fn a_value_may_reach_its_limit_and_a_longer_one_is_refused_by_its_header() {
    let node = Node::start(&["--proto-max-bulk-len", "1mb"]);
    let mut client = node.connect();
    set(&mut client, "k", &vec![b'v'; MB]);
    assert!(client.run("APPEND k v").error().contains("maximum allowed size"));
    client.send_bytes(format!("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n${}\r\n", MB + 1).as_bytes());
    assert_eq!(last_words(client), "-ERR Protocol error: invalid bulk length\r\n");
    assert_eq!(node.run("STRLEN k").integer(), MB as i64);
}

#[test]
fn memory_does_not_grow_with_a_claimed_length() {
    let node = Node::start(&[]);
    let mut observer = node.connect();
    wait_until_alone(&mut observer);
    let before = used_memory(&mut observer);
    let mut clients: Vec<_> = (0..20).map(|_| node.connect()).collect();
    clients.iter_mut().for_each(|client| send_unfinished(client, 10_000));
    wait_until("the claims are read", || total_of_clients(&mut observer, "qbuf") > 200_000);
    assert!(used_memory(&mut observer) < before + 16 * MB);
    assert_eq!(client_count(&mut observer), 21);
}

#[test]
fn unprocessed_input_is_limited() {
    let node = start_on_one_thread(&["--client-query-buffer-limit", "1mb"]);
    let (mut client, mut bystander) = (node.connect(), node.connect());
    send_unfinished(&mut client, MB + MB / 8);
    assert!(last_words(client).contains("client-query-buffer-limit"));
    (0..4).for_each(|_| set(&mut bystander, "k", &vec![b'v'; MB / 2]));
}

#[test]
fn unread_replies_are_limited() {
    let node = start_on_one_thread(&["--client-output-buffer-limit", "1mb"]);
    let mut bystander = node.connect();
    // One size is copied into the reply, and the other is sent from where it is stored.
    for value_bytes in [50_000, 500_000] {
        set(&mut bystander, "k", &vec![b'v'; value_bytes]);
        let mut client = node.connect();
        client.send(&[&["MGET"][..], &["k"; 100]].concat());
        assert_eq!(last_words(client), "");
        assert_eq!(bystander.run("GET k").text().len(), value_bytes);
    }
}

#[test]
fn the_largest_client_is_closed_when_all_together_hold_too_much() {
    let node = start_on_one_thread(&["--maxmemory-clients", "4mb"]);
    let mut observer = node.connect();
    // A second round would fail if closed clients still counted.
    for _ in 0..2 {
        let (mut largest, mut smaller) = (node.connect(), node.connect());
        send_unfinished(&mut largest, 3 * MB);
        wait_until("its input is read", || total_of_clients(&mut observer, "qbuf") > 3 * MB);
        set(&mut smaller, "k", &vec![b'v'; 5 * MB / 2]);
        assert!(last_words(largest).contains("maxmemory-clients"));
        wait_until("nothing is held", || total_of_clients(&mut observer, "qbuf") == 0);
    }
}

#[test]
fn a_client_past_maxclients_is_refused_until_another_leaves() {
    let node = Node::start(&[]);
    let (mut first, second) = (node.connect(), node.connect());
    assert_served(&mut first);
    let mut third = node.connect();
    assert_served(&mut third);
    assert_eq!(first.run("CONFIG SET maxclients 3"), Value::ok());
    assert_eq!(last_words(node.connect()), "-ERR max number of clients reached\r\n");
    assert_served(&mut third);
    drop(second);
    wait_until("the second client is gone", || client_count(&mut first) == 2);
    assert_served(&mut node.connect());
}

#[test]
fn an_idle_client_is_closed_after_the_timeout() {
    let node = Node::start(&[]);
    let (mut client, start) = (node.connect(), std::time::Instant::now());
    assert_eq!(client.run("CONFIG SET timeout 1"), Value::ok());
    assert_eq!(last_words(client), "");
    assert!(start.elapsed().as_secs() >= 1);
}

#[test]
fn a_client_that_never_reads_holds_little_and_others_stay_served() {
    let node = start_on_one_thread(&[]);
    let (mut client, mut observer) = (node.connect(), node.connect());
    set(&mut observer, "k", &vec![b'v'; 50_000]);
    let before = used_memory(&mut observer);
    // Half a gigabyte of replies.
    client.send_bytes(&b"GET k\r\n".repeat(10_000));
    wait_until("its replies back up", || total_of_clients(&mut observer, "omem") > 0);
    // Each of these gives the other client a turn too: in all, enough to run every request.
    (0..400).for_each(|_| assert_served(&mut observer));
    assert!(total_of_clients(&mut observer, "omem") < 4 * MB);
    assert!(used_memory(&mut observer) < before + 32 * MB);
    drop(client);
    wait_until("it is gone", || client_count(&mut observer) == 1);
}
