//! Commands about the cluster, and its locks.

use super::*;

pub const FAMILY: Family = Family::new("cluster", GENERATORS)
    .exempt(&[
        ("cluster|addslots", RESHAPES),
        ("cluster|addslotsrange", RESHAPES),
        ("cluster|cancelslotmigrations", RESHAPES),
        ("cluster|delslots", RESHAPES),
        ("cluster|delslotsrange", RESHAPES),
        ("cluster|failover", "takes more options in Valkey than in Redis 7.2"),
        ("cluster|receive", OWN),
        ("cluster|recover", OWN),
        ("cluster|replicate", RESHAPES),
        ("cluster|flushslots", RESHAPES),
        ("cluster|forget", RESHAPES),
        ("cluster|meet", RESHAPES),
        ("cluster|migrateslots", RESHAPES),
        ("cluster|reset", RESHAPES),
        ("cluster|set-config-epoch", RESHAPES),
        ("lock.acquire", OWN),
        ("lock.break", OWN),
        ("lock.advance", OWN),
        ("lock.counter", OWN),
        ("client|import", OWN),
        ("lock.extend", OWN),
        ("lock.info", OWN),
        ("lock.release", OWN),
        ("lock.scan", OWN),
        ("sentinel", OWN),
        ("sentinel|get-master-addr-by-name", OWN),
        ("sentinel|get-primary-addr-by-name", OWN),
        ("sentinel|help", OWN),
        ("sentinel|master", OWN),
        ("sentinel|masters", OWN),
        ("sentinel|myid", OWN),
        ("sentinel|primaries", OWN),
        ("sentinel|primary", OWN),
        ("sentinel|replicas", OWN),
        ("sentinel|sentinels", OWN),
        ("sentinel|slaves", OWN),
    ])
    // Valkey ignores words after the action, which Redis 7.2 refuses.
    .later_errors(&[
        ("cluster", "-ERR Invalid CLUSTER SETSLOT", "-ERR "),
        ("cluster", "-ERR Invalid CLUSTER SETSLOT", "+OK"),
    ])
    // Valkey has given it a `NO ONE` form.
    .described_otherwise(&["cluster|replicate"]);

const RESHAPES: &str = "changes the cluster under the test";

/// 15891 is the slot of most keys.
const GENERATORS: &[Generator] = &[
    command("asking", "").seldom(),
    command("readonly", "").seldom(),
    command("readwrite", "").seldom(),
    command("cluster|keyslot", "<key>|<value>").seldom(),
    command("cluster|countkeysinslot", "15891|0|16384|-1").seldom(),
    command("cluster|getkeysinslot", "15891|0|16384 0|1000|-1").seldom().compared(Unordered),
    command("cluster|replicas", "nope").seldom(),
    command("cluster|slaves", "nope").seldom(),
    command("cluster|saveconfig", "").seldom(),
    command("cluster|getslotmigrations", "").seldom(),
    command("cluster|bumpepoch", "").seldom().compared(Kind),
    command("cluster|setslot", "15891|16384|x STABLE|NOPE").seldom(),
    command("cluster|setslot", "15891|-1 MIGRATING|IMPORTING|NODE nope").seldom(),
    command("cluster|help", "").seldom().compared(Kind),
    command("cluster|info", "").seldom().compared(Kind),
    command("cluster|myid", "").seldom().compared(Kind),
    command("cluster|myshardid", "").seldom().compared(Kind),
    command("cluster|nodes", "").seldom().compared(Kind),
    command("cluster|shards", "").seldom().compared(Kind),
    command("cluster|slots", "").seldom().compared(Kind),
];
