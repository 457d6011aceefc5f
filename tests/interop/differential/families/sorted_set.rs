//! Sorted sets.

use super::*;

pub const FAMILY: Family =
    Family::new("sorted_set", GENERATORS).reads(&[("zset", "ZRANGE", "0 -1 WITHSCORES", Exact)]);

const GENERATORS: &[Generator] = &[];
