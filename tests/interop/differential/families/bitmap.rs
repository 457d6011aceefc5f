//! Bitmaps and bit fields.

use super::*;

pub const FAMILY: Family = Family::new("bitmap", GENERATORS);

const GENERATORS: &[Generator] = &[];
