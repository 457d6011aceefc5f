//! A scalable Bloom filter: layers that are each larger and stricter than the one before.
//!
//! Which bits an item sets is part of the stored format, and so are the sizes of new layers.

mod chunks;

use std::iter;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_128;

use crate::{Collection, Editor, Kind, View};

/// Bits lie in pieces of this size, which copies share and which take no memory until one is set.
pub const PIECE_BYTES: usize = 16 << 10;
const PIECE_BITS: u64 = PIECE_BYTES as u64 * 8;
/// No error rate that a double can hold needs more.
const MAX_HASHES: u32 = 1100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    pub error_rate: f64,
    pub capacity: u64,
    /// How many times larger each layer is than the last. With 0 there is only one.
    pub expansion: u32,
}

#[derive(Clone)]
pub struct Layer {
    pub capacity: u64,
    pub items: u64,
    pub hashes: u32,
    bits: u64,
    pieces: Vec<Arc<[u8]>>,
}

#[derive(Clone)]
pub struct Bloom {
    pub error_rate: f64,
    pub expansion: u32,
    layers: Vec<Layer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Full,
    TooLarge,
}

/// The positions of an item's bits, as fractions of 2^64.
#[inline]
fn probes(hash: u128) -> impl Iterator<Item = u64> {
    let (start, step) = (hash as u64, (hash >> 64) as u64 | 1);
    // Without the mixing, items whose steps are alike share most of their bits in a small layer.
    (0u64..).map(move |round| {
        let point = start.wrapping_add(step.wrapping_mul(round));
        (point ^ point >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15)
    })
}

fn zeroed_pieces(bytes: usize) -> Vec<Arc<[u8]>> {
    let zeros = |len| Arc::<[u8]>::from(vec![0; len]);
    let mut pieces = vec![zeros(PIECE_BYTES.min(bytes)); bytes / PIECE_BYTES];
    pieces.extend(Some(bytes % PIECE_BYTES).filter(|&rest| rest > 0).map(zeros));
    pieces
}

impl Layer {
    /// Layer `number` errs at most `error_rate / 2^(number + 1)` of the time, so all together keep the rate.
    fn new(
        capacity: u64,
        error_rate: f64,
        number: usize,
        max_bytes: usize,
    ) -> Result<Self, Refusal> {
        // Only exact operations, so that every machine comes to the same size.
        let rates = (1..MAX_HASHES).zip(iter::successors(Some(0.5), |rate| Some(rate / 2.0)));
        let for_rate = 1 + rates.take_while(|&(_, rate)| rate > error_rate).count();
        let hashes = (for_rate + number + 1) as u32;
        let bits = capacity.checked_mul(u64::from(hashes) * 1443).ok_or(Refusal::TooLarge)? / 1000;
        let bytes = usize::try_from(bits / 8 + 8).ok().filter(|&bytes| bytes <= max_bytes);
        let bytes = bytes.filter(|_| hashes <= MAX_HASHES).ok_or(Refusal::TooLarge)?;
        let pieces = zeroed_pieces(bytes);
        Ok(Self { capacity, items: 0, hashes, bits: bytes as u64 * 8, pieces })
    }

    /// A stored layer, unless its parts disagree.
    pub fn from_parts(
        capacity: u64,
        items: u64,
        hashes: u32,
        pieces: Vec<Arc<[u8]>>,
    ) -> Option<Self> {
        let (last, whole) = pieces.split_last()?;
        let bits = (whole.len() * PIECE_BYTES + last.len()) as u64 * 8;
        let is_sound = whole.iter().all(|piece| piece.len() == PIECE_BYTES)
            && (1..=PIECE_BYTES).contains(&last.len())
            && (1..=MAX_HASHES).contains(&hashes)
            && (1..=bits).contains(&capacity)
            && items <= capacity;
        is_sound.then_some(Self { capacity, items, hashes, bits, pieces })
    }

    pub fn pieces(&self) -> &[Arc<[u8]>] {
        &self.pieces
    }

    /// The piece, byte and mask of each of an item's bits.
    #[inline]
    fn places(&self, hash: u128) -> impl Iterator<Item = (usize, usize, u8)> + use<> {
        let bits = u128::from(self.bits);
        probes(hash).take(self.hashes as usize).map(move |probe| {
            let bit = ((u128::from(probe) * bits) >> 64) as u64;
            ((bit / PIECE_BITS) as usize, (bit % PIECE_BITS / 8) as usize, 1 << (bit % 8))
        })
    }

    #[inline]
    fn contains(&self, hash: u128) -> bool {
        self.places(hash).all(|(piece, byte, mask)| self.pieces[piece][byte] & mask != 0)
    }
}

impl Bloom {
    pub fn new(settings: Settings, max_bytes: usize) -> Result<Self, Refusal> {
        let Settings { error_rate, capacity, expansion } = settings;
        Ok(Self {
            error_rate,
            expansion,
            layers: vec![Layer::new(capacity, error_rate, 0, max_bytes)?],
        })
    }

