//! When the leader sends its entries to a follower. Delays here change no promise of Raft's.

use std::pin::Pin;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, Peekable};
use futures_util::{Stream, StreamExt};
use openraft::errors::RPCError;
use openraft::raft::{AppendEntriesRequest, AppendResult};
use tokio::time::{sleep, timeout};

use crate::types::{LogId, Types};

/// How much later a follower may hear of a commit.
const COMMIT_DELAY: Duration = Duration::from_millis(2);
/// How much later a spare follower gets an entry, and so what one commit loses if another stalls.
const SPARE_REST: Duration = Duration::from_millis(4);

pub(crate) type Appended = Result<AppendResult<Types>, RPCError<Types>>;

/// Each commit brings a request without entries, which the next entry would have to wait behind.
/// Under load that entry follows at once, and tells of the commit too.
pub(crate) fn merge_commit_notices(
    requests: impl Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
) -> BoxStream<'static, AppendEntriesRequest<Types>> {
    let next = |mut requests: Pin<Box<Peekable<_>>>| async move {
        let request: AppendEntriesRequest<Types> = requests.next().await?;
        if request.entries.is_empty() {
            let follows =
                |next: &AppendEntriesRequest<Types>| next.prev_log_id == request.prev_log_id;
            let successor = timeout(COMMIT_DELAY, requests.as_mut().next_if(follows));
            if let Ok(Some(successor)) = successor.await {
                return Some((successor, requests));
            }
        }
        Some((request, requests))
    };
    stream::unfold(Box::pin(requests.peekable()), next).boxed()
}

/// A follower is spare if the entries that it confirms were committed without it. It then rests,
/// and gets many entries in one message and one fsync. Those that made the latest commit are never
/// spare, so a majority is always served at once. Polling `answers` sends the next request.
pub(crate) fn rest_while_spare<'s>(
    answers: BoxStream<'s, Appended>,
    committed: impl Fn() -> Option<LogId> + Send + 's,
) -> BoxStream<'s, Appended> {
    let start = (answers, committed, None, false);
    let paced = stream::unfold(start, |(mut answers, committed, before, is_spare)| async move {
        if is_spare {
            sleep(SPARE_REST).await;
        }
        let answer = answers.next().await?;
        let matched = if let Ok(Ok(matched)) = answer { matched } else { before };
        let is_spare = before.is_some() && before < matched && matched <= committed();
        Some((answer, (answers, committed, matched, is_spare)))
    });
    paced.boxed()
}
