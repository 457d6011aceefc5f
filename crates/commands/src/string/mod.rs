//! The string commands.

mod counter;
mod lcs;
pub mod long_double;
mod options;
mod range;
#[cfg(test)]
mod tests;
mod whole;

use crate::command::{Access, Command, Flags, KeySpec, Tip};

pub const COMMANDS: &[Command] = &[
    Command::reader("get", 2, whole::get).flags(&[Flags::FAST]).docs("key", "Returns a string."),
    Command::reader("mget", -2, whole::mget)
        .flags(&[Flags::FAST])
        .keys(&[KeySpec::rest(1, 1).to(Access::READ)])
        .tips(&[Tip::SplitBySlot])
        .docs("key ...", "Returns several strings, with null for a key that holds none."),
    Command::slot("getdel", 2, whole::getdel)
        .flags(&[Flags::WRITE, Flags::FAST])
        .keys(&[KeySpec::at(1).to(Access::TAKE)])
        .docs("key", "Returns a string and deletes its key."),
    Command::slot("getex", -2, whole::getex)
        .flags(&[Flags::WRITE, Flags::FAST])
        .keys(&[KeySpec::at(1).to(Access::READ_AND_CHANGE)])
        .docs(
            "key [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | PERSIST]",
            "Returns a string and changes its expiry.",
        ),
    Command::writer("getset", 3, whole::getset)
        .flags(&[Flags::FAST])
        .docs("key value", "Stores a string and returns the one that it replaced."),
    Command::writer("set", -3, whole::set)
        .flags(&[Flags::UNTIMED])
        .keys(&[KeySpec::at(1).to(Access::READ_AND_CHANGE).narrowed_by(whole::access_of_set)])
        .docs(
            "key value [NX | XX] [GET] \
             [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | KEEPTTL]",
            "Stores a string in place of whatever the key held.",
        ),
    Command::writer("setex", 4, whole::setex)
        .flags(&[Flags::UNTIMED])
        .keys(&[KeySpec::at(1).to(Access::OVERWRITE)])
        .docs("key seconds value", "Stores a string that lasts some seconds."),
    Command::writer("psetex", 4, whole::psetex)
        .flags(&[Flags::UNTIMED])
        .keys(&[KeySpec::at(1).to(Access::OVERWRITE)])
        .docs("key milliseconds value", "Stores a string that lasts some milliseconds."),
    Command::writer("setnx", 3, whole::msetnx)
        .flags(&[Flags::FAST])
        .keys(&[KeySpec::at(1).to(Access::CREATE)])
        .docs("key value", "Stores a string unless the key exists."),
    Command::writer("mset", -3, whole::mset)
        .flags(&[Flags::UNTIMED])
        .keys(&[KeySpec::rest(1, 2).to(Access::OVERWRITE)])
        .tips(&[Tip::SplitBySlot, Tip::AllSucceeded])
        .docs("<key value> ...", "Stores several strings at once."),
    Command::writer("msetnx", -3, whole::msetnx)
        .keys(&[KeySpec::rest(1, 2).to(Access::CREATE)])
        .docs("<key value> ...", "Stores several strings, or none if any of the keys exists."),
    Command::inspector("strlen", 2, range::strlen)
        .docs("key", "Returns a string's length in bytes."),
    Command::reader("getrange", 4, range::getrange).docs("key start end", "Returns part of a string."),
    Command::reader("substr", 4, range::getrange).docs("key start end", "The older name of GETRANGE."),
    Command::writer("append", 3, range::append)
        .flags(&[Flags::FAST])
        .keys(&[KeySpec::at(1).to(Access::EXTEND)])
        .docs("key value", "Adds bytes to the end of a string."),
    Command::writer("setrange", 4, range::setrange)
        .flags(&[Flags::ALONE])
        .keys(&[KeySpec::at(1).to(Access::CHANGE)])
        .docs("key offset value", "Writes over part of a string, filling any gap with zeros."),
    Command::writer("incr", 2, counter::incr).flags(&[Flags::FAST]).docs("key", "Adds one to an integer."),
    Command::writer("decr", 2, counter::decr).flags(&[Flags::FAST]).docs("key", "Takes one from an integer."),
    Command::writer("incrby", 3, counter::incrby).flags(&[Flags::FAST]).docs("key amount", "Adds to an integer."),
    Command::writer("decrby", 3, counter::decrby)
        .flags(&[Flags::FAST])
        .docs("key amount", "Takes from an integer."),
    Command::writer("incrbyfloat", 3, counter::incrbyfloat)
        .flags(&[Flags::FAST])
        .docs("key amount", "Adds to a decimal number."),
    Command::reader("lcs", -3, lcs::lcs).flags(&[Flags::ALONE]).keys(&[KeySpec::run(1, 2).to(Access::READ)]).docs(
        "first-key second-key [LEN] [IDX] [MINMATCHLEN length] [WITHMATCHLEN]",
        "Finds the longest subsequence that two strings share.",
    ),
];
