//! Loads a backup into a cluster of any size, once all of it has proved sound.

use std::path::Path;

use anyhow::Result;

use super::manifest::Manifest;
use crate::files::Files;
use crate::libraries::Libraries;
use crate::{Destination, Progress, target};

/// How fencing tokens and locks carry on.
#[derive(Clone, Copy, Debug)]
pub struct Tokens {
    /// New tokens are above this, the backup's counter and the clock.
    pub floor: u64,
    /// No lock is granted until any that the old cluster granted has lapsed.
    pub waits: bool,
}

pub async fn restore(
    dir: &Path,
    destination: &Destination,
    tokens: Tokens,
    progress: &dyn Progress,
) -> Result<()> {
    progress.status("Verifying checksums".into());
    let manifest = Manifest::read(dir)?;
    let paths: Vec<_> = manifest.shards.iter().map(|part| dir.join(&part.file)).collect();
    let files = Files::verify(&paths, progress).await?;
    let libraries = Libraries::latest_in(&files.headers)?;
    let layout = target::admit(destination).await?;

    target::advance_tokens(&layout, tokens.floor.max(manifest.token_counter), tokens.waits).await?;
    if tokens.waits {
        progress.note("No lock is granted for 10 minutes, until any old lease has ended.".into());
    }
    files.load(&libraries, &layout, destination, progress).await
}
