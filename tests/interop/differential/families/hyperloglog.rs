//! HyperLogLogs. Their strings are compared byte for byte, with all the others.

use super::*;

pub const FAMILY: Family = Family::new("hyperloglog", GENERATORS);

const GENERATORS: &[Generator] = &[
    command("pfadd", "<sketch-key> <element>|<integer>|<float>*").often(),
    command("pfadd", "<sketch-key>").seldom(),
    command("pfcount", "<sketch-key>"),
    command("pfcount", "<sketch-key>").options(&["<sketch-key>"]),
    command("pfmerge", "<sketch-key>").options(&["<sketch-key>"]),
    command("get", "<sketch-key>"),
    command("del", "<sketch-key>"),
];
