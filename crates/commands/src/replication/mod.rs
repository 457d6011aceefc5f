//! The commands about replication.

mod control;
mod following;
mod reports;
mod translation;
mod waiting;

#[cfg(test)]
mod tests;

pub use control::*;
pub(crate) use following::Following;
pub use following::{Dialect, Feed, Introduction};
use mortise_resp::Args;
pub(crate) use reports::{info, is_replica, stats};
pub use translation::{Translator, Untranslatable};

use crate::Error;
use crate::call::NodeCall;
use crate::command::{Categories, Command, Flags, NodeHandler, Tip};
use crate::error::Outcome;

pub(crate) const COMMANDS: &[Command] = &[
    Command::node("role", 1, reports::role)
        .flags(&[Flags::NOSCRIPT, Flags::LOADING, Flags::STALE, Flags::FAST])
        .categories(Categories::ADMIN.union(Categories::DANGEROUS))
        .docs("", "Tells whether this node is a master or a replica, and how far its stream goes."),
    Command::node("replconf", -1, following::configure)
        .flags(&[Flags::ADMIN, Flags::NOSCRIPT, Flags::LOADING, Flags::STALE, Flags::ALLOW_BUSY])
        .docs("", "Describes a Redis or Valkey server or tool that is about to follow this node."),
    sync("sync", 1, following::sync).docs("", "Sends a snapshot, and then every committed write."),
    sync("psync", -3, following::partial_sync)
        .docs("replicationid offset", "Lets a Redis or Valkey server follow, from a full copy."),
    refused("replicaof"),
    refused("slaveof"),
    Command::node("failover", -1, |_, _| {
        Err(Error::fixed("ERR FAILOVER not allowed in cluster mode."))
    })
    .flags(&[Flags::ADMIN, Flags::NOSCRIPT, Flags::STALE])
    .docs("", "Always fails: a cluster uses CLUSTER FAILOVER."),
    wait("wait", 3, waiting::wait)
        .docs("numreplicas timeout", "Waits until replicas show this connection's writes."),
    wait("waitaof", 4, waiting::wait_for_fsync)
        .docs("numlocal numreplicas timeout", "Waits until this connection's writes are on disk."),
];

const fn wait(name: &'static str, arity: i32, handler: NodeHandler) -> Command {
    Command::node(name, arity, handler)
        .flags(&[Flags::BLOCKING])
        .categories(Categories::BLOCKING.union(Categories::CONNECTION))
        .tips(&[Tip::ToAllShards, Tip::Minimum])
}

const fn sync(name: &'static str, arity: i32, handler: NodeHandler) -> Command {
    Command::node(name, arity, handler).flags(&[
        Flags::ADMIN,
        Flags::NOSCRIPT,
        Flags::NO_ASYNC_LOADING,
        Flags::NO_MULTI,
    ])
}

const fn refused(name: &'static str) -> Command {
    Command::node(name, 3, replica_of)
        .flags(&[Flags::ADMIN, Flags::NOSCRIPT, Flags::STALE, Flags::NO_ASYNC_LOADING])
        .docs("host port", "Always fails: a cluster uses CLUSTER REPLICATE.")
}

fn replica_of(_: &mut NodeCall, _: Args) -> Outcome {
    Err(Error::fixed("ERR REPLICAOF not allowed in cluster mode."))
}
