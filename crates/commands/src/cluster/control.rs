//! The control plane, as commands see it.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use mortise_gossip::{Health, PeerStatus};
use mortise_locks::{Op, Outcome, Query, Report};
use mortise_slot_map::{MoveId, NodeId, Refusal, SlotSet, Topology};

use crate::Error;
use crate::acl::{PendingEdits, UserEditor};
use crate::lock::{Departure, LockReply};

pub type Pending<T> = Pin<Box<dyn Future<Output = Result<T, Failure>> + Send>>;

pub trait ClusterControl: Send + Sync {
    /// The map that this node routes by. Cheap, and never waits.
    fn map(&self) -> LocalMap;

    /// The map and what this node knows of the others. It needs no quorum either.
    fn view(&self) -> ClusterView;

    /// The map, once it has every change that was committed before this call.
    fn catch_up(&self) -> Pending<LocalMap>;

    /// Completes once the change is committed and this node routes by it.
    fn submit(&self, request: Request) -> Pending<()>;

    fn edit_users(&self, editor: UserEditor) -> PendingEdits;

    fn set_node_timeout(&self, timeout: Duration);

    fn new_move_id(&self) -> Result<MoveId, Failure>;

    /// Offers changes to function libraries to the other masters. Completes once each that can be
    /// reached has taken them.
    fn announce_libraries(&self, pages: Vec<Vec<u8>>) -> Pending<()>;

    /// A waiter is withdrawn on its client's `departure`, or if the future is dropped.
    fn change_lock(&self, op: Op, departure: Departure) -> LockReply<Outcome>;

    /// The report has every change that was committed before this call.
    fn read_locks(&self, query: Query) -> LockReply<Report>;
}

#[derive(Clone, Debug)]
pub struct LocalMap {
    pub me: NodeId,
    pub topology: Arc<Topology>,
}

#[derive(Clone, Debug)]
pub struct ClusterView {
    pub map: LocalMap,
    pub peers: BTreeMap<NodeId, PeerStatus>,
    pub voters_are_settled: bool,
}

impl ClusterView {
    pub(super) fn status(&self, node: NodeId) -> PeerStatus {
        self.peers.get(&node).copied().unwrap_or_default()
    }

    pub(super) fn health(&self, node: NodeId) -> Health {
        self.status(node).health
    }
}

#[derive(Debug)]
pub enum Request {
    Meet {
        bus: SocketAddr,
    },
    MeetByName {
        host: String,
        client_port: u16,
        bus_port: u16,
    },
    /// Refused as [`Refusal::Stale`] if a slot may have had another owner since the map `seen`.
    AddSlots {
        slots: SlotSet,
        seen: Arc<Topology>,
    },
    RemoveSlots(SlotSet),
    SetConfigEpoch(u64),
    Forget(NodeId),
    Reset {
        keeps_id: bool,
    },
    /// A master that `has_keys` is refused.
    Replicate {
        master: NodeId,
        has_keys: bool,
    },
    /// Founds a new Raft group, unless the present one has a quorum.
    Recover,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("ERR {0}")]
    Refused(#[from] Refusal),
    #[error("CLUSTERDOWN No Raft quorum can be reached; nothing was changed")]
    NoQuorum,
    #[error(
        "CLUSTERDOWN No Raft quorum can be reached; CLUSTER RESET HARD leaves the cluster without one"
    )]
    NoQuorumToLeave,
    #[error("ERR The change was not confirmed in time, and may still take effect")]
    Unconfirmed,
    #[error("ERR Both nodes are already in clusters of several nodes, which cannot be merged")]
    BothFormed,
    #[error("ERR One of the nodes has single-shard yes and the other has not")]
    MixedKinds,
    #[error("ERR This node joins or admits others only when started with --bootstrap no")]
    Bootstrapped,
    #[error("ERR The other node joins or admits others only when started with --bootstrap no")]
    OtherBootstrapped,
    #[error("ERR This node listens on loopback, so it can only meet a loopback address")]
    BeyondLoopback,
    #[error("ERR Invalid node address specified: {0}:{1}")]
    Unresolved(String, u16),
    #[error("ERR Cannot authenticate the other node: {0}")]
    Unauthenticated(String),
    #[error("ERR I can only replicate a master, not a replica.")]
    ReplicaOfReplica,
    #[error("ERR A Raft quorum can be reached, so there is nothing to recover from")]
    HasQuorum,
    #[error("ERR This node holds locks: release or break them first")]
    HoldsLocks,
    #[error(
        "ERR Joining would cost a node its users or its password: give both sides the same, or \
         remove the node's first with ACL DELUSER and ACL SETUSER default"
    )]
    UsersDiffer,
    #[error("ERR Cannot store the cluster state: {0}")]
    Disk(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Disk(error.to_string())
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::new(failure.to_string())
    }
}
