//! The commands that work on a key of any type.

mod expiry;
mod inspect;
mod listing;
mod naming;
mod payload;
#[cfg(test)]
mod tests;

pub use expiry::{clear_expiry, expire_at, expire_now};
pub use naming::{delete, store_result};

use crate::args::TimeForm::{Milliseconds, Seconds, UnixMilliseconds, UnixSeconds};
use crate::cluster::open;
use crate::command::{Access, Categories, Command, Flags, KeySpec, SlotHandler, Tip};

const fn expiry_reader(name: &'static str, handler: SlotHandler) -> Command {
    Command::reader(name, 2, handler).flags(&[Flags::FAST])
}

/// A command that replies with how many of its keys exist.
const fn tally(name: &'static str, handler: SlotHandler) -> Command {
    Command::slot(name, -2, handler).tips(&[Tip::SplitBySlot, Tip::Sum])
}

const fn object(name: &'static str, handler: SlotHandler) -> Command {
    Command::slot(name, 3, handler)
        .flags(&[Flags::READONLY])
        .keys(&const { [KeySpec::at(2).to(Access::INSPECT)] })
        .tips(&[Tip::Nondeterministic])
}

const fn restore(name: &'static str, summary: &'static str) -> Command {
    Command::slot(name, -4, payload::restore)
        .flags(&[Flags::WRITE, Flags::DENYOOM, Flags::ALONE])
        .categories(Categories::DANGEROUS)
        .keys(&const { [KeySpec::at(1).to(Access::OVERWRITE)] })
        .docs("key ttl payload [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]", summary)
}

