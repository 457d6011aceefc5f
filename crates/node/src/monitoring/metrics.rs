//! The node's figures for Prometheus, read afresh for each scrape. No label holds a client's text.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use mortise_commands::replication::LinkState;
use mortise_commands::statistics::{CommandTotals, is_own_code};
use mortise_commands::{Counter, InfoFields, Role, Server};
use mortise_gossip::{Health, PeerStatus};
use mortise_slot_map::SLOT_COUNT;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use super::http::Response;
use super::readiness;

/// The ends of the buckets for commands, as powers of two of nanoseconds: 1 µs to 1 s.
const BUCKET_POWERS: [u32; 11] = [10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30];

const COUNTERS: &[(Counter, &str, &str)] = &[
    (Counter::Connections, "connections_accepted", "Client connections accepted"),
    (Counter::RejectedConnections, "connections_rejected", "Connections refused at maxclients"),
    (Counter::EvictedClients, "evicted_clients", "Clients closed at maxmemory-clients"),
    (Counter::BytesIn, "net_input_bytes", "Bytes read from clients"),
    (Counter::BytesOut, "net_output_bytes", "Bytes written to clients"),
    (Counter::Hits, "keyspace_hits", "Reads that found their key"),
    (Counter::Misses, "keyspace_misses", "Reads that did not find their key"),
    (Counter::ExpiredKeys, "expired_keys", "Keys removed because they expired"),
    (Counter::EvictedKeys, "evicted_keys", "Keys removed at maxmemory"),
];

/// Gauges that are fields of `INFO`.
const FIELDS: &[(&str, &str, &str)] = &[
    ("uptime_in_seconds", "uptime_seconds", "Time since the process started"),
    ("maxclients", "max_clients", "The limit on connected clients"),
    ("used_memory", "memory_used_bytes", "Memory allocated"),
    ("used_memory_rss", "memory_resident_bytes", "Memory resident"),
    ("mem_not_counted_for_evict", "memory_exempt_bytes", "Memory allocated outside the limit"),
    ("maxmemory", "memory_limit_bytes", "The memory limit, or 0"),
    ("rdb_last_save_time", "last_snapshot_timestamp_seconds", "When a snapshot was last saved"),
    ("aof_current_size", "data_files_bytes", "The size of the snapshot and the log"),
];

pub fn registry(server: Arc<Server>) -> Registry {
    let mut registry = Registry::with_prefix("mortise");
    registry.register_collector(Box::new(Node(server)));
    registry
}

pub fn page(registry: &Registry) -> Response {
    let mut body = String::new();
    prometheus_text::encode(&mut body, registry).expect("a string takes any write");
    Response { status: 200, content_type: "text/plain; version=0.0.4; charset=utf-8", body }
}

struct Node(Arc<Server>);

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Node")
    }
}

impl Collector for Node {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let page = &mut Page(encoder);
        [process, data, commands, replication, cluster]
            .iter()
            .try_for_each(|add| add(&self.0, page))
    }
}

struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    fn single(&mut self, name: &str, help: &str, metric: impl EncodeMetric) -> fmt::Result {
        metric.encode(self.0.encode_descriptor(name, help, None, metric.metric_type())?)
    }

    fn gauge(&mut self, name: &str, help: &str, value: impl Into<f64>) -> fmt::Result {
        self.single(name, help, ConstGauge::new(value.into()))
    }

    fn counter(&mut self, name: &str, help: &str, value: u64) -> fmt::Result {
        self.single(name, help, ConstCounter::new(value))
    }

    /// A metric with one label.
    fn family<M: EncodeMetric>(
        &mut self,
        (name, label): (&str, &str),
        help: &str,
        members: impl IntoIterator<Item = (impl AsRef<str>, M)>,
    ) -> fmt::Result {
        let mut members = members.into_iter().peekable();
        let Some((_, first)) = members.peek() else { return Ok(()) };
        let mut family = self.0.encode_descriptor(name, help, None, first.metric_type())?;
        members.try_for_each(|(value, metric)| {
            metric.encode(family.encode_family(&[(label, value.as_ref())])?)
        })
    }
}

