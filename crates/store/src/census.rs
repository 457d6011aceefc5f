//! Figures about each slot that can be read without its lock. Only the lock's holder writes them.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use mortise_slot_map::SLOT_COUNT;

use crate::prefetch::{Intent, prefetch};
use crate::segment::NEVER;

/// One figure for every slot, packed so that reading them all is quick.
pub(crate) struct Column(Box<[AtomicU64]>);

impl Column {
    fn new(initial: u64) -> Self {
        Self((0..SLOT_COUNT).map(|_| AtomicU64::new(initial)).collect())
    }

    #[inline]
    pub fn get(&self, slot: u16) -> u64 {
        self.0[usize::from(slot)].load(Relaxed)
    }

    #[inline]
    pub fn set(&self, slot: u16, figure: u64) {
        self.0[usize::from(slot)].store(figure, Relaxed);
    }

    #[inline]
    pub fn add(&self, slot: u16, change: i64) {
        if change != 0 {
            self.set(slot, self.get(slot).wrapping_add_signed(change));
        }
    }

    #[inline]
    pub fn prefetch(&self, slot: u16) {
        prefetch(&raw const self.0[usize::from(slot)], Intent::Read);
    }

    /// Each slot from `first` on, with its figure.
    pub fn from(&self, first: u16) -> impl Iterator<Item = (u16, u64)> {
        (first..).zip(self.0[usize::from(first)..].iter().map(|figure| figure.load(Relaxed)))
    }

    pub fn sum(&self) -> u64 {
        self.0.iter().map(|figure| figure.load(Relaxed)).sum()
    }
}

pub(crate) struct Census {
    pub keys: Column,
    /// Keys with an expiry.
    pub volatile: Column,
    /// Hashes in which some field has an expiry.
    pub volatile_hashes: Column,
    /// No later than the `sweep_at` of any segment of the slot.
    pub sweep_at: Column,
}

impl Default for Census {
    fn default() -> Self {
        Self {
            keys: Column::new(0),
            volatile: Column::new(0),
            volatile_hashes: Column::new(0),
            sweep_at: Column::new(NEVER),
        }
    }
}
