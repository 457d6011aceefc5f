//! How each code block of the manual is tested, or why it is not. A block is known by some text
//! that it has. Transcripts and TOML need no entry: `tests/system/manual.rs` takes all of those,
//! and puts every `mortise` command line through the parser, those of [`NOT_RUN`] included.

/// Blocks that no test runs as printed, and why.
pub const NOT_RUN: &[(&str, &str)] = &[
    ("cargo test --workspace", "It builds Mortise. The demonstration starts the same cluster."),
    ("db{1..6}.example.com", "It needs six hosts."),
    ("systemctl ", "It needs systemd."),
    ("docker compose ", "It needs Docker."),
    ("scripts/bench", "A benchmark needs a release build and an idle machine."),
    ("config.setUseScriptCache", "It is a fragment. RedissonDriver.java has the same settings."),
    ("cargo simulate ", "It is a test itself."),
    ("--test simulation ", "It is a test itself."),
    ("The cluster is healthy.", "It is a sample, whose ids and voters are random."),
    ("WARN a node has failed", "It is a shortened sample of a log."),
];

/// Blocks that another test reads from their page, and which one.
pub const RUN_ELSEWHERE: &[(&str, &str)] = &[
    ("def cached(", "tests/interop/caching.rs"),
    ("def locked(", "tests/interop/locks.rs"),
    ("async fn exclusively", "tests/system/lock_guard/library.rs"),
    ("LOCK.FENCE {tickets}:fence", "tests/chaos/recipes/sale.rs"),
];

/// A block that is run here, between two shell scripts that can call the functions of `shell.sh`.
pub struct Example {
    pub has: &'static str,
    pub before: &'static str,
    /// What to replace in the block, such as another host's name.
    pub edits: &'static [(&'static str, &'static str)],
    /// Shows that it did what its page says.
    pub after: &'static str,
}

/// The slowest come first.
pub const RUN: &[Example] = &[
    Example {
        has: "SET lock:payroll",
        before: "start_local_cluster",
        edits: &[("sleep 2", "eventually redis-cli -c -p 7001 EXISTS lock:payroll")],
        after: "answers alice -p 7003 GET lock:payroll; eventually scripts/cluster.sh status",
    },
    Example {
        has: "mortise cluster add",
        before: "start_local_cluster",
        edits: &[("7006 7007\n", "7006 7007 --grace 0s\n")],
        after: "has_six() { redis-cli -p 7000 CLUSTER INFO | grep cluster_known_nodes:6; }
                eventually has_six",
    },
    Example {
        has: "mortise backup",
        before: "start_two_masters; redis-cli -c -p 7000 SET k v; mortise serve --port 7100",
        edits: &[("/backups/", ""), ("new-host:7000", "7100")],
        after: "answers v -p 7100 GET k",
    },
    Example {
        has: "mortise hotkeys",
        before: "mortise serve --port 7000; redis-cli -p 7000 SET the-key v; exec >found",
        edits: &[("--seconds 5", "--seconds 1")],
        after: "grep REQUESTS/S found >&2; grep the-key found >&2",
    },
    Example {
        has: "CLUSTER MEET",
        before: "",
        edits: &[],
        after: "eventually mortise cluster status",
    },
    Example {
        has: "mortise cluster create 7000",
        before: "",
        edits: &[],
        after: "mortise cluster status | grep 10923-16383",
    },
    Example {
        has: "mortise lock --address",
        before: "mortise serve --port 7000; write_report_script",
        edits: &[("db-1", "127.0.0.1")],
        after: "test -s token",
    },
    Example {
        has: "mortise lock nightly-report",
        before: "mortise serve --port 7000; write_report_script",
        edits: &[],
        after: "test -s token",
    },
    Example {
        has: "REPLICAOF",
        before: "mortise serve --port 7000; redis-cli -p 7000 SET k ours; start_redis 6380",
        edits: &[],
        after: "eventually answers ours -p 6380 GET k; grep ours dump.rdb; test -s libs.rdb",
    },
    Example {
        has: "--maxmemory 1gb",
        before: "",
        edits: &[],
        after: "redis-cli INFO memory | grep maxmemory_policy:allkeys-lfu",
    },
    Example {
        has: "mortise import dump.rdb",
        before: "mortise serve --port 7000; start_redis 6379; redis-cli SAVE; mv redis/dump.rdb .
                 redis-cli RENAME k other; redis-cli SAVE; mv redis/dump.rdb shard-0.rdb",
        edits: &[],
        after: "answers 2 -p 7000 DBSIZE",
    },
    Example {
        has: "mortise import redis://",
        before: "mortise serve --port 7000; start_redis 6379",
        edits: &[("old-host:6379", "127.0.0.1:6379 --cut-over")],
        after: "answers v -p 7000 GET k",
    },
    Example {
        has: "/var/lib/redis/dump.rdb",
        before: "start_redis 6379",
        edits: &[("/var/lib/", "")],
        after: "answers v -p 6380 GET k",
    },
    Example {
        has: "CacheConfig()",
        before: "start_two_masters",
        edits: &[("CacheConfig())\n", "CacheConfig())\nassert client.get('k') is None\n")],
        after: "",
    },
    Example {
        has: "CLUSTER SETSLOT",
        before: "start_two_masters; redis-cli -p 7000 SET key:48033 v",
        edits: &[],
        after: "answers v -p 7001 GET key:48033",
    },
    Example {
        has: "--bind 10.0.0.1",
        before: "ip address add 10.0.0.1/32 dev lo",
        edits: &[],
        after: "(redis-cli -h 10.0.0.1 PING 2>&1 || true) | grep NOAUTH",
    },
    Example {
        has: "--single-shard yes",
        before: "",
        edits: &[],
        after: "answers OK -p 7000 MSET a 1 b 2",
    },
    Example {
        has: "sentinel.master_for",
        before: "start_single_shard",
        edits: &[],
        after: "answers 2 -p 7000 GET b",
    },
    Example {
        has: "CLUSTER MIGRATESLOTS",
        before: "start_two_masters; redis-cli -p 7000 SET key:48033 v",
        edits: &[],
        after: "eventually answers v -p 7001 GET key:48033",
    },
    Example { has: "--tls-port 6379", before: "issue_certificates", edits: &[], after: "" },
    Example {
        has: "--cluster-secret-file cluster-secret",
        before: "",
        edits: &[],
        after: "answers PONG PING",
    },
];
