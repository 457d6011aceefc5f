//! The one declaration of every setting.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use mortise_commands::acl::Renames;
use mortise_commands::pubsub::Class;
use mortise_slot_map::EndpointType;
use mortise_store::Policy;
use tracing::level_filters::LevelFilter;

use super::access::CommandNames;
use super::client_memory::ClientMemory;
use super::durability::{AppendFsync, ReplicationAck, Schedule};
use super::eviction::POLICIES;
use super::inert::INERT_SETTINGS;
use super::kinds::{
    EventClasses, FilePath, Integer, Kind, Limit, Millis, OneOf, Only, Optional, OutputLimit,
    OutputLimits, Seconds, Size, Threads, Word, YesNo,
};
use super::monitoring::{LogFormat, Percentiles};
use super::network::{
    AuthClients, Bind, Binds, CLIENT_PORT, ENDPOINT_TYPES, Host, Ip, PORT, Seed, Seeds,
};
use super::secret::{Concealed, Secret};

/// When a setting may be given a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    AtStart,
    /// Also by `CONFIG SET`.
    AnyTime,
}

pub struct Setting {
    pub name: &'static str,
    pub default: &'static str,
    pub change: Change,
    pub help: &'static str,
    /// Describes the values that it takes.
    pub allowed: fn() -> String,
    pub is_secret: fn() -> bool,
    pub(super) get: fn(&Config) -> String,
    pub(super) set: fn(&mut Config, &str) -> Result<(), String>,
}

impl Setting {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        SETTINGS.iter().chain(INERT_SETTINGS)
    }

    /// Finds a setting by its name in any letter case.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().find(|setting| setting.name.eq_ignore_ascii_case(name))
    }
}

/// Each entry is a line of help, then `"name" => field: Type = "default", Change, Kind;`. A second
/// name may follow the first, after `|`.
macro_rules! settings {
    ($(
        #[doc = $help:literal]
        $name:literal $(| $alias:literal)? => $field:ident: $type:ty = $default:literal, $change:ident, $kind:expr;
    )*) => {
        /// A limit that is switched off reads `usize::MAX`; a timer that is, `Duration::ZERO`.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Config {
            $(#[doc = $help] pub $field: $type,)*
            /// The values that were given to settings without effect.
            pub inert: BTreeMap<&'static str, String>,
            /// The file of settings that the node was started with.
            pub file: Option<PathBuf>,
        }

        impl Default for Config {
            fn default() -> Self {
                Self { $($field: $kind.parse($default).expect("defaults are valid"),)* inert: BTreeMap::new(), file: None }
            }
        }

        pub static SETTINGS: &[Setting] = &[$(
            settings!(@row $name, $help, $field, $default, $change, $kind),
            $(settings!(@row $alias, $help, $field, $default, $change, $kind),)?
        )*];
    };
    (@row $name:literal, $help:literal, $field:ident, $default:literal, $change:ident, $kind:expr) => {
        Setting {
            name: $name,
            default: $default,
            change: Change::$change,
            help: $help.trim_ascii(),
            allowed: || $kind.allowed(),
            is_secret: || $kind.is_secret(),
            get: |config| $kind.show(&config.$field),
            set: |config, text| $kind.update(&mut config.$field, text),
        }
    };
}

const MB: usize = 1 << 20;
/// Redis's bound for sizes.
pub(super) const HUGE: usize = isize::MAX as usize;

const LOG_LEVELS: OneOf<LevelFilter> = OneOf(&[
    ("debug", LevelFilter::TRACE),
    ("verbose", LevelFilter::DEBUG),
    ("notice", LevelFilter::INFO),
    ("warning", LevelFilter::WARN),
    ("nothing", LevelFilter::OFF),
]);