fn process(server: &Server, page: &mut Page) -> fmt::Result {
    let version = [(env!("CARGO_PKG_VERSION"), ConstGauge::new(1))];
    page.family(("build_info", "version"), "The version that runs", version)?;
    page.gauge("ready", "Whether /readyz succeeds", readiness::check(server).is_ok())?;
    let mut fields = InfoFields::default();
    for section in ["server", "clients", "memory", "persistence", "cpu"] {
        server.host.info(section, &mut fields);
    }
    let number = |field| fields.get(field)?.parse::<f64>().ok();
    for (field, name, help) in FIELDS {
        number(field).map_or(Ok(()), |value| page.gauge(name, help, value))?;
    }
    let modes = [("user", "used_cpu_user"), ("system", "used_cpu_sys")].into_iter();
    let times = modes.filter_map(|(mode, field)| Some((mode, ConstCounter::new(number(field)?))));
    page.family(("cpu_seconds", "mode"), "CPU time used", times)?;
    let has_failed = |field| fields.get(field) == Some("err");
    page.gauge(
        "snapshot_failed",
        "Whether the last snapshot failed",
        has_failed("rdb_last_bgsave_status"),
    )?;
    page.gauge(
        "log_refusing_writes",
        "Whether the disk is full",
        has_failed("aof_last_write_status"),
    )?;
    if let Some((count, micros)) = number("aof_fsyncs").zip(number("aof_fsync_usec")) {
        page.counter("log_fsyncs", "Fsyncs of the log", count as u64)?;
        page.single(
            "log_fsync_seconds",
            "Time in fsyncs of the log",
            ConstCounter::new(micros / 1e6),
        )?;
    }
    Ok(())
}

fn data(server: &Server, page: &mut Page) -> fmt::Result {
    page.gauge("keys", "Keys held", server.keyspace.key_count() as f64)?;
    page.gauge("expiring_keys", "Keys with an expiry", server.keyspace.volatile_count() as f64)?;
    let clients = server.clients.list();
    let blocked = clients.iter().filter(|client| client.is_blocked.load(Relaxed)).count();
    page.gauge("connected_clients", "Clients connected", clients.len() as f64)?;
    page.gauge("blocked_clients", "Clients in a command that waits", blocked as f64)?;
    COUNTERS.iter().try_for_each(|&(counter, name, help)| {
        page.counter(name, help, server.clients.statistic(counter))
    })
}

fn commands(server: &Server, page: &mut Page) -> fmt::Result {
    let statistics = &server.clients.statistics;
    let commands = statistics.commands();
    let each = |pick: fn(&CommandTotals) -> u64| {
        commands.iter().map(move |(name, totals)| (name, ConstCounter::new(pick(totals))))
    };
    page.family(("commands", "command"), "Commands run", each(|it| it.calls))?;
    page.family(
        ("commands_failed", "command"),
        "Commands that ran and failed",
        each(|it| it.failed),
    )?;
    page.family(("commands_rejected", "command"), "Commands refused", each(|it| it.rejected))?;
    let timed = commands.iter().filter(|(_, totals)| totals.histogram.count() > 0);
    let durations = timed.map(|(name, totals)| (name, Durations(totals)));
    page.family(("command_duration_seconds", "command"), "Time to run, partly sampled", durations)?;
    page.counter("slow_commands", "Commands that the slow log took", statistics.slow_count())?;
    let mut codes = BTreeMap::<_, u64>::new();
    for (code, count) in statistics.errors() {
        *codes.entry(if is_own_code(&code) { code } else { "other".into() }).or_default() += count;
    }
    let codes = codes.into_iter().map(|(code, count)| (code, ConstCounter::new(count)));
    page.family(("error_replies", "code"), "Error replies", codes)
}

