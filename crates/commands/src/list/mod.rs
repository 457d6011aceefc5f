//! The list commands.

mod inside;
mod pop;
mod push;
#[cfg(test)]
mod tests;

use mortise_store::values::list::End::{self, Head, Tail};

use crate::Error;
use crate::args::keyword;
use crate::command::{Access, Command, Flags, KeySpec, SlotHandler};

fn end(word: &[u8]) -> Result<End, Error> {
    match &*keyword(word) {
        b"LEFT" => Ok(Head),
        b"RIGHT" => Ok(Tail),
        _ => Err(Error::SYNTAX),
    }
}

const fn pusher(name: &'static str, handler: SlotHandler) -> Command {
    Command::slot(name, -3, handler)
        .flags(&[Flags::WRITE, Flags::DENYOOM, Flags::FAST])
        .keys(&const { [KeySpec::at(1).to(Access::EXTEND)] })
}

const fn taker(name: &'static str, arity: i32, handler: SlotHandler) -> Command {
    Command::slot(name, arity, handler)
        .flags(&[Flags::WRITE])
        .keys(&const { [KeySpec::at(1).to(Access::TAKE)] })
}

const fn mover(name: &'static str, arity: i32, handler: SlotHandler) -> Command {
    Command::slot(name, arity, handler)
        .flags(&[Flags::WRITE, Flags::DENYOOM])
        .keys(&const { [KeySpec::at(1).to(Access::TAKE), KeySpec::at(2).to(Access::EXTEND)] })
}

const fn shortener(name: &'static str, handler: SlotHandler) -> Command {
    taker(name, 4, handler).keys(&const { [KeySpec::at(1).to(Access::RW.union(Access::DELETE))] })
}

pub const COMMANDS: &[Command] = &[
    pusher("lpush", |call, args| push::push(call, args, Head))
        .docs("key element ...", "Adds elements at the head of a list."),
    pusher("rpush", |call, args| push::push(call, args, Tail))
        .docs("key element ...", "Adds elements at the tail of a list."),
    pusher("lpushx", |call, args| push::push_if_present(call, args, Head))
        .docs("key element ...", "Adds elements at the head of a list, if it exists."),
    pusher("rpushx", |call, args| push::push_if_present(call, args, Tail))
        .docs("key element ...", "Adds elements at the tail of a list, if it exists."),
    taker("lpop", -2, |call, args| pop::pop(call, args, Head))
        .flags(&[Flags::FAST, Flags::SCALES])
        .docs("key [count]", "Takes elements from the head of a list."),
    taker("rpop", -2, |call, args| pop::pop(call, args, Tail))
        .flags(&[Flags::FAST, Flags::SCALES])
        .docs("key [count]", "Takes elements from the tail of a list."),
    taker("blpop", -3, |call, args| pop::blocking_pop(call, args, Head))
        .flags(&[Flags::BLOCKING])
        .keys(&[KeySpec::all_but_last(1).to(Access::TAKE)])
        .docs("key ... timeout", "Takes the head of the first list that exists, or waits for one."),
    taker("brpop", -3, |call, args| pop::blocking_pop(call, args, Tail))
        .flags(&[Flags::BLOCKING])
        .keys(&[KeySpec::all_but_last(1).to(Access::TAKE)])
        .docs("key ... timeout", "Takes the tail of the first list that exists, or waits for one."),
    taker("lmpop", -4, pop::lmpop).keys(&[KeySpec::counted(1).to(Access::TAKE)]).docs(
        "numkeys key ... <LEFT | RIGHT> [COUNT count]",
        "Takes elements from the first list that exists.",
    ),
    taker("blmpop", -5, pop::blmpop)
        .flags(&[Flags::BLOCKING])
        .keys(&[KeySpec::counted(2).to(Access::TAKE)])
        .docs(
            "timeout numkeys key ... <LEFT | RIGHT> [COUNT count]",
            "Takes elements from the first list that exists, or waits for one.",
        ),
    mover("lmove", 5, push::lmove).docs(
        "source-key destination-key <LEFT | RIGHT> <LEFT | RIGHT>",
        "Moves an element from an end of one list to an end of another.",
    ),
    mover("blmove", 6, push::blmove).flags(&[Flags::BLOCKING]).docs(
        "source-key destination-key <LEFT | RIGHT> <LEFT | RIGHT> timeout",
        "Moves an element from an end of one list to an end of another, or waits for one.",
    ),
    mover("rpoplpush", 3, push::rpoplpush)
        .docs("source-key destination-key", "Moves the tail of one list to the head of another."),
    mover("brpoplpush", 4, push::brpoplpush).flags(&[Flags::BLOCKING]).docs(
        "source-key destination-key timeout",
        "Moves the tail of one list to the head of another, or waits for one.",
    ),
    Command::inspector("llen", 2, inside::llen)
        .docs("key", "Returns how many elements a list has."),
    Command::reader("lindex", 3, inside::lindex)
        .docs("key index", "Returns one element of a list."),
    Command::reader("lrange", 4, inside::lrange).docs("key start stop", "Returns part of a list."),
    Command::reader("lpos", -3, inside::lpos).docs(
        "key element [RANK rank] [COUNT count] [MAXLEN length]",
        "Returns where in a list an element is.",
    ),
    Command::writer("lset", 4, inside::lset)
        .keys(&[KeySpec::at(1).to(Access::CHANGE)])
        .docs("key index element", "Replaces one element of a list."),
    Command::writer("linsert", 5, inside::linsert)
        .keys(&[KeySpec::at(1).to(Access::EXTEND)])
        .docs("key <BEFORE | AFTER> pivot element", "Adds an element to a list, next to another."),
    shortener("lrem", inside::lrem)
        .docs("key count element", "Removes the elements of a list that equal one."),
    shortener("ltrim", inside::ltrim).docs("key start stop", "Removes all but part of a list."),
];
