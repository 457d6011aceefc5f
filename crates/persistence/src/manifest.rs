//! The file that says which snapshot and which segments make up the data.

use std::ops::Range;

use crate::disk::File;
use crate::error::{Error, Result};
use crate::sealed;

pub const MANIFEST: &str = "log.manifest";
pub const MANIFEST_TEMP: &str = "log.manifest.tmp";
pub const SNAPSHOT: &str = "dump.rdb";
pub const SNAPSHOT_TEMP: &str = "dump.rdb.tmp";
/// Offsets that come from outside stay far enough from the top never to overflow.
pub const MAX_OFFSET: u64 = 1 << 62;

const MAGIC: &[u8; 8] = b"MORTMANI";
const CLOSED: u64 = 1;
const TAIL_SUSPECT: u64 = 2;
const PENDING: u64 = 4;
const BASE_FIELDS: usize = 7;

/// Tells one snapshot from another without reading it all: its last bytes hold its checksum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fingerprint {
    pub bytes: u64,
    digest: u64,
}

impl Fingerprint {
    pub fn of(file: &File) -> Result<Self> {
        const TAIL_BYTES: u64 = 4096;
        let bytes = file.size()?;
        let tail = file.read_at(bytes.saturating_sub(TAIL_BYTES), TAIL_BYTES)?;
        Ok(Self { bytes, digest: crc_fast::crc64_nvme(&tail) })
    }
}

/// A snapshot, and the log that continues it.
#[derive(Clone, Debug, Default)]
pub struct Base {
    pub snapshot: Option<Fingerprint>,
    /// Where the snapshot ends and replay starts.
    pub offset: u64,
    /// Empty when there is no log.
    pub segments: Range<u64>,
    /// The offset at which the first segment starts.
    pub start: u64,
    /// The log is known to be on disk this far.
    pub synced: u64,
}

impl Base {
    pub fn without_log(snapshot: Option<Fingerprint>, offset: u64) -> Self {
        Self { snapshot, offset, segments: 0..0, start: offset, synced: offset }
    }

    pub fn has_log(&self) -> bool {
        !self.segments.is_empty()
    }

    fn to_fields(&self) -> [u64; BASE_FIELDS] {
        let Fingerprint { bytes, digest } = self.snapshot.unwrap_or_default();
        let Range { start: first, end } = self.segments;
        [bytes, digest, self.offset, first, end, self.start, self.synced]
    }

    fn from_fields(fields: &[u64]) -> Option<Self> {
        let [bytes, digest, offset, first, end, start, synced] = fields.try_into().ok()?;
        let snapshot = (bytes > 0).then_some(Fingerprint { bytes, digest });
        (start <= offset && offset <= MAX_OFFSET && end <= MAX_OFFSET).then_some(Self {
            snapshot,
            offset,
            segments: first..end,
            start,
            synced,
        })
    }
}

/// It fits in one sector, so it is overwritten in place: atomically, and even on a full disk.
#[derive(Clone, Debug, Default)]
pub struct Manifest {
    pub current: Base,
    /// Takes over from `current` at the moment when its snapshot is renamed into place.
    pub pending: Option<Base>,
    /// The boot of the machine during which the log was last opened.
    pub boot_id: Option<u64>,
    /// Everything that was written has been synced, and nothing more will be.
    pub closed: bool,
    /// The log may lack writes that the node once held.
    pub tail_suspect: bool,
}

impl Manifest {
    pub fn encode(&self) -> Vec<u8> {
        let flags = (u64::from(self.closed) * CLOSED)
            | (u64::from(self.tail_suspect) * TAIL_SUSPECT)
            | (u64::from(self.pending.is_some()) * PENDING);
        let mut fields = vec![flags, self.boot_id.unwrap_or(0)];
        fields.extend(self.current.to_fields());
        fields.extend(self.pending.clone().unwrap_or_default().to_fields());
        sealed::encode(MAGIC, &fields)
    }

    pub fn read(file: &File) -> Result<Self> {
        let [flags, boot_id, bases @ ..] = sealed::read::<{ 2 + 2 * BASE_FIELDS }>(file, MAGIC)?;
        let (current, pending) = bases.split_at(BASE_FIELDS);
        let (current, pending) = (Base::from_fields(current).zip(Base::from_fields(pending)))
            .ok_or_else(|| Error::damaged(&file.path, 0, "its offsets are impossible"))?;
        Ok(Self {
            current,
            pending: (flags & PENDING != 0).then_some(pending),
            boot_id: (boot_id != 0).then_some(boot_id),
            closed: flags & CLOSED != 0,
            tail_suspect: flags & TAIL_SUSPECT != 0,
        })
    }
}
