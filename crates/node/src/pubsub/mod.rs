//! Carries published messages between nodes, on a thread and on bus connections of its own.
//!
//! ```text
//! Dispatcher   what commands hand messages to: one queue, in the order of publishing
//! outbound     waits for each message's commit, and adds it to the queue of each link
//! link         the sending end of one link, opened when there is something to send
//! inbound      the receiving ends
//! ```
//!
//! A link runs one way and nothing is sent twice, so a message arrives in order or not at all.

mod inbound;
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
use tokio::sync::mpsc;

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
    pressure: Arc<Pressure>,
    load: Arc<Load>,
    shipments: mpsc::UnboundedSender<Shipment>,
    queue: tokio::sync::Mutex<mpsc::UnboundedReceiver<Shipment>>,
}

impl Dispatcher {
    pub fn new(peers: Peers) -> Self {
        let (pressure, (shipments, queue)) = (Arc::default(), mpsc::unbounded_channel());
        let (has_peers, load) = (!peers.others().is_empty(), Load::new(&pressure));
        Self { peers, has_peers: has_peers.into(), pressure, load, shipments, queue: queue.into() }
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
            changes.changed().await.expect("the control plane holds the sender");
            let routes = server.routes.load_full();
            if !routes.keeps_shard_of(&known) {
                server.hub.note_lost_slots();
            }
            known = routes;
        }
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
