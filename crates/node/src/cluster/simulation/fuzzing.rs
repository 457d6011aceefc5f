//! Gives a fuzzer the control plane: frames for a running node, and files for one that starts.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use mortise_commands::cluster::Request;
use mortise_consensus::records::Format;
use mortise_consensus::{Disk, LockAnswer, LockAsk, MemoryDisk, codec};
use mortise_locks::{Batch, Caller, Claim, Mode, Op, Query};
use mortise_replication::{Ack, Order};
use mortise_slot_map::{Change, SlotSet};
use parking_lot::Mutex;
use serde::ser::SerializeTuple;
use serde::{Serialize, Serializer};
use tokio::io::AsyncReadExt;
use tokio::time::{sleep, timeout};

use super::Simulation;
pub use crate::allocator::peak_bytes;
use crate::cluster::wire::{self, Body, Card, Contact, Decision, Frame, Question, Response};
use crate::cluster::world::{Connection, World};

const MARK: &[u8] = b"NEXT";
/// Long enough for an election.
const RUN_TIME: Duration = Duration::from_millis(900);
const FORMATS: [Format; 3] = [Format(b"MRTSNOD", 1), Format(b"MRTSLOG", 1), Format(b"MRTSSNP", 2)];
/// A file's format, and the header of its one record.
const FILE_HEADER_BYTES: usize = 20;

/// A stopped node, and frames that it might be sent.
struct Subject {
    files: Vec<(String, Vec<u8>)>,
    bus: SocketAddr,
    peers: Vec<SocketAddr>,
    frames: Vec<Vec<u8>>,
}

/// A lone node, the only voter of two nodes, and one of three voters, which has a snapshot.
static SUBJECTS: LazyLock<[Subject; 3]> =
    LazyLock::new(|| [1, 2, 3].map(|nodes| run(Subject::new(nodes))));

fn run<T>(work: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().expect("it needs no I/O").block_on(work)
}

/// Bytes that encode as themselves.
struct Raw<'a>(&'a [u8]);

impl Serialize for Raw<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut tuple = serializer.serialize_tuple(self.0.len())?;
        self.0.iter().try_for_each(|byte| tuple.serialize_element(byte))?;
        tuple.end()
    }
}

fn acquire(name: &[u8], owner: &[u8], mode: Mode) -> Op {
    let claim = Claim { owner: owner.into(), hold: b"".as_slice().into(), mode, ttl_ms: 60_000 };
    Op::Acquire { name: name.into(), claim, wait_ms: 100 }
}

impl Subject {
    async fn new(nodes: usize) -> Self {
        let cluster = Simulation::formed(nodes, 1).await;
        let leader = cluster.leader();
        let subject = if nodes == 3 { (leader + 1) % nodes } else { leader };
        let lock = async |op| {
            let session = cluster.control(leader).session();
            session.change_lock(op, Box::pin(std::future::pending())).await.ok();
        };
        lock(acquire(b"a", b"o", Mode::Permits(2))).await;
        for slot in 10..if nodes == 3 { 1100 } else { 11 } {
            cluster.add_slot(leader, slot).await.expect("it is free");
        }
        sleep(RUN_TIME).await;
        let bus_of = |n| cluster.control(n).settings.address.borrow().bus;
        let (bus, peers) = (bus_of(subject), (0..nodes).filter(|&n| n != subject).map(bus_of));
        let mut frames = made_up_frames(&cluster, subject, (subject + 1) % nodes);
        // A start rewrites the log as one record.
        cluster.kill(subject).await;
        let disk = cluster.machine(subject).disk.reboot();
        Simulation::lone(0, 1).await.boot(bus.port(), disk.clone()).await.1.stop().await;
        let mut files = Vec::new();
        for name in disk.list().await.expect("it has power") {
            files.extend(
                disk.read(&name).await.into_iter().flatten().map(|all| (name.clone(), all)),
            );
        }
        // What the others send it while they go on working.
        let tap = cluster.network.plug_in(bus, MemoryDisk::default(), fastrand::Rng::with_seed(1));
        let record = async {
            while let Ok(mut connection) = tap.accept().await {
                let frame = wire::read::<Frame>(&mut connection).await;
                frames.extend(frame.map(|frame| codec::encode(&frame)));
            }
        };
        let work = async {
            lock(acquire(b"b", b"o", Mode::Shared)).await;
            cluster.control(leader).submit(Request::Meet { bus }).await.ok();
            cluster.add_slot(leader, 9).await.ok();
        };
        timeout(2 * RUN_TIME, async { tokio::join!(record, work) }).await.ok();
        frames.sort();
        frames.dedup();
        Self { files, bus, peers: peers.collect(), frames }
    }

