//! Prefetches for several connections at once, as a window does for the requests of one.

use mortise_resp::{Args, Batch, Limits, RequestParser};
use mortise_store::{Intent, KeyHash, Keyspace};

use super::plan::Step;

/// A connection with more input than this fills a window by itself.
const MAX_INPUT_BYTES: usize = 512;

#[derive(Default)]
pub struct Lookahead {
    batch: Batch,
    keys: Vec<(u16, KeyHash)>,
}

impl Lookahead {
    /// Notes the first request in `input`.
    #[inline]
    pub fn peek(&mut self, keyspace: &Keyspace, input: &[u8]) {
        if input.len() <= MAX_INPUT_BYTES
            && RequestParser::default().parse(input, &Limits::default(), 1, &mut self.batch).is_ok()
            && !self.batch.is_empty()
        {
            self.keys.extend(likely_key(keyspace, self.batch.args(0, input)));
        }
    }

    /// For a batch whose windows are cut short, by scripts, transactions or commands that run alone.
    #[inline(never)]
    pub(super) fn prefetch_batch(
        &mut self,
        keyspace: &Keyspace,
        steps: &[Step],
        batch: &Batch,
        input: &[u8],
    ) {
        for (index, step) in steps.iter().enumerate() {
            let key = match step {
                Step::Slot(step) => Some((step.slot, step.hash)),
                Step::Atomic(..) => likely_key(keyspace, batch.args(index, input)),
                _ => None,
            };
            self.keys.extend(key.filter(|key| self.keys.last() != Some(key)));
        }
        self.prefetch(keyspace);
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

/// A script's first key, or any other command's first argument. A wrong guess only wastes a prefetch.
#[inline]
fn likely_key(keyspace: &Keyspace, args: Args<'_>) -> Option<(u16, KeyHash)> {
    let start = args.get(0)?.first_chunk().map(|start: &[u8; 4]| start.map(|byte| byte | 0x20));
    let key = args.get(if matches!(start.as_ref(), Some(b"eval" | b"fcal")) { 3 } else { 1 })?;
    let slot = keyspace.slot_of(key);
    keyspace.prefetch_slot(slot);
    Some((slot, keyspace.hash(key)))
}
