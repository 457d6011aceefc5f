//! The `CLUSTER` commands.

mod changes;
mod control;
pub(crate) mod farewell;
pub mod open;
mod reports;
mod slot_keys;
mod stale_keys;
mod standalone;

#[cfg(test)]
mod tests;

pub(crate) use changes::slot_range;
pub use control::{ClusterControl, ClusterView, Failure, LocalMap, Pending, Request};
use mortise_resp::Args;
pub(crate) use slot_keys::slot_number;
pub use standalone::standalone;

use crate::call::NodeCall;
use crate::command::{Categories, Command, Flags, NodeHandler, Tip};
use crate::error::Outcome;
use crate::moving::commands as moves;

pub const COMMANDS: &[Command] = &[
    Command::container("cluster", SUBCOMMANDS).docs("", "Shows and changes the cluster."),
    Command::node("asking", 1, asking)
        .categories(Categories::CONNECTION)
        .flags(&[Flags::FAST])
        .docs("", "Says that the next command follows an ASK redirect."),
    Command::node("readonly", 1, read_only)
        .categories(Categories::CONNECTION)
        .flags(&[Flags::LOADING, Flags::STALE, Flags::FAST])
        .docs("", "Lets a replica answer this connection's reads."),
    Command::node("readwrite", 1, read_write)
        .categories(Categories::CONNECTION)
        .flags(&[Flags::LOADING, Flags::STALE, Flags::FAST])
        .docs("", "Undoes READONLY."),
];

const SUBCOMMANDS: &[Command] = &[
    change("cluster|addslots", -3, changes::add_slots)
        .docs("slot ...", "Gives unassigned slots to this node."),
    change("cluster|addslotsrange", -4, changes::add_slot_ranges)
        .docs("<start end> ...", "Gives ranges of unassigned slots to this node."),
    admin("cluster|bumpepoch", 2, open::bump_epoch)
        .tips(&[Tip::Nondeterministic])
        .docs("", "Returns the shard's epoch, which never needs raising."),
    admin("cluster|cancelslotmigrations", 2, moves::cancel)
        .docs("", "Rolls back the slot moves that this node takes part in."),
    Command::node("cluster|countkeysinslot", 3, slot_keys::count)
        .flags(&[Flags::STALE, Flags::SHOWS_KEYS])
        .docs("slot", "Counts this node's keys in a slot."),
    change("cluster|delslots", -3, changes::remove_slots)
        .docs("slot ...", "Gives up slots of this node."),
    change("cluster|delslotsrange", -4, changes::remove_slot_ranges)
        .docs("<start end> ...", "Gives up ranges of this node's slots."),
    change("cluster|failover", -2, changes::fail_over)
        .docs("[FORCE | TAKEOVER]", "Makes this replica the master of its shard."),
    change("cluster|flushslots", 2, changes::remove_all_slots)
        .docs("", "Gives up all slots of a node that has no keys."),
    change("cluster|forget", 3, changes::forget)
        .docs("node-id", "Removes another node from the cluster, and frees its slots."),
    Command::node("cluster|getkeysinslot", 4, slot_keys::list)
        .flags(&[Flags::STALE, Flags::SHOWS_KEYS, Flags::ANY_SLOT])
        .tips(&[Tip::Nondeterministic])
        .docs("slot count", "Lists some of this node's keys in a slot."),
    admin("cluster|getslotmigrations", 2, moves::list)
        .docs("", "Lists this node's recent slot moves, newest first."),
    Command::help("cluster|help"),
    report("cluster|info", reports::info).docs("", "Sums up the state of the cluster."),
    Command::node("cluster|keyslot", 3, slot_keys::key_slot)
        .flags(&[Flags::STALE])
        .docs("key-name", "Returns the slot of a key."),
    change("cluster|meet", -4, changes::meet)
        .docs("ip port [bus-port]", "Puts this node and another in one cluster."),
    change("cluster|migrateslots", -4, moves::start).docs(
        "<SLOTSRANGE <start end> ... NODE node-id> ...",
        "Starts moving slots of this node, with their keys, to other masters.",
    ),
    report("cluster|myid", reports::my_id).tips(&[]).docs("", "Returns this node's id."),
    report("cluster|myshardid", reports::my_shard_id).docs("", "Returns this node's shard id."),
    report("cluster|nodes", reports::nodes).docs("", "Describes each node on a line of text."),
    admin("cluster|receive", -7, open::receive)
        .flags(&[Flags::WRITE, Flags::DENYOOM, Flags::NOSCRIPT, Flags::NO_MULTI])
        .docs(
            "ticket <NEW | REPLACE> <key-name expiry payload> ...",
            "Takes the keys that MIGRATE sends within a cluster.",
        ),
    change("cluster|recover", 2, changes::recover)
        .docs("", "Founds Raft anew after the permanent loss of most of its voters."),
    list_replicas("cluster|replicas"),
    change("cluster|replicate", 3, changes::replicate)
        .docs("node-id", "Makes this node a replica of a master."),
    Command::node("cluster|reset", -2, changes::reset)
        .flags(&[Flags::ADMIN, Flags::NOSCRIPT, Flags::STALE])
        .docs("[HARD | SOFT]", "Leaves the cluster and drops all slots; HARD takes a new id."),
    admin("cluster|saveconfig", 2, accept)
        .docs("", "Does nothing: every change is on disk before its reply."),
    change("cluster|set-config-epoch", 3, changes::set_config_epoch)
        .docs("epoch", "Sets the first epoch of a lone node's shard."),
    change("cluster|setslot", -4, open::set_slot).docs(
        "slot <IMPORTING node-id | MIGRATING node-id | NODE node-id | STABLE>",
        "Opens a slot for MIGRATE, or closes it.",
    ),
    report("cluster|shards", reports::shards).docs("", "Lists each shard's slots and nodes."),
    list_replicas("cluster|slaves"),
    report("cluster|slots", reports::slots).docs("", "Lists each range of slots with its nodes."),
];

const fn admin(name: &'static str, arity: i32, handler: NodeHandler) -> Command {
    Command::node(name, arity, handler).flags(&[
        Flags::ADMIN,
        Flags::STALE,
        Flags::NO_ASYNC_LOADING,
    ])
}

const fn change(name: &'static str, arity: i32, handler: NodeHandler) -> Command {
    admin(name, arity, handler).flags(&[Flags::CHANGES_CLUSTER])
}

/// Clients discover the cluster with these, so a node answers them even while it loads its data.
const fn report(name: &'static str, handler: NodeHandler) -> Command {
    Command::node(name, 2, handler)
        .flags(&[Flags::LOADING, Flags::STALE])
        .tips(&[Tip::Nondeterministic])
}

const fn list_replicas(name: &'static str) -> Command {
    Command::node(name, 3, reports::replicas)
        .flags(&[Flags::ADMIN, Flags::STALE])
        .tips(&[Tip::Nondeterministic])
        .docs("node-id", "Describes each replica of a master on a line of text.")
}

fn read_only(call: &mut NodeCall, args: Args) -> Outcome {
    call.session.set_readonly(true);
    accept(call, args)
}

fn read_write(call: &mut NodeCall, args: Args) -> Outcome {
    call.session.set_readonly(false);
    accept(call, args)
}

fn asking(call: &mut NodeCall, args: Args) -> Outcome {
    call.session.begin_asking();
    accept(call, args)
}

fn accept(call: &mut NodeCall, _: Args) -> Outcome {
    call.out.ok();
    Ok(())
}
