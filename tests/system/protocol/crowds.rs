//! Many clients at once that are idle, slow or greedy. A node refuses what it must, keeps within a
//! memory cap, and serves a bystander throughout.

use std::fs;
use std::io::Write;
use std::net::{Shutdown, SocketAddr};
use std::sync::Mutex;

use rustix::net::sockopt::set_socket_recv_buffer_size;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit, setrlimit};

use super::*;

const FULL: &str = "-ERR max number of clients reached\r\n";
/// Above what the node held at the start. Without their limits, these tests would take gigabytes.
const CAP_BYTES: usize = 160 * MB;

/// Together the crowds might need more descriptors than this process can have.
static ONE_CROWD: Mutex<()> = Mutex::new(());

fn with_crowd(flags: &[&str], test: impl FnOnce(&Node, &mut Connection)) {
    let _alone = ONE_CROWD.lock();
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let limits = ["--maxmemory", "128mb", "--maxmemory-clients", "16mb", "--loglevel", "nothing"];
    let node = start_on_one_thread(&[&limits, flags].concat());
    let mut bystander = node.connect();
    wait_until_alone(&mut bystander);
    set(&mut bystander, "k", &vec![b'v'; 50_000]);
    let before = peak_resident_bytes(&node);
    test(&node, &mut bystander);
    wait_until("the crowd is gone", || client_count(&mut bystander) == 1);
    set(&mut bystander, "k", b"v");
    let growth = peak_resident_bytes(&node) - before;
    assert!(growth < CAP_BYTES, "resident memory rose by {} MB", growth / MB);
}

fn peak_resident_bytes(node: &Node) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", node.process.pid())).unwrap();
    let kilobytes = Value::Simple(status).field("VmHWM");
    kilobytes.trim().trim_end_matches(" kB").parse::<usize>().unwrap() * 1024
}

fn limit_open_files(node: &Node, limit: u64) {
    let limits = Rlimit { current: Some(limit), ..getrlimit(Resource::Nofile) };
    prlimit(Pid::from_raw(node.process.pid() as i32), Resource::Nofile, limits).unwrap();
}

/// Each sends `bytes`, unless it is closed first.
fn crowd(address: SocketAddr, count: usize, bytes: &[u8]) -> Vec<Connection> {
    let join = |_| {
        let mut client = Connection::open(address).unwrap();
        set_socket_recv_buffer_size(&client.stream, 4096).unwrap();
        client.stream.write_all(bytes).ok();
        client
    };
    (0..count).map(join).collect()
}

fn answered(crowd: &[Connection]) -> usize {
    crowd.iter().filter(|client| client.has_input()).count()
}

#[test]
fn ten_thousand_clients_are_served_and_cost_little_while_idle() {
    with_crowd(&[], |node, bystander| {
        let before = used_memory(bystander);
        let mut clients = crowd(node.address(), 9_999, b"PING\r\n");
        clients.iter_mut().for_each(|client| client.expect_bytes(b"+PONG\r\n"));
        assert_eq!(last_words(node.connect()), FULL);
        assert!(used_memory(bystander) < before + 10_000 * 3000);
    });
}

#[test]
fn unfinished_requests_are_bounded_together_whether_large_or_small() {
    for (count, bytes) in [(100, 4 * MB), (4000, 60_000)] {
        with_crowd(&[], |node, bystander| {
            let request = [&b"*1\r\n$536870912\r\n"[..], &vec![b'x'; bytes]].concat();
            let clients = crowd(node.address(), count, &request);
            wait_until("most are refused", || answered(&clients) >= count * 9 / 10);
            assert_eq!(bystander.run("GET k").text().len(), 50_000);
            let refused = clients.into_iter().filter(Connection::has_input);
            assert!(refused.map(last_words).any(|words| words.contains("maxmemory-clients")));
        });
    }
}

#[test]
fn unread_replies_are_bounded_together_though_all_are_asked_for_at_once() {
    with_crowd(&[], |node, bystander| {
        let mut clients = crowd(node.address(), 200, b"");
        wait_until("all are connected", || client_count(bystander) == 201);
        // The requests gather while the node is stopped. Each is for 12 MB.
        let pid = Pid::from_raw(node.process.pid() as i32).unwrap();
        rustix::process::kill_process(pid, Signal::STOP).unwrap();
        let request = [&["MGET"][..], &["k"; 240]].concat();
        clients.iter_mut().for_each(|client| client.send(&request));
        rustix::process::kill_process(pid, Signal::CONT).unwrap();
        wait_until("nearly all are closed", || client_count(bystander) <= 3);
    });
}

