//! Tests of real `mortise` processes, as clients and operators see them.

pub mod support;

mod blocking;
mod caching;
mod cli_admin;
mod cli_local;
mod cli_reshape;
mod cli_serve;
mod cli_watch;
mod cluster;
mod commands;
mod failover;
mod followers;
mod functions;
mod lock_guard;
mod locks;
mod manual;
mod memory;
mod monitoring;
mod moves;
mod network;
mod open_slots;
mod persistence;
mod protocol;
mod pubsub;
mod replication;
mod scripts;
mod security;
mod single_shard;
mod streams;
mod transfer;
