//! Raft's messages, and the [`Transport`] that carries them.

mod inbox;
mod peer;

use std::io;
use std::time::Duration;

use futures_util::future::BoxFuture;
use mortise_slot_map::NodeId;
use openraft::raft::{
    AppendEntriesRequest, TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse,
};
use serde::{Deserialize, Serialize};

pub(crate) use self::inbox::Inbox;
pub(crate) use self::peer::Network;
use crate::types::{LogId, Types, Vote};

/// openraft suggests one heartbeat interval, which a single slow fsync would overrun.
const RPC_DEADLINE: Duration = Duration::from_secs(1);

/// Carries an [`Rpc`] to [`Consensus::handle`](crate::Consensus::handle) on another node.
pub trait Transport: Send + Sync + 'static {
    /// The future may be dropped at any point, and its reply must not then reach a later call.
    fn call(&self, to: NodeId, rpc: Rpc) -> BoxFuture<'_, io::Result<RpcReply>>;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Rpc {
    seat_number: u64,
    ask: Ask,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RpcReply(Answer);

#[derive(Debug, Serialize, Deserialize)]
enum Ask {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    TransferLeader(TransferLeaderRequest<Types>),
    Snapshot(Chunk),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Chunk {
    vote: Vote,
    offset: usize,
    bytes: Vec<u8>,
    is_last: bool,
}

#[derive(Debug, Serialize, Deserialize)]
enum Answer {
    Appended(Option<LogId>),
    Conflict(LogId),
    HigherVote(Vote),
    Vote(VoteResponse<Types>),
    TransferLeader(TransferLeaderResponse<Types>),
    /// For the last chunk: the snapshot is being installed, so send that chunk again.
    ChunkTaken,
    SnapshotInstalled(Vote),
}
