//! Distances over the Earth, taken as a sphere.
//!
//! The last bit of each depends on the machine's sine and cosine, so no write may be replayed from one.

use super::grid::Position;

/// The figure that Redis uses.
pub const EARTH_RADIUS_M: f64 = 6_372_797.560_856;

/// A position, ready to measure from.
#[derive(Clone, Copy)]
pub struct Point {
    /// In radians.
    longitude: f64,
    latitude: f64,
    cos_latitude: f64,
}

impl Point {
    #[inline]
    pub fn new(position: Position) -> Self {
        let latitude = position.latitude.to_radians();
        Self { longitude: position.longitude.to_radians(), latitude, cos_latitude: latitude.cos() }
    }

    /// Whether the point at this latitude on the meridian of `other` is within `metres`.
    #[inline]
    pub fn is_near_meridian_of(self, other: Self, metres: f64) -> bool {
        // Following the parallel is never the shorter way, and takes no sine to measure.
        let parallel =
            EARTH_RADIUS_M * self.cos_latitude * (other.longitude - self.longitude).abs();
        parallel < metres * 0.999_999
            || self.metres_to(Self { longitude: other.longitude, ..self }) <= metres
    }

    #[inline]
    pub fn metres_north_or_south_to(self, other: Self) -> f64 {
        EARTH_RADIUS_M * (other.latitude - self.latitude).abs()
    }

    /// By the haversine formula.
    #[inline]
    pub fn metres_to(self, other: Self) -> f64 {
        let across = sine((other.longitude - self.longitude) / 2.0);
        if across == 0.0 {
            return self.metres_north_or_south_to(other);
        }
        let along = sine((other.latitude - self.latitude) / 2.0);
        let haversine = along * along + self.cos_latitude * other.cos_latitude * across * across;
        // Rounding can take it past 1 between opposite points.
        2.0 * EARTH_RADIUS_M * arcsine(haversine.sqrt().min(1.0))
    }
}

/// Up to here, which is some 100 km, four terms of a series are as exact as the library, and inline.
const SMALL_ANGLE: f64 = 1.0 / 128.0;

#[inline(always)]
fn odd_series(x: f64, [third, fifth, seventh]: [f64; 3]) -> f64 {
    let square = x * x;
    x + x * square * (third + square * (fifth + square * seventh))
}

#[inline(always)]
fn sine(x: f64) -> f64 {
    let terms = [-1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0];
    if x.abs() < SMALL_ANGLE { odd_series(x, terms) } else { x.sin() }
}

#[inline(always)]
fn arcsine(x: f64) -> f64 {
    let terms = [1.0 / 6.0, 3.0 / 40.0, 15.0 / 336.0];
    if x.abs() < SMALL_ANGLE { odd_series(x, terms) } else { x.asin() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_series_agree_with_the_library_to_the_last_bit_or_its_neighbour() {
        let (mut rng, mut unequal) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..100_000 {
            let x = (rng.f64() - 0.5) * 4.0 * SMALL_ANGLE / f64::from(1 << rng.u8(..20));
            for (own, library) in [(sine(x), x.sin()), (arcsine(x), x.asin())] {
                assert!(own.to_bits().abs_diff(library.to_bits()) <= 1, "{x}");
                unequal += usize::from(own != library);
            }
        }
        assert!(unequal < 100, "{unequal}");
    }
}
