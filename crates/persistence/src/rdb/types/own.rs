//! The types that only Mortise has: Bloom filters and cached misses.
//!
//! In a file such a key, encoded as any other, is the value of an aux field, which Redis skips.

use std::sync::Arc;

use mortise_store::values::bloom::{Bloom, Layer};
use mortise_store::{Entry, Kind};

use crate::rdb::cursor::{Cursor, Fault, Parsed};
use crate::rdb::encode::put_length;
use crate::rdb::format::OP_AUX;
use crate::rdb::input::Input;
use crate::rdb::output::Output;

pub const TYPE_BLOOM: u8 = 0xe0;
pub const TYPE_ABSENCE: u8 = 0xe1;

/// The field's name, with its length.
const WRAPPER: &[u8] = b"\x0fmortise-own-key";
const NUMBER_BYTES: usize = size_of::<u64>();

#[inline]
pub fn is_own(entry: &Entry) -> bool {
    matches!(entry.kind(), Kind::Bloom | Kind::Absence)
}

/// Makes what has been put in `out` from `start` on, and the value that follows, an aux field.
#[cold]
pub fn wrap(out: &mut Vec<u8>, start: usize, entry: &Entry) {
    let layers = filter(entry).map_or(&[][..], Bloom::layers);
    let (mut lengths, mut value_bytes) = (Vec::new(), numbers(entry).len() * NUMBER_BYTES);
    for piece in layers.iter().flat_map(Layer::pieces) {
        put_length(&mut lengths, piece.len() as u64);
        value_bytes += piece.len();
    }
    let mut wrapper = [&[OP_AUX], WRAPPER].concat();
    put_length(&mut wrapper, (out.len() - start + lengths.len() + value_bytes) as u64);
    out.splice(start..start, wrapper);
}

/// Moves into the aux field at the cursor, if it holds a key.
#[inline]
pub fn unwrap(cursor: &mut Cursor) -> Parsed<()> {
    if let [OP_AUX, field @ ..] = cursor.0
        && let Some(rest) = field.strip_prefix(WRAPPER)
    {
        cursor.0 = rest;
        cursor.length()?;
    }
    Ok(())
}

fn filter(entry: &Entry) -> Option<&Bloom> {
    entry.view::<Bloom>()?.filter()
}

/// What comes before a filter's pieces, or all there is to a cached miss.
fn numbers(entry: &Entry) -> Vec<u64> {
    let Some(filter) = filter(entry) else { return vec![entry.stale_at().unwrap_or(0)] };
    let of_layer = |layer: &Layer| {
        [layer.capacity, layer.items, layer.hashes.into(), layer.pieces().len() as u64]
    };
    let head = [filter.error_rate.to_bits(), filter.expansion.into(), filter.layers().len() as u64];
    head.into_iter().chain(filter.layers().iter().flat_map(of_layer)).collect()
}

pub async fn write(entry: &Entry, out: &mut Output<'_>) {
    for number in numbers(entry) {
        out.raw(&number.to_le_bytes()).await;
    }
    for layer in filter(entry).map_or(&[][..], Bloom::layers) {
        for piece in layer.pieces() {
            out.string(piece).await;
        }
    }
}

fn number(input: &mut Input) -> Parsed<u64> {
    input.read(|cursor| cursor.array()).map(u64::from_le_bytes)
}

pub fn read_absence(input: &mut Input, key: &[u8], expiry: Option<u64>) -> Parsed<Entry> {
    let stale_at = Some(number(input)?).filter(|&at| at > 0);
    let expiry = expiry.ok_or(Fault::Malformed("a cached miss has no expiry"))?;
    Ok(Entry::absence(key, expiry).going_stale_at(stale_at))
}

pub fn read_filter(input: &mut Input) -> Parsed<Bloom> {
    let unsound = || Fault::Malformed("the parts of a Bloom filter disagree");
    let narrow = |number| u32::try_from(number).map_err(|_| unsound());
    let (error_rate, expansion) = (f64::from_bits(number(input)?), narrow(number(input)?)?);
    let shapes: Vec<_> = (0..number(input)?)
        .map(|_| Ok((number(input)?, number(input)?, narrow(number(input)?)?, number(input)?)))
        .collect::<Parsed<_>>()?;
    let layers = shapes.into_iter().map(|(capacity, items, hashes, count)| {
        let pieces = (0..count).map(|_| input.string().map(Arc::from)).collect::<Parsed<_>>()?;
        Layer::from_parts(capacity, items, hashes, pieces).ok_or_else(unsound)
    });
    Bloom::from_parts(error_rate, expansion, layers.collect::<Parsed<_>>()?).ok_or_else(unsound)
}
