//! Finds the members that lie in a circle or a box.

use std::f64::consts::PI;
use std::ops::Range;

use arrayvec::ArrayVec;
use mortise_store::View;
use mortise_store::values::sorted_set::{Cut, SortedSet};

use super::grid::{
    Axis, FINEST, LATITUDE, LONGITUDE, Position, ROW_BITS, hash_of_score, interleave,
};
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
        match self.shape {
            Shape::Circle { radius } => [radius / EARTH_RADIUS_M; 2],
            Shape::Box { half_width: x, half_height: y } => {
                [x / EARTH_RADIUS_M, y / EARTH_RADIUS_M]
            }
        }
    }

    /// The scores of the cells that cover it. They are the cells that Redis takes, since they
    /// decide the order of an unsorted reply and what `ANY` finds.
    fn cells(self) -> ArrayVec<Range<f64>, 9> {
        let (Position { longitude, latitude }, [across, along]) = (self.centre, self.reach());
        let along = along.to_degrees();
        // An endless reach has no cosine, and any latitude serves it.
        let poleward = if along.is_finite() { latitude.abs() + along } else { 0.0 };
        let across = (across / poleward.to_radians().cos()).to_degrees();
        let across = Extent { axis: LONGITUDE, middle: longitude, reach: across };
        let along = Extent { axis: LATITUDE, middle: latitude, reach: along };
        let mut bits = self.cell_bits();
        bits -= u32::from(bits > 1 && (across.outgrows(bits) || along.outgrows(bits)));
        let (columns, rows) = (across.indexes(bits), along.indexes(bits));
        let mut cells = ArrayVec::new();
        for (east, north) in NEIGHBOURS {
            if let (Some(column), Some(row)) =
                (columns[(east + 1) as usize], rows[(north + 1) as usize])
            {
                let size = 1 << (2 * (FINEST - bits));
                let start = interleave(column, row) * size;
                cells.push(start as f64..(start + size) as f64);
            }
        }
        cells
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

/// An area along one axis, in degrees. Its methods take the bits in an index of the grid.
#[derive(Clone, Copy)]
struct Extent {
    axis: Axis,
    middle: f64,
    reach: f64,
}

impl Extent {
    /// The index `step` from the middle. The grid wraps around.
    #[inline]
    fn moved(self, step: i32, bits: u32) -> u32 {
        self.axis.index(self.middle, bits).wrapping_add_signed(step) % (1 << bits)
    }

    /// Whether it reaches past the cells next to the middle one.
    #[inline]
    fn outgrows(self, bits: u32) -> bool {
        self.axis.span(self.moved(-1, bits), bits).start > self.middle - self.reach
            || self.axis.span(self.moved(1, bits), bits).end < self.middle + self.reach
    }

    /// The index one step back, in the middle and one step on, where it is needed.
    #[inline]
    fn indexes(self, bits: u32) -> [Option<u32>; 3] {
        let index = self.axis.index(self.middle, bits);
        let span = self.axis.span(index, bits);
        // With two cells to an axis, both steps lead to the other one.
        let back = bits > 1 && span.start >= self.middle - self.reach;
        let on = bits == 1 || span.end <= self.middle + self.reach;
        [back.then_some(self.moved(-1, bits)), Some(index), on.then_some(self.moved(1, bits))]
    }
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
        let row = |degrees| LATITUDE.index(degrees, FINEST).min(Self::LAST_INDEX);
        let (south, north) = (row(latitude - along), row(latitude + along));
        // The haversine formula bounds the sine of half the difference in longitude.
        let poleward = (latitude.abs() + along).min(LATITUDE.0);
        let sine = (across / 2.0 / poleward.to_radians().cos()).min(1.0);
        // An angle is at most its tangent.
        let across = (2.0 * sine / (1.0 - sine * sine).sqrt()).min(PI).to_degrees() + Self::MARGIN;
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
