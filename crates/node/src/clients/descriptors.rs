//! Keeps clients from taking the descriptors that files and peers need.

use std::fs::File;
use std::io;

use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::config::Config;
use crate::net::MAX_HANDSHAKES;

/// For listeners, runtimes and files, and for bus connections that have yet to say who they are.
const RESERVED: usize = 160;
const RESERVED_PER_THREAD: usize = 2;
/// Gossip, Raft, replication and published messages, each way.
const RESERVED_PER_NODE: usize = 8;

pub fn raise_limit() {
    let files = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }) {
        tracing::warn!(%error, limit = files.current, "cannot raise the limit on open files");
    }
}

/// How many clients the limit on open files leaves room for now.
pub fn room_for_clients(config: &Config, nodes: usize) -> usize {
    let limit = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
    let is_bus_guarded = config.bus_has_certificates() || config.cluster_secret.is_some();
    let handshakes =
        MAX_HANDSHAKES * (usize::from(config.tls_port != 0) + usize::from(is_bus_guarded));
    let reserved =
        RESERVED + handshakes + config.threads * RESERVED_PER_THREAD + nodes * RESERVED_PER_NODE;
    // An operator must be able to get in, however low it is.
    limit.saturating_sub(reserved).max(limit / 8)
}

/// Given up when there is no other descriptor, so that a client can still be told to go away.
pub fn spare() -> Option<File> {
    File::open("/dev/null").ok()
}

pub fn have_run_out(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE))
}
