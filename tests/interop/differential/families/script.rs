//! Scripts and functions.

use super::*;

pub const FAMILY: Family = Family::new("script", GENERATORS);

const GENERATORS: &[Generator] = &[];
