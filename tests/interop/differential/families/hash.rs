//! Hashes.

use super::*;

pub const FAMILY: Family =
    Family::new("hash", GENERATORS).reads(&[("hash", "HGETALL", "", UnorderedPairs)]);

const GENERATORS: &[Generator] = &[];