settings! {
    /// The addresses to listen on.
    "bind" => bind: Vec<Bind> = "127.0.0.1", AtStart, Binds;
    /// The port for clients without TLS. 0 means none.
    "port" => port: u16 = "6379", AtStart, CLIENT_PORT;
    /// The data directory, created if missing. One node uses it at a time.
    "dir" => dir: PathBuf = "data", AtStart, FilePath;
    /// Whether a new node owns every slot. With no, it owns none and can join a cluster.
    "bootstrap" => bootstrap: bool = "yes", AtStart, YesNo;
    /// Whether the cluster keeps all slots on one master, and passes for one Redis behind Sentinel.
    "single-shard" => single_shard: bool = "no", AtStart, YesNo;
    /// The name by which Sentinel's clients ask for the master.
    "sentinel-master-name" => sentinel_master_name: String = "mymaster", AtStart, Word;
    /// The password of the default user, unless the cluster has given it some.
    "requirepass" => requirepass: Option<Concealed> = "", AnyTime, Secret;
    /// Whether this node's default user has every right and only requirepass, whatever the ACL says.
    "acl-rescue" => acl_rescue: bool = "no", AtStart, YesNo;
    /// Entries that ACL LOG keeps.
    "acllog-max-len" => acllog_max_len: usize = "128", AnyTime, Integer(0..=100_000);
    /// Commands that are disabled, or that clients and scripts call by another name. A secret.
    "rename-command" => rename_command: Renames = "", AtStart, CommandNames;
    /// Threads that serve clients. With auto, one for each CPU that the process may use.
    "threads" => threads: usize = "auto", AtStart, Threads;
    /// How much to log.
    "loglevel" => loglevel: LevelFilter = "notice", AnyTime, LOG_LEVELS;
    /// How each line of the log is written.
    "log-format" => log_format: LogFormat = "text", AtStart, LogFormat::CHOICES;
    /// The port for metrics and health checks over HTTP. 0 means none.
    "metrics-port" => metrics_port: u16 = "0", AtStart, Integer(0..=u16::MAX);
    /// The slow log takes commands that ran for this many microseconds. -1 means none.
    "slowlog-log-slower-than" => slowlog_log_slower_than: i64 = "10000", AnyTime,
        Integer(-1..=i64::MAX);
    /// Entries that the slow log keeps.
    "slowlog-max-len" => slowlog_max_len: usize = "128", AnyTime, Integer(0..=HUGE);
    /// Work that takes this long is recorded as a latency spike. 0 means never.
    "latency-monitor-threshold" => latency_monitor_threshold: Duration = "0", AnyTime,
        Millis(0..=i64::MAX as u64);
    /// Whether each command has a histogram of its times.
    "latency-tracking" => latency_tracking: bool = "yes", AnyTime, YesNo;
    /// The percentiles that INFO latencystats gives.
    "latency-tracking-info-percentiles" => latency_percentiles: Vec<f64> = "50 99 99.9", AnyTime,
        Percentiles;
    /// How long a node may stay silent before it is suspected.
    "cluster-node-timeout" => cluster_node_timeout: Duration = "1000", AnyTime,
        Millis(100..=86_400_000);
    /// Clients connected at once. Any more are refused.
    "maxclients" => maxclients: usize = "10000", AnyTime, Integer(1..=u32::MAX as usize);
    /// The largest key, value or other argument.
    "proto-max-bulk-len" => proto_max_bulk_len: usize = "512mb", AnyTime, Size(MB..=512 * MB);
    /// Entries in one node of a stream, which is the unit of an approximate trim. 0 means no limit.
    "stream-node-max-entries" => stream_node_max_entries: usize = "100", AnyTime,
        Integer(0..=HUGE);
    /// A HyperLogLog that would grow past this takes the dense encoding, of 12 KB.
    "hll-sparse-max-bytes" => hll_sparse_max_bytes: usize = "3000", AnyTime, Size(0..=HUGE);
    /// A client with more unprocessed input than this is disconnected.
    "client-query-buffer-limit" => client_query_buffer_limit: usize = "1gb", AnyTime,
        Size(MB..=HUGE);
    /// A client with more unread replies or messages than this is disconnected.
    "client-output-buffer-limit" => client_output_buffer_limit: OutputLimits =
        "normal 1gb 0 0 pubsub 32mb 0 0", AnyTime, OutputLimit;
    /// The limit for all clients' buffers together. With auto, a quarter of the memory, up to 2gb.
    "maxmemory-clients" => maxmemory_clients: usize = "auto", AnyTime, ClientMemory;
    /// A client that is idle for this long is disconnected. 0 means never.
    "timeout" => timeout: Duration = "0", AnyTime, Seconds(0..=i32::MAX as u64);
    /// Silence on a new connection after which TCP probes the client. 0 means never.
    "tcp-keepalive" => tcp_keepalive: Duration = "300", AnyTime, Seconds(0..=32767);
    /// How long a script runs before requests that wait for it get BUSY. 0 means never.
    "busy-reply-threshold" | "lua-time-limit" => busy_reply_threshold: Duration = "5000", AnyTime,
        Millis(0..=i64::MAX as u64);
    /// The most memory that one thread's scripts, or its functions, may hold.
    "lua-memory-limit" => lua_memory_limit: usize = "512mb", AnyTime, Size(MB..=2048 * MB);
    /// The keyspace events that are published.
    "notify-keyspace-events" => notify_keyspace_events: Class = "", AnyTime, EventClasses;
    /// Keys remembered for client-side caches. 0 means no limit.
    "tracking-table-max-keys" => tracking_table_max_keys: usize = "1000000", AnyTime,
        Integer(0..=HUGE);
    /// Whether writes are logged to disk.
    "appendonly" => appendonly: bool = "yes", AnyTime, YesNo;
    /// When the log is fsynced. With auto: before each reply, unless a replica is in sync.
    "appendfsync" => appendfsync: AppendFsync = "auto", AnyTime, AppendFsync::CHOICES;
    /// The log is compacted when it reaches this share of the snapshot's size. 0 means never.
    "auto-aof-rewrite-percentage" => auto_aof_rewrite_percentage: u64 = "100", AnyTime,
        Integer(0..=i32::MAX as u64);
    /// A smaller log is not compacted.
    "auto-aof-rewrite-min-size" => auto_aof_rewrite_min_size: usize = "64mb", AnyTime,
        Size(1024..=HUGE);
    /// Takes a snapshot after so many seconds if there were so many changes, and at shutdown.
    "save" => save: Vec<(u64, u64)> = "3600 1 300 100 60 10000", AnyTime, Schedule;
    /// Whether a reply waits for the in-sync replicas. With async, a failover can lose writes.
    "replication-ack" => replication_ack: ReplicationAck = "sync", AnyTime, ReplicationAck::CHOICES;
    /// How much of the stream is kept for replicas that reconnect.
    "repl-backlog-size" => repl_backlog_size: usize = "64mb", AnyTime, Size(16 * 1024..=HUGE);
    /// The memory limit. The backlog and the buffers of the log and of snapshots come on top.
    "maxmemory" => maxmemory: usize = "0", AnyTime, Limit;
    /// What to evict at the memory limit.
    "maxmemory-policy" => maxmemory_policy: Option<Policy> = "noeviction", AnyTime, POLICIES;
    /// A victim is the worst of twice this many keys. More than 64 count as 64.
    "maxmemory-samples" => maxmemory_samples: usize = "5", AnyTime, Integer(1..=i32::MAX as usize);
    /// How many more uses each step of an LFU counter takes than the one before.
    "lfu-log-factor" => lfu_log_factor: u32 = "10", AnyTime, Integer(0..=i32::MAX as u32);
    /// Minutes in which an LFU counter loses one. 0 means never.
    "lfu-decay-time" => lfu_decay_time: u32 = "1", AnyTime, Integer(0..=i32::MAX as u32);
    /// What nodes prove to each other, at least 16 bytes long. It also encrypts the bus.
    "cluster-secret" => cluster_secret: Option<Concealed> = "", AtStart, Secret;
    /// A second cluster secret that is accepted, while the nodes change from one to another.
    "cluster-previous-secret" => cluster_previous_secret: Option<Concealed> = "", AtStart, Secret;
    /// The port of the cluster bus. 0 means the client port + 10000.
    "cluster-port" => cluster_port: u16 = "0", AtStart, PORT;
    /// Where others reach this node, if not at its own address. A name is resolved every 2 s.
    "cluster-announce-ip" => cluster_announce_ip: Option<String> = "", AtStart, Optional(Host);
    /// Where clients reach this node, if not where other nodes do.
    "cluster-announce-client-ip" => cluster_announce_client_ip: Option<IpAddr> = "", AtStart,
        Optional(Ip);
    /// This node's name for clients. Nodes that have lost it look there too.
    "cluster-announce-hostname" => cluster_announce_hostname: Option<String> = "", AtStart,
        Optional(Host);
    /// What clients are told in place of port. 0 means the same.
    "cluster-announce-port" => cluster_announce_port: u16 = "0", AtStart, PORT;
    /// What clients are told in place of tls-port. 0 means the same.
    "cluster-announce-tls-port" => cluster_announce_tls_port: u16 = "0", AtStart, PORT;
    /// What nodes are told in place of the port of the bus. 0 means the same.
    "cluster-announce-bus-port" => cluster_announce_bus_port: u16 = "0", AtStart, PORT;
    /// How this node names others in redirections and CLUSTER SLOTS.
    "cluster-preferred-endpoint-type" => cluster_preferred_endpoint_type: EndpointType = "ip",
        AtStart, ENDPOINT_TYPES;
    /// Where to ask for the addresses of nodes that have gone silent.
    "cluster-seeds" => cluster_seeds: Vec<Seed> = "", AtStart, Seeds;
    /// The port for clients that use TLS. 0 means none.
    "tls-port" => tls_port: u16 = "0", AtStart, CLIENT_PORT;
    /// The node's certificate, followed by any intermediate ones.
    "tls-cert-file" => tls_cert_file: Option<PathBuf> = "", AtStart, Optional(FilePath);
    /// Its private key.
    "tls-key-file" => tls_key_file: Option<PathBuf> = "", AtStart, Optional(FilePath);
    /// The certificate for the node's own calls, if the other is only for a server.
    "tls-client-cert-file" => tls_client_cert_file: Option<PathBuf> = "", AtStart,
        Optional(FilePath);
    /// Its private key.
    "tls-client-key-file" => tls_client_key_file: Option<PathBuf> = "", AtStart,
        Optional(FilePath);
    /// The authorities that sign the certificates of clients and nodes.
    "tls-ca-cert-file" => tls_ca_cert_file: Option<PathBuf> = "", AtStart, Optional(FilePath);
    /// Whether a TLS client must show a certificate.
    "tls-auth-clients" => tls_auth_clients: AuthClients = "yes", AtStart, AuthClients::CHOICES;
    /// Whether nodes must show each other certificates.
    "tls-cluster" => tls_cluster: bool = "no", AtStart, YesNo;
    /// With yes, the same as tls-cluster, since replicas use the bus.
    "tls-replication" => tls_replication: bool = "no", AtStart, YesNo;
    /// Whether the node speaks the cluster protocol.
    "cluster-enabled" => cluster_enabled: bool = "yes", AtStart,
        Only(YesNo, "yes", "a lone node is a cluster of one");
    /// The number of databases.
    "databases" => databases: usize = "1", AtStart,
        Only(Integer(1..=i32::MAX as usize), "1", "a cluster has only database 0");
}