struct Durations<'a>(&'a CommandTotals);

impl EncodeMetric for Durations<'_> {
    fn encode(&self, mut encoder: prometheus_client::encoding::MetricEncoder) -> fmt::Result {
        let CommandTotals { nanos, histogram, .. } = self.0;
        let ends = BUCKET_POWERS.map(|power| 1u64 << power);
        let running = ends.map(|end| (end as f64 / 1e9, histogram.count_below(end)));
        let mut earlier = 0;
        let buckets: Vec<_> = (running.into_iter().chain([(f64::INFINITY, histogram.count())]))
            .map(|(end, count)| (end, count - std::mem::replace(&mut earlier, count)))
            .collect();
        encoder.encode_histogram::<NoLabelSet>(
            *nanos as f64 / 1e9,
            histogram.count(),
            &buckets,
            None,
        )
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}

fn replication(server: &Server, page: &mut Page) -> fmt::Result {
    let status = server.replication.status();
    page.gauge(
        "master",
        "Whether the node serves as a master",
        server.duty.load().role == Role::Master,
    )?;
    page.gauge("replication_offset_bytes", "Where the node's stream ends", status.offset as f64)?;
    page.counter("full_syncs", "Full copies sent to replicas", status.full_syncs)?;
    page.counter("partial_syncs", "Replicas that resumed from the backlog", status.partial_syncs)?;
    if let Some(link) = &status.master_link {
        let is_up = link.state == LinkState::Online;
        page.gauge("master_link_up", "Whether this replica follows its master", is_up)?;
    }
    let lags = status.replicas.iter().map(|link| {
        (
            link.address.to_string(),
            ConstGauge::new(status.offset.saturating_sub(link.offset) as f64),
        )
    });
    page.family(("replica_lag_bytes", "replica"), "What a replica has yet to log", lags)
}

fn cluster(server: &Server, page: &mut Page) -> fmt::Result {
    let view = server.cluster.view();
    let (map, me) = (&view.map.topology, view.map.me);
    let health = |node| view.peers.get(&node).map_or(Health::Healthy, |peer| peer.health);
    if let Some(shard) = map.shard_of(me) {
        let replicas = map.nodes().get(&me).map_or(0, |node| map.replicas(node.shard).count());
        page.gauge("shard_slots", "Slots of the node's shard", shard.slots.len() as f64)?;
        page.gauge("shard_replicas", "Replicas of the node's shard", replicas as f64)?;
        page.gauge(
            "shard_replicas_in_sync",
            "Those that could take over",
            shard.in_sync.len() as f64,
        )?;
    }
    let kinds = [
        ("healthy", Health::Healthy),
        ("suspected", Health::Suspected),
        ("failed", Health::Failed),
    ];
    let nodes = kinds.map(|(name, kind)| {
        let count = map.members().filter(|&(node, _)| health(node) == kind).count();
        (name, ConstGauge::new(count as f64))
    });
    page.family(("cluster_nodes", "health"), "Members, as this node sees them", nodes)?;
    let served = map.shards().values().filter(|shard| health(shard.master) != Health::Failed);
    let unserved = SLOT_COUNT - served.map(|shard| shard.slots.len()).sum::<usize>();
    page.gauge("cluster_unserved_slots", "Slots without a living master", unserved as f64)?;
    page.gauge("cluster_epoch", "The version of the slot map", map.epoch() as f64)?;
    let voters = &map.council().voters;
    let reached = voters.iter().filter(|&&voter| health(voter) == Health::Healthy).count();
    page.gauge("raft_voters", "Voters in the Raft group", voters.len() as f64)?;
    page.gauge("raft_voters_reached", "Those that this node reaches", reached as f64)?;
    let skew_ms = view.peers.values().filter_map(PeerStatus::certain_skew_ms).max();
    skew_ms.map_or(Ok(()), |ms| {
        page.gauge("clock_skew_seconds", "The most that a peer's clock differs", ms as f64 / 1e3)
    })
}
