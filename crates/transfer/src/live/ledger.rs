//! The keys whose value on the target is not the one that the stream has reached.
//!
//! A write that is not confirmed is never sent again, since it may have run. Its keys become
//! **stale**, and are fetched whole from the source. A fetched key is **ahead**: it already shows
//! the stream up to the offset at which it was read, so writes before that pass it by.

use std::collections::{HashMap, HashSet};

#[derive(Default)]
pub struct Ledger {
    stale: HashSet<Vec<u8>>,
    ahead: HashMap<Vec<u8>, u64>,
}

impl Ledger {
    /// Whether to send the write of `keys` that ends at `offset`. If not, it is accounted for.
    pub fn admit(&mut self, keys: &[&[u8]], offset: u64) -> bool {
        let is_in_step = |key: &&[u8]| !self.stale.contains(*key) && !self.shows(key, offset);
        let is_admitted = keys.iter().all(is_in_step);
        if !is_admitted {
            self.pass_by(keys, offset);
        }
        is_admitted
    }

    /// Accounts for a write that is not sent. Its keys are fetched together, so that a pair that
    /// is always written together does not stay out of step for ever.
    pub fn pass_by(&mut self, keys: &[&[u8]], offset: u64) {
        if !keys.iter().all(|key| self.shows(key, offset)) {
            self.doubt(keys);
        }
    }

    /// Takes the outcomes of the writes that were sent, in order. One that ran on a wrong value
    /// has spread it.
    pub fn settle(&mut self, keys: &[&[u8]], is_confirmed: bool) {
        if !is_confirmed || keys.iter().any(|key| self.stale.contains(*key)) {
            self.doubt(keys);
        }
    }

    fn doubt(&mut self, keys: &[&[u8]]) {
        self.stale.extend(keys.iter().map(|key| key.to_vec()));
    }

    fn shows(&self, key: &[u8], offset: u64) -> bool {
        self.ahead.get(key).is_some_and(|&read_at| offset <= read_at)
    }

    pub fn stale_keys(&self) -> Vec<Vec<u8>> {
        self.stale.iter().cloned().collect()
    }

    pub fn fetched(&mut self, key: &[u8], offset: u64) {
        self.stale.remove(key);
        self.ahead.insert(key.to_vec(), offset);
    }

    /// For when what was fetched has been removed, or came from a master that has been replaced.
    pub fn doubt_fetched(&mut self) {
        self.stale.extend(self.ahead.drain().map(|(key, _)| key));
    }

    pub fn reach(&mut self, offset: u64) {
        self.ahead.retain(|_, read_at| *read_at > offset);
    }

    pub fn has_stale_keys(&self) -> bool {
        !self.stale.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEYS: [&[u8]; 5] = [b"\0", b"\x01", b"\x02", b"\x03", b"\x04"];

    /// Repeating, skipping or reordering a write, or running it on a wrong value, shows.
    fn write(values: &mut [u64; 5], keys: &[&[u8]], offset: u64) {
        let sum = keys.iter().fold(offset, |sum, key| sum.wrapping_add(values[key[0] as usize]));
        keys.iter()
            .for_each(|key| values[key[0] as usize] = sum.wrapping_mul(31 + u64::from(key[0])));
    }

    #[test]
    fn the_target_ends_equal_whichever_replies_are_lost() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut history, mut writes) = (vec![[0; 5]], Vec::new());
            for offset in 1..=60 {
                let count = rng.usize(1..=2);
                let (keys, mut values) = (rng.choose_multiple(KEYS, count), history[offset - 1]);
                write(&mut values, &keys, offset as u64);
                history.push(values);
                writes.push((offset as u64, keys));
            }
            let (mut ledger, mut target, mut source_at) = (Ledger::default(), [0; 5], 0);
            for round in writes.chunks(rng.usize(1..8)) {
                let sent: Vec<_> =
                    round.iter().filter(|(at, keys)| ledger.admit(keys, *at)).collect();
                for (offset, keys) in sent {
                    let is_confirmed = rng.u8(..10) > 0;
                    if is_confirmed || rng.bool() {
                        write(&mut target, keys, *offset);
                    }
                    ledger.settle(keys, is_confirmed);
                }
                let reached = round[round.len() - 1].0;
                for key in ledger.stale_keys() {
                    source_at = (source_at.max(reached) + rng.u64(..4)).min(60);
                    target[key[0] as usize] = history[source_at as usize][key[0] as usize];
                    ledger.fetched(&key, source_at);
                }
                ledger.reach(reached);
            }
            assert_eq!(target, history[60], "seed {seed}");
            assert!(ledger.ahead.is_empty());
        }
    }
}