#[test]
fn subscribers_that_never_read_are_bounded_together() {
    with_crowd(&[], |node, bystander| {
        let clients = crowd(node.address(), 40, b"SUBSCRIBE news\r\n");
        wait_until("all have subscribed", || answered(&clients) == 40);
        let message = "m".repeat(10_000);
        wait_until("nearly all are closed", || {
            (0..20).all(|_| bystander.call(&["PUBLISH", "news", &message]).integer() <= 40)
                && client_count(bystander) <= 5
        });
    });
}

#[test]
fn clients_that_write_a_byte_at_a_time_or_close_one_side_hold_nobody_up() {
    with_crowd(&[], |node, bystander| {
        let mut clients = crowd(node.address(), 500, b"");
        for byte in b"*2\r\n$4\r\nECHO\r\n$1\r\na\r\nBLPOP list 0\r\n*9\r\n$9" {
            clients.iter_mut().for_each(|client| client.send_bytes(&[*byte]));
            assert_served(bystander);
        }
        clients.iter().for_each(|client| client.stream.shutdown(Shutdown::Write).unwrap());
        clients.into_iter().for_each(|client| assert_eq!(last_words(client), "$1\r\na\r\n"));
    });
}

#[test]
fn deeply_nested_input_is_refused() {
    with_crowd(&[], |node, bystander| {
        let client = crowd(node.address(), 1, &b"*1\r\n".repeat(100_000)).remove(0);
        assert_eq!(last_words(client), "-ERR Protocol error: expected '$', got '*'\r\n");
        for (script, unit, problem) in [
            ("return cjson.decode(ARGV[1])", &b"["[..], "nested"),
            ("return cmsgpack.unpack(ARGV[1])", b"\x91", "stack overflow"),
            ("return assert(loadstring('return ' .. ARGV[1]))", b"(", "syntax levels"),
            ("return string.find(('a'):rep(999), ARGV[1])", b"a?", "too complex"),
        ] {
            let reply = bystander.call(&[b"EVAL", script.as_bytes(), b"0", &unit.repeat(MB)]);
            assert!(reply.error().contains(problem), "{script}: {reply:?}");
        }
    });
}

#[test]
fn clients_and_strangers_leave_descriptors_for_files_and_peers() {
    let _alone = ONE_CROWD.lock();
    let [master, mut replica, _witness] = master_replica_and_witness(&["--threads", "1"]);
    limit_open_files(&master, 300);
    let mut bystander = master.connect();
    let mut clients = crowd(master.address(), 400, b"");
    assert_eq!(last_words(clients.pop().unwrap()), FULL);
    let _strangers = crowd(bus_of(&master), 300, b"MRB");

    // Each of these opens files or connections.
    replica.lose_data();
    replica.restart();
    set(&mut bystander, "k", b"v");
    assert_eq!(bystander.run("SAVE"), Value::ok());
    wait_until("a lock is granted", || {
        matches!(bystander.run("LOCK.ACQUIRE lock owner 9000"), Value::Integer(_))
    });
    wait_until("the replica has a full copy", || {
        replica.connect_readonly().run("GET k") == Value::bulk("v")
    });
    assert!(!master.process.output().contains("Too many open files"));
}

#[test]
fn a_client_is_refused_even_when_no_descriptor_is_left() {
    let node = Node::start(&[]);
    // Once it takes writes, it has opened the files that it needs.
    node.ok("SET k v");
    let mut observer = node.connect();
    wait_until_alone(&mut observer);
    // These fill any gap among the descriptors, so that all which are open are below the limit.
    let mut bystanders = crowd(node.address(), 20, b"");
    bystanders.iter_mut().for_each(assert_served);
    let is_open = |fd: &u64| fs::read_link(format!("/proc/{}/fd/{fd}", node.process.pid())).is_ok();
    limit_open_files(&node, (0..).find(|fd| !is_open(fd)).unwrap());
    (0..20).for_each(|_| assert_eq!(last_words(node.connect()), FULL));
    bystanders.iter_mut().for_each(assert_served);
    limit_open_files(&node, 1000);
    assert_served(&mut node.connect());
}

fn bus_of(node: &Node) -> SocketAddr {
    SocketAddr::new(node.address().ip(), node.port() + mortise_slot_map::BUS_PORT_OFFSET)
}

#[test]
fn unfinished_frames_on_the_bus_are_bounded_together() {
    with_crowd(&[], |node, bystander| {
        let frame = [&b"MRB\x01\0\0\x40\0"[..], &vec![0; MB / 2]].concat();
        let strangers = crowd(bus_of(node), 600, &frame);
        assert_served(bystander);
        wait_until("all are closed", || answered(&strangers) == 600);
    });
}
