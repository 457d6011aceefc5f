//! Bloom filters, with RedisBloom's commands.

mod adding;
mod chunks;
mod reading;
#[cfg(test)]
mod tests;

use crate::command::{Command, Flags, SlotHandler};

const fn read(name: &'static str, arity: i32, handler: SlotHandler) -> Command {
    Command::reader(name, arity, handler).flags(&[Flags::FAST])
}

pub const COMMANDS: &[Command] = &[
    Command::writer("bf.reserve", -4, adding::reserve)
        .docs("key error-rate capacity [EXPANSION factor] [NONSCALING]", "Creates an empty filter."),
    Command::writer("bf.add", 3, adding::add)
        .docs("key item", "Adds an item, and tells whether it was new."),
    Command::writer("bf.madd", -3, adding::add_many)
        .docs("key item ...", "Adds items, and tells which were new."),
    Command::writer("bf.insert", -4, adding::insert).docs(
        "key [CAPACITY capacity] [ERROR rate] [EXPANSION factor] [NOCREATE] [NONSCALING] ITEMS item ...",
        "Adds items to a filter, which it may create with these settings.",
    ),
    read("bf.exists", 3, reading::exists).docs("key item", "Tells whether an item may have been added."),
    read("bf.mexists", -3, reading::exist).docs("key item ...", "Tells which items may have been added."),
    read("bf.card", 2, reading::card).docs("key", "Counts the items that were new when they were added."),
    read("bf.info", -2, reading::info)
        .docs("key [CAPACITY | SIZE | FILTERS | ITEMS | EXPANSION]", "Describes a filter."),
    read("bf.scandump", 3, chunks::scan_dump)
        .docs("key iterator", "Returns the next part of a filter, for BF.LOADCHUNK."),
    Command::writer("bf.loadchunk", 4, chunks::load_chunk)
        .docs("key iterator data", "Builds a filter from the parts that BF.SCANDUMP gave."),
];
