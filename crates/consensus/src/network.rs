//! Raft's messages: how they are sent over a [`Transport`], and how they are answered.

use std::io;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, Shared};
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, Stream, TryFutureExt};
use mortise_slot_map::{NodeId, Seat};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{RPCOption, stream_append_sequential};
use openraft::raft::{
    AppendEntriesRequest, AppendError, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{RaftNetworkFactory, RaftNetworkV2};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::log::LogReader;
use crate::pacing::{Appended, merge_commit_notices, rest_while_spare};
use crate::snapshot::Contents;
use crate::types::{LogId, Raft, Snapshot, Types, Vote};
use crate::{Disk, plausible};

/// openraft suggests one heartbeat interval, which a single slow fsync would overrun.
const RPC_DEADLINE: Duration = Duration::from_secs(1);
const SNAPSHOT_CHUNK_BYTES: usize = if cfg!(test) { 100 } else { 512 * 1024 };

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

/// The receiving side.
pub(crate) struct Inbox {
    seat_number: u64,
    /// The part of a snapshot that has arrived. Its checksum catches a mix of two transfers.
    snapshot: Mutex<Vec<u8>>,
    /// The last chunk of the latest snapshot, and what came of it.
    installing: Mutex<Option<(Chunk, Installation)>>,
    disk: Arc<dyn Disk>,
    log: LogReader,
}

type Installation = Shared<BoxFuture<'static, Option<Vote>>>;

impl Inbox {
    pub fn new(seat: Seat, disk: Arc<dyn Disk>, log: LogReader) -> Self {
        let (snapshot, installing) = Default::default();
        Self { seat_number: seat.number, snapshot, installing, disk, log }
    }

    pub async fn answer(&self, raft: &Raft, rpc: Rpc) -> Option<RpcReply> {
        let is_plausible = match &rpc.ask {
            Ask::Append(request) => plausible::append(request, self.log.committed()),
            Ask::Vote(request) | Ask::PreVote(request) => plausible::vote(&request.vote),
            Ask::TransferLeader(request) => plausible::vote(request.from_leader()),
            Ask::Snapshot(chunk) => plausible::vote(&chunk.vote) && chunk.vote.committed,
        };
        if rpc.seat_number != self.seat_number || !is_plausible {
            return None;
        }
        Some(RpcReply(match rpc.ask {
            Ask::Append(request) => match raft.append_entries(request).await.ok()? {
                Ok(matched) => Answer::Appended(matched),
                Err(AppendError::Conflict { log_id, .. }) => Answer::Conflict(log_id),
                Err(AppendError::HigherVote(vote)) => Answer::HigherVote(vote),
            },
            Ask::Vote(request) => Answer::Vote(raft.vote(request).await.ok()?),
            Ask::PreVote(request) => Answer::Vote(raft.pre_vote(request).await.ok()?),
            Ask::TransferLeader(request) => {
                Answer::TransferLeader(raft.handle_transfer_leader(request).await.ok()?)
            }
            Ask::Snapshot(chunk) => self.take_chunk(raft, chunk).await?,
        }))
    }

    async fn take_chunk(&self, raft: &Raft, chunk: Chunk) -> Option<Answer> {
        let installation = {
            let (mut received, mut installing) = (self.snapshot.lock(), self.installing.lock());
            installing.take_if(|(last, _)| *last != chunk);
            if installing.is_none() {
                received.truncate(chunk.offset);
                if received.len() != chunk.offset {
                    return None;
                }
                received.extend(&chunk.bytes);
                if !chunk.is_last {
                    return Some(Answer::ChunkTaken);
                }
                let started = self.install(raft.clone(), chunk.vote, mem::take(&mut *received));
                *installing = Some((chunk, started));
            }
            installing.as_ref()?.1.clone()
        };
        match tokio::time::timeout(RPC_DEADLINE / 2, installation).await {
            Ok(vote) => vote.map(Answer::SnapshotInstalled),
            Err(_) => Some(Answer::ChunkTaken),
        }
    }

    /// A large snapshot takes longer than any one call may.
    fn install(&self, raft: Raft, vote: Vote, file: Vec<u8>) -> Installation {
        let decoded = self.disk.aside(move || Contents::decode(&file));
        let task = tokio::spawn(async move {
            let snapshot = decoded.await.ok()?.ok()?.into_snapshot();
            Some(raft.install_full_snapshot(vote, snapshot).await.ok()?.vote)
        });
        task.map(|joined| joined.ok().flatten()).boxed().shared()
    }
}

#[derive(Clone)]
pub(crate) struct Network {
    pub transport: Arc<dyn Transport>,
    pub disk: Arc<dyn Disk>,
    pub log: LogReader,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, number: u64, node: &NodeId) -> Peer {
        Peer { network: self.clone(), seat: Seat { number, node: *node } }
    }
}

