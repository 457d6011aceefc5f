//! A single-shard cluster, whose slots are never divided. Its nodes store keys differently, so
//! only a lone node can become one or cease to be.

use crate::{Change, Refusal, SLOT_COUNT, Topology};

impl Topology {
    pub fn is_single_shard(&self) -> bool {
        self.is_single_shard
    }

    /// For a map that [`Self::found`] has just made.
    pub fn with_single_shard(self, is_single_shard: bool) -> Self {
        Self { is_single_shard, ..self }
    }

    pub(super) fn set_single_shard(&mut self, is_single_shard: bool) -> Result<(), Refusal> {
        if self.is_single_shard != is_single_shard {
            if !self.is_lone() {
                return Err(Refusal::Stale);
            }
            self.check_undivided()?;
            (self.is_single_shard, self.epoch) = (is_single_shard, self.epoch + 1);
        }
        Ok(())
    }

    /// Tries `change` on a copy, so that no kind of change can be overlooked.
    pub(super) fn check_keeps_single_shard(&self, change: &Change) -> Result<(), Refusal> {
        if !self.is_single_shard {
            return Ok(());
        }
        let mut changed = self.clone();
        changed.make(change)?;
        changed.check_undivided()
    }

    fn check_undivided(&self) -> Result<(), Refusal> {
        let is_whole = |count| count == 0 || count == SLOT_COUNT;
        let is_undivided = self.moves.is_empty()
            && self.open_slots.is_empty()
            && self.shards.values().all(|shard| is_whole(shard.slots.len()));
        if is_undivided { Ok(()) } else { Err(Refusal::SingleShard) }
    }
}
