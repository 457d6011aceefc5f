//! The snapshot for a follower.

use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use mortise_commands::replication::{Dialect, Introduction, Translator, Untranslatable};
use mortise_commands::{Duty, Role};
use mortise_persistence::disk::DiskFile;
use mortise_persistence::rdb::Writer;
use mortise_slot_map::SlotSet;

use crate::data::Form;
use crate::replication::Replicator;
use crate::replication::spool::{read_exactly, unnamed_file};

/// The field of the header that lists the slots covered, as `first-last` between spaces.
const SLOTS_AUX: &str = "mortise-slots";
const READ_BYTES: u64 = 256 << 10;
/// Marks a failure after which another try may succeed.
pub const PASSING: io::ErrorKind = io::ErrorKind::ResourceBusy;

pub struct Snapshot {
    pub file: Arc<SnapshotFile>,
    /// It shows the stream up to here, which may not be committed yet.
    pub offset: u64,
    pub slots: SlotSet,
    /// For the stream that follows.
    pub translator: Translator,
}

pub struct SnapshotFile {
    file: Box<dyn DiskFile>,
    pub length: u64,
}

impl SnapshotFile {
    pub fn piece_at(&self, position: u64) -> io::Result<Bytes> {
        let length = READ_BYTES.min(self.length - position) as usize;
        read_exactly(&*self.file, position, length).map(Bytes::from)
    }
}

impl Write for SnapshotFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_at(bytes, self.length)?;
        self.length += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Replicator {
    /// The caller holds the snapshot turn. It fails unless the node still has `duty`, and gives up
    /// once `is_wanted` says no.
    pub(super) fn write_for_follower(
        &self,
        introduction: Introduction,
        duty: &Duty,
        is_wanted: impl Fn() -> bool,
    ) -> io::Result<Snapshot> {
        let (data, file) = (&self.data, unnamed_file(&*self.disk, "follower.spool")?);
        let (mut slots, mut has_duty) = (SlotSet::default(), false);
        let mut dump = data.dump_as(|_| {
            let now = data.duty.load();
            has_duty = now.role != Role::Changing && Arc::ptr_eq(&now.gate, &duty.gate);
            if !introduction.wants_no_keys {
                slots = self.owned_slots();
            }
            let is_for_valkey = introduction.dialect == Dialect::Valkey9;
            Form { slots: Some(slots.clone()), is_for_valkey }
        });
        if !has_duty {
            return Err(io::Error::new(PASSING, "the node is changing its role"));
        }
        let header = dump.header(data.machine.unix_ms());
        let header = header.with(SLOTS_AUX, slots.range_texts().join(" "));
        let mut writer = Writer::new(SnapshotFile { file, length: 0 }, &header)?;
        loop {
            let piece = dump.next();
            // A file keeps it where Redis skips it, but a follower would be a copy that lacks a key.
            if let Some(key) = dump.bloom_filter().filter(|_| !introduction.is_snapshot_only) {
                return Err(io::Error::other(Untranslatable::bloom_filter(key)));
            }
            if !is_wanted() || data.is_turn_wanted() {
                return Err(io::Error::new(PASSING, "the snapshot was cancelled"));
            }
            let Some(piece) = piece else { break };
            writer.write(&piece)?;
        }
        // A server that does not know them refuses a file of the version that has them.
        let takes_field_expiries =
            introduction.dialect != Dialect::Unknown || header.has_field_expiries;
        let translator =
            Translator::new(slots.clone(), dump.libraries.with(&[]), takes_field_expiries);
        Ok(Snapshot { file: writer.finish()?.into(), offset: dump.offset, slots, translator })
    }

    pub(super) fn owned_slots(&self) -> SlotSet {
        let map = self.data.server().map(|server| server.cluster.map());
        let owned = map.and_then(|map| Some(map.topology.shard_of(map.me)?.slots.clone()));
        owned.unwrap_or_default()
    }
}
