//! `mortise backup` and `mortise restore`.

use std::path::PathBuf;

use anyhow::Result;
use mortise_transfer::Tokens;

use crate::import::{Cluster, Display, Target};

#[derive(clap::Args)]
pub struct Backup {
    /// A new or empty directory
    dir: PathBuf,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(clap::Args)]
pub struct Restore {
    /// A directory that `mortise backup` wrote
    dir: PathBuf,
    #[command(flatten)]
    target: Target,
    /// Start fencing tokens above this, as well as above the backup's and the clock's
    #[arg(long, value_name = "TOKEN", default_value_t = 0)]
    token_floor: u64,
    /// State that nobody still holds a lock of the old cluster, so that locks are granted at once
    #[arg(long)]
    no_lock_wait: bool,
}

#[tokio::main(flavor = "current_thread")]
pub async fn back_up(Backup { dir, cluster }: Backup) -> Result<()> {
    mortise_transfer::back_up(&cluster.into(), &dir, &Display::new()).await
}

#[tokio::main(flavor = "current_thread")]
pub async fn restore(Restore { dir, target, token_floor, no_lock_wait }: Restore) -> Result<()> {
    let tokens = Tokens { floor: token_floor, waits: !no_lock_wait };
    mortise_transfer::restore(&dir, &target.into(), tokens, &Display::new()).await
}
