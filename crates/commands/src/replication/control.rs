//! Replication, as commands see it.

use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use mortise_slot_map::NodeId;

use super::{Feed, Introduction};
use crate::{Client, Error};

pub type Eventually<T> = Pin<Box<dyn Future<Output = Result<T, Error>> + Send>>;

pub trait Replication: Send + Sync {
    fn status(&self) -> ReplicationStatus;

    /// Waits until `wanted` copies of the stream reach `offset`, or the time is up, and counts them.
    /// Fails on a replica, and if a local fsync is wanted while `appendonly` is off.
    fn wait(&self, offset: u64, wanted: Wanted, timeout: Option<Duration>) -> Eventually<Copies>;

    /// Completes once the failover has begun, as in Redis.
    fn fail_over(&self, mode: FailoverMode) -> Eventually<()>;

    /// When another node last took this one's place as master, in Unix milliseconds.
    fn led_until_ms(&self) -> Option<u64> {
        None
    }

    /// Starts on what a follower is to be sent.
    fn feed(&self, _: Introduction, _: &Arc<Client>) -> Result<Box<dyn Feed>, Error> {
        Err(Error::fixed("ERR This node keeps no stream to follow"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailoverMode {
    /// The master pauses and hands over.
    Planned,
    /// An in-sync replica goes ahead without its master.
    Force,
    /// Any replica goes ahead, whatever it lacks. A master that waits to compare logs stops waiting.
    Takeover,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// Replicas whose readers see the writes.
    Applied {
        replicas: usize,
    },
    Fsynced {
        locally: bool,
        replicas: usize,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Copies {
    pub fsynced_locally: bool,
    pub replicas: usize,
}

#[derive(Clone, Debug, Default)]
pub struct ReplicationStatus {
    /// In hex; all zeros if there is none.
    pub id: String,
    /// The id before it, and the offset up to which that one stays valid.
    pub previous_id: Option<(String, u64)>,
    /// Where this node's stream ends.
    pub offset: u64,
    /// The offsets that the backlog holds, if it is in use.
    pub backlog: Option<std::ops::Range<u64>>,
    pub backlog_size: usize,
    /// Set on a replica.
    pub master_link: Option<MasterLink>,
    /// The replicas that are connected to a master.
    pub replicas: Vec<ReplicaLink>,
    pub followers: Vec<FollowerLink>,
    pub full_syncs: u64,
    pub partial_syncs: u64,
    pub refused_partial_syncs: u64,
    /// Of snapshots and streams, from masters and to replicas and followers.
    pub received_bytes: u64,
    pub sent_bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LinkState {
    #[default]
    Connecting,
    /// A full copy is on its way.
    Syncing,
    Online,
}

#[derive(Clone, Debug)]
pub struct MasterLink {
    pub node: NodeId,
    pub master: SocketAddr,
    pub state: LinkState,
    /// How far readers of this replica see.
    pub applied: u64,
}

#[derive(Clone, Debug)]
pub struct ReplicaLink {
    pub node: NodeId,
    pub address: SocketAddr,
    pub state: LinkState,
    /// What it has handed to its log.
    pub offset: u64,
    /// The time since it was last heard from.
    pub lag: Duration,
}

/// A Redis or Valkey server or tool that follows this node.
#[derive(Clone, Debug)]
pub struct FollowerLink {
    /// With the port that it listens on, or 0.
    pub address: SocketAddr,
    pub state: LinkState,
    /// The bytes of writes that it has yet to acknowledge.
    pub behind: u64,
    pub lag: Duration,
}

/// A master with no replicas and no log, for unit tests and benchmarks.
impl Replication for ReplicationStatus {
    fn status(&self) -> ReplicationStatus {
        self.clone()
    }

    fn wait(&self, _: u64, _: Wanted, _: Option<Duration>) -> Eventually<Copies> {
        Box::pin(async { Ok(Copies::default()) })
    }

    fn fail_over(&self, _: FailoverMode) -> Eventually<()> {
        Box::pin(async { Err(Error::fixed("ERR You should send CLUSTER FAILOVER to a replica")) })
    }
}
