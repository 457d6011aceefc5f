//! Sets.

use super::*;

pub const FAMILY: Family =
    Family::new("set", GENERATORS).reads(&[("set", "SMEMBERS", "", Unordered)]);

const GENERATORS: &[Generator] = &[];
