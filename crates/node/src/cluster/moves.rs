//! The control plane as slot moves see it, from another thread.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mortise_commands::cluster::LocalMap;
use mortise_slot_map::{MoveId, NodeId, SlotSet, Topology};
use tokio::time::timeout;

use super::peers::Peers;
use super::session::Session;
use super::wire::{Body, Response};
use super::world::Connection;

/// Gossip reaches a node that takes longer.
const TELLING_TIME: Duration = Duration::from_millis(500);

/// A bus connection on which a source has offered its slots.
pub struct Offer {
    pub source: NodeId,
    pub id: MoveId,
    /// A map that has the move.
    pub map: Arc<Topology>,
    pub connection: Connection,
}

impl Session {
    /// The slots of this node's moves, unless it knows that a move cannot finish yet. After a
    /// restart it knows that of none.
    pub(super) fn paused_slots(&self, map: &Topology) -> SlotSet {
        let (me, copying) = (self.seat.node, self.settings.copying.lock());
        let paused = map.moves().filter(|(id, under_way)| {
            [under_way.source, under_way.target].contains(&me) && !copying.contains(id)
        });
        paused.flat_map(|(_, under_way)| under_way.slots.ranges()).collect()
    }
}

impl Peers {
    pub fn local_map(&self) -> LocalMap {
        self.control.session().local_map()
    }

    /// While a move is copying, its source serves its slots and its target redirects. Otherwise
    /// both hold requests for them. Once this returns, the routes say so.
    pub async fn set_copying(&self, id: MoveId, is_copying: bool) {
        let control = self.control.clone();
        let publishing = self.runtime.spawn(async move {
            let mut copying = control.settings.copying.lock();
            if if is_copying { copying.insert(id) } else { copying.remove(&id) } {
                drop(copying);
                control.session().publish_routes();
            }
        });
        // The control plane has stopped, and the node is about to.
        if publishing.await.is_err() {
            std::future::pending().await
        }
    }

    /// Stores `map` and routes by it, if it is newer than the one held.
    pub async fn adopt(&self, map: Arc<Topology>) -> io::Result<()> {
        let session = self.control.session();
        self.runtime.spawn(async move { session.adopt(map).await }).await?
    }

    /// Gives this node's map to the other members of the shards of `masters`, if they can be reached.
    pub async fn tell_shards(&self, masters: [NodeId; 2]) {
        let session = self.control.session();
        let telling = self.runtime.spawn(async move {
            let map = session.map();
            let shards = masters.map(|master| map.nodes().get(&master).map(|node| node.shard));
            let others = map.members().filter(|(id, node)| {
                *id != session.seat.node && shards.contains(&Some(node.shard))
            });
            let calls = others.map(|(id, _)| session.bus.call(id, Body::Map(map.clone())));
            timeout(TELLING_TIME, join_all(calls)).await.ok();
        });
        telling.await.ok();
    }

    /// Opens the link of a move that has begun. The caller sets the deadline.
    pub async fn offer(&self, to: NodeId, id: MoveId) -> io::Result<Connection> {
        match self.open(to, Body::Move { id, map: self.local_map().topology }).await? {
            (Response::Listening, connection) => Ok(connection),
            _ => Err(io::Error::other("the target is not in this cluster")),
        }
    }

    pub async fn next_offer(&self) -> Offer {
        loop {
            let offer = self.control.offers.next().await;
            if let Ok(connection) = self.control.world.adopt(offer.connection) {
                return Offer { connection, ..offer };
            }
        }
    }
}
