//! Imports RDB files, once all of them have proved sound.

use std::cell::Cell;
use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use mortise_persistence::rdb::Header;
use mortise_store::Entry;

use crate::compare::Comparison;
use crate::keys::Keys;
use crate::layout::Layout;
use crate::libraries::Libraries;
use crate::router::Router;
use crate::{Destination, Progress, target, unix_ms};

const FILES_AT_ONCE: usize = 4;

pub async fn import_files(
    paths: &[PathBuf],
    destination: &Destination,
    progress: &dyn Progress,
) -> Result<()> {
    let layout = target::admit(destination).await?;
    let files = Files::verify(paths, progress).await?;
    let mut libraries = Libraries::default();
    for code in files.headers.iter().flat_map(|header| &header.libraries) {
        libraries.add(code.clone())?;
    }
    files.load(&libraries, &layout, destination, progress).await
}

/// Files whose every key can be carried.
pub struct Files<'a> {
    paths: &'a [PathBuf],
    pub headers: Vec<Header>,
    pub keys: u64,
}

impl<'a> Files<'a> {
    pub async fn verify(paths: &'a [PathBuf], progress: &dyn Progress) -> Result<Self> {
        let count = Cell::new(0);
        let verify = async |path| {
            let mut keys = open(path)?;
            while let Some(entries) = keys.next().await {
                count.set(count.get() + entries.len() as u64);
                progress.status(format!("Verifying: {} keys", count.get()));
            }
            keys.finish().await
        };
        let headers = stream::iter(paths).map(verify).buffered(FILES_AT_ONCE).try_collect().await?;
        Ok(Self { paths, headers, keys: count.get() })
    }

    pub async fn load(
        &self,
        libraries: &Libraries,
        layout: &Layout,
        destination: &Destination,
        progress: &dyn Progress,
    ) -> Result<()> {
        let load = async {
            let mut router = Router::for_reading(layout);
            libraries.install(&Libraries::default(), &mut router).await?;
            let copied = self.copy(layout, progress).await?;
            let expired = self.keys.saturating_sub(copied);
            progress
                .note(format!("Copied {copied} keys, and left out {expired} that had expired."));
            if destination.compares {
                libraries.compare(&mut router).await?;
                self.compare(layout, destination.merges, progress).await?;
                if !destination.merges {
                    let extra = target::count_extra_keys(layout, copied).await?;
                    ensure!(extra == 0, "the target has {extra} keys that are in no file");
                }
                progress.note("Compared: the target is equal to the source.".into());
            }
            Ok(())
        };
        target::holding_expiry(layout, load).await
    }

    async fn copy(&self, layout: &Layout, progress: &dyn Progress) -> Result<u64> {
        let (copied, began_ms) = (Cell::new(0), unix_ms());
        let is_live = |entry: &Entry| entry.expiry().is_none_or(|expiry| expiry >= began_ms);
        let copy = async |path| {
            let (mut keys, mut target) = (open(path)?, Router::for_importing(layout));
            while let Some(mut entries) = keys.next().await {
                entries.retain(is_live);
                target.put(&entries).await?;
                copied.set(copied.get() + entries.len() as u64);
                progress.status(format!("Copying: {} of {} keys", copied.get(), self.keys));
            }
            keys.finish().await.map(drop)
        };
        let copies = stream::iter(self.paths).map(copy).buffer_unordered(FILES_AT_ONCE);
        copies.try_collect::<()>().await?;
        Ok(copied.get())
    }

    async fn compare(&self, layout: &Layout, merges: bool, progress: &dyn Progress) -> Result<()> {
        let mut comparison = Comparison::new(layout, merges, progress).await;
        for path in self.paths {
            let mut keys = open(path)?;
            while let Some(entries) = keys.next().await {
                comparison.expect(entries).await?;
            }
            keys.finish().await?;
        }
        comparison.verdict()
    }
}

fn open(path: &PathBuf) -> Result<Keys> {
    let file = File::open(path).with_context(|| format!("cannot read {path:?}"))?;
    Ok(Keys::read(file, format!("{path:?}")))
}
