//! Commands for use as a cache.

use super::*;

pub const FAMILY: Family = Family::new("cache", GENERATORS);

const GENERATORS: &[Generator] = &[];
