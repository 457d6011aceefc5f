//! Drives the gossip state machine over the bus.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use mortise_gossip::{Action, Gossip, Health, Message, Now, PeerStatus};
use mortise_slot_map::{NodeId, Topology};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};

use super::chronicle;
use super::leader::ANSWER_TIME;
use super::session::Session;
use super::wire::{self, Body, Response};
use super::world::{Connection, World};

/// A node that has been failed for this long is no longer wanted as a voter.
const GONE_AFTER: Duration = Duration::from_secs(5);
const QUEUED_MESSAGES: usize = 64;
/// A link that carries nothing for this long is closed.
pub const LINK_IDLE_TIME: Duration = Duration::from_secs(30);
/// How long a connection gets to open, and to bring a silent peer back. After a partition, a new
/// one works long before TCP would next retransmit on the old.
const CONNECTION_PATIENCE: Duration = Duration::from_secs(1);

pub struct Detector {
    world: Arc<dyn World>,
    me: NodeId,
    started_at: Instant,
    gossip: Mutex<Gossip>,
    failed_at: Mutex<BTreeMap<NodeId, Instant>>,
    has_work: Notify,
}

impl Detector {
    pub fn new(world: Arc<dyn World>, me: NodeId, seed: u64) -> Self {
        let now = Now { monotonic: Duration::ZERO, wall_ms: world.unix_ms() };
        Self {
            world,
            me,
            started_at: Instant::now(),
            gossip: Mutex::new(Gossip::new(me, seed, now)),
            failed_at: Mutex::default(),
            has_work: Notify::new(),
        }
    }

    pub fn set_map(&self, map: &Topology) {
        let own_shard = map.nodes().get(&self.me).map(|node| node.shard);
        let close = map.members().filter(|(_, node)| Some(node.shard) == own_shard);
        self.failed_at.lock().retain(|node, _| map.nodes().contains_key(node));
        self.tell(|gossip, _| {
            gossip.set_members(map.nodes().keys().copied(), close.map(|(id, _)| id));
            gossip.set_epoch(map.epoch());
        });
    }

    pub fn receive(&self, from: NodeId, message: Message) {
        self.tell(|gossip, now| gossip.receive(now, from, message));
    }

    /// Has it read its settings again.
    pub fn wake(&self) {
        self.has_work.notify_one();
    }

    pub fn health(&self, node: NodeId) -> Health {
        self.gossip.lock().status(node).unwrap_or_default().health
    }

    pub fn statuses(&self) -> BTreeMap<NodeId, PeerStatus> {
        self.gossip.lock().statuses().collect()
    }

    pub fn is_gone(&self, node: NodeId) -> bool {
        self.failed_at.lock().get(&node).is_some_and(|since| since.elapsed() >= GONE_AFTER)
    }

    fn now(&self) -> Now {
        Now { monotonic: self.started_at.elapsed(), wall_ms: self.world.unix_ms() }
    }

    fn tell(&self, input: impl FnOnce(&mut Gossip, Now)) {
        input(&mut self.gossip.lock(), self.now());
        self.has_work.notify_one();
    }

    /// Returns what to do now, and when to call again at the latest.
    fn poll(&self, node_timeout: Duration) -> (Vec<Action>, Instant) {
        let (mut gossip, now) = (self.gossip.lock(), self.now());
        gossip.set_node_timeout(now, node_timeout);
        if gossip.next_deadline() <= now.monotonic {
            gossip.tick(now);
        }
        (gossip.actions(), self.started_at + gossip.next_deadline())
    }

    fn note_health(&self, map: &Topology, node: NodeId, health: Health) {
        let evidence = self.gossip.lock().evidence(node);
        chronicle::health_changed(map, node, health, evidence);
        match health {
            Health::Failed => self.failed_at.lock().insert(node, Instant::now()),
            _ => self.failed_at.lock().remove(&node),
        };
    }
}

