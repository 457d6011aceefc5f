//! The control plane as replication and pub/sub see it, from another thread.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use mortise_gossip::Health;
use mortise_replication::{Answer, Psync};
use mortise_slot_map::{Change, NodeId, ShardId};
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

use super::control::Control;
use super::stored::Stored;
use super::wire::{self, Body, Question};
use super::world::Connection;

/// This node's place in its shard, by the map that it has stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Post {
    pub me: NodeId,
    pub shard: ShardId,
    pub epoch: u64,
    pub master: NodeId,
    pub replicas: BTreeSet<NodeId>,
    pub in_sync: BTreeSet<NodeId>,
}

impl Post {
    fn of(stored: &Stored) -> Option<Self> {
        let (me, map) = (stored.seat.node, &stored.map);
        let (id, shard) =
            (map.nodes().get(&me).filter(|node| !node.leaving)?.shard, map.shard_of(me)?);
        let (replicas, in_sync) = (map.replicas(id).collect(), shard.in_sync.clone());
        Some(Self { me, shard: id, epoch: shard.epoch, master: shard.master, replicas, in_sync })
    }

    /// Whether the node has the same job in both.
    pub fn is_same_job(&self, other: &Self) -> bool {
        (self.me, self.shard, self.master) == (other.me, other.shard, other.master)
    }
}

/// A bus connection on which another node has asked for a link.
pub struct Caller {
    pub node: NodeId,
    pub psync: Psync,
    pub connection: Connection,
}

#[derive(Clone)]
pub struct Peers {
    pub(super) control: Arc<Control>,
    /// The control thread's.
    pub(super) runtime: Handle,
}

impl Peers {
    /// `None` while the node is leaving its cluster.
    pub fn post(&self) -> Option<Post> {
        Post::of(&self.control.session().stored.borrow())
    }

    pub async fn wait_for(&self, condition: impl Fn(Option<&Post>) -> bool) -> Option<Post> {
        Post::of(&self.control.wait_until(|stored| condition(Post::of(stored).as_ref())).await)
    }

    pub fn client_address(&self, node: NodeId) -> Option<SocketAddr> {
        Some(self.control.session().map().nodes().get(&node)?.address.client)
    }

    pub fn has_failed(&self, node: NodeId) -> bool {
        self.control.session().detector.health(node) == Health::Failed
    }

    pub fn is_healthy(&self, node: NodeId) -> bool {
        self.control.session().detector.health(node) == Health::Healthy
    }

    pub fn node_timeout(&self) -> Duration {
        *self.control.settings.node_timeout.lock()
    }

    /// Returns whether the change is known to have been made, in which case [`Self::post`] shows it.
    pub async fn propose(&self, change: Change) -> bool {
        const PATIENCE: Duration = Duration::from_secs(1);
        let session = self.control.session();
        let deciding = self.runtime.spawn(async move {
            session.decide(Question::Propose(change), Instant::now() + PATIENCE).await
        });
        matches!(deciding.await, Ok(Ok(decision)) if decision.outcome.is_ok())
    }

    /// The other members of the cluster, each with whether it is in this node's shard.
    pub fn others(&self) -> Vec<(NodeId, bool)> {
        let session = self.control.session();
        let (me, map) = (session.seat.node, session.map());
        let own_shard = map.nodes().get(&me).map(|node| node.shard);
        let others = map.members().filter(|&(id, _)| id != me);
        others.map(|(id, node)| (id, Some(node.shard) == own_shard)).collect()
    }

    /// Signals after [`Self::others`] or the routes have changed.
    pub fn map_changes(&self) -> watch::Receiver<()> {
        self.control.settings.map_changes.subscribe()
    }

    /// Opens a replication link. The caller sets the deadline.
    pub async fn call(&self, to: NodeId, psync: Psync) -> io::Result<(Answer, Connection)> {
        match self.open(to, Body::Psync(psync)).await? {
            (wire::Response::Link(answer), connection) => Ok((answer, connection)),
            _ => Err(stranger()),
        }
    }

    /// Opens a link for published messages. The caller sets the deadline.
    pub async fn call_for_messages(&self, to: NodeId) -> io::Result<Connection> {
        match self.open(to, Body::Publish).await? {
            (wire::Response::Listening, connection) => Ok(connection),
            _ => Err(stranger()),
        }
    }

    pub(super) async fn open(
        &self,
        to: NodeId,
        body: Body,
    ) -> io::Result<(wire::Response, Connection)> {
        let bus = self.control.session().bus.clone();
        let mut connection = self.control.world.adopt(bus.connect(to).await?)?;
        wire::write(&mut connection, &bus.letter(to, body)).await?;
        Ok((wire::read(&mut connection).await?, connection))
    }

    pub async fn next_caller(&self) -> Caller {
        loop {
            let caller = self.control.callers.next().await;
            if let Ok(connection) = self.control.world.adopt(caller.connection) {
                return Caller { connection, ..caller };
            }
        }
    }

    /// The next replica that is about to leave this master, and who waits for the master's fsync.
    pub async fn next_departure(&self) -> (NodeId, oneshot::Sender<()>) {
        self.control.departures.next().await
    }

    /// The next node that has asked for a link for published messages.
    pub async fn next_publisher(&self) -> (NodeId, Connection) {
        loop {
            let (node, connection) = self.control.publishers.next().await;
            if let Ok(connection) = self.control.world.adopt(connection) {
                return (node, connection);
            }
        }
    }
}

fn stranger() -> io::Error {
    io::Error::other("the node is not in this cluster")
}

impl Caller {
    pub async fn answer(&mut self, answer: Answer) -> io::Result<()> {
        wire::send(&mut self.connection, &wire::Response::Link(answer)).await
    }

    /// Answers and hangs up. A new connection has room for the answer, and the caller retries if it is lost.
    pub async fn dismiss(mut self, answer: Answer) {
        self.answer(answer).await.ok();
    }
}
