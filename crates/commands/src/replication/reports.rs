//! `ROLE`, and what `INFO` says about replication, in the layouts that clients parse.

use mortise_resp::{Args, Value};

use super::{LinkState, MasterLink, ReplicaLink, ReplicationStatus};
use crate::call::NodeCall;
use crate::error::Outcome;
use crate::{InfoFields, Server};

const NO_ID: &str = "0000000000000000000000000000000000000000";

pub fn is_replica(server: &Server) -> bool {
    server.replication.status().master_link.is_some()
}

/// With each node's port of the kind that the client uses.
fn status_for(call: &NodeCall) -> ReplicationStatus {
    let (mut status, map) = (call.server.replication.status(), call.server.cluster.map());
    let master = status.master_link.iter_mut().map(|link| (link.node, &mut link.master));
    let replicas = status.replicas.iter_mut().map(|link| (link.node, &mut link.address));
    for (node, address) in master.chain(replicas) {
        if let Some(endpoint) = map.topology.endpoint(map.me, node) {
            address.set_port(endpoint.port(call.session.client.is_tls()));
        }
    }
    status
}

pub fn role(call: &mut NodeCall, _: Args) -> Outcome {
    let status = status_for(call);
    let reply = match status.master_link {
        Some(MasterLink { master, state, applied, .. }) => {
            let (state, offset) = match state {
                LinkState::Connecting => ("connect", -1),
                LinkState::Syncing => ("sync", -1),
                LinkState::Online => ("connected", applied as i64),
            };
            vec![
                Value::bulk("slave"),
                Value::bulk(master.ip().to_string()),
                Value::Integer(master.port().into()),
                Value::bulk(state),
                Value::Integer(offset),
            ]
        }
        None => {
            let online = status.replicas.iter().filter(|link| link.state == LinkState::Online);
            let replicas = online.map(|ReplicaLink { address, offset, .. }| {
                let words =
                    [address.ip().to_string(), address.port().to_string(), offset.to_string()];
                Value::Array(words.map(Value::bulk).into())
            });
            let offset = Value::Integer(status.offset as i64);
            vec![Value::bulk("master"), offset, Value::Array(replicas.collect())]
        }
    };
    call.out.value(&Value::Array(reply));
    Ok(())
}

pub fn info(call: &NodeCall, fields: &mut InfoFields) {
    let (status, map) = (status_for(call), call.server.cluster.map());
    let in_sync = || map.topology.shard_of(map.me).into_iter().flat_map(|shard| &shard.in_sync);
    if let Some(MasterLink { master, state, applied, .. }) = status.master_link {
        fields.set("role", "slave");
        fields.set("master_host", master.ip());
        fields.set("master_port", master.port());
        fields.set("master_link_status", if state == LinkState::Online { "up" } else { "down" });
        fields.set("master_sync_in_progress", u8::from(state == LinkState::Syncing));
        fields.set("slave_read_repl_offset", status.offset);
        fields.set("slave_repl_offset", applied);
        fields.set("slave_read_only", 1);
        fields.set("in_sync", u8::from(in_sync().any(|&id| id == map.me)));
    } else {
        fields.set("role", "master");
        fields.set("in_sync_replicas", in_sync().count());
    }
    fields.set("connected_slaves", status.replicas.len());
    for (index, link) in status.replicas.iter().enumerate() {
        let (ip, port, lag) = (link.address.ip(), link.address.port(), link.lag.as_secs());
        let state = state_name(link.state);
        let line = format!("ip={ip},port={port},state={state},offset={},lag={lag}", link.offset);
        fields.set(&format!("slave{index}"), line);
    }
    // Redisson waits for as many replicas as `connected_slaves` says, and `WAIT` never counts these.
    fields.set("connected_followers", status.followers.len());
    for (index, link) in status.followers.iter().enumerate() {
        let (ip, port, lag) = (link.address.ip(), link.address.port(), link.lag.as_secs());
        let state = state_name(link.state);
        let line = format!("ip={ip},port={port},state={state},behind={},lag={lag}", link.behind);
        fields.set(&format!("follower{index}"), line);
    }
    // Redis numbers the first byte of a stream 1.
    let previous = status.previous_id.as_ref();
    fields.set("master_replid", &status.id);
    fields.set("master_replid2", previous.map_or(NO_ID, |(id, _)| id));
    fields.set("master_repl_offset", status.offset);
    fields.set("second_repl_offset", previous.map_or(-1, |&(_, end)| end as i64 + 1));
    let backlog = status.backlog.as_ref();
    fields.set("repl_backlog_active", u8::from(backlog.is_some()));
    fields.set("repl_backlog_size", status.backlog_size);
    fields.set("repl_backlog_first_byte_offset", backlog.map_or(0, |held| held.start + 1));
    fields.set("repl_backlog_histlen", backlog.map_or(0, |held| held.end - held.start));
}

fn state_name(state: LinkState) -> &'static str {
    match state {
        LinkState::Connecting => "wait_bgsave",
        LinkState::Syncing => "send_bulk",
        LinkState::Online => "online",
    }
}

pub fn stats(call: &NodeCall, fields: &mut InfoFields) {
    let status = call.server.replication.status();
    fields.set("sync_full", status.full_syncs);
    fields.set("sync_partial_ok", status.partial_syncs);
    fields.set("sync_partial_err", status.refused_partial_syncs);
    fields.set("total_net_repl_input_bytes", status.received_bytes);
    fields.set("total_net_repl_output_bytes", status.sent_bytes);
}
