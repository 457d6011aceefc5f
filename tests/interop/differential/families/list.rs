//! Lists.

use super::*;

pub const FAMILY: Family =
    Family::new("list", GENERATORS).reads(&[("list", "LRANGE", "0 -1", Exact)]);

const GENERATORS: &[Generator] = &[];
