//! What the cluster looks like from this node, in the layouts that clients parse.

use std::ops::RangeInclusive;

use mortise_gossip::Health;
use mortise_resp::{Args, Value};
use mortise_slot_map::{
    Endpoint, EndpointType, Node, NodeId, Refusal, SLOT_COUNT, Shard, ShardId, Topology,
};

use super::changes::node_id;
use super::{ClusterView, Failure};
use crate::Error;
use crate::call::NodeCall;
use crate::error::Outcome;

pub fn my_id(call: &mut NodeCall, _: Args) -> Outcome {
    call.out.bulk(call.server.cluster.map().me.to_string().as_bytes());
    Ok(())
}

pub fn my_shard_id(call: &mut NodeCall, _: Args) -> Outcome {
    let map = call.server.cluster.map();
    let node = map.topology.nodes().get(&map.me);
    let node = node.ok_or(Error::fixed("ERR This node is leaving its cluster"))?;
    call.out.bulk(node.shard.to_string().as_bytes());
    Ok(())
}

pub fn info(call: &mut NodeCall, _: Args) -> Outcome {
    let view = call.server.cluster.view();
    let (map, council) = (&view.map.topology, view.map.topology.council());
    let shards = || map.shards().values().filter(|shard| !shard.slots.is_empty());
    let [ok, suspected, failed] =
        [Health::Healthy, Health::Suspected, Health::Failed].map(|health| {
            let affected = shards().filter(|shard| view.health(shard.master) == health);
            affected.map(|shard| shard.slots.len()).sum::<usize>()
        });
    let state = if ok + suspected == SLOT_COUNT { "ok" } else { "fail" };
    let leader = Some(council.leader).filter(|&leader| view.health(leader) == Health::Healthy);
    let voters: Vec<_> = council.voters.iter().map(NodeId::to_string).collect();
    let replicas = map.members().filter(|&(id, _)| !map.is_master(id)).count();
    let in_sync: usize = map.shards().values().map(|shard| shard.in_sync.len()).sum();
    let own_bus = map.nodes().get(&view.map.me).map(|node| node.address.bus.to_string());
    let fields = [
        ("state", state.to_owned()),
        ("slots_assigned", (ok + suspected + failed).to_string()),
        ("slots_ok", ok.to_string()),
        ("slots_pfail", suspected.to_string()),
        ("slots_fail", failed.to_string()),
        ("known_nodes", map.members().count().to_string()),
        ("size", shards().count().to_string()),
        ("current_epoch", map.epoch().to_string()),
        ("my_epoch", map.shard_of(view.map.me).map_or(0, |shard| shard.epoch).to_string()),
        ("replicas", replicas.to_string()),
        ("replicas_in_sync", in_sync.to_string()),
        ("raft_founded_at", map.founded_at().to_string()),
        ("raft_leader", leader.map(|id| id.to_string()).unwrap_or_default()),
        ("raft_voters", voters.join(",")),
        ("raft_settled", u8::from(view.voters_are_settled).to_string()),
        ("my_bus", own_bus.unwrap_or_default()),
    ];
    let text = fields.map(|(name, value)| format!("cluster_{name}:{value}\r\n")).concat();
    call.out.verbatim(text.as_bytes());
    Ok(())
}

pub fn nodes(call: &mut NodeCall, _: Args) -> Outcome {
    let view = call.server.cluster.view();
    let shown =
        view.map.topology.nodes().iter().filter(|(id, node)| !node.leaving || **id == view.map.me);
    let is_tls = call.session.client.is_tls();
    let text: String = shown.map(|(&id, node)| node_line(&view, id, node, is_tls) + "\n").collect();
    call.out.verbatim(text.as_bytes());
    Ok(())
}

pub fn replicas(call: &mut NodeCall, args: Args) -> Outcome {
    let (master, view) = (node_id(&args[2])?, call.server.cluster.view());
    let map = &view.map.topology;
    let node = map.nodes().get(&master).filter(|node| !node.leaving);
    let shard = node.ok_or(Failure::Refused(Refusal::UnknownNode(master)))?.shard;
    if !map.is_master(master) {
        return Err(Error::fixed("ERR The specified node is not a master"));
    }
    let replicas = nodes_of(map, shard).filter(|&(id, _)| id != master);
    let is_tls = call.session.client.is_tls();
    let lines = replicas.map(|(id, node)| Value::bulk(node_line(&view, id, node, is_tls)));
    call.out.value(&Value::Array(lines.collect()));
    Ok(())
}

/// The master first.
fn nodes_of(map: &Topology, shard: ShardId) -> impl Iterator<Item = (NodeId, &Node)> {
    let master = map.shards().get(&shard).map(|shard| shard.master);
    master.into_iter().chain(map.replicas(shard)).filter_map(|id| Some((id, map.nodes().get(&id)?)))
}

fn endpoint(view: &ClusterView, id: NodeId) -> Endpoint<'_> {
    view.map.topology.endpoint(view.map.me, id).expect("it was found in this map")
}

