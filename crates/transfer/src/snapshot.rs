//! The snapshot of a Mortise shard, and what it takes for it to have every acknowledged write.

use anyhow::{Context, Result, bail, ensure};
use mortise_client::{Address, Info, Options};
use mortise_persistence::rdb::Header;

use crate::layout::{Layout, open_slot};
use crate::psync::{Body, Feed};
use crate::router::Router;
use crate::wire::{Wire, integer};

/// A replica may be behind, and a slot that is moved key by key is whole on no node. A failover or
/// the opening of a slot changes the map's epoch, so what held before the snapshot held at it if
/// the epoch is the same after it.
pub async fn begin(master: &Address, options: &Options) -> Result<(Feed, Body)> {
    let mut wire = Wire::open(master, options).await?;
    let before = epoch(&mut wire).await?;
    let is_master = wire.info("replication").await?.get("role") == Some("master");
    ensure!(is_master, "it is no longer a master");
    if let Some(slot) = open_slot(&mut wire).await? {
        bail!("slot {slot} is open for a move");
    }
    let mut feed = Feed::snapshot_only(wire).await?;
    let body = feed.body().await?;
    let after = epoch(&mut Wire::open(master, options).await?).await?;
    ensure!(after == before, "the slot map changed meanwhile");
    Ok((feed, body))
}

async fn epoch(wire: &mut Wire) -> Result<String> {
    let info = Info(wire.text(&["CLUSTER", "INFO"]).await?);
    Ok(info.get("cluster_current_epoch").context("CLUSTER INFO gives no epoch")?.into())
}

/// Those that the shard owned when the snapshot was cut, as inclusive ranges.
pub fn slots_in(header: &Header) -> Result<Vec<(u16, u16)>> {
    let range = |text: &str| {
        let (first, last) = text.split_once('-')?;
        first.parse().ok().zip(last.parse().ok())
    };
    let listed = header.get("mortise-slots").and_then(|text| str::from_utf8(text).ok());
    let ranges = listed.and_then(|text| text.split_whitespace().map(range).collect());
    ranges.context("a snapshot does not list its slots")
}

/// Read after the snapshots, it covers every fence in them.
pub async fn token_counter(cluster: &Layout) -> Result<u64> {
    let counter = Router::for_reading(cluster).call(0, &["LOCK.COUNTER"]).await;
    Ok(integer(counter.context("cannot read the token counter")?)?.try_into()?)
}