    /// A stored filter, unless its parts disagree.
    pub fn from_parts(error_rate: f64, expansion: u32, layers: Vec<Layer>) -> Option<Self> {
        let is_sound = error_rate > 0.0
            && error_rate < 1.0
            && (1..=MAX_HASHES as usize).contains(&layers.len());
        is_sound.then_some(Self { error_rate, expansion, layers })
    }

    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    #[inline]
    pub fn contains(&self, item: &[u8]) -> bool {
        let hash = xxh3_128(item);
        self.layers.iter().rev().any(|layer| layer.contains(hash))
    }

    /// The layer that the next item needs, if the last is full.
    fn next_layer(&self, max_bytes: usize) -> Result<Option<Layer>, Refusal> {
        let last = self.layers.last().expect("a filter has a layer");
        if last.items < last.capacity {
            return Ok(None);
        }
        if self.expansion == 0 {
            return Err(Refusal::Full);
        }
        let capacity = last.capacity.saturating_mul(self.expansion.into());
        let room = max_bytes.saturating_sub(self.memory_bytes());
        Layer::new(capacity, self.error_rate, self.layers.len(), room).map(Some)
    }
}

impl Collection for Bloom {
    const KIND: Kind = Kind::Bloom;
    const VANISHES_WHEN_EMPTY: bool = false;

    fn is_empty(&self) -> bool {
        self.layers.iter().all(|layer| layer.items == 0)
    }

    fn memory_bytes(&self) -> usize {
        let bytes = |layer: &Layer| {
            size_of::<Layer>() + layer.pieces.len() * 32 + (layer.bits / 8) as usize
        };
        self.layers.iter().map(bytes).sum()
    }
}

impl<'a> View<'a, Bloom> {
    /// A filter is never packed, so this is `None` only for a key that is being created.
    pub fn filter(self) -> Option<&'a Bloom> {
        self.large_form()
    }
}

impl Editor<'_, Bloom> {
    /// Returns whether the item was new. The filter may grow to `max_bytes`.
    pub fn add(&mut self, item: &[u8], max_bytes: usize) -> Result<bool, Refusal> {
        let filter = self.view().filter().expect("it has been created");
        if filter.contains(item) {
            return Ok(false);
        }
        let next_layer = filter.next_layer(max_bytes)?;
        let layers = &mut self.large_mut().expect("it has been created").layers;
        layers.extend(next_layer);
        let last = layers.last_mut().expect("a filter has a layer");
        last.items += 1;
        for (piece, byte, mask) in last.places(xxh3_128(item)) {
            Arc::make_mut(&mut last.pieces[piece])[byte] |= mask;
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Entry;

    fn filled(settings: Settings, items: u32) -> Bloom {
        let entry = Entry::build(b"", None, |editor| {
            editor.set_large(Bloom::new(settings, usize::MAX).unwrap());
            (0..items).for_each(|item| _ = editor.add(&item.to_le_bytes(), usize::MAX).unwrap());
        });
        entry.view::<Bloom>().unwrap().filter().unwrap().clone()
    }

    #[test]
    fn nothing_is_forgotten_and_the_error_rate_holds_however_it_has_grown() {
        const STRANGERS: u32 = 40_000;
        let cases = [
            (0.01, 100, 2, 12_700),
            (0.0625, 3, 1, 90),
            (0.001, 20_000, 0, 20_000),
            (0.25, 50, 4, 4250),
        ];
        for (error_rate, capacity, expansion, items) in cases {
            let filter = filled(Settings { error_rate, capacity, expansion }, items);
            assert!((0..items).all(|item| filter.contains(&item.to_le_bytes())));
            let errors =
                (items..items + STRANGERS).filter(|item| filter.contains(&item.to_le_bytes()));
            let measured = errors.count() as f64 / f64::from(STRANGERS);
            assert!(0.0 < measured && measured <= error_rate, "{measured} for {error_rate}");
        }
    }

    #[test]
    fn a_layer_has_one_more_hash_for_each_halving_of_its_rate() {
        for (error_rate, hashes) in [(0.9, 2), (0.5, 2), (0.25, 3), (0.01, 8), (5e-324, 1075)] {
            let layers = [0, 3].map(|number| Layer::new(1, error_rate, number, 1 << 20).unwrap());
            assert_eq!(layers.map(|layer| layer.hashes), [hashes, hashes + 3], "{error_rate}");
        }
    }

    #[test]
    fn a_filter_that_would_not_fit_is_refused() {
        for (error_rate, capacity) in [(0.01, 1_000_000), (0.5, u64::MAX), (5e-324, 1 << 30)] {
            let refused = Bloom::new(Settings { error_rate, capacity, expansion: 2 }, 1 << 20);
            assert_eq!(refused.err(), Some(Refusal::TooLarge));
        }
    }
}