    async fn disk(&self) -> MemoryDisk {
        let disk = MemoryDisk::default();
        for (name, bytes) in &self.files {
            disk.replace(name, bytes.clone()).await.expect("it has power");
        }
        disk
    }
}

fn made_up_frames(cluster: &Simulation, subject: usize, peer: usize) -> Vec<Vec<u8>> {
    let (map, to, node) = (cluster.map(subject), cluster.id(subject), cluster.id(peer));
    let from = Contact { node, bus: cluster.control(peer).settings.address.borrow().bus };
    let (seat, member) = (cluster.control(peer).session().seat, &map.nodes()[&node]);
    let (shard, slots, seen_epoch) = (map.nodes()[&to].shard, SlotSet::from(0..=5), map.epoch());
    let changes = [
        Change::Forget { seat },
        Change::SetAddress { seat, address: member.address },
        Change::AddSlots { node, slots: (50..=60).into(), seen_epoch },
        Change::RemoveSlots { node, slots, seen_epoch },
        Change::SetConfigEpoch { node, epoch: 9 },
        Change::SetInSync { shard, epoch: 1, in_sync: [node].into() },
        Change::Promote { shard, epoch: 1, node },
        Change::Replicate { seat, shard, seen_epoch },
    ];
    let (name, owner) = (Arc::<[u8]>::from(*b"a"), Arc::<[u8]>::from(*b"o"));
    let ops = [
        acquire(b"a", b"p", Mode::Exclusive),
        Op::Extend { name: name.clone(), owner: owner.clone(), token: 1, ttl_ms: 9 },
        Op::Release { name: name.clone(), owner, token: 1, hold: [].into() },
        Op::Break { name: name.clone(), token: 0 },
        Op::Withdraw { ticket: 9 },
    ];
    let caller = Caller { origin: 0, life: 1, heard: 0 };
    let lock_asks = [
        LockAsk::Open { origin: seat.number },
        LockAsk::Run(Batch { caller, ops: (9..).zip(ops).collect() }.into()),
        LockAsk::Listen(caller),
        LockAsk::Read(Query::Info { name }),
        LockAsk::Read(Query::Scan { cursor: 0 }),
    ];
    let bodies = (changes.into_iter().map(|change| Body::Ask(Question::Propose(change))))
        .chain(lock_asks.map(Body::Lock))
        .chain([
            Body::FetchMap,
            Body::Relay(Question::Read),
            Body::Publish,
            Body::Map(map.clone()),
        ]);
    let card = Card { from, map: map.clone(), lowest: from, patience: RUN_TIME };
    let responses = [
        Response::Card(card.clone()),
        Response::Map(map.clone()),
        Response::Decided(Decision { outcome: Ok(()), map: map.clone() }),
        Response::NotLeader { leader: Some(node), map: map.clone(), moved: vec![from] },
        Response::Found { from, map: map.clone(), moved: vec![from] },
        Response::Departed(map.clone()),
        Response::Lock(LockAnswer::Opened { life: 1 }),
    ];
    let letters = bodies.map(|body| Frame::Letter { cluster: map.cluster(), from, to, body });
    let frames = letters
        .chain([Frame::Greeting(card), Frame::Seek { cluster: map.cluster(), from }])
        .map(|frame| codec::encode(&frame));
    frames.chain(responses.iter().map(codec::encode)).collect()
}

/// The first byte picks a node. The payloads of frames follow, between marks. Each is sent to the
/// node if it is a request, and else is a peer's response to one of the node's own.
pub fn receive_frames(input: &[u8]) {
    let Some((&choice, mut rest)) = input.split_first() else { return };
    let (mut requests, mut responses) = (Vec::new(), Vec::new());
    while !rest.is_empty() && requests.len() < 8 {
        let end = rest.windows(MARK.len()).position(|at| at == MARK).unwrap_or(rest.len());
        let payload = &rest[..end];
        if codec::decode::<Frame>(payload).is_ok() {
            requests.push(wire::encode(&Raw(payload)));
        } else if codec::decode::<Response>(payload).is_ok() {
            responses.push(wire::encode(&Raw(payload)));
        }
        codec::decode::<Order>(payload).ok();
        codec::decode::<Ack>(payload).ok();
        rest = rest.get(end + MARK.len()..).unwrap_or_default();
    }
    if !(requests.is_empty() && responses.is_empty()) {
        let subject = &SUBJECTS[usize::from(choice) % SUBJECTS.len()];
        run(async { exercise(subject, subject.disk().await, requests, responses).await });
    }
}

