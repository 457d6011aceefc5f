//! From registers to a count, by Otmar Ertl's improved estimator ("New cardinality estimation
//! algorithms for HyperLogLog sketches"), which Redis uses too.

use std::f64::consts::LOG2_E;

use super::hash::MAX_RANK;
use super::sketch::{REGISTER_COUNT, Registers};
use crate::simd::vectorised;

/// How many registers hold each value.
pub type Histogram = [u32; 64];

/// Registers hold few distinct values, so a pass of wide comparisons for each beats a step for each
/// register.
pub fn histogram(registers: &Registers) -> Histogram {
    let mut left = REGISTER_COUNT as u32;
    std::array::from_fn(|value| {
        let value = value as u8;
        let count = if left == 0 {
            0
        } else {
            vectorised(
                #[inline(always)]
                || occurrences(registers, value),
            )
        };
        left -= count;
        count
    })
}

#[inline(always)]
fn occurrences(registers: &Registers, value: u8) -> u32 {
    // Each lane sees 128 registers, so it can count in a byte.
    const LANES: usize = REGISTER_COUNT / 128;
    let mut lanes = [0u8; LANES];
    for row in registers.as_chunks::<LANES>().0 {
        for lane in 0..LANES {
            lanes[lane] += u8::from(row[lane] == value);
        }
    }
    lanes.iter().map(|&count| u32::from(count)).sum()
}

pub fn count(histogram: &Histogram) -> i64 {
    const M: f64 = REGISTER_COUNT as f64;
    let with = |value: usize| f64::from(histogram[value]);
    let saturated = M * tau((M - with(MAX_RANK)) / M);
    let sum = (1..MAX_RANK).rfold(saturated, |sum, value| (sum + with(value)) * 0.5);
    (LOG2_E / 2.0 * M * M / (sum + M * sigma(with(0) / M))).round() as i64
}

/// The correction for empty registers: x + Σ x^(2^k) 2^(k-1).
fn sigma(x: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    }
    let (mut power, mut weight) = (x, 0.5);
    sum_until_settled(x, || {
        (power, weight) = (power * power, weight * 2.0);
        power * weight
    })
}

/// The correction for full registers: (1 - x - Σ (1 - x^(2^-k))² 2^-k) / 3.
fn tau(x: f64) -> f64 {
    if x == 0.0 || x == 1.0 {
        return 0.0;
    }
    let (mut root, mut weight) = (x, 1.0);
    let sum = sum_until_settled(1.0 - x, || {
        (root, weight) = (root.sqrt(), weight * 0.5);
        -(1.0 - root) * (1.0 - root) * weight
    });
    sum / 3.0
}

fn sum_until_settled(mut sum: f64, mut next_term: impl FnMut() -> f64) -> f64 {
    loop {
        let next = sum + next_term();
        if next == sum {
            return sum;
        }
        sum = next;
    }
}
