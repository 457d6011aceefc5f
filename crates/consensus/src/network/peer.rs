//! Sending openraft's messages to another node.

use std::sync::Arc;

use futures_util::future::BoxFuture;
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

use super::{Answer, Ask, Chunk, RPC_DEADLINE, Rpc, RpcReply, Transport};
use crate::log::LogReader;
use crate::pacing::{Appended, merge_commit_notices, rest_while_spare};
use crate::snapshot::Contents;
use crate::types::{Snapshot, Types, Vote};
use crate::{Disk, plausible};

const SNAPSHOT_CHUNK_BYTES: usize = if cfg!(test) { 100 } else { 512 * 1024 };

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
