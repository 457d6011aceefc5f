//! One bit for each slot, which is little enough to stay in the CPU's cache.

use crate::SLOT_COUNT;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bitmap([u64; SLOT_COUNT / 64]);

impl Bitmap {
    pub const EMPTY: Self = Self([0; SLOT_COUNT / 64]);

    #[inline]
    pub fn contains(&self, slot: u16) -> bool {
        self.0[usize::from(slot) / 64] >> (slot % 64) & 1 == 1
    }

    pub fn set(&mut self, slot: u16, is_in: bool) {
        let (word, bit) = (&mut self.0[usize::from(slot) / 64], slot % 64);
        *word = *word & !(1 << bit) | u64::from(is_in) << bit;
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(own, others)| own & !others == 0)
    }
}
