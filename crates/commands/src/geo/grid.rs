//! The grid that turns a position into a score.
//!
//! A cell's hash interleaves the bits of its column and row, so a cell is one range of scores. Only
//! exactly rounded arithmetic is used, and so every machine gives a position the same score.

use std::ops::Range;

/// The bits in each coordinate of the finest cells, whose hashes are the scores.
pub const FINEST: u32 = 26;
pub const LONGITUDE: Axis = Axis(180.0);
/// As far as a square Mercator map goes.
pub const LATITUDE: Axis = Axis(85.051_128_78);
/// The bits of a hash that come from the row.
pub const ROW_BITS: u64 = 0x5555_5555_5555_5555;

/// Degrees from minus this to this.
#[derive(Clone, Copy)]
pub struct Axis(pub f64);

impl Axis {
    pub fn contains(self, degrees: f64) -> bool {
        degrees.abs() <= self.0
    }

    /// The upper end itself is one past the last index.
    #[inline]
    pub fn index(self, degrees: f64, bits: u32) -> u32 {
        ((degrees + self.0) / (2.0 * self.0) * f64::from(1 << bits)) as u32
    }

    #[inline]
    pub fn span(self, index: u32, bits: u32) -> Range<f64> {
        let edge = |index: u32| -self.0 + f64::from(index) / f64::from(1 << bits) * (2.0 * self.0);
        edge(index)..edge(index.wrapping_add(1))
    }

    #[inline]
    fn middle(self, index: u32) -> f64 {
        let span = self.span(index, FINEST);
        ((span.start + span.end) / 2.0).clamp(-self.0, self.0)
    }
}

/// In degrees.
#[derive(Clone, Copy, Debug, Default)]
pub struct Position {
    pub longitude: f64,
    pub latitude: f64,
}

impl Position {
    /// The middle of the score's cell. `ZADD` can store any score, and each has some position.
    #[inline]
    pub fn of_score(score: f64) -> Self {
        let hash = hash_of_score(score);
        Self {
            longitude: LONGITUDE.middle(gather(hash >> 1)),
            latitude: LATITUDE.middle(gather(hash)),
        }
    }

    pub fn score(self) -> f64 {
        self.hash(LATITUDE) as f64
    }

    /// The standard geohash, whose latitudes reach the poles. Redis always ends it with a zero.
    pub fn geohash(self) -> [u8; 11] {
        const DIGITS: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let hash = self.hash(Axis(90.0)) >> 2 << 5;
        std::array::from_fn(|at| DIGITS[(hash >> (50 - 5 * at)) as usize % DIGITS.len()])
    }

    fn hash(self, latitudes: Axis) -> u64 {
        interleave(LONGITUDE.index(self.longitude, FINEST), latitudes.index(self.latitude, FINEST))
    }
}

/// A score that is out of range converts as it does in Redis on x86-64.
#[inline]
pub fn hash_of_score(score: f64) -> u64 {
    if score < i64::MAX as f64 {
        score as i64 as u64
    } else {
        u64::try_from(score as u128).unwrap_or(0)
    }
}

#[inline]
pub fn interleave(column: u32, row: u32) -> u64 {
    spread(column) << 1 | spread(row)
}

/// Runs of 1, 2, 4, 8, 16 and 32 set bits, each followed by as many clear ones.
const RUNS: [u64; 6] = [
    ROW_BITS,
    0x3333_3333_3333_3333,
    0x0f0f_0f0f_0f0f_0f0f,
    0x00ff_00ff_00ff_00ff,
    0x0000_ffff_0000_ffff,
    0x0000_0000_ffff_ffff,
];

/// Moves each bit to twice its place.
#[inline(always)]
fn spread(number: u32) -> u64 {
    let round = |bits: u64, run: usize| (bits | bits << (1 << run)) & RUNS[run];
    round(round(round(round(round(number.into(), 4), 3), 2), 1), 0)
}

#[inline(always)]
fn gather(bits: u64) -> u32 {
    let round = |bits: u64, run: usize| (bits | bits >> (1 << run)) & RUNS[run + 1];
    round(round(round(round(round(bits & ROW_BITS, 0), 1), 2), 3), 4) as u32
}
