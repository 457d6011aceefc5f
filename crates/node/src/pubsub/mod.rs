//! Carries published messages between nodes, on a thread and on bus connections of its own.
//!
//! ```text
//! Dispatcher   what commands hand messages to: one queue, in the order of publishing
//! outbound     waits for each message's commit, and adds it to the queue of each link
//! link         the sending end of one link, opened when there is something to send
//! inbound      the receiving ends
//! lingering    who else hears shard messages for a while after a slot has moved
//! ```
//!
//! A link runs one way and nothing is sent twice, so a message arrives in order or not at all.

mod inbound;
mod lingering;
mod link;
mod load;
mod outbound;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use mortise_commands::pubsub::{Condition, Courier, Reach};
use mortise_commands::{Server, Wait};
use mortise_slot_map::NodeId;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use self::lingering::Lingering;
use self::load::{Load, Pressure, Share};
use crate::cluster::Peers;

/// A link that has carried nothing for this long is closed by its sender.
const IDLE_TIME: Duration = Duration::from_secs(60);

struct Shipment {
    messages: Bytes,
    reach: Reach,
    condition: Option<Condition>,
    _share: Share,
}

pub struct Dispatcher {
    peers: Peers,
    has_peers: AtomicBool,
    lingering: Mutex<Lingering>,
    pressure: Arc<Pressure>,
    load: Arc<Load>,
    shipments: mpsc::UnboundedSender<Shipment>,
    queue: tokio::sync::Mutex<mpsc::UnboundedReceiver<Shipment>>,
}

impl Dispatcher {
    pub fn new(peers: Peers) -> Self {
        let (pressure, (shipments, queue)) = (Arc::default(), mpsc::unbounded_channel());
        let (has_peers, load) = (!peers.others().is_empty(), Load::new(&pressure));
        let (has_peers, queue) = (has_peers.into(), queue.into());
        let lingering = Lingering::new(peers.own_map()).into();
        Self { peers, has_peers, lingering, pressure, load, shipments, queue }
    }

    /// Runs for the life of the node.
    pub async fn run(self: Arc<Self>, server: Arc<Server>) -> Infallible {
        tokio::select! {
            never = outbound::run(&self) => never,
            never = inbound::run(&self.peers, &server) => never,
            never = self.follow_routes(&server) => never,
        }
    }

    async fn follow_routes(&self, server: &Server) -> Infallible {
        let (mut changes, mut known) = (self.peers.map_changes(), server.routes.load_full());
        loop {
            self.has_peers.store(!self.peers.others().is_empty(), SeqCst);
            let (routes, now) = (server.routes.load_full(), Instant::now());
            let expiry = {
                let mut lingering = self.lingering.lock();
                lingering.follow(self.peers.own_map(), now);
                server.hub.serve_slots(lingering.served(now));
                lingering.next_expiry(now)
            };
            if !routes.keeps_shard_of(&known) {
                server.hub.note_lost_slots();
            }
            known = routes;
            let changed = match expiry {
                Some(expiry) => timeout_at(expiry, changes.changed()).await.unwrap_or(Ok(())),
                None => changes.changed().await,
            };
            changed.expect("the control plane holds the sender");
        }
    }

    /// The nodes of other shards that must be sent this shard's messages.
    fn former_owners(&self) -> Vec<NodeId> {
        let mut lingering = self.lingering.lock();
        // A message can come before the signal that its slot has.
        lingering.follow(self.peers.own_map(), Instant::now());
        lingering.former_owners()
    }
}

impl Courier for Dispatcher {
    fn has_peers(&self) -> bool {
        self.has_peers.load(SeqCst)
    }

    fn carry(&self, messages: Bytes, reach: Reach, condition: Option<Condition>) {
        if let Some(_share) = self.load.admit(messages.len()) {
            let sent = self.shipments.send(Shipment { messages, reach, condition, _share });
            assert!(sent.is_ok(), "the dispatcher holds the receiver");
        }
    }

    fn congestion(&self) -> Option<Wait> {
        self.pressure.relief()
    }

    fn dropped_bytes(&self) -> u64 {
        self.pressure.dropped_bytes()
    }
}
