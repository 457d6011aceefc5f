//! Verifying a data directory without changing it.

use std::fmt;

use crate::disk::Disk;
use crate::error::Result;
use crate::recovery::{Recovery, TornTail};

/// What a node would load from a sound directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// `None` if there is no snapshot.
    pub snapshot_keys: Option<u64>,
    pub snapshot_bytes: u64,
    pub snapshot_offset: u64,
    /// Zero if there is no log.
    pub segments: u64,
    pub end_offset: u64,
    pub closed_cleanly: bool,
    /// The next start will cut this off.
    pub torn_tail: Option<TornTail>,
}

/// Reads every file as a start would, and fails with the error that a start would give. The node
/// must be stopped: a directory that is changing can look damaged.
pub fn check(disk: impl Disk + 'static) -> Result<Report> {
    let mut recovery = Recovery::open(disk)?;
    let snapshot_offset = recovery.offset();
    let snapshot_keys = recovery.snapshot()?.map(|reader| reader.verify()).transpose()?;
    while recovery.next_chunk()?.is_some() {}
    let manifest = recovery.manifest();
    Ok(Report {
        snapshot_keys,
        snapshot_bytes: recovery.snapshot_bytes(),
        snapshot_offset,
        segments: manifest.current.segments.end - manifest.current.segments.start,
        end_offset: recovery.offset(),
        closed_cleanly: manifest.closed,
        torn_tail: recovery.torn_tail()?,
    })
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { snapshot_bytes, snapshot_offset, segments, end_offset, .. } = self;
        match self.snapshot_keys {
            Some(keys) => writeln!(
                out,
                "snapshot: {keys} keys, {snapshot_bytes} bytes, up to offset {snapshot_offset}"
            )?,
            None => writeln!(out, "snapshot: none")?,
        }
        if *segments == 0 {
            return write!(out, "log: none");
        }
        let plural = if *segments == 1 { "" } else { "s" };
        let closed = if self.closed_cleanly { "closed cleanly" } else { "not closed cleanly" };
        write!(
            out,
            "log: offsets {snapshot_offset} to {end_offset} in {segments} segment{plural}, {closed}"
        )?;
        if let Some(TornTail { file, position }) = &self.torn_tail {
            write!(out, "\ntorn write: the next start cuts {file} at byte {position}")?;
        }
        Ok(())
    }
}
