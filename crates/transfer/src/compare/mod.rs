//! Reads keys back from the target, and sets them against the source's.

mod content;

use std::mem;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use mortise_slot_map::{SlotSet, key_slot};
use mortise_store::Entry;
use tokio::time::sleep;

use self::content::{Difference, difference};
use crate::layout::Layout;
use crate::reading::{Key, ask_for_sizes, fetch, in_rounds};
use crate::requests::Requests;
use crate::router::Router;
use crate::scan::Scan;
use crate::wire::integer;
use crate::{Progress, quote, unix_ms};

/// With this many, the comparison ends early.
const MAX_DIFFERENCES: usize = 10_000;
const NAMED_DIFFERENCES: usize = 20;
/// Between looks at a key that differs: it may be expiring, by clocks that disagree a little.
const SECOND_LOOK_PAUSE: Duration = Duration::from_secs(1);

pub struct Comparison<'a> {
    target: Router,
    /// The target may have keys that the source lacks.
    merges: bool,
    progress: &'a dyn Progress,
    compared: u64,
    differences: Vec<(Key, Difference)>,
}

impl<'a> Comparison<'a> {
    pub async fn new(target: &Layout, merges: bool, progress: &'a dyn Progress) -> Self {
        let mut target = Router::for_reading(target);
        // A former master of a single-shard cluster would answer, from what it has applied.
        target.refresh().await;
        Self { target, merges, progress, compared: 0, differences: Vec::new() }
    }

    /// For a source that does not change.
    pub async fn expect(&mut self, entries: Vec<Entry>) -> Result<()> {
        let keys: Vec<_> = entries.iter().map(|entry| entry.key().to_vec()).collect();
        let found = fetch(&mut self.target, &keys).await?;
        let expected: Vec<_> = entries.into_iter().map(Some).collect();
        self.judge(&keys, &expected, &found)
    }

    pub async fn with_live(&mut self, source: &Layout) -> Result<()> {
        let scan = |layout: &Layout| Scan::new(Router::for_reading(layout), SlotSet::all());
        let (mut theirs, mut ours) = (scan(source), scan(&self.target.layout));
        let mut source = Router::for_reading(source);
        while let Some(keys) = theirs.next().await? {
            self.look_at(&keys, &mut source).await?;
        }
        while !self.merges
            && let Some(keys) = ours.next().await?
        {
            let extra = missing_from(&mut source, keys).await?;
            self.look_at(&extra, &mut source).await?;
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

    async fn look_at(&mut self, keys: &[Key], source: &mut Router) -> Result<()> {
        // The target's sizes are exact, and spare the source the work.
        let sizes = self.target.ask(&ask_for_sizes(keys)).await?;
        for round in in_rounds(keys, &sizes, |_, _| false) {
            let (expected, found) =
                tokio::try_join!(fetch(source, round), fetch(&mut self.target, round))?;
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
            let difference = difference(expected.as_ref(), found.as_ref(), now_ms)
                .filter(|&it| !self.merges || it != Difference::Extra);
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

async fn missing_from(cluster: &mut Router, keys: Vec<Key>) -> Result<Vec<Key>> {
    let (mut requests, mut missing) = (Requests::default(), Vec::new());
    keys.iter().for_each(|key| requests.push(key_slot(key), &[&b"EXISTS"[..], key]));
    for (key, reply) in keys.into_iter().zip(cluster.ask(&requests).await?) {
        missing.extend((integer(reply)? == 0).then_some(key));
    }
    Ok(missing)
}
