//! Transactions.

use super::*;

pub const FAMILY: Family = Family::new("transaction", GENERATORS);

const GENERATORS: &[Generator] = &[];
