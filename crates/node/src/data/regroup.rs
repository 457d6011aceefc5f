//! Opens, on a node that is no longer single-shard, a log whose writes cross slots.

use mortise_persistence::Recovery;
use mortise_replication::Backlog;
use mortise_slot_map::key_slot;
use mortise_store::{Activity, Cursor, ExpiryMode, Now};

use super::{Dataset, LoadError};

const STEP_KEYS: usize = 256;

impl Dataset {
    /// Reads the files again with every key in one slot, and then moves each to its own.
    pub(super) fn load_across_slots(&self, recovery: &mut Recovery) -> Result<Backlog, LoadError> {
        tracing::info!("the log was written with single-shard yes, so it is read again that way");
        drop(self.keyspace.lock_all().flush());
        self.keyspace.set_one_slot(true);
        let end = self.read_files(recovery)?.range().end;
        self.keyspace.set_one_slot(false);

        let now = Now { unix_ms: self.machine.unix_ms(), expiry_mode: ExpiryMode::Ignore };
        let (mut next, mut strays) = (Some(Cursor::start_of(0)), Vec::new());
        while let Some(cursor) = next {
            let mut first = self.keyspace.lock(0);
            next = first.scan(cursor, STEP_KEYS, |entry| {
                let (key, slot) = (entry.key(), key_slot(entry.key()));
                if slot != 0 {
                    strays.push((
                        slot,
                        self.keyspace.hash(key),
                        entry.copy_as(key, entry.expiry()),
                    ));
                }
            });
            for (.., entry) in &strays {
                first.db(now, &mut Activity::default()).remove(entry.key());
            }
            drop(first);
            self.insert(&mut strays);
        }
        // No replica could apply those writes.
        Ok(Backlog::starting_at(end))
    }
}
