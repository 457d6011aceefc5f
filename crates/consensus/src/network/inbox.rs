//! Answering other nodes' messages.

use std::mem;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use mortise_slot_map::Seat;
use openraft::raft::AppendError;
use parking_lot::Mutex;

use super::{Answer, Ask, Chunk, RPC_DEADLINE, Rpc, RpcReply};
use crate::log::LogReader;
use crate::snapshot::Contents;
use crate::types::{Raft, Vote};
use crate::{Disk, plausible};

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