fn node_line(view: &ClusterView, id: NodeId, node: &Node, is_tls: bool) -> String {
    let (status, shard) = (view.status(id), view.map.topology.shard_of(id));
    let (client, bus_port) = (endpoint(view, id), node.address.bus.port());
    let name = client.hostname.map(|name| format!(",{name}")).unwrap_or_default();
    let myself = if id == view.map.me { "myself," } else { "" };
    let (health, link) = match status.health {
        Health::Healthy => ("", "connected"),
        Health::Suspected => (",fail?", "disconnected"),
        Health::Failed => (",fail", "disconnected"),
    };
    let master = shard.map(|shard| shard.master).filter(|&master| master != id);
    let (role, followed) = master.map_or(("master", "-".into()), |id| ("slave", id.to_string()));
    let ranges =
        shard.filter(|_| master.is_none()).into_iter().flat_map(|shard| shard.slots.ranges());
    let mut slots: String = ranges
        .map(|range| match range.into_inner() {
            (first, last) if first == last => format!(" {first}"),
            (first, last) => format!(" {first}-{last}"),
        })
        .collect();
    if id == view.map.me && master.is_none() {
        slots.extend(open_slots(&view.map.topology, id, node.shard));
    }
    format!(
        "{id} {}:{}@{bus_port}{name} {myself}{role}{health} {followed} {} {} {} {link}{slots}",
        client.ip,
        client.port(is_tls),
        status.ping_sent_ms,
        status.pong_received_ms,
        shard.map_or(0, |shard| shard.epoch),
    )
}

fn open_slots(map: &Topology, me: NodeId, own: ShardId) -> impl Iterator<Item = String> {
    map.open_slots_of(me).filter_map(move |(slot, open)| {
        let peer = map.shards().get(&open.peer_of(own)?)?.master;
        Some(format!(" [{slot}-{}-{peer}]", if open.source == own { '>' } else { '<' }))
    })
}

/// A failed master stays listed: some clients reject a map with holes. Clients send reads to the
/// replicas that are listed, so those must be in sync.
pub fn slots(call: &mut NodeCall, _: Args) -> Outcome {
    let view = call.server.cluster.view();
    let map = &view.map.topology;
    let (mut ranges, is_tls) = (Vec::new(), call.session.client.is_tls());
    for shard in map.shards().values() {
        let replicas = shard.in_sync.iter().filter(|&&id| view.health(id) != Health::Failed);
        let listed = [&shard.master].into_iter().chain(replicas);
        let listed =
            listed.filter_map(|&id| Some(slot_holder(id, map.endpoint(view.map.me, id)?, is_tls)));
        ranges.extend(shard.slots.ranges().map(|range| (range, listed.clone())));
    }
    ranges.sort_by_key(|(range, _)| *range.start());
    call.out.array(ranges.len());
    for (range, listed) in ranges {
        call.out.value(&Value::Array(bounds(range).into_iter().chain(listed).collect()));
    }
    Ok(())
}

/// Whichever of its address and name does not come first follows as a detail.
fn slot_holder(id: NodeId, at: Endpoint, is_tls: bool) -> Value {
    let ip = (at.shown_as != EndpointType::Ip).then(|| ("ip", Value::bulk(at.ip.to_string())));
    let name = at.hostname.filter(|_| at.shown_as != EndpointType::Hostname);
    Value::Array(vec![
        if at.shown_as == EndpointType::Unknown { Value::Null } else { Value::bulk(at.host()) },
        Value::Integer(at.port(is_tls).into()),
        Value::bulk(id.to_string()),
        Value::fields(ip.into_iter().chain(name.map(|name| ("hostname", Value::bulk(name))))),
    ])
}

pub fn shards(call: &mut NodeCall, _: Args) -> Outcome {
    let view = call.server.cluster.view();
    let map = &view.map.topology;
    let describe_node = |shard: &Shard, id: NodeId| {
        let (at, is_master) = (endpoint(&view, id), id == shard.master);
        // Offsets are not gossiped, so a node knows only its own.
        let offset = if id == view.map.me { call.server.replication.status().offset } else { 0 };
        let health = match view.health(id) {
            Health::Failed => "fail",
            _ if is_master || shard.in_sync.contains(&id) => "online",
            _ => "loading",
        };
        let port = |port: Option<u16>| port.map(|port| Value::Integer(port.into()));
        let fields = [
            ("id", Some(Value::bulk(id.to_string()))),
            ("port", port(at.plain_port)),
            ("tls-port", port(at.tls_port)),
            ("ip", Some(Value::bulk(at.ip.to_string()))),
            ("endpoint", Some(Value::bulk(at.host()))),
            ("hostname", at.hostname.map(Value::bulk)),
            ("role", Some(Value::bulk(if is_master { "master" } else { "replica" }))),
            ("replication-offset", Some(Value::Integer(offset as i64))),
            ("health", Some(Value::bulk(health))),
        ];
        Value::fields(fields.into_iter().filter_map(|(name, value)| Some((name, value?))))
    };
    let describe = |(&id, shard): (&ShardId, &Shard)| {
        let nodes = nodes_of(map, id).map(|(id, _)| describe_node(shard, id));
        Value::fields([
            ("slots", Value::Array(shard.slots.ranges().flat_map(bounds).collect())),
            ("nodes", Value::Array(nodes.collect())),
        ])
    };
    let mut shards: Vec<_> = map.shards().iter().collect();
    shards.sort_by_key(|(_, shard)| shard.slots.first().unwrap_or(u16::MAX));
    let reply = Value::Array(shards.into_iter().map(describe).collect());
    call.out.value(&reply);
    Ok(())
}

fn bounds(range: RangeInclusive<u16>) -> [Value; 2] {
    [range.start(), range.end()].map(|&slot| Value::Integer(slot.into()))
}
