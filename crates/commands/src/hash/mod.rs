//! The hash commands.

mod expiry;
#[cfg(test)]
mod expiry_tests;
mod fields;
pub mod live;
#[cfg(test)]
mod tests;
mod whole;

use crate::args::TimeForm::{Milliseconds, Seconds, UnixMilliseconds, UnixSeconds};
use crate::command::{Access, Command, Flags, KeySpec, SlotHandler, Tip};

const fn lister(name: &'static str, handler: SlotHandler, summary: &'static str) -> Command {
    Command::reader(name, 2, handler).tips(&[Tip::Unordered]).docs("key", summary)
}

const fn expiry_reader(name: &'static str, handler: SlotHandler, summary: &'static str) -> Command {
    Command::reader(name, -5, handler)
        .flags(&[Flags::FAST])
        .docs("key <FIELDS numfields field ...>", summary)
}

pub const COMMANDS: &[Command] = &[
    Command::reader("hget", 3, fields::hget)
        .flags(&[Flags::FAST])
        .docs("key field", "Returns the value of a hash's field."),
    Command::reader("hmget", -3, fields::hmget).flags(&[Flags::FAST]).docs(
        "key field ...",
        "Returns the values of several fields, with null for a missing one.",
    ),
    Command::inspector("hexists", 3, fields::hexists)
        .docs("key field", "Tells whether a hash has a field."),
    Command::inspector("hstrlen", 3, fields::hstrlen)
        .docs("key field", "Returns the length of a field's value in bytes."),
    Command::inspector("hlen", 2, whole::hlen).docs("key", "Returns how many fields a hash has."),
    Command::changer("hset", -4, fields::hset)
        .flags(&[Flags::DENYOOM])
        .docs("key <field value> ...", "Stores fields in a hash, and counts the new ones."),
    Command::changer("hmset", -4, fields::hmset)
        .flags(&[Flags::DENYOOM])
        .docs("key <field value> ...", "The older form of HSET."),
    Command::changer("hsetnx", 4, fields::hsetnx)
        .flags(&[Flags::DENYOOM])
        .keys(&[KeySpec::at(1).to(Access::EXTEND)])
        .docs("key field value", "Stores a field unless the hash has it."),
    Command::changer("hdel", -3, fields::hdel)
        .keys(&[KeySpec::at(1).to(Access::RW.union(Access::DELETE))])
        .docs("key field ...", "Removes fields from a hash."),
    Command::writer("hincrby", 4, fields::hincrby)
        .flags(&[Flags::FAST])
        .docs("key field amount", "Adds to the integer in a field."),
    Command::writer("hincrbyfloat", 4, fields::hincrbyfloat)
        .flags(&[Flags::FAST])
        .docs("key field amount", "Adds to the decimal number in a field."),
    lister("hgetall", whole::hgetall, "Returns all of a hash's fields with their values."),
    lister("hkeys", whole::hkeys, "Returns all of a hash's fields."),
    lister("hvals", whole::hvals, "Returns all of a hash's values."),
    Command::reader("hrandfield", -2, whole::hrandfield)
        .flags(&[Flags::ALONE])
        .tips(&[Tip::Nondeterministic])
        .docs(
            "key [count [WITHVALUES]]",
            "Returns fields at random, with repeats if the count is negative.",
        ),
    Command::reader("hscan", -3, whole::hscan).tips(&[Tip::Nondeterministic]).docs(
        "key cursor [MATCH pattern] [COUNT count] [NOVALUES]",
        "Returns some of a hash's fields, and where to go on from.",
    ),
    Command::changer("hexpire", -6, |call, args| expiry::set(call, args, "hexpire", Seconds)).docs(
        "key seconds [NX | XX | GT | LT] <FIELDS numfields field ...>",
        "Makes fields last some seconds.",
    ),
    Command::changer("hpexpire", -6, |call, args| {
        expiry::set(call, args, "hpexpire", Milliseconds)
    })
    .docs(
        "key milliseconds [NX | XX | GT | LT] <FIELDS numfields field ...>",
        "Makes fields last some milliseconds.",
    ),
    Command::changer("hexpireat", -6, |call, args| {
        expiry::set(call, args, "hexpireat", UnixSeconds)
    })
    .docs(
        "key unix-seconds [NX | XX | GT | LT] <FIELDS numfields field ...>",
        "Makes fields last until a time in seconds.",
    ),
    Command::changer("hpexpireat", -6, |call, args| {
        expiry::set(call, args, "hpexpireat", UnixMilliseconds)
    })
    .docs(
        "key unix-milliseconds [NX | XX | GT | LT] <FIELDS numfields field ...>",
        "Makes fields last until a time in milliseconds.",
    ),
    Command::changer("hpersist", -5, expiry::persist)
        .docs("key <FIELDS numfields field ...>", "Removes the expiries of fields."),
    expiry_reader(
        "httl",
        |call, args| expiry::get(call, args, Seconds),
        "Returns how many seconds fields have left.",
    ),
    expiry_reader(
        "hpttl",
        |call, args| expiry::get(call, args, Milliseconds),
        "Returns how many milliseconds fields have left.",
    ),
    expiry_reader(
        "hexpiretime",
        |call, args| expiry::get(call, args, UnixSeconds),
        "Returns when fields expire, in Unix seconds.",
    ),
    expiry_reader(
        "hpexpiretime",
        |call, args| expiry::get(call, args, UnixMilliseconds),
        "Returns when fields expire, in Unix milliseconds.",
    ),
];
