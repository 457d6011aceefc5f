//! The generators of each family. Every command needs one, or a reason to be exempt.

mod acl;
mod bitmap;
mod cache;
mod cluster;
mod connection;
mod geo;
mod hash;
mod hyperloglog;
mod keys;
mod list;
mod pubsub;
mod script;
mod server;
mod set;
mod sort;
mod sorted_set;
mod stream;
mod string;
mod transaction;

use super::comparison::Comparison::*;
use super::family::{Family, OWN};
use super::generator::{Generator, command};

pub const FAMILIES: &[Family] = &[
    acl::FAMILY,
    bitmap::FAMILY,
    cache::FAMILY,
    cluster::FAMILY,
    connection::FAMILY,
    geo::FAMILY,
    hash::FAMILY,
    hyperloglog::FAMILY,
    keys::FAMILY,
    list::FAMILY,
    pubsub::FAMILY,
    script::FAMILY,
    server::FAMILY,
    set::FAMILY,
    sort::FAMILY,
    sorted_set::FAMILY,
    stream::FAMILY,
    string::FAMILY,
    transaction::FAMILY,
];

/// Mixed into a family that runs alone, so that its keys vanish, move, expire and change type.
pub const BACKGROUND: Family = Family::new(
    "background",
    &[
        command("del", "<key>").seldom(),
        command("set", "<key> <value>").seldom(),
        command("copy", "<key> <key> REPLACE").seldom(),
        command("rename", "<key> <key>").seldom(),
        command("pexpireat", "<key> <unix-milliseconds>").seldom(),
    ],
);
