//! Finds the members that lie in a circle or a box.

use std::f64::consts::PI;
use std::ops::Range;

use arrayvec::ArrayVec;
use mortise_store::View;
use mortise_store::values::sorted_set::{Cut, SortedSet};

use super::grid::{FINEST, LATITUDE, LONGITUDE, Position, ROW_BITS, hash_of_score, interleave};
use super::sphere::{EARTH_RADIUS_M, Point};

/// Half the width of a Mercator map.
const HALF_MAP_M: f64 = 20_037_726.37;

const USUAL_HITS: usize = 32;

/// Steps east and north from the middle cell, in the order in which Redis lists what it finds.
const NEIGHBOURS: [(i32, i32); 9] =
    [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];

/// In metres.
#[derive(Clone, Copy)]
pub enum Shape {
    Circle { radius: f64 },
    Box { half_width: f64, half_height: f64 },
}

#[derive(Clone, Copy)]
pub struct Area {
    pub centre: Position,
    pub shape: Shape,
}

#[derive(Clone, Copy)]
pub struct Hit<'a> {
    pub member: &'a [u8],
    pub score: f64,
    pub metres: f64,
}

impl Area {
    /// Stops once it has found `most`.
    pub fn search<'a>(self, set: View<'a, SortedSet>, most: usize) -> Vec<Hit<'a>> {
        let (centre, sieve, mut hits) =
            (Point::new(self.centre), Sieve::new(self), Vec::with_capacity(USUAL_HITS));
        for scores in self.cells() {
            for (member, score) in set.iter_from(Cut::BelowScore(scores.start)) {
                if score >= scores.end {
                    break;
                }
                if sieve.passes(hash_of_score(score))
                    && let Some(metres) =
                        self.measure(centre, Point::new(Position::of_score(score)))
                {
                    hits.push(Hit { member, score, metres });
                    if hits.len() == most {
                        return hits;
                    }
                }
            }
        }
        hits
    }

    /// The distance to a point, if it is inside.
    #[inline]
    pub fn measure(self, centre: Point, point: Point) -> Option<f64> {
        match self.shape {
            Shape::Circle { radius } => Some(centre.metres_to(point)).filter(|&m| m <= radius),
            Shape::Box { half_width, half_height } => {
                let is_inside = point.metres_north_or_south_to(centre) <= half_height
                    && point.is_near_meridian_of(centre, half_width);
                is_inside.then(|| centre.metres_to(point))
            }
        }
    }

    /// Half its width and half its height, as angles at the Earth's centre.
    fn reach(self) -> [f64; 2] {
        let metres = match self.shape {
            Shape::Circle { radius } => [radius; 2],
            Shape::Box { half_width, half_height } => [half_width, half_height],
        };
        metres.map(|metres| metres / EARTH_RADIUS_M)
    }

    /// The scores of the cells that cover it. They are the cells that Redis takes, since they
    /// decide the order of an unsorted reply and what `ANY` finds.
    fn cells(self) -> ArrayVec<Range<f64>, 9> {
        let (Position { longitude, latitude }, [across, along]) = (self.centre, self.reach());
        let along = along.to_degrees();
        let poleward = if latitude < 0.0 { latitude - along } else { latitude + along };
        let across = (across / poleward.to_radians().cos()).to_degrees();
        let axes = [(LONGITUDE, longitude, across), (LATITUDE, latitude, along)];

        let mut bits = self.cell_bits();
        let falls_short = axes.iter().any(|&(axis, middle, reach)| {
            let span = |step| axis.span(moved(axis.index(middle, bits), step, bits), bits);
            span(-1).start > middle - reach || span(1).end < middle + reach
        });
        bits -= u32::from(falls_short && bits > 1);

        // For each axis, the index one step back, in the middle and one step on, where it is needed.
        let [columns, rows] = axes.map(|(axis, middle, reach)| {
            let index = axis.index(middle, bits);
            let span = axis.span(index, bits);
            let (starts_inside, ends_inside) =
                (span.start < middle - reach, span.end > middle + reach);
            // With two cells to an axis, both steps lead to the other one.
            let back = bits > 1 && !starts_inside;
            let on = bits == 1 || !ends_inside;
            [back.then(|| moved(index, -1, bits)), Some(index), on.then(|| moved(index, 1, bits))]
        });
        let scores = |(east, north): (i32, i32)| {
            let hash = interleave(columns[(east + 1) as usize]?, rows[(north + 1) as usize]?);
            let [start, end] = [hash, hash + 1].map(|hash| (hash << (2 * (FINEST - bits))) as f64);
            Some(start..end)
        };
        NEIGHBOURS.into_iter().filter_map(scores).collect()
    }

    /// How fine a grid has cells somewhat wider than the area reaches.
    fn cell_bits(self) -> u32 {
        let farthest = match self.shape {
            Shape::Circle { radius } => radius,
            Shape::Box { half_width: x, half_height: y } => (x * x + y * y).sqrt(),
        };
        let sizes = std::iter::successors(Some(farthest), |size| Some(size * 2.0));
        let doublings = sizes.take(32).take_while(|&size| size < HALF_MAP_M).count() as u32;
        // Cells narrow towards the poles.
        let narrowing = [66.0, 80.0].iter().filter(|&&at| self.centre.latitude.abs() > at).count();
        doublings.saturating_sub(1 + narrowing as u32).clamp(1, FINEST)
    }
}

/// The grid wraps around.
fn moved(index: u32, step: i32, bits: u32) -> u32 {
    if step == 0 { index } else { index.wrapping_add_signed(step) % (1 << bits) }
}

/// Rules out most of what lies outside an area by its hash alone, and nothing that lies inside.
pub struct Sieve {
    /// The first column and row of a rectangle around the area, interleaved.
    first: u64,
    /// How many columns and rows follow those.
    extent: u64,
}

impl Sieve {
    const ROWS: u64 = ROW_BITS >> (64 - 2 * FINEST);
    const COLUMNS: u64 = Self::ROWS << 1;
    const LAST_INDEX: u32 = (1 << FINEST) - 1;
    /// In degrees: more than one of the finest cells, and far more than any error of rounding.
    const MARGIN: f64 = 1e-5;

    pub fn new(area: Area) -> Self {
        let (Position { longitude, latitude }, [across, along]) = (area.centre, area.reach());
        let along = along.to_degrees() + Self::MARGIN;
        let [south, north] = [latitude - along, latitude + along]
            .map(|degrees| LATITUDE.index(degrees, FINEST).min(Self::LAST_INDEX));
        // The haversine formula bounds the sine of half the difference in longitude.
        let poleward = (latitude.abs() + along).min(LATITUDE.0);
        let sine = across.min(PI) / 2.0 / poleward.to_radians().cos();
        let across = (2.0 * sine.min(1.0).asin()).to_degrees() + Self::MARGIN;
        let west = longitude - across;
        let west = LONGITUDE.index(if west < -LONGITUDE.0 { west + 360.0 } else { west }, FINEST);
        let columns =
            (LONGITUDE.index(2.0 * across - LONGITUDE.0, FINEST) + 1).min(Self::LAST_INDEX);
        Self { first: interleave(west, south), extent: interleave(columns, north - south) }
    }

    /// Interleaved numbers subtract and compare as they are, once the other's bits are cleared.
    #[inline]
    pub fn passes(&self, hash: u64) -> bool {
        let is_near =
            |bits: u64| (hash & bits).wrapping_sub(self.first & bits) & bits <= self.extent & bits;
        is_near(Self::ROWS) & is_near(Self::COLUMNS) | (hash >> (2 * FINEST) != 0)
    }
}
