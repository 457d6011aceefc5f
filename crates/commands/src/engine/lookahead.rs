//! Prefetches for several connections at once, as a window does for the requests of one.

use mortise_resp::{Batch, Limits, RequestParser};
use mortise_slot_map::key_slot;
use mortise_store::{Intent, KeyHash, Keyspace};

/// A connection with more input than this fills a window by itself.
const MAX_INPUT_BYTES: usize = 512;

#[derive(Default)]
pub struct Lookahead {
    batch: Batch,
    keys: Vec<(u16, KeyHash)>,
}

impl Lookahead {
    /// Guesses that the first argument in `input` is a key. A wrong guess only wastes a prefetch.
    #[inline]
    pub fn peek(&mut self, keyspace: &Keyspace, input: &[u8]) {
        if input.len() <= MAX_INPUT_BYTES
            && RequestParser::default().parse(input, &Limits::default(), 1, &mut self.batch).is_ok()
            && !self.batch.is_empty()
            && let Some(key) = self.batch.args(0, input).get(1)
        {
            let slot = key_slot(key);
            keyspace.prefetch_slot(slot);
            self.keys.push((slot, keyspace.hash(key)));
        }
    }

    /// Starts loading the entries of the keys seen since the last call.
    pub fn prefetch(&mut self, keyspace: &Keyspace) {
        for &(slot, hash) in &self.keys {
            keyspace.try_lock(slot).inspect(|slot| slot.prefetch_cells(hash));
        }
        for (slot, hash) in self.keys.drain(..) {
            keyspace.try_lock(slot).and_then(|slot| slot.prefetch_entry(hash, Intent::Read));
        }
    }
}
