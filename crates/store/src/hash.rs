//! The keyed hash that places keys in a table.

use std::hash::{BuildHasher, Hasher, RandomState};

use foldhash::SharedSeed;
use foldhash::quality::FoldHasher;

/// A key's position in the order that tables and scans share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyHash(pub(crate) u64);

/// Seeded, so that a client cannot choose keys that collide.
pub(crate) struct KeyHasher {
    seed: u64,
    shared: SharedSeed,
}

impl KeyHasher {
    pub fn new(seed: u128) -> Self {
        Self { seed: seed as u64, shared: SharedSeed::from_u64((seed >> 64) as u64) }
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> KeyHash {
        let mut hasher = FoldHasher::with_seed(self.seed, &self.shared);
        hasher.write(key);
        KeyHash(hasher.finish())
    }
}

/// Another one at each call.
pub(crate) fn secret_seed() -> u64 {
    RandomState::new().hash_one(())
}
