//! Publishing and subscribing.

use super::*;

pub const FAMILY: Family = Family::new("pubsub", GENERATORS);

const GENERATORS: &[Generator] = &[];
