//! The stream commands.

mod append;
mod claim;
mod effects;
mod entries;
mod groups;
mod ids;
mod info;
mod pending;
mod read;
mod read_group;
mod reply;
#[cfg(test)]
mod tests;

use crate::call::SlotCall;
use crate::command::{Access, Command, Flags, KeySpec, SlotHandler, Tip};

/// The time in the type that groups record it in.
#[inline]
fn unix_ms(call: &SlotCall) -> i64 {
    call.db.now().unix_ms.cast_signed()
}

const fn on_groups(name: &'static str, arity: i32, handler: SlotHandler) -> Command {
    Command::slot(name, arity, handler).flags(&[Flags::WRITE])
}

const fn report(name: &'static str, arity: i32, handler: SlotHandler) -> Command {
    Command::reader(name, arity, handler).keys(&const { [KeySpec::at(2).to(Access::READ)] })
}

const fn streams_from(first: usize) -> KeySpec {
    KeySpec::rest(first, 1).after("STREAMS", read::find_keys).to(Access::READ)
}

const PRUNE: Access = Access::RW.union(Access::DELETE);

pub const COMMANDS: &[Command] = &[
    Command::changer("xadd", -5, append::xadd).flags(&[Flags::DENYOOM, Flags::SCALES]).tips(&[Tip::Nondeterministic]).docs(
        "key [NOMKSTREAM] [<MAXLEN | MINID> [exactness] threshold [LIMIT count]] id <field value> ...",
        "Adds an entry to the end of a stream. The id * is chosen from the clock.",
    ),
    Command::slot("xtrim", -4, append::xtrim)
        .flags(&[Flags::WRITE])
        .keys(&[KeySpec::at(1).to(PRUNE)])
        .tips(&[Tip::Nondeterministic])
        .docs(
            "key <MAXLEN | MINID> [exactness] threshold [LIMIT count]",
            "Removes a stream's oldest entries: exactly with =, or in whole nodes with ~.",
        ),
    Command::changer("xdel", -3, entries::xdel)
        .keys(&[KeySpec::at(1).to(PRUNE)])
        .docs("key id ...", "Removes entries from a stream."),
    Command::changer("xsetid", -3, entries::xsetid).flags(&[Flags::DENYOOM]).docs(
        "key last-id [ENTRIESADDED count] [MAXDELETEDID id]",
        "Sets what a stream remembers of its past.",
    ),
    Command::inspector("xlen", 2, entries::xlen)
        .docs("key", "Counts a stream's entries."),
    Command::reader("xrange", -4, entries::xrange)
        .docs("key start end [COUNT count]", "Returns the entries between two ids."),
    Command::reader("xrevrange", -4, entries::xrevrange)
        .docs("key end start [COUNT count]", "Returns the entries between two ids, newest first."),
    Command::reader("xread", -4, read::xread).flags(&[Flags::BLOCKING]).keys(&[streams_from(1)]).docs(
        "[COUNT count] [BLOCK milliseconds] STREAMS key ... id ...",
        "Returns the entries after an id in each stream, and can wait for them.",
    ),
    on_groups("xreadgroup", -7, read_group::xreadgroup)
        .flags(&[Flags::BLOCKING])
        .keys(&[streams_from(4)])
        .docs(
            "GROUP group consumer [COUNT count] [BLOCK milliseconds] [NOACK] STREAMS key ... id ...",
            "Delivers new entries to a consumer for the id >, or else its pending ones again.",
        ),
    Command::changer("xack", -4, pending::xack)
        .docs("key group id ...", "Takes entries off a group's pending list."),
    Command::reader("xpending", -3, pending::xpending).tips(&[Tip::Nondeterministic]).docs(
        "key group [[IDLE milliseconds] start end count [consumer]]",
        "Sums up or lists the entries that a group has yet to acknowledge.",
    ),
    Command::changer("xclaim", -6, claim::xclaim).tips(&[Tip::Nondeterministic]).docs(
        "key group consumer min-idle-time id ... [IDLE milliseconds] [TIME unix-milliseconds] \
         [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID id]",
        "Hands the given pending entries to a consumer.",
    ),
    Command::changer("xautoclaim", -6, claim::xautoclaim)
        .flags(&[Flags::SCALES])
        .keys(&[KeySpec::at(1).to(PRUNE)])
        .tips(&[Tip::Nondeterministic])
        .docs(
            "key group consumer min-idle-time start [COUNT count] [JUSTID]",
            "Scans for idle pending entries and hands them to a consumer.",
        ),
    Command::container("xgroup", XGROUP).docs("", "Manages consumer groups."),
    Command::container("xinfo", XINFO).docs("", "Describes streams and their groups."),
];

const XGROUP: &[Command] = &[
    on_groups("xgroup|create", -5, groups::create)
        .flags(&[Flags::DENYOOM])
        .keys(&[KeySpec::at(2).to(Access::EXTEND)])
        .docs(
            "key group id [MKSTREAM] [ENTRIESREAD count]",
            "Makes a group that reads on from an id, or from the end for $.",
        ),
    on_groups("xgroup|setid", -5, groups::set_id)
        .keys(&[KeySpec::at(2).to(Access::CHANGE)])
        .docs("key group id [ENTRIESREAD count]", "Moves the id from which a group reads on."),
    on_groups("xgroup|destroy", 4, groups::destroy)
        .keys(&[KeySpec::at(2).to(PRUNE)])
        .docs("key group", "Removes a group."),
    on_groups("xgroup|createconsumer", 5, groups::create_consumer)
        .flags(&[Flags::DENYOOM])
        .keys(&[KeySpec::at(2).to(Access::EXTEND)])
        .docs("key group consumer", "Adds a consumer to a group."),
    on_groups("xgroup|delconsumer", 5, groups::delete_consumer)
        .keys(&[KeySpec::at(2).to(PRUNE)])
        .docs("key group consumer", "Removes a consumer and forgets its pending entries."),
    Command::help("xgroup|help"),
];

const XINFO: &[Command] = &[
    report("xinfo|stream", -3, info::stream)
        .docs("key [FULL [COUNT count]]", "Describes a stream."),
    report("xinfo|groups", 3, info::groups).docs("key", "Lists a stream's groups."),
    report("xinfo|consumers", 4, info::consumers)
        .tips(&[Tip::Nondeterministic])
        .docs("key group", "Lists a group's consumers."),
    Command::help("xinfo|help"),
];