pub const COMMANDS: &[Command] = &[
    tally("del", naming::del)
        .flags(&[Flags::WRITE])
        .keys(&[KeySpec::rest(1, 1).to(Access::REMOVE)])
        .docs("key ...", "Deletes keys."),
    tally("unlink", naming::del)
        .flags(&[Flags::WRITE, Flags::FAST])
        .keys(&[KeySpec::rest(1, 1).to(Access::REMOVE)])
        .docs("key ...", "Deletes keys, as DEL does."),
    Command::slot("copy", -3, naming::copy)
        .flags(&[Flags::WRITE, Flags::DENYOOM])
        .keys(&[KeySpec::at(1).to(Access::READ), KeySpec::at(2).to(Access::OVERWRITE)])
        .docs("source-key target-key [DB database] [REPLACE]", "Copies a value and its expiry."),
    Command::slot("rename", 3, naming::rename)
        .flags(&[Flags::WRITE])
        .keys(&[KeySpec::at(1).to(Access::TAKE), KeySpec::at(2).to(Access::OVERWRITE)])
        .docs("key new-key", "Moves a value and its expiry to another key."),
    Command::slot("renamenx", 3, naming::renamenx)
        .flags(&[Flags::WRITE, Flags::FAST])
        .keys(&[KeySpec::at(1).to(Access::TAKE), KeySpec::at(2).to(Access::CREATE)])
        .docs("key new-key", "Renames a key unless the new name is taken."),
    Command::slot("move", 3, naming::move_to_database)
        .flags(&[Flags::WRITE, Flags::FAST])
        .keys(&[KeySpec::at(1).to(Access::READ_AND_CHANGE)])
        .docs("key database", "Always fails: a cluster has one database."),
    Command::reader("dump", 2, payload::dump)
        .flags(&[Flags::ALONE])
        .tips(&[Tip::Nondeterministic])
        .docs("key", "Returns a value in the form that RESTORE takes."),
    restore("restore", "Creates a key from what DUMP returned here, in Redis or in Valkey."),
    restore("restore-asking", "Does what ASKING and RESTORE do.").flags(&[Flags::ASKING]),
    Command::node("migrate", -6, open::migrate)
        .flags(&[Flags::WRITE])
        .categories(Categories::DANGEROUS)
        .keys(&[KeySpec::found_by(open::key_positions).to(Access::TAKE)])
        .tips(&[Tip::Nondeterministic])
        .docs(
            "host port key database timeout [COPY] [REPLACE] [AUTH password | AUTH2 username password] [KEYS key ...]",
            "Moves keys to another server.",
        ),
    Command::changer("expire", -3, |call, args| expiry::set(call, args, "expire", Seconds))
        .docs("key seconds [NX | XX | GT | LT]", "Makes a key expire after some seconds."),
    Command::changer("pexpire", -3, |call, args| expiry::set(call, args, "pexpire", Milliseconds))
        .docs(
            "key milliseconds [NX | XX | GT | LT]",
            "Makes a key expire after some milliseconds.",
        ),
    Command::changer("expireat", -3, |call, args| expiry::set(call, args, "expireat", UnixSeconds))
        .docs("key unix-seconds [NX | XX | GT | LT]", "Makes a key expire at a given second."),
    Command::changer("pexpireat", -3, |call, args| {
        expiry::set(call, args, "pexpireat", UnixMilliseconds)
    })
    .docs(
        "key unix-milliseconds [NX | XX | GT | LT]",
        "Makes a key expire at a given millisecond.",
    ),
    Command::changer("persist", 2, expiry::persist).docs("key", "Removes a key's expiry."),
    expiry_reader("ttl", |call, args| expiry::get(call, args, Seconds))
        .tips(&[Tip::Nondeterministic])
        .docs("key", "Returns the seconds that a key has left."),
    expiry_reader("pttl", |call, args| expiry::get(call, args, Milliseconds))
        .tips(&[Tip::Nondeterministic])
        .docs("key", "Returns the milliseconds that a key has left."),
    expiry_reader("expiretime", |call, args| expiry::get(call, args, UnixSeconds))
        .docs("key", "Returns the Unix second at which a key expires."),
    expiry_reader("pexpiretime", |call, args| expiry::get(call, args, UnixMilliseconds))
        .docs("key", "Returns the Unix millisecond at which a key expires."),
    tally("exists", inspect::exists)
        .flags(&[Flags::READONLY, Flags::FAST])
        .keys(&[KeySpec::rest(1, 1).to(Access::INSPECT)])
        .docs("key ...", "Counts the given keys that exist."),
    tally("touch", inspect::touch)
        .flags(&[Flags::READONLY, Flags::FAST])
        .keys(&[KeySpec::rest(1, 1).to(Access::INSPECT)])
        .docs("key ...", "Marks keys as just used."),
    Command::inspector("type", 2, inspect::type_of)
        .docs("key", "Returns the type of a key's value."),
    Command::container(
        "object",
        &[
            object("object|encoding", inspect::encoding)
                .docs("key", "Returns the name of the encoding that Redis would use for a value."),
            object("object|freq", inspect::frequency)
                .docs("key", "Returns how often a key is used, under an LFU eviction policy."),
            object("object|idletime", inspect::idle_time)
                .docs("key", "Returns the seconds since a key was last used."),
            object("object|refcount", inspect::reference_count)
                .docs("key", "Returns 1 for a key that exists."),
            Command::help("object|help"),
        ],
    )
    .docs("", "Tells how a key is stored and used."),
    Command::node("keys", 2, listing::keys)
        .flags(&[Flags::READONLY, Flags::ANY_SLOT])
        .categories(Categories::DANGEROUS)
        .tips(&[Tip::ToAllShards, Tip::Unordered])
        .docs("pattern", "Lists all of this node's keys that match a pattern."),
    Command::node("scan", -2, listing::scan)
        .flags(&[Flags::READONLY, Flags::ANY_SLOT])
        .tips(&[Tip::Nondeterministic, Tip::SpecialRequest, Tip::SpecialResponse])
        .docs(
            "cursor [MATCH pattern] [COUNT count] [TYPE type]",
            "Lists this node's keys a few at a time.",
        ),
    Command::node("randomkey", 1, listing::random_key)
        .flags(&[Flags::READONLY, Flags::ANY_SLOT])
        .tips(&[Tip::ToAllShards, Tip::SpecialResponse, Tip::Nondeterministic])
        .docs("", "Returns one of this node's keys."),
];
