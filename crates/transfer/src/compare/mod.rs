//! Reads keys back from the target, and sets them against the source's.

mod content;

use std::mem;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use mortise_persistence::rdb;
use mortise_resp::Value;
use mortise_slot_map::key_slot;
use mortise_store::Entry;
use tokio::time::sleep;

use self::content::{Difference, difference};
use crate::layout::{Layout, Shard};
use crate::requests::Requests;
use crate::router::Router;
use crate::wire::{Wire, accepted, array, bulk, first, integer};
use crate::{Progress, quote, unix_ms};

/// With this many, the comparison ends early.
const MAX_DIFFERENCES: usize = 10_000;
const NAMED_DIFFERENCES: usize = 20;
/// Between looks at a key that differs: it may be expiring, by clocks that disagree a little.
const SECOND_LOOK_PAUSE: Duration = Duration::from_secs(1);
/// How much of a live source is asked for at once, going by the sizes of the keys before.
const ROUND_BYTES: usize = 4 << 20;

type Key = Vec<u8>;

pub struct Comparison<'a> {
    target: Router,
    progress: &'a dyn Progress,
    compared: u64,
    differences: Vec<(Key, Difference)>,
    keys_per_round: usize,
}

impl<'a> Comparison<'a> {
    pub fn new(target: &Layout, progress: &'a dyn Progress) -> Self {
        let target = Router::for_reading(target);
        Self { target, progress, compared: 0, differences: Vec::new(), keys_per_round: 1 }
    }

    /// For a source that does not change.
    pub async fn expect(&mut self, entries: Vec<Entry>) -> Result<()> {
        let keys: Vec<_> = entries.iter().map(|entry| entry.key().to_vec()).collect();
        let found = fetch(&mut self.target, &keys).await?;
        let expected: Vec<_> = entries.into_iter().map(Some).collect();
        self.judge(&keys, &expected, &found)
    }

    /// With `is_exact`, the target may have no other keys.
    pub async fn with_live(&mut self, source: &Layout, is_exact: bool) -> Result<()> {
        let mut source = Router::for_reading(source);
        for shard in source.layout.shards.clone() {
            let mut scan = Scan::of(&shard, &source.layout).await?;
            while let Some(keys) = scan.next().await? {
                self.look_at(&keys, &mut source).await?;
            }
        }
        self.target.refresh().await;
        for shard in self.target.layout.shards.clone().iter().filter(|_| is_exact) {
            let mut scan = Scan::of(shard, &self.target.layout).await?;
            while let Some(keys) = scan.next().await? {
                let extra = missing_from(&mut source, keys).await?;
                self.look_at(&extra, &mut source).await?;
            }
        }
        for _ in 0..2 {
            if !self.differences.is_empty() {
                self.look_again(&mut source).await?;
            }
        }
        Ok(())
    }

    async fn look_again(&mut self, source: &mut Router) -> Result<()> {
        let (mut keys, mut writer) = (Vec::new(), Router::for_importing(&self.target.layout));
        for (key, difference) in mem::take(&mut self.differences) {
            if difference == Difference::Deliveries {
                let fresh = fetch(source, std::slice::from_ref(&key)).await?.remove(0);
                writer.put(fresh.as_slice()).await?;
            }
            keys.push(key);
        }
        sleep(SECOND_LOOK_PAUSE).await;
        self.look_at(&keys, source).await
    }

    async fn look_at(&mut self, mut keys: &[Key], source: &mut Router) -> Result<()> {
        while !keys.is_empty() {
            let round;
            (round, keys) = keys.split_at(self.keys_per_round.min(keys.len()));
            let (expected, found) =
                tokio::try_join!(fetch(source, round), fetch(&mut self.target, round))?;
            let largest = expected.iter().flatten().map(Entry::memory_bytes).max().unwrap_or(0);
            self.keys_per_round = (ROUND_BYTES / (largest + 64)).clamp(1, 2 * self.keys_per_round);
            self.judge(round, &expected, &found)?;
        }
        Ok(())
    }

    fn judge(
        &mut self,
        keys: &[Key],
        expected: &[Option<Entry>],
        found: &[Option<Entry>],
    ) -> Result<()> {
        let now_ms = unix_ms();
        for ((key, expected), found) in keys.iter().zip(expected).zip(found) {
            let difference = difference(expected.as_ref(), found.as_ref(), now_ms);
            self.differences.extend(difference.map(|it| (key.clone(), it)));
        }
        self.compared += keys.len() as u64;
        self.progress.status(format!("Comparing: {} keys", self.compared));
        let is_real = |(_, it): &&(Key, Difference)| *it != Difference::Deliveries;
        let is_hopeless = self.differences.len() >= MAX_DIFFERENCES
            && self.differences.iter().filter(is_real).count() >= MAX_DIFFERENCES;
        if is_hopeless { self.verdict().context("gave up comparing") } else { Ok(()) }
    }

    pub fn verdict(&self) -> Result<()> {
        if self.differences.is_empty() {
            return Ok(());
        }
        let named = self.differences.iter().take(NAMED_DIFFERENCES);
        let lines: String = named.map(|(key, how)| format!("\n  {} {how}", quote(key))).collect();
        bail!(
            "the source and the target differ in {} of their keys:{lines}",
            self.differences.len()
        )
    }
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

async fn fetch(cluster: &mut Router, keys: &[Key]) -> Result<Vec<Option<Entry>>> {
    let mut requests = Requests::default();
    keys.iter().for_each(|key| ask_for(&mut requests, key));
    decode(keys, cluster.ask(&requests).await?)
}

async fn missing_from(cluster: &mut Router, keys: Vec<Key>) -> Result<Vec<Key>> {
    let (mut requests, mut missing) = (Requests::default(), Vec::new());
    keys.iter().for_each(|key| requests.push(key_slot(key), &[&b"EXISTS"[..], key]));
    for (key, reply) in keys.into_iter().zip(cluster.ask(&requests).await?) {
        missing.extend((integer(reply)? == 0).then_some(key));
    }
    Ok(missing)
}

/// The keys of one shard. A cursor means nothing to another node, so it follows no failover.
struct Scan<'a> {
    shard: &'a Shard,
    wire: Wire,
    cursor: Option<Vec<u8>>,
}

impl<'a> Scan<'a> {
    async fn of(shard: &'a Shard, layout: &Layout) -> Result<Self> {
        let wire = Wire::open(&shard.master, &layout.options).await?;
        Ok(Self { shard, wire, cursor: Some(b"0".into()) })
    }

    async fn next(&mut self) -> Result<Option<Vec<Key>>> {
        let Some(cursor) = self.cursor.take() else { return Ok(None) };
        let page = self.wire.call(&[&b"SCAN"[..], &cursor, b"COUNT", b"2000"]).await;
        let page =
            page.with_context(|| format!("cannot list the keys of {}", self.shard.master))?;
        let [cursor, keys] = first(page)?;
        self.cursor = Some(bulk(cursor)?).filter(|cursor| cursor != b"0");
        let mut keys = array(keys)?.into_iter().map(bulk).collect::<Result<Vec<_>>>()?;
        keys.retain(|key| self.shard.slots.contains(key_slot(key)));
        Ok(Some(keys))
    }
}
