//! What the log says about failures and failovers: who saw what, since when, and who took over.

use mortise_gossip::{Evidence, Health};
use mortise_slot_map::{NodeId, Topology};

fn address(map: &Topology, node: NodeId) -> String {
    map.nodes().get(&node).map_or_else(|| node.to_string(), |it| it.address.client.to_string())
}

pub fn health_changed(map: &Topology, node: NodeId, health: Health, evidence: Option<Evidence>) {
    let (role, at) = (if map.is_master(node) { "master" } else { "replica" }, address(map, node));
    let Some(Evidence { silent_for, is_refusing, witnesses }) =
        evidence.filter(|_| health != Health::Healthy)
    else {
        return tracing::info!(%node, address = at, role, "a node answers again");
    };
    let testimonies = witnesses.iter().map(|&(who, what)| format!("{}: {what}", address(map, who)));
    tracing::warn!(
        %node,
        address = at,
        role,
        silent_ms = silent_for.as_millis() as u64,
        refuses_connections = is_refusing,
        witnesses = testimonies.collect::<Vec<_>>().join(", "),
        "{}",
        if health == Health::Failed { "a node has failed" } else { "a node is suspected" },
    );
}

pub fn map_changed(old: &Topology, new: &Topology, health: impl Fn(NodeId) -> Health) {
    for (id, shard) in new.shards() {
        if let Some(before) = old.shards().get(id).filter(|before| before.master != shard.master) {
            tracing::warn!(
                shard = %id,
                epoch = shard.epoch,
                master = address(new, shard.master),
                was_in_sync = before.in_sync.contains(&shard.master),
                former = address(old, before.master),
                former_health = ?health(before.master),
                "a shard has a new master",
            );
        }
    }
    if old.council().leader != new.council().leader {
        tracing::info!(leader = address(new, new.council().leader), "Raft has a new leader");
    }
}
