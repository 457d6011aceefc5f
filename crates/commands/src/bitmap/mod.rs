//! The bitmap commands. Bit 0 of a string is the top bit of its first byte.

mod combine;
mod field;
mod range;
#[cfg(test)]
mod tests;

use crate::command::{Access, Command, Flags, KeySpec};

pub const COMMANDS: &[Command] = &[
    Command::reader("getbit", 3, field::getbit)
        .flags(&[Flags::FAST])
        .docs("key offset", "Returns one bit of a string."),
    Command::writer("setbit", 4, field::setbit)
        .flags(&[Flags::ALONE])
        .docs("key offset value", "Sets one bit of a string, and returns what it was."),
    Command::writer("bitfield", -2, field::bitfield)
        .flags(&[Flags::ALONE])
        .keys(&[KeySpec::at(1).to(Access::READ_AND_CHANGE).narrowed_by(field::access)])
        .docs(
            "key [<GET type offset> | <SET type offset value> | <INCRBY type offset amount> \
             | <OVERFLOW <WRAP | SAT | FAIL>>] ...",
            "Reads and changes integers of any width inside a string.",
        ),
    Command::reader("bitfield_ro", -2, field::bitfield_ro)
        .flags(&[Flags::FAST])
        .docs("key [GET type offset] ...", "Reads integers of any width inside a string."),
    Command::reader("bitcount", -2, range::bitcount)
        .docs("key [start [end [BYTE | BIT]]]", "Counts the bits that are set in a string."),
    Command::reader("bitpos", -3, range::bitpos)
        .docs("key bit [start [end [BYTE | BIT]]]", "Finds the first 0 or 1 in a string."),
    Command::writer("bitop", -4, combine::bitop)
        .keys(&[KeySpec::at(2).to(Access::OVERWRITE), KeySpec::rest(3, 1).to(Access::READ)])
        .docs(
            "<AND | OR | XOR | NOT> destination-key key ...",
            "Combines strings bit by bit, and stores the result.",
        ),
];
