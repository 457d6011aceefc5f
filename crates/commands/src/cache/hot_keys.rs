//! Which keys are asked for most, by sampling requests while somebody wants to know.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use mortise_resp::Args;
use parking_lot::Mutex;

use super::number;
use crate::Error;
use crate::call::NodeCall;
use crate::error::Outcome;

/// Sampling stops this long after the last report.
const SAMPLING_MS: u64 = 3000;
/// One request in this many is sampled.
const SAMPLING_PERIOD: usize = 32;
/// A key with more than one in this many samples is sure to be among those counted.
const MAX_KEYS: usize = 1024;
const MAX_KEY_BYTES: usize = 1024;

#[derive(Default)]
struct Samples {
    counts: HashMap<Box<[u8]>, u64>,
    since_ms: u64,
}

#[derive(Default)]
pub struct HotKeys {
    until_ms: AtomicU64,
    samples: Mutex<Samples>,
}

impl HotKeys {
    /// Picks which of a batch's `len` requests to sample, if any.
    #[inline]
    pub(crate) fn pick(&self, len: usize, now_ms: u64) -> Option<usize> {
        let is_on = now_ms < self.until_ms.load(Relaxed);
        is_on.then(|| fastrand::usize(..SAMPLING_PERIOD)).filter(|&pick| pick < len)
    }

    /// The frequent-items count of Misra and Gries: a key without a place takes one from every count.
    pub(crate) fn count(&self, key: &[u8]) {
        let Some(mut samples) = self.samples.try_lock() else { return };
        let (key, counts) = (&key[..key.len().min(MAX_KEY_BYTES)], &mut samples.counts);
        if let Some(count) = counts.get_mut(key) {
            *count += 1;
        } else if counts.len() < MAX_KEYS {
            counts.insert(key.into(), 1);
        } else {
            counts.retain(|_, count| {
                *count -= 1;
                *count > 0
            });
        }
    }
}

pub fn report(call: &mut NodeCall, args: Args) -> Outcome {
    if args.len() > 2 {
        return Err(Error::SYNTAX);
    }
    let most = args.get(1).map_or(Ok(10), |word| number("the count", word, 0, MAX_KEYS as u64))?;
    let (hot_keys, now_ms) = (&call.server.clients.hot_keys, call.now.unix_ms);
    let mut samples = hot_keys.samples.lock();
    if hot_keys.until_ms.swap(now_ms + SAMPLING_MS, Relaxed) <= now_ms {
        *samples = Samples { counts: HashMap::default(), since_ms: now_ms };
    }
    let elapsed_ms = now_ms.saturating_sub(samples.since_ms).max(1);
    let may_read = call.session.rights.key_filter();
    let mut counts: Vec<_> = samples.counts.iter().filter(|(key, _)| may_read(key)).collect();
    counts.sort_by_key(|&(key, count)| (Reverse(count), key));
    counts.truncate(most as usize);
    call.out.array(counts.len());
    for (key, count) in counts {
        call.out.array(2);
        call.out.bulk(key);
        call.out
            .integer((count * SAMPLING_PERIOD as u64 * 1000).div_ceil(elapsed_ms).cast_signed());
    }
    Ok(())
}
