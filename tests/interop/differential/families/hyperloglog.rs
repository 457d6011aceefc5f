//! HyperLogLog.

use super::*;

pub const FAMILY: Family = Family::new("hyperloglog", GENERATORS);

const GENERATORS: &[Generator] = &[];