pub fn sample_frames() -> Vec<Vec<u8>> {
    let samples = |(choice, subject): (u8, &'static Subject)| {
        subject.frames.iter().map(move |frame| [&[choice], &frame[..], MARK].concat())
    };
    (0..).zip(&*SUBJECTS).flat_map(samples).collect()
}

/// Two bytes pick a node and one of its files, and the rest is that file's record.
pub fn start_from_file(input: &[u8]) {
    let [node, file, record @ ..] = input else { return };
    let subject = &SUBJECTS[usize::from(*node) % SUBJECTS.len()];
    let (name, intact) = &subject.files[usize::from(*file) % subject.files.len()];
    let format = FORMATS.iter().find(|format| intact.starts_with(format.0)).expect("it is listed");
    run(async {
        let disk = subject.disk().await;
        disk.replace(name, format.encode(&Raw(record))).await.expect("it has power");
        exercise(subject, disk, Vec::new(), Vec::new()).await;
    });
}

pub fn sample_files() -> Vec<Vec<u8>> {
    let samples = |(node, subject): (u8, &'static Subject)| {
        let records = subject.files.iter().map(|(_, bytes)| &bytes[FILE_HEADER_BYTES..]);
        (0..).zip(records).map(move |(file, record)| [&[node, file], record].concat())
    };
    (0..).zip(&*SUBJECTS).flat_map(samples).collect()
}

async fn exercise(
    subject: &Subject,
    disk: MemoryDisk,
    requests: Vec<Vec<u8>>,
    responses: Vec<Vec<u8>>,
) {
    let mut world = Simulation::lone(0, 1).await;
    let responses = Arc::new(Mutex::new(responses));
    let stranger = SocketAddr::from(([127, 0, 0, 1], 9));
    let mut plug_in = |&bus| world.network.plug_in(bus, MemoryDisk::default(), world.rng.fork());
    let machines: Vec<_> = subject.peers.iter().chain([&stranger]).map(&mut plug_in).collect();
    for machine in machines.clone() {
        let responses = responses.clone();
        tokio::spawn(async move {
            while let Ok(connection) = machine.accept().await {
                tokio::spawn(respond(connection, responses.clone()));
            }
        });
    }
    if let Ok(node) = world.try_boot(subject.bus.port(), disk).await {
        world.nodes.push(node);
        let (control, session) = (world.control(0), world.control(0).session());
        let send = async {
            sleep(RUN_TIME / 9).await;
            for frame in requests {
                let Ok(mut connection) = machines[0].connect(subject.bus).await else { continue };
                wire::write(&mut connection, &frame).await.ok();
                timeout(RUN_TIME / 9, connection.read_u8()).await.ok();
            }
        };
        let departure = Box::pin(std::future::pending());
        let lock = session.change_lock(acquire(b"a", b"q", Mode::Permits(2)), departure);
        let meet = async {
            if subject.peers.is_empty() {
                control.submit(Request::Meet { bus: stranger }).await.ok();
            }
        };
        let work = async { tokio::join!(send, lock, meet, world.add_slot(0, 7), sleep(RUN_TIME)) };
        timeout(RUN_TIME, work).await.ok();
        control.session().view();
        world.kill(0).await;
        // Whatever it has stored must not stop the next start with a panic.
        if let Ok(node) = world.try_boot(subject.bus.port(), world.machine(0).disk.reboot()).await {
            world.nodes[0] = node;
            world.kill(0).await;
        }
    }
    // Machines and their network hold each other.
    world.network.unplug_all();
}

async fn respond(mut connection: Connection, responses: Arc<Mutex<Vec<Vec<u8>>>>) {
    while let Ok(frame) = wire::read(&mut connection).await {
        if !matches!(frame, Frame::Letter { body: Body::Gossip(_), .. }) {
            let response = {
                let mut responses = responses.lock();
                let turn = responses.len().min(1);
                responses.rotate_left(turn);
                responses.last().cloned().unwrap_or_else(|| wire::encode(&Response::Busy))
            };
            wire::write(&mut connection, &response).await.ok();
        }
    }
}
