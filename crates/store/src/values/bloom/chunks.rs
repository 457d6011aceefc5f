//! A filter as numbered chunks: its shape, and then each piece of its bits. Logs hold these.

use std::borrow::Cow;

use super::{Bloom, Layer, MAX_HASHES, zeroed_pieces};
use crate::Editor;

impl Bloom {
    pub const SHAPE_CHUNK: u64 = 1;

    pub fn chunk(&self, number: u64) -> Option<Cow<'_, [u8]>> {
        if number != Self::SHAPE_CHUNK {
            let (layer, piece) = self.place_of_chunk(number)?;
            return Some(self.layers[layer].pieces[piece][..].into());
        }
        let of_layer =
            |layer: &Layer| [layer.capacity, layer.items, layer.hashes.into(), layer.bits / 8];
        let head = [self.error_rate.to_bits(), self.expansion.into()];
        let numbers = head.into_iter().chain(self.layers.iter().flat_map(of_layer));
        Some(numbers.flat_map(u64::to_le_bytes).collect())
    }

    /// A filter with no bit set, unless the shape is unsound or larger than `max_bytes`.
    pub fn of_shape(shape: &[u8], max_bytes: usize) -> Option<Self> {
        let ([error_rate, expansion, layers @ ..], []) = shape.as_chunks() else { return None };
        let (layers, []) = layers.as_chunks() else { return None };
        let mut room = max_bytes;
        let layer = |numbers: &[[u8; 8]; 4]| {
            let [capacity, items, hashes, bytes] = numbers.map(u64::from_le_bytes);
            let bytes = usize::try_from(bytes).ok()?;
            room = room.checked_sub(bytes)?;
            Layer::from_parts(capacity, items, hashes.try_into().ok()?, zeroed_pieces(bytes))
        };
        let layers = Some(layers).filter(|layers| layers.len() <= MAX_HASHES as usize)?;
        let [error_rate, expansion] = [*error_rate, *expansion].map(u64::from_le_bytes);
        let layers = layers.iter().map(layer).collect::<Option<_>>()?;
        Self::from_parts(f64::from_bits(error_rate), expansion.try_into().ok()?, layers)
    }

    fn place_of_chunk(&self, number: u64) -> Option<(usize, usize)> {
        let mut piece = usize::try_from(number.checked_sub(Self::SHAPE_CHUNK + 1)?).ok()?;
        for (at, layer) in self.layers.iter().enumerate() {
            let Some(later) = piece.checked_sub(layer.pieces.len()) else {
                return Some((at, piece));
            };
            piece = later;
        }
        None
    }
}

impl Editor<'_, Bloom> {
    /// Returns whether the filter has such a piece.
    pub fn load_chunk(&mut self, number: u64, bits: &[u8]) -> bool {
        let filter = self.view().filter().expect("it has been created");
        let fits =
            |&(at, piece): &(usize, usize)| filter.layers[at].pieces[piece].len() == bits.len();
        let Some((at, piece)) = filter.place_of_chunk(number).filter(fits) else { return false };
        self.large_mut().expect("it has been created").layers[at].pieces[piece] = bits.into();
        true
    }
}