pub async fn run(session: Arc<Session>) {
    let detector = &session.detector;
    let mut links = BTreeMap::<NodeId, mpsc::Sender<Message>>::new();
    let (mut link_tasks, mut fetch) = (JoinSet::new(), JoinSet::new());
    let mut map = session.map();
    loop {
        let earlier = std::mem::replace(&mut map, session.map());
        if !Arc::ptr_eq(&earlier, &map) {
            chronicle::map_changed(&earlier, &map, |node| detector.health(node));
        }
        if link_tasks.try_join_next().is_some() {
            links.retain(|_, link| !link.is_closed());
        }
        fetch.try_join_next();
        let node_timeout = *session.settings.node_timeout.lock();
        let (actions, deadline) = detector.poll(node_timeout);
        let mut health_changed = false;
        for action in actions {
            match action {
                Action::Send { to, message } => {
                    if links.get(&to).is_none_or(mpsc::Sender::is_closed) {
                        let (link, queue) = mpsc::channel(QUEUED_MESSAGES);
                        link_tasks.spawn(run_link(session.clone(), to, queue));
                        links.insert(to, link);
                    }
                    // Gossip expects messages to be lost.
                    links[&to].try_send(message).ok();
                }
                Action::HealthChanged { node, health } => {
                    detector.note_health(&map, node, health);
                    health_changed = true;
                }
                Action::NewerEpoch { holder, .. } if fetch.is_empty() => {
                    fetch.spawn(fetch_map(session.clone(), holder));
                }
                Action::NewerEpoch { .. } => {}
            }
        }
        if health_changed {
            session.publish_routes();
        }
        timeout_at(deadline, detector.has_work.notified()).await.ok();
    }
}

async fn fetch_map(session: Arc<Session>, holder: NodeId) {
    let fetched = timeout(ANSWER_TIME, session.bus.call(holder, Body::FetchMap)).await;
    if let Ok(Ok(Response::Map(map))) = fetched
        && let Err(error) = session.adopt(map).await
    {
        tracing::error!(%error, "cannot store the slot map");
    }
}

/// Carries gossip to `peer`, connecting whenever there is something to send.
async fn run_link(session: Arc<Session>, peer: NodeId, mut queue: mpsc::Receiver<Message>) {
    while let Ok(Some(first)) = timeout(LINK_IDLE_TIME, queue.recv()).await {
        let is_refused = match timeout(CONNECTION_PATIENCE, session.bus.connect(peer)).await {
            Ok(Ok(connection)) => carry(&session, peer, connection, first, &mut queue).await,
            Ok(Err(error)) => error.kind() == io::ErrorKind::ConnectionRefused,
            Err(_) => false,
        };
        if is_refused {
            session.detector.tell(|gossip, now| gossip.connection_refused(now, peer));
        }
    }
}

/// Uses one connection for as long as it is good. Returns whether a stranger answered it.
async fn carry(
    session: &Session,
    peer: NodeId,
    connection: Connection,
    first: Message,
    queue: &mut mpsc::Receiver<Message>,
) -> bool {
    let (opened_at, (mut reader, mut writer)) = (Instant::now(), tokio::io::split(connection));
    let mut sent = 0;
    let sending = async {
        let mut next = Some(first);
        while let Some(message) = next {
            let frame = session.bus.letter(peer, Body::Gossip(message));
            timeout(CONNECTION_PATIENCE, wire::write(&mut writer, &frame)).await??;
            sent += 1;
            let is_silent = session.detector.health(peer) != Health::Healthy;
            if is_silent && opened_at.elapsed() > CONNECTION_PATIENCE {
                break;
            }
            next = timeout(LINK_IDLE_TIME, queue.recv()).await.unwrap_or_default();
        }
        io::Result::Ok(())
    };
    tokio::select! {
        biased;
        response = wire::read(&mut reader) => if let Ok(Response::Stranger) = response {
            return true;
        },
        ended = sending => if ended.is_ok() {
            return false;
        },
    }
    // Checking on a peer that hangs up after every message would spin.
    if sent > 1 {
        session.detector.tell(|gossip, now| gossip.check(now, peer));
    }
    false
}
