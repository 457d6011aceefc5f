//! An entry's id, written as its distance from the first id of its node.
//!
//! A node's hundred entries span either few milliseconds or few sequence numbers, so one varint
//! holds both. A part that is too large for it follows in full.

use super::Id;
use super::word::put_varint;
use crate::values::packed::take_varint;

/// Near the root of 128, so that ten of each fit in a byte.
const SEQ_RADIX: u64 = 12;
const LONG_SEQ: u64 = SEQ_RADIX - 1;
const LONG_MS: u64 = 1 << 24;
pub const MAX_ID_BYTES: usize = 4 + 2 * 10;

#[inline(always)]
pub fn put_id(out: &mut &mut [u8], id: Id, base: Id) {
    let ms = id.ms - base.ms;
    let seq = id.seq - if ms == 0 { base.seq } else { 0 };
    put_varint(out, ms.min(LONG_MS) * SEQ_RADIX + seq.min(LONG_SEQ));
    if ms >= LONG_MS {
        put_varint(out, ms);
    }
    if seq >= LONG_SEQ {
        put_varint(out, seq);
    }
}

#[inline(always)]
pub fn take_id(bytes: &mut &[u8], base: Id) -> Id {
    let both = take_varint(bytes);
    let mut part = |short, long| if short == long { take_varint(bytes) } else { short };
    let (ms, seq) = (part(both / SEQ_RADIX, LONG_MS), part(both % SEQ_RADIX, LONG_SEQ));
    Id::new(base.ms + ms, seq + if ms == 0 { base.seq } else { 0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_on_both_sides_of_each_limit_come_back() {
        let base = Id::new(5, 3);
        for ms in [0, 1, LONG_MS - 1, LONG_MS, LONG_MS + 1, u64::MAX - 5] {
            for seq in (3..3 + 2 * SEQ_RADIX).chain([u64::MAX]) {
                let (id, mut bytes) = (Id::new(5 + ms, seq), [0; MAX_ID_BYTES]);
                let mut free = &mut bytes[..];
                put_id(&mut free, id, base);
                let (left, mut rest) = (free.len(), &bytes[..]);
                assert_eq!((take_id(&mut rest, base), rest.len()), (id, left));
            }
        }
    }
}
