//! `SORT`.

use super::*;

pub const FAMILY: Family = Family::new("sort", GENERATORS);

const GENERATORS: &[Generator] = &[];
