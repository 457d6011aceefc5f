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
        let across = ((other.longitude - self.longitude) / 2.0).sin();
        if across == 0.0 {
            return self.metres_north_or_south_to(other);
        }
        let along = ((other.latitude - self.latitude) / 2.0).sin();
        let haversine = along * along + self.cos_latitude * other.cos_latitude * across * across;
        // Rounding can take it past 1 between opposite points.
        2.0 * EARTH_RADIUS_M * haversine.sqrt().min(1.0).asin()
    }
}
