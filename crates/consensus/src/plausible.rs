//! Refuses messages that no correct peer sends. openraft trusts its peers, and such a message could
//! make it panic, or commit entries that it lacks.

use openraft::raft::AppendEntriesRequest;

use crate::types::{LogId, Types, Vote};

/// Terms and indexes stay far enough from the top never to overflow.
const HIGHEST: u64 = 1 << 62;

pub(crate) fn vote(vote: &Vote) -> bool {
    vote.leader_id.term < HIGHEST
}

/// In one log, ids are in the order of their indexes.
fn share_a_log(one: &LogId, other: &LogId) -> bool {
    one.cmp(other) == one.index.cmp(&other.index)
}

pub(crate) fn last_id(request: &AppendEntriesRequest<Types>) -> Option<LogId> {
    request.entries.last().map(|entry| entry.log_id).or(request.prev_log_id)
}

/// `committed` is the receiver's own.
pub(crate) fn append(request: &AppendEntriesRequest<Types>, committed: Option<LogId>) -> bool {
    let leader = request.vote.leader_id;
    let ids = request.prev_log_id.iter().chain(request.entries.iter().map(|entry| &entry.log_id));
    let first_index = request.prev_log_id.map_or(0, |previous| previous.index);
    // A leader that has been replaced may lack what was committed since, and is told so.
    let commits = [request.leader_commit, committed.filter(|id| id.leader_id <= leader)];
    vote(&request.vote)
        && request.vote.committed
        && first_index < HIGHEST
        && ids.clone().is_sorted()
        && ids.zip(first_index..).all(|(id, index)| {
            id.index == index
                && id.leader_id <= leader
                && commits.iter().flatten().all(|commit| share_a_log(id, commit))
        })
}

#[cfg(test)]
mod tests {
    use openraft::EntryPayload;

    use super::*;
    use crate::types::Entry;

    fn id(term: u64, index: u64) -> LogId {
        LogId::new(Vote::new_committed(term, 0).leader_id, index)
    }

    #[test]
    fn an_append_must_be_a_piece_of_one_log() {
        let is_taken = |term, ids: &[LogId], leader_commit, committed| {
            let entry = |&log_id| Entry { log_id, payload: EntryPayload::Blank };
            let request = AppendEntriesRequest {
                vote: Vote::new_committed(term, 0),
                prev_log_id: Some(ids[0]),
                entries: ids[1..].iter().map(entry).collect(),
                leader_commit: Some(leader_commit),
            };
            append(&request, Some(committed))
        };
        let (sound, old) = ([id(1, 5), id(1, 6), id(2, 7)], id(1, 2));
        assert!(is_taken(2, &sound, id(1, 6), old));
        assert!(is_taken(2, &sound, id(2, 90), id(2, 80)));
        assert!(is_taken(2, &sound, old, id(3, 6)));
        assert!(!is_taken(1, &sound, old, old));
        assert!(!is_taken(u64::MAX, &sound, old, old));
        assert!(!is_taken(2, &sound, id(1, 90), old));
        assert!(!is_taken(2, &sound, old, id(1, 7)));
        for ids in [[id(1, 9), id(1, 6)], [id(1, 5), id(1, 7)], [id(2, 5), id(1, 6)]] {
            assert!(!is_taken(2, &ids, old, old), "{ids:?}");
        }
        assert!(!is_taken(2, &[id(1, u64::MAX)], old, old));
    }
}
