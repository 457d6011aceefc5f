//! Whole keys, read with `DUMP` a few megabytes at a time.

use anyhow::{Context, Result, anyhow};
use mortise_persistence::rdb;
use mortise_resp::Value;
use mortise_slot_map::key_slot;
use mortise_store::Entry;

use crate::quote;
use crate::requests::Requests;
use crate::router::Router;
use crate::wire::{accepted, bulk, integer};

/// How much is asked for at once. The server holds all of it for the connection, too.
const ROUND_BYTES: i64 = 4 << 20;

pub type Key = Vec<u8>;

/// The requests whose replies [`in_rounds`] takes.
pub fn ask_for_sizes(keys: &[Key]) -> Requests {
    let mut requests = Requests::default();
    keys.iter().for_each(|key| requests.push(key_slot(key), &[&b"MEMORY"[..], b"USAGE", key]));
    requests
}

/// Cuts `keys` into runs to read at once, but never between neighbours that `go_together`.
pub fn in_rounds<'k>(
    keys: &'k [Key],
    sizes: &[Value],
    go_together: impl Fn(&[u8], &[u8]) -> bool,
) -> Vec<&'k [Key]> {
    let (mut rounds, mut start, mut bytes) = (Vec::new(), 0, 0i64);
    for (place, size) in sizes.iter().enumerate() {
        let size = if let Value::Integer(size) = size { *size } else { 0 };
        bytes = bytes.saturating_add(size);
        if bytes > ROUND_BYTES && place > start && !go_together(&keys[place - 1], &keys[place]) {
            rounds.push(&keys[start..place]);
            (start, bytes) = (place, size);
        }
    }
    rounds.extend(Some(&keys[start..]).filter(|rest| !rest.is_empty()));
    rounds
}

/// The two requests whose replies [`decode`] takes.
pub fn ask_for(requests: &mut Requests, key: &[u8]) {
    requests.push(key_slot(key), &[b"DUMP", key]);
    requests.push(key_slot(key), &[b"PEXPIRETIME", key]);
}

/// Takes two replies for each key. Fails for a value that Mortise cannot hold.
pub fn decode(keys: &[Key], replies: Vec<Value>) -> Result<Vec<Option<Entry>>> {
    const MISSING: i64 = -2;
    let mut replies = replies.into_iter();
    let mut decode = |key: &Key| {
        let mut next = || replies.next().context("a reply is missing");
        match (accepted(next()?)?, integer(next()?)?) {
            (Value::Null, _) | (_, MISSING) => Ok(None),
            (payload, expiry) => {
                rdb::restore(key, expiry.try_into().ok(), &bulk(payload)?, usize::MAX)
                    .map(Some)
                    .map_err(|error| anyhow!(error))
            }
        }
    };
    let named = |key| format!("cannot carry the key {}", quote(key));
    keys.iter().map(|key| decode(key).with_context(|| named(key))).collect()
}

pub async fn fetch(cluster: &mut Router, keys: &[Key]) -> Result<Vec<Option<Entry>>> {
    let mut requests = Requests::default();
    keys.iter().for_each(|key| ask_for(&mut requests, key));
    decode(keys, cluster.ask(&requests).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_follow_the_sizes_and_part_no_pair() {
        let keys = ["a", "b", "c", "d", "d", "e", "f"].map(Vec::from);
        let mut sizes = [9, 1, 2, 3, 3, 1, 1].map(|megabytes| Value::Integer(megabytes << 20));
        sizes[5] = Value::Null;
        let rounds = in_rounds(&keys, &sizes, |a, b| a == b);
        let rounds: Vec<_> = rounds.iter().map(|round| round.concat()).collect();
        assert_eq!(rounds, ["a", "bc", "dd", "ef"].map(Vec::from));
        assert!(in_rounds(&[], &[], |_, _| false).is_empty());
    }
}
