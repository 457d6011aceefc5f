//! Whether the node is doing its part, so that clients may come and another node may be restarted.

use std::sync::atomic::Ordering::Relaxed;

use mortise_commands::replication::LinkState;
use mortise_commands::{Role, Server};

use crate::machine::monotonic;

pub fn check(server: &Server) -> Result<(), &'static str> {
    let (duty, map) = (server.duty.load(), server.cluster.map());
    let shard = map.topology.shard_of(map.me).ok_or("leaving its cluster")?;
    let is_linked = || {
        server.replication.status().master_link.is_some_and(|link| link.state == LinkState::Online)
    };
    Err(match duty.role {
        _ if server.loading.load(Relaxed) => "loading its data",
        _ if map.topology.is_lone() && shard.slots.is_empty() => {
            "not in a cluster, and without slots"
        }
        Role::Changing => "changing its role",
        Role::Master if !duty.gate.has_lease(monotonic) => {
            "a master without a lease from its replicas"
        }
        Role::Replica { .. } if !is_linked() => "a replica without a link to its master",
        Role::Replica { .. } if !shard.in_sync.contains(&map.me) => "a replica that is not in sync",
        _ => return Ok(()),
    })
}
