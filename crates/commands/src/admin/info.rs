//! `INFO`: what commands know of the node, and what its host adds.

use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;

use mortise_gossip::PeerStatus;
use mortise_resp::Args;
use mortise_scripting::REDIS_VERSION;

use super::command_reports;
use crate::call::NodeCall;
use crate::connection::Paused;
use crate::error::Outcome;
use crate::{Client, Counter, pubsub, replication};

/// The fields of one section, in the order in which they were first set.
#[derive(Default)]
pub struct InfoFields(Vec<(String, String)>);

impl InfoFields {
    /// Adds a field, or replaces the one with that name.
    pub fn set(&mut self, name: &str, value: impl Display) {
        let value = value.to_string().replace(char::is_control, " ");
        match self.0.iter_mut().find(|(known, _)| known == name) {
            Some((_, old)) => *old = value,
            None => self.0.push((name.into(), value)),
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        Some(&self.0.iter().find(|(known, _)| known == name)?.1)
    }

    pub(super) fn number(&self, name: &str) -> Option<i64> {
        self.get(name)?.parse().ok()
    }

    /// Adds a size in bytes, and `NAME_human` with the same size for people.
    pub fn set_size(&mut self, name: &str, bytes: usize) {
        self.set(name, bytes);
        let human = match bytes.max(1).ilog(1024).min(4) {
            0 => format!("{bytes}B"),
            power => {
                let unit = ["K", "M", "G", "T"][power as usize - 1];
                format!("{:.2}{unit}", bytes as f64 / 1024f64.powf(power.into()))
            }
        };
        self.set(&format!("{name}_human"), human);
    }
}

type Section = (&'static str, fn(&NodeCall, &mut InfoFields));

const SECTIONS: &[Section] = &[
    ("Server", server),
    ("Clients", clients),
    ("Memory", memory),
    ("Persistence", |call, fields| {
        fields.set("loading", u8::from(call.server.loading.load(Relaxed)))
    }),
    ("Stats", stats),
    ("Replication", replication),
    ("CPU", |_, _| {}),
    ("Commandstats", command_reports::calls),
    ("Errorstats", command_reports::errors),
    ("Latencystats", command_reports::percentiles),
    ("Cluster", cluster),
    ("Keyspace", keyspace),
];

/// These are given only if they are asked for.
const LONG_SECTIONS: [&str; 2] = ["Commandstats", "Latencystats"];

pub fn info(call: &mut NodeCall, args: Args) -> Outcome {
    let names = |name: &str| args.from(1).any(|word| word.eq_ignore_ascii_case(name.as_bytes()));
    let (all, default) = (names("all") || names("everything"), args.len() == 1 || names("default"));
    let mut sections = Vec::new();
    for (title, fill) in SECTIONS {
        if all || default && !LONG_SECTIONS.contains(title) || names(title) {
            let mut fields = InfoFields::default();
            fill(call, &mut fields);
            call.server.host.info(&title.to_lowercase(), &mut fields);
            let lines: String =
                fields.0.iter().map(|(name, value)| format!("{name}:{value}\r\n")).collect();
            sections.push(format!("# {title}\r\n{lines}"));
        }
    }
    call.out.verbatim(sections.join("\r\n").as_bytes());
    Ok(())
}

fn server(call: &NodeCall, fields: &mut InfoFields) {
    fields.set("redis_version", REDIS_VERSION);
    fields.set("mortise_version", env!("CARGO_PKG_VERSION"));
    fields.set("redis_mode", call.server.mode());
    fields.set("arch_bits", usize::BITS);
    fields.set("server_time_usec", call.now.unix_ms * 1000);
}

fn clients(call: &NodeCall, fields: &mut InfoFields) {
    let clients = call.server.clients.list();
    fields.set("connected_clients", clients.len());
    call.server.clients.trends.lock().report_buffers(fields);
    let paused = call.server.clients.pause.at(call.now.unix_ms);
    let is_blocked = |client: &Client| {
        client.is_blocked.load(Relaxed) || paused.is_some() && client.is_waiting.load(Relaxed)
    };
    fields.set("blocked_clients", clients.iter().filter(|client| is_blocked(client)).count());
    let (blocking_keys, on_no_key) = call.server.observers.count_blocking_keys();
    fields.set("total_blocking_keys", blocking_keys);
    fields.set("total_blocking_keys_on_nokey", on_no_key);
    fields.set("tracking_clients", call.server.hub.tracker.client_count());
    fields.set("pubsub_clients", clients.iter().filter(|client| client.is_subscriber()).count());
    let actions = match paused {
        None => "none",
        Some(Paused::Writes) => "write",
        Some(Paused::All) => "all",
    };
    fields.set("paused_actions", actions);
}

fn memory(call: &NodeCall, fields: &mut InfoFields) {
    crate::script::memory_info(call, fields);
    let held =
        |client: &Client| client.input_bytes.load(Relaxed) + client.output_bytes.load(Relaxed);
    let clients = call.server.clients.list();
    fields.set("mem_clients_normal", clients.iter().map(|client| held(client)).sum::<usize>());
    let backlog = call.server.replication.status().backlog;
    fields.set("mem_replication_backlog", backlog.map_or(0, |held| held.end - held.start));
}

fn replication(call: &NodeCall, fields: &mut InfoFields) {
    replication::info(call, fields);
    let status = call.server.replication.status();
    for link in &status.replicas {
        let lag = status.offset.saturating_sub(link.offset);
        fields.set(&format!("replica_lag_bytes_{}", link.node), lag);
    }
}

fn cluster(call: &NodeCall, fields: &mut InfoFields) {
    fields.set("cluster_enabled", u8::from(!call.server.is_single_shard()));
    let peers = call.server.cluster.view().peers;
    if let Some(skew_ms) = peers.values().filter_map(PeerStatus::certain_skew_ms).max() {
        fields.set("cluster_max_clock_skew_ms", skew_ms);
    }
}

fn stats(call: &NodeCall, fields: &mut InfoFields) {
    replication::stats(call, fields);
    fields.set("evicted_scripts", call.server.scripts.stats().evictions);
    for (name, counter) in [
        ("total_connections_received", Counter::Connections),
        ("total_net_input_bytes", Counter::BytesIn),
        ("total_net_output_bytes", Counter::BytesOut),
        ("rejected_connections", Counter::RejectedConnections),
        ("expired_keys", Counter::ExpiredKeys),
        ("evicted_keys", Counter::EvictedKeys),
        ("evicted_clients", Counter::EvictedClients),
        ("keyspace_hits", Counter::Hits),
        ("keyspace_misses", Counter::Misses),
    ] {
        fields.set(name, call.server.clients.statistic(counter));
    }
    let statistics = &call.server.clients.statistics;
    fields.set("total_error_replies", statistics.errors().values().sum::<u64>());
    fields.set("total_commands_processed", statistics.call_count());
    call.server.clients.trends.lock().report_rates(fields);
    pubsub::stats(call, fields);
    call.server.acl.info(fields);
    call.server.hub.tracker.stats(fields);
}

fn keyspace(call: &NodeCall, fields: &mut InfoFields) {
    let (keys, expires) = (call.server.keyspace.key_count(), call.server.keyspace.volatile_count());
    if keys > 0 {
        // Parsers expect `avg_ttl`. Redis too gives 0 when it has no estimate.
        fields.set("db0", format_args!("keys={keys},expires={expires},avg_ttl=0"));
    }
}
