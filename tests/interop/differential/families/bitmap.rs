//! Bitmaps.

use fastrand::Rng;

use super::super::arguments::{argument, one_of};
use super::*;

pub const FAMILY: Family = Family::new("bitmap", GENERATORS).arguments(arguments);

const GENERATORS: &[Generator] = &[
    command("setbit", "<key> <bit-offset> 0|1|1|1|<index>").often(),
    command("getbit", "<key> <bit-offset>"),
    command("bitcount", "<key>").options(&["<index>"]),
    command("bitcount", "<key> <index> <index> BYTE|BIT"),
    command("bitpos", "<key> 0|1").options(&["<index>"]),
    command("bitpos", "<key> 0|1|0|1|2 <index> <index> BYTE|BIT"),
    command("bitop", "AND|OR|XOR <key> <key>").options(&["<key>"]),
    command("bitop", "NOT <key> <key>"),
    command("bitfield", "<key> OVERFLOW WRAP|SAT|FAIL").often().options(&[
        "GET <field-type> <field-offset>",
        "SET <field-type> <field-offset> <field-value>",
        "INCRBY <field-type> <field-offset> <field-value>",
        "OVERFLOW WRAP|SAT|FAIL",
    ]),
    command("bitfield_ro", "<key>").options(&[
        "GET <field-type> <field-offset>",
        "GET u8 0",
        "OVERFLOW SAT",
        "SET u8 0 1",
    ]),
];

fn arguments(kind: &str, rng: &mut Rng) -> Option<Vec<u8>> {
    let edge = rng.u8(..20) == 0;
    Some(match kind {
        "bit-offset" if edge => one_of(&["-1", "4294967296", "1.5", "#1", "524279", "524288"], rng),
        "bit-offset" => (rng.u32(..4096) >> rng.u8(..10)).to_string().into(),
        "field-type" if edge => one_of(&["u64", "i65", "i0", "u", "8", "I8", "U8", "i08", ""], rng),
        "field-type" => {
            let width = [rng.u8(1..64), 63, 8, 1][rng.usize(..4)];
            if rng.bool() { format!("i{}", width + rng.u8(..2)) } else { format!("u{width}") }
                .into()
        }
        "field-offset" if rng.bool() => format!("#{}", rng.i8(-1..20)).into(),
        "field-offset" => argument("bit-offset", rng),
        // Nearer the lowest integer, Redis's own test for overflow overflows.
        "field-value" => (rng.i64(..) >> rng.u8(1..64)).to_string().into(),
        _ => return None,
    })
}
