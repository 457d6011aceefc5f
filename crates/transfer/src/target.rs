//! Writes to the target that are safe to repeat, and so are repeated until they are confirmed.

use std::collections::BTreeSet;
use std::mem;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::join_all;
use mortise_persistence::rdb::dump;
use mortise_persistence::rebuild;
use mortise_resp::{Batch, Limits, RequestParser, Value};
use mortise_slot_map::{SlotSet, key_slot};
use mortise_store::Entry;
use tokio::time::sleep;

use crate::layout::Layout;
use crate::requests::Requests;
use crate::router::{HOLD_EXPIRY, Router};
use crate::scan::Scan;
use crate::wire::{Wire, accepted, integer};
use crate::{Destination, quote};

const HOLD_PERIOD: Duration = Duration::from_secs(1);
/// A larger value is built up by many commands.
const MAX_WHOLE_BYTES: usize = 512 << 10;

/// The layout of a destination that may be written to.
pub async fn admit(Destination { endpoint, merges, .. }: &Destination) -> Result<Layout> {
    let layout = Layout::of_mortise(endpoint).await?;
    let keys = count_keys(&layout).await?;
    ensure!(
        keys == 0 || *merges,
        "the cluster of {} is not empty: it has {keys} keys. Empty it with FLUSHALL on each \
         master, or add --merge to keep the keys that the source lacks",
        endpoint.address
    );
    Ok(layout)
}

async fn count_keys(layout: &Layout) -> Result<u64> {
    let counts = Router::for_reading(layout).ask_each_master(&["DBSIZE"]).await?;
    counts.into_iter().map(|count| Ok(integer(count)?.unsigned_abs())).sum()
}

/// How many keys the cluster has beyond `expected`.
pub async fn count_extra_keys(layout: &Layout, expected: u64) -> Result<u64> {
    let mut layout = layout.clone();
    layout.refresh().await.ok();
    if count_keys(&layout).await? <= expected {
        return Ok(0);
    }
    // That count has the keys of slots that have just moved away, until they are freed.
    let (mut scan, mut count) = (Scan::new(Router::for_importing(&layout), SlotSet::all()), 0);
    while let Some(keys) = scan.next().await? {
        count += keys.len() as u64;
    }
    Ok(count.saturating_sub(expected))
}

/// Makes later fencing tokens higher than `floor`. If it `waits`, so do locks, for the longest lease.
pub async fn advance_tokens(layout: &Layout, floor: u64, waits: bool) -> Result<()> {
    let floor = floor.to_string();
    let words = &["LOCK.ADVANCE", &floor, "NOWAIT"][..if waits { 2 } else { 3 }];
    let advanced = Router::for_reading(layout).call(0, words).await;
    advanced.map(drop).context("cannot advance the fencing tokens")
}

/// While `work` runs, no node removes a key because of its expiry. Replicas are told too, since
/// one may be promoted.
pub async fn holding_expiry<T>(
    layout: &Layout,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let mut layout = layout.clone();
    tell_all(&layout, &HOLD_EXPIRY).await;
    let renew = async {
        loop {
            sleep(HOLD_PERIOD).await;
            layout.refresh().await.ok();
            tell_all(&layout, &HOLD_EXPIRY).await;
        }
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        never = renew => never,
    };
    tell_all(&layout, &["CLIENT", "IMPORT", "0"]).await;
    outcome
}

/// A node that is away is told in a later round, and its hold lapses by itself.
async fn tell_all(layout: &Layout, words: &[&str]) {
    let tell = async |node| Wire::open(node, &layout.options).await?.call(words).await;
    join_all(layout.nodes.iter().map(tell)).await;
}

impl Router {
    /// Replaces each key's value. A huge one takes many requests, and starts over if one is lost.
    pub async fn put(&mut self, entries: &[Entry]) -> Result<()> {
        let mut left: BTreeSet<usize> = (0..entries.len()).collect();
        loop {
            let mut round = Round { entries, ..Round::default() };
            for place in left {
                round.add(place, self).await?;
            }
            round.send(self).await?;
            if round.unconfirmed.is_empty() {
                return Ok(());
            }
            left = round.unconfirmed;
        }
    }

    pub async fn remove<'a>(&mut self, keys: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        let mut requests = Requests::default();
        keys.for_each(|key| requests.push(key_slot(key), &[b"DEL", key]));
        self.ask(&requests).await?.into_iter().try_for_each(|reply| accepted(reply).map(drop))
    }

    /// Removes every key of `slots`, expired or not.
    pub async fn clear(&mut self, slots: &SlotSet) -> Result<()> {
        self.refresh().await;
        let mut scan = Scan::new(Router::for_importing(&self.layout), slots.clone());
        while let Some(keys) = scan.next().await? {
            let removed = self.remove(keys.iter().map(Vec::as_slice)).await;
            removed.context("cannot remove keys from the target")?;
        }
        Ok(())
    }
}

#[derive(Default)]
struct Round<'a> {
    entries: &'a [Entry],
    requests: Requests,
    /// Each request's entry.
    places: Vec<usize>,
    unconfirmed: BTreeSet<usize>,
}

impl Round<'_> {
    async fn add(&mut self, place: usize, target: &mut Router) -> Result<()> {
        let entry = &self.entries[place];
        let (key, slot) = (entry.key(), key_slot(entry.key()));
        if entry.memory_bytes() <= MAX_WHOLE_BYTES {
            // To RESTORE, 0 means never.
            let expiry = entry.expiry().map_or(0, |expiry| expiry.max(1)).to_string();
            let words = [b"RESTORE", key, expiry.as_bytes(), &dump(entry), b"REPLACE", b"ABSTTL"];
            self.requests.push(slot, &words);
            return self.added(place, target).await;
        }
        self.requests.push(slot, &[b"DEL", key]);
        self.added(place, target).await?;
        let mut batch = Batch::default();
        for piece in rebuild(entry.copy_as(key, entry.expiry())) {
            RequestParser::default().parse(&piece, &Limits::NONE, usize::MAX, &mut batch)?;
            for command in 0..batch.len() {
                self.requests.push_encoded(slot, batch.args(command, &piece).encoded());
                self.places.push(place);
            }
            self.send_if_full(target).await?;
            if self.unconfirmed.contains(&place) {
                break;
            }
        }
        Ok(())
    }

    async fn added(&mut self, place: usize, target: &mut Router) -> Result<()> {
        self.places.push(place);
        self.send_if_full(target).await
    }

    async fn send_if_full(&mut self, target: &mut Router) -> Result<()> {
        if self.requests.is_full() { self.send(target).await } else { Ok(()) }
    }

    async fn send(&mut self, target: &mut Router) -> Result<()> {
        let replies = target.send(&mem::take(&mut self.requests)).await;
        let is_whole = replies.iter().all(Option::is_some);
        for (place, reply) in self.places.drain(..).zip(replies) {
            match reply {
                None => _ = self.unconfirmed.insert(place),
                // An error may follow from the loss of an earlier part.
                Some(Value::Error(message)) if !self.unconfirmed.contains(&place) => {
                    let key = quote(self.entries[place].key());
                    bail!("the target refuses the key {key}: {message:?}")
                }
                Some(_) => {}
            }
        }
        if is_whole { Ok(()) } else { target.recover().await.context("cannot write to the target") }
    }
}
