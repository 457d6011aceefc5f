//! The guard against scripted nodes, for the orders of events that a real cluster rarely gives.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mortise_client::{Address, Error, Guard, Locks, Lost, Request};
use mortise_resp::Value;
use mortise_slot_map::NodeId;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;

const LONG_LEASE: Duration = Duration::from_secs(600);
const SHORT_LEASE: Duration = Duration::from_secs(6);

/// A lock command that has reached a node. Dropping it closes the connection.
struct Call {
    node: usize,
    words: Vec<String>,
    received_at: Instant,
    reply: oneshot::Sender<String>,
}

impl Call {
    fn answer(self, reply: &str) {
        self.reply.send(format!("{reply}\r\n")).unwrap();
    }
}

struct Cluster {
    addresses: Vec<Address>,
    /// What each node says to `CLUSTER NODES`.
    views: Arc<Mutex<Vec<String>>>,
    calls: mpsc::UnboundedReceiver<Call>,
    locks: Locks,
}

fn member(id: usize, address: &Address) -> String {
    format!("{} {address}@1 master - 0 0 1 connected {id}\n", NodeId([id as u8; 20]))
}

impl Cluster {
    /// The client is told only of the first node.
    async fn start(size: usize) -> Self {
        let (caller, calls) = mpsc::unbounded_channel();
        let (views, mut addresses) = (Arc::new(Mutex::new(Vec::new())), Vec::<Address>::new());
        for node in 0..size {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            addresses.push(listener.local_addr().unwrap().into());
            let (views, caller) = (views.clone(), caller.clone());
            tokio::spawn(async move {
                while let Ok((stream, _)) = listener.accept().await {
                    tokio::spawn(serve(node, stream, views.clone(), caller.clone()));
                }
            });
        }
        let view = addresses.iter().enumerate().map(|(id, address)| member(id, address)).collect();
        *views.lock() = vec![view; size];
        Self { locks: Locks::new([addresses[0].clone()]), addresses, views, calls }
    }

    async fn expect(&mut self, command: &str) -> Call {
        let call = tokio::time::timeout(Duration::from_secs(60), self.calls.recv());
        let call = call.await.unwrap().unwrap();
        assert_eq!(call.words[0], command);
        call
    }

    /// Acquires a lock while `script` plays the cluster's part.
    async fn acquire<T>(
        &mut self,
        request: Request,
        script: impl AsyncFnOnce(&mut Self) -> T,
    ) -> (Result<Option<Guard>, Error>, T) {
        let locks = self.locks.clone();
        tokio::join!(locks.acquire(&request), script(self))
    }

    async fn grant(&mut self, lease: Duration) -> Guard {
        let script = async |it: &mut Self| it.expect("LOCK.ACQUIRE").await.answer(":7");
        self.acquire(Request::new("job").lease(lease), script).await.0.unwrap().unwrap()
    }
}

async fn serve(
    node: usize,
    mut stream: TcpStream,
    views: Arc<Mutex<Vec<String>>>,
    caller: mpsc::UnboundedSender<Call>,
) -> Option<()> {
    let mut buffer = Vec::new();
    while stream.read_buf(&mut buffer).await.ok()? > 0 {
        let Some((Value::Array(words), _)) = Value::decode(&buffer).unwrap() else { continue };
        buffer.clear();
        let text = |word| match word {
            Value::Bulk(bytes) => String::from_utf8(bytes.to_vec()).unwrap(),
            other => panic!("{other:?} in a command"),
        };
        let words: Vec<_> = words.into_iter().map(text).collect();
        let view = views.lock()[node].clone();
        let reply = match words[0].as_str() {
            "CLUSTER" => format!("${}\r\n{view}\r\n", view.len()),
            "PING" => "+PONG\r\n".into(),
            _ => {
                let (reply, replied) = oneshot::channel();
                caller.send(Call { node, words, received_at: Instant::now(), reply }).ok()?;
                replied.await.ok()?
            }
        };
        stream.write_all(reply.as_bytes()).await.ok()?;
    }
    None
}

#[tokio::test]
async fn after_an_unknown_outcome_the_same_hold_is_sent_to_the_next_node() {
    let mut cluster = Cluster::start(4).await;
    let script = async |cluster: &mut Cluster| {
        let mut sent = Vec::new();
        for reply in [Some("-UNKNOWN perhaps"), None, Some("-CLUSTERDOWN no"), Some(":7")] {
            let call = cluster.expect("LOCK.ACQUIRE").await;
            sent.push((call.node, call.words.clone()));
            reply.into_iter().zip([call]).for_each(|(reply, call)| call.answer(reply));
        }
        sent
    };
    let (guard, sent) = cluster.acquire(Request::new("job").lease(LONG_LEASE), script).await;
    let words = &sent[0].1;
    assert_eq!(sent, [0, 1, 2, 3].map(|node| (node, words.clone())));

    drop(guard);
    let release = cluster.expect("LOCK.RELEASE").await;
    assert_eq!(release.words[1..], ["job", &words[2], "7", "HOLD", &words[7]]);
}

