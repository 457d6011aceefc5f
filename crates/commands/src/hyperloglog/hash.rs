//! From an element to the register that it may raise.

use super::sketch::REGISTER_COUNT;

const INDEX_BITS: u32 = REGISTER_COUNT.ilog2();
/// One more than the bits of a hash that do not choose the register.
pub const MAX_RANK: usize = (u64::BITS - INDEX_BITS) as usize + 1;

/// The rank is the place of the lowest set bit in the rest of the hash.
#[inline]
pub fn register_and_rank(element: &[u8]) -> (usize, u8) {
    let hash = murmur_hash_64a(element, 0xadc8_3b19);
    let rest = hash >> INDEX_BITS | 1 << (MAX_RANK - 1);
    (hash as usize % REGISTER_COUNT, rest.trailing_zeros() as u8 + 1)
}

/// Austin Appleby's function, which the format prescribes.
#[inline]
fn murmur_hash_64a(bytes: &[u8], seed: u64) -> u64 {
    const MULTIPLIER: u64 = 0xc6a4_a793_5bd1_e995;
    let scale = |number: u64| number.wrapping_mul(MULTIPLIER);
    let fold = |number: u64| number ^ number >> 47;
    let (words, tail) = bytes.as_chunks();
    let mut hash = words.iter().fold(seed ^ scale(bytes.len() as u64), |hash, word| {
        scale(hash ^ scale(fold(scale(u64::from_le_bytes(*word)))))
    });
    if !tail.is_empty() {
        hash = scale(hash ^ tail.iter().rfold(0, |high, &low| high << 8 | u64::from(low)));
    }
    fold(scale(fold(hash)))
}
