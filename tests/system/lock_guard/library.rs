//! The guard on real clusters.

use std::cell::RefCell;
use std::time::Instant;

use futures_util::future::join_all;
use mortise_client::{Error, Guard, Locks, Lost, Request};
use tokio::runtime::{Builder, Runtime};
use tokio::time::{sleep, timeout};

use super::example::exclusively;
use super::*;

/// A client whose watchdogs run while the test blocks.
struct Client {
    runtime: Runtime,
    locks: Locks,
}

fn job() -> Request {
    Request::new("job").lease(LEASE)
}

impl Client {
    fn of(node: &Node) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        Self { runtime, locks: Locks::new([node.address().into()]) }
    }

    fn run<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(async { timeout(PATIENCE, work).await.unwrap() })
    }

    fn acquire(&self, request: Request) -> Option<Guard> {
        self.run(self.locks.acquire(&request)).unwrap()
    }

    /// Waits until only renewals from now on can be keeping the lock.
    fn outlast_lease(&self, guard: &Guard) {
        let lost = self.run(async { timeout(LEASE, guard.lost()).await });
        assert!(lost.is_err(), "{lost:?}");
    }
}

/// Three nodes, of which the first leads Raft.
fn led_by_first() -> Vec<Node> {
    let mut nodes = Cluster::start(3, &[]).nodes;
    let leader = raft_leader(&nodes);
    nodes.swap(0, leader);
    nodes
}

#[test]
fn the_example_in_the_guide_takes_turns_with_rising_tokens() {
    let guide = std::fs::read_to_string(repository().join("docs/locks.md")).unwrap();
    assert!(guide.contains(include_str!("example.rs")));

    let node = Node::start(&[]);
    let (client, log) = (Client::of(&node), RefCell::new(Vec::new()));
    let work = async |token| {
        log.borrow_mut().push(token);
        sleep(Duration::from_millis(20)).await;
        log.borrow_mut().push(token);
    };
    let results = client.run(join_all((0..5).map(|_| exclusively(&client.locks, &work))));
    results.into_iter().for_each(Result::unwrap);
    let mut tokens = log.take();
    assert!(tokens.is_sorted(), "{tokens:?}");
    tokens.dedup();
    assert_eq!(tokens.len(), 5);

    let interrupted = client.run(exclusively(&client.locks, async |token| {
        break_lock(&node, token);
        std::future::pending::<()>().await
    }));
    assert_eq!(interrupted.unwrap_err().downcast_ref(), Some(&Lost::Gone));
}

#[test]
fn guards_share_count_and_re_enter_as_requested() {
    let node = Node::start(&[]);
    let client = Client::of(&node);
    for (request, allowed) in [(job(), 1), (job().permits(2), 2), (job().shared(), 3)] {
        let guards: Vec<_> = (0..3).filter_map(|_| client.acquire(request.clone())).collect();
        assert_eq!(guards.len(), allowed, "{request:?}");
        drop(guards);
        wait_until("dropped guards release the lock", || is_free(&node));
    }

    let [outer, inner] = [(); 2].map(|()| client.acquire(job().owner("me")).unwrap());
    assert_eq!(outer.token(), inner.token());
    client.run(inner.release()).unwrap();
    assert!(client.acquire(job().wait(Duration::from_millis(50))).is_none());
    client.run(outer.release()).unwrap();
    assert!(is_free(&node));

    let too_long = client.run(client.locks.acquire(&job().lease(Duration::MAX)));
    assert!(matches!(too_long, Err(Error::Refused(_))));
}

fn survives(fault: fn(&mut Node)) {
    let mut nodes = led_by_first();
    let client = Client::of(&nodes[0]);
    let guard = client.acquire(job()).unwrap();
    let (locks, request) = (client.locks.clone(), job().wait(Duration::MAX));
    let waiter = client.runtime.spawn(async move { locks.acquire(&request).await });
    wait_for_waiters(&nodes[1], 1);

    fault(&mut nodes[0]);
    heed_silence(&nodes[1..]);
    client.outlast_lease(&guard);
    assert!(!waiter.is_finished());
    let token = guard.token();
    client.run(guard.release()).unwrap();
    let next = client.run(waiter).unwrap().unwrap().unwrap();
    assert!(next.token() > token);
    assert_eq!(next.check(), Ok(()), "a wait longer than the lease left none of it");
}

#[test]
fn a_holder_and_a_waiter_survive_the_death_of_the_only_node_they_were_given() {
    survives(Node::kill);
}

#[test]
fn a_holder_and_a_waiter_leave_a_frozen_node() {
    survives(Node::freeze);
}

#[test]
fn without_a_quorum_the_holder_is_told_before_its_deadline_and_for_good() {
    let mut nodes = led_by_first();
    let client = Client::of(&nodes[0]);
    let guard = client.acquire(job()).unwrap();
    nodes[1..].iter_mut().for_each(Node::freeze);
    let frozen_at = Instant::now();

    assert_eq!(client.run(guard.lost()), Lost::Unrenewed);
    assert!(Instant::now() < guard.deadline() && guard.deadline() < frozen_at + LEASE);
    nodes[1..].iter_mut().for_each(Node::thaw);
    assert!(client.acquire(job().wait(PATIENCE)).unwrap().token() > guard.token());
    assert!(guard.deadline() < Instant::now());
    assert_eq!(guard.check(), Err(Lost::Unrenewed));
}

#[test]
fn a_cancelled_acquisition_leaves_the_queue() {
    let node = Node::start(&[]);
    let client = Client::of(&node);
    take_over(&node);
    let (locks, request) = (client.locks.clone(), job().wait(Duration::MAX));
    let waiter = client.runtime.spawn(async move { locks.acquire(&request).await });
    wait_for_waiters(&node, 1);
    waiter.abort();
    wait_for_waiters(&node, 0);
}