pub(crate) struct Peer {
    network: Network,
    seat: Seat,
}

impl Peer {
    async fn ask(&self, ask: Ask) -> Result<Answer, Unreachable<Types>> {
        let rpc = Rpc { seat_number: self.seat.number, ask };
        let call = self.network.transport.call(self.seat.node, rpc);
        match tokio::time::timeout(RPC_DEADLINE, call).await {
            Ok(Ok(RpcReply(answer))) => Ok(answer),
            Ok(Err(error)) => Err(Unreachable::new(&error)),
            Err(elapsed) => Err(Unreachable::new(&elapsed)),
        }
    }

    async fn canvass(&self, ask: Ask) -> Result<VoteResponse<Types>, RPCError<Types>> {
        match self.ask(ask).await? {
            Answer::Vote(response) if plausible::vote(&response.vote) => Ok(response),
            _ => Err(wrong_answer().into()),
        }
    }
}

fn wrong_answer() -> Unreachable<Types> {
    Unreachable::from_string("the answer does not fit the question")
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = Contents;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Appended {
        let (previous, last) = (request.prev_log_id, plausible::last_id(&request));
        match self.ask(Ask::Append(request)).await? {
            Answer::Appended(matched) if matched == last => Ok(Ok(matched)),
            Answer::Conflict(log_id) if Some(log_id) == previous => {
                Ok(Err(AppendError::Conflict { log_id, hint: None }))
            }
            Answer::HigherVote(vote) if plausible::vote(&vote) => {
                Ok(Err(AppendError::HigherVote(vote)))
            }
            _ => Err(wrong_answer().into()),
        }
    }

    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        option: RPCOption,
    ) -> BoxFuture<'s, Result<BoxStream<'s, Appended>, RPCError<Types>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        let log = self.network.log.clone();
        stream_append_sequential(self, merge_commit_notices(requests), option)
            .map_ok(|answers| rest_while_spare(answers, move || log.committed()))
            .boxed()
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.canvass(Ask::Vote(request)).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.canvass(Ask::PreVote(request)).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        match self.ask(Ask::TransferLeader(request)).await? {
            Answer::TransferLeader(response) => Ok(response),
            _ => Err(wrong_answer().into()),
        }
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let send = async {
            let file = self.network.disk.aside(move || snapshot.snapshot.encode()).await;
            let (file, mut offset) = (file.map_err(|error| Unreachable::new(&error))?, 0);
            loop {
                let end = file.len().min(offset + SNAPSHOT_CHUNK_BYTES);
                let is_last = end == file.len();
                let chunk = Chunk { vote, offset, bytes: file[offset..end].to_vec(), is_last };
                match self.ask(Ask::Snapshot(chunk)).await? {
                    Answer::ChunkTaken if is_last => {}
                    Answer::ChunkTaken => offset = end,
                    Answer::SnapshotInstalled(vote) if plausible::vote(&vote) => {
                        return Ok(SnapshotResponse { vote });
                    }
                    _ => return Err(wrong_answer().into()),
                }
            }
        };
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            sent = send => sent,
        }
    }
}