#[tokio::test]
async fn a_lease_is_counted_from_the_request_not_from_a_late_reply() {
    let mut cluster = Cluster::start(1).await;
    let script = async |cluster: &mut Cluster| {
        let call = cluster.expect("LOCK.ACQUIRE").await;
        let received_at = call.received_at;
        sleep(Duration::from_millis(50)).await;
        call.answer(":7");
        received_at
    };
    let (guard, received_at) = cluster.acquire(Request::new("job").lease(LONG_LEASE), script).await;
    assert!(guard.unwrap().unwrap().deadline() <= received_at + LONG_LEASE * 9 / 10);
}

#[tokio::test]
async fn a_grant_after_a_long_wait_is_renewed_first_and_sought_again_if_it_is_gone() {
    let mut cluster = Cluster::start(1).await;
    let script = async |cluster: &mut Cluster| {
        for (token, renewed) in [(":7", ":0"), (":8", ":1")] {
            let call = cluster.expect("LOCK.ACQUIRE").await;
            sleep(SHORT_LEASE / 3).await;
            call.answer(token);
            cluster.expect("LOCK.EXTEND").await.answer(renewed);
        }
    };
    let request = Request::new("job").lease(SHORT_LEASE).wait(Duration::MAX);
    assert_eq!(cluster.acquire(request, script).await.0.unwrap().unwrap().token(), 8);
}

#[tokio::test]
async fn a_slow_node_keeps_its_chance_while_the_next_is_asked() {
    // The answer must come before three quarters of this have passed.
    let lease = SHORT_LEASE * 2;
    let mut cluster = Cluster::start(2).await;
    let guard = cluster.grant(lease).await;
    let first_deadline = guard.deadline();
    let slow = cluster.expect("LOCK.EXTEND").await;
    let silent = cluster.expect("LOCK.EXTEND").await;
    assert_eq!((slow.node, silent.node), (0, 1));
    assert!(slow.received_at >= first_deadline - lease * 9 / 10 + lease / 3);

    let latest = slow.received_at + lease * 9 / 10;
    slow.answer(":1");
    let deadline = guard.deadline_moved_from(first_deadline).await;
    assert!(first_deadline < deadline && deadline <= latest);
}

#[tokio::test]
async fn the_failure_of_a_node_that_was_passed_over_sends_no_further_copy() {
    let mut cluster = Cluster::start(3).await;
    let guard = cluster.grant(LONG_LEASE).await;
    let began = Instant::now();
    drop(guard);
    let passed_over = cluster.expect("LOCK.RELEASE").await;
    let _silent = cluster.expect("LOCK.RELEASE").await;
    passed_over.answer("-UNKNOWN perhaps");
    // Each of the first two had half a second.
    assert!(cluster.expect("LOCK.RELEASE").await.received_at >= began + Duration::from_secs(1));
}

#[tokio::test]
async fn a_lease_that_keeps_lapsing_before_its_first_renewal_is_an_error() {
    let mut cluster = Cluster::start(1).await;
    let lease = Duration::from_millis(1);
    let script = async |cluster: &mut Cluster| {
        for _ in 0..3 {
            let call = cluster.expect("LOCK.ACQUIRE").await;
            sleep(lease).await;
            call.answer(":7");
            cluster.expect("LOCK.EXTEND").await.answer(":0");
        }
    };
    let request = Request::new("job").lease(lease).wait(Duration::MAX);
    assert!(matches!(cluster.acquire(request, script).await.0, Err(Error::LeaseTooShort(_))));
}

#[tokio::test]
async fn a_guard_whose_watchdog_never_ran_knows_and_a_late_renewal_changes_nothing() {
    let mut cluster = Cluster::start(1).await;
    let guard = cluster.grant(SHORT_LEASE).await;
    let deadline = guard.deadline();
    let renewal = cluster.expect("LOCK.EXTEND").await;
    renewal.answer(":1");
    std::thread::sleep(SHORT_LEASE * 5 / 12);
    assert_eq!(guard.check(), Err(Lost::Unrenewed));

    sleep(Duration::from_millis(100)).await;
    assert_eq!((guard.lost().await, guard.deadline()), (Lost::Unrenewed, deadline));
    assert!(cluster.calls.is_empty(), "the holder may still be winding down");
}

#[tokio::test]
async fn a_member_that_came_back_as_a_cluster_of_one_is_not_asked() {
    let mut cluster = Cluster::start(2).await;
    let script = async |cluster: &mut Cluster| {
        let call = cluster.expect("LOCK.ACQUIRE").await;
        cluster.views.lock()[0] = member(9, &cluster.addresses[0]);
        drop(call);
        for reply in ["-UNKNOWN perhaps", "-UNKNOWN perhaps", "$-1"] {
            let call = cluster.expect("LOCK.ACQUIRE").await;
            assert_eq!(call.node, 1);
            call.answer(reply);
        }
    };
    assert!(cluster.acquire(Request::new("job"), script).await.0.unwrap().is_none());
}

#[tokio::test]
async fn a_refusal_is_not_retried() {
    let mut cluster = Cluster::start(2).await;
    let script = async |it: &mut Cluster| it.expect("LOCK.ACQUIRE").await.answer("-LOCKLIMIT full");
    let (outcome, ()) = cluster.acquire(Request::new("job").wait(Duration::MAX), script).await;
    assert!(matches!(outcome, Err(Error::Refused(text)) if text == "LOCKLIMIT full"));
    assert!(matches!(Locks::new([]).acquire(&Request::new("job")).await, Err(Error::NoAddress)));
}
