//! The dense encoding: six bits for each register, low bits first, so four in a group of three bytes.

use super::sketch::{DENSE, ENCODING_AT, HEADER_BYTES, REGISTER_COUNT, Registers};
use crate::simd::vectorised;

type Group = [u8; 3];

pub const STRING_BYTES: usize = HEADER_BYTES + REGISTER_COUNT / 4 * size_of::<Group>();

// These two take references: an array that is moved whole keeps their loops from being vectorised.
#[inline(always)]
fn unpack(group: &Group) -> [u8; 4] {
    let (a, b, c) = (group[0], group[1], group[2]);
    [a & 63, (a >> 6 | b << 2) & 63, (b >> 4 | c << 4) & 63, c >> 2]
}

#[inline(always)]
fn pack(values: &[u8; 4], group: &mut Group) {
    group[0] = values[0] | values[1] << 6;
    group[1] = values[1] >> 2 | values[2] << 4;
    group[2] = values[2] >> 4 | values[3] << 2;
}

/// What to write where to raise a register to a rank, unless it is as high already.
#[inline]
pub fn raised(string: &[u8], (register, rank): (usize, u8)) -> Option<(usize, Group)> {
    let at = HEADER_BYTES + register / 4 * size_of::<Group>();
    let mut values = unpack(string[at..].first_chunk()?);
    let old = std::mem::replace(&mut values[register % 4], rank);
    let mut group = Group::default();
    pack(&values, &mut group);
    (old < rank).then_some((at, group))
}

pub fn merge_into(string: &[u8], registers: &mut Registers) {
    let (groups, registers) = (string[HEADER_BYTES..].as_chunks().0, registers.as_chunks_mut().0);
    vectorised(
        #[inline(always)]
        || merge_groups(groups, registers),
    );
}

#[inline(always)]
fn merge_groups(groups: &[Group], registers: &mut [[u8; 4]]) {
    for (group, highest) in groups.iter().zip(registers) {
        let values = unpack(group);
        for lane in 0..4 {
            highest[lane] = values[lane].max(highest[lane]);
        }
    }
}

/// A dense string, with the rest of its header from `old`.
pub fn encode(old: &[u8], registers: &Registers) -> Vec<u8> {
    let mut string = vec![0; STRING_BYTES];
    string[..HEADER_BYTES].copy_from_slice(&old[..HEADER_BYTES]);
    string[ENCODING_AT] = DENSE;
    let groups = string[HEADER_BYTES..].as_chunks_mut().0;
    vectorised(
        #[inline(always)]
        || {
            for (group, values) in groups.iter_mut().zip(registers.as_chunks().0) {
                pack(values, group);
            }
        },
    );
    string
}
