//! The set commands.

mod algebra;
mod members;
#[cfg(test)]
mod tests;

pub use members::write_text;

use crate::command::{Access, Command, Flags, KeySpec, SlotHandler, Tip};

const fn combiner(name: &'static str, handler: SlotHandler, summary: &'static str) -> Command {
    Command::reader(name, -2, handler)
        .keys(&const { [KeySpec::rest(1, 1).to(Access::READ)] })
        .tips(&[Tip::Unordered])
        .docs("key ...", summary)
}

const fn storer(name: &'static str, handler: SlotHandler, summary: &'static str) -> Command {
    const KEYS: &[KeySpec] =
        &[KeySpec::at(1).to(Access::OVERWRITE), KeySpec::rest(2, 1).to(Access::READ)];
    Command::slot(name, -3, handler)
        .flags(&[Flags::WRITE, Flags::DENYOOM])
        .keys(KEYS)
        .docs("destination-key key ...", summary)
}

pub const COMMANDS: &[Command] = &[
    Command::changer("sadd", -3, members::sadd)
        .flags(&[Flags::DENYOOM])
        .keys(&[KeySpec::at(1).to(Access::EXTEND)])
        .docs("key member ...", "Adds members to a set."),
    Command::changer("srem", -3, members::srem)
        .keys(&[KeySpec::at(1).to(Access::RW.union(Access::DELETE))])
        .docs("key member ...", "Removes members from a set."),
    Command::changer("smove", 4, members::smove)
        .keys(&[KeySpec::at(1).to(Access::TAKE), KeySpec::at(2).to(Access::EXTEND)])
        .docs("source-key destination-key member", "Moves a member from one set to another."),
    Command::changer("spop", -2, members::spop)
        .flags(&[Flags::SCALES])
        .keys(&[KeySpec::at(1).to(Access::TAKE)])
        .tips(&[Tip::Nondeterministic])
        .docs("key [count]", "Removes members at random and returns them."),
    Command::inspector("scard", 2, members::scard)
        .docs("key", "Returns how many members a set has."),
    Command::inspector("sismember", 3, members::sismember)
        .docs("key member", "Tells whether a set has a member."),
    Command::reader("smismember", -3, members::smismember)
        .flags(&[Flags::FAST])
        .docs("key member ...", "Tells which of several members a set has."),
    Command::reader("smembers", 2, members::smembers)
        .tips(&[Tip::Unordered])
        .docs("key", "Returns all of a set's members."),
    Command::reader("srandmember", -2, members::srandmember)
        .flags(&[Flags::ALONE])
        .tips(&[Tip::Nondeterministic])
        .docs("key [count]", "Returns members at random, with repeats if the count is negative."),
    Command::reader("sscan", -3, members::sscan).tips(&[Tip::Nondeterministic]).docs(
        "key cursor [MATCH pattern] [COUNT count]",
        "Returns some of a set's members, and where to go on from.",
    ),
    combiner("sinter", algebra::sinter, "Returns the members that all the sets have."),
    combiner("sunion", algebra::sunion, "Returns the members that any of the sets has."),
    combiner("sdiff", algebra::sdiff, "Returns the members that only the first set has."),
    Command::reader("sintercard", -3, algebra::sintercard)
        .keys(&[KeySpec::counted(1).to(Access::READ)])
        .docs("numkeys key ... [LIMIT limit]", "Counts the members that all the sets have."),
    storer("sinterstore", algebra::sinterstore, "Stores the members that all the sets have."),
    storer("sunionstore", algebra::sunionstore, "Stores the members that any of the sets has."),
    storer("sdiffstore", algebra::sdiffstore, "Stores the members that only the first set has."),
];
