//! `mortise check`: reads a stopped node's files without changing them.

use std::fs::{File, TryLockError};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use mortise_persistence::disk::RealDisk;

pub fn run(dir: &Path) -> Result<()> {
    let cannot_use = || format!("cannot use the data directory {dir:?}");
    // A node holds this lock exclusively, and files that are changing can look damaged.
    let lock = File::open(dir).with_context(cannot_use)?;
    match lock.try_lock_shared() {
        Err(TryLockError::WouldBlock) => {
            bail!("the data directory {dir:?} is in use; stop its node first")
        }
        outcome => outcome.with_context(cannot_use)?,
    }
    let report = mortise_persistence::check(RealDisk::new(dir)?)?;
    let has_data = report.snapshot_keys.is_some() || report.segments > 0;
    ensure!(has_data, "{dir:?} holds neither a snapshot nor a log");
    mortise_node::check_cluster_files(dir)?;
    crate::say(report);
    Ok(())
}
