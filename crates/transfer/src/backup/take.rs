//! Takes a snapshot of every master, and makes sure that each slot is in exactly one.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use mortise_persistence::disk::create_durably;
use mortise_slot_map::SlotSet;
use sha2::{Digest, Sha256};
use tokio::time::sleep;

use super::manifest::{FILE_NAME, Manifest, Part, part_name};
use crate::files::Files;
use crate::layout::{Layout, Shard, check_partition};
use crate::router::is_refusal;
use crate::{Endpoint, Progress, snapshot, unix_ms};

const ATTEMPTS: u32 = 4;
const ATTEMPT_PAUSE: Duration = Duration::from_secs(1);

pub async fn back_up(cluster: &Endpoint, dir: &Path, progress: &dyn Progress) -> Result<()> {
    let mut layout = Layout::of_mortise(cluster).await?;
    let prepare = || {
        create_durably(dir)?;
        ensure!(fs::read_dir(dir)?.next().is_none(), "it is not empty");
        let lock = File::open(dir)?;
        lock.try_lock().ok().context("it is in use")?;
        Ok(lock)
    };
    let directory = prepare().with_context(|| format!("cannot back up into {dir:?}"))?;
    let mut attempts = 1;
    loop {
        let Err(failure) = attempt(&layout, dir, progress).await else {
            return directory.sync_all().with_context(|| format!("cannot sync {dir:?}"));
        };
        for name in (0..layout.shards.len()).map(part_name).chain([unfinished_name()]) {
            fs::remove_file(dir.join(name)).ok();
        }
        if attempts == ATTEMPTS || is_refusal(&failure) {
            return Err(failure.context("no backup was made"));
        }
        progress.note(format!("Trying again: {failure:#}"));
        attempts += 1;
        sleep(ATTEMPT_PAUSE).await;
        layout.refresh().await.ok();
    }
}

fn unfinished_name() -> String {
    format!("{FILE_NAME}.tmp")
}

async fn attempt(layout: &Layout, dir: &Path, progress: &dyn Progress) -> Result<()> {
    let (taken_at_ms, received) = (unix_ms(), Cell::new(0));
    let count = |bytes| {
        received.update(|received| received + bytes);
        progress.status(format!("Backing up: {} MB", received.get() >> 20));
    };
    let download = async |(place, shard): (usize, &Shard)| {
        let part = download(shard, layout, dir, part_name(place), count).await;
        part.with_context(|| format!("cannot back up {}", shard.master))
    };
    count(0);
    let mut parts = try_join_all(layout.shards.iter().enumerate().map(download)).await?;

    let paths: Vec<_> = parts.iter().map(|part| dir.join(&part.file)).collect();
    let files = Files::verify(&paths, progress).await?;
    for (part, header) in parts.iter_mut().zip(&files.headers) {
        part.slots = snapshot::slots_in(header)?;
    }
    let slots = parts.iter().map(|part| SlotSet::from(part.slots.clone()));
    check_partition(slots).context("slots moved meanwhile")?;

    let counter = snapshot::token_counter(layout).await?;
    let (unfinished, shards) = (dir.join(unfinished_name()), parts.len());
    let manifest = Manifest::new(taken_at_ms, counter, parts)?;
    let mut file = create(&unfinished)?;
    writeln!(file, "{}", serde_json::to_string_pretty(&manifest)?)?;
    file.sync_all()?;
    File::open(dir)?.sync_all()?;
    fs::rename(unfinished, dir.join(FILE_NAME))?;
    progress.note(format!("Backed up {} keys of {shards} shards into {dir:?}.", files.keys));
    Ok(())
}

async fn download(
    shard: &Shard,
    layout: &Layout,
    dir: &Path,
    name: String,
    count: impl Fn(u64),
) -> Result<Part> {
    let (mut feed, mut body) = snapshot::begin(&shard.master, &layout.options).await?;
    let path = dir.join(&name);
    let (mut file, mut digest, mut bytes) = (create(&path)?, Sha256::new(), 0);
    while let Some(piece) = feed.piece(&mut body).await? {
        file.write_all(&piece).with_context(|| format!("cannot write {path:?}"))?;
        digest.update(&piece);
        bytes += piece.len() as u64;
        count(piece.len() as u64);
    }
    // The other downloads go on meanwhile: their masters drop a reader that stalls.
    let synced = tokio::task::spawn_blocking(move || file.sync_all()).await?;
    synced.with_context(|| format!("cannot sync {path:?}"))?;
    Ok(Part { file: name, slots: Vec::new(), bytes, sha256: hex::encode(digest.finalize()) })
}

fn create(path: &Path) -> Result<File> {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path);
    file.with_context(|| format!("cannot create {path:?}"))
}
