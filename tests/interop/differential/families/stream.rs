//! Streams.

use super::*;

pub const FAMILY: Family =
    Family::new("stream", GENERATORS).reads(&[("stream", "XRANGE", "- +", Exact)]);

const GENERATORS: &[Generator] = &[];
