//! Places on a map.

use super::*;

pub const FAMILY: Family = Family::new("geo", GENERATORS);

const GENERATORS: &[Generator] = &[];
