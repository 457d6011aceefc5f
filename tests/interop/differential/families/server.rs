//! Commands about a node.

use super::*;

pub const FAMILY: Family = Family::new("server", GENERATORS).exempt(&[
    ("shutdown", "ends the server"),
    ("lolwut", "draws a picture in Valkey"),
    ("failover", "is refused in other words by Valkey"),
    ("module|list", "lists Lua in Valkey"),
    ("save", SNAPSHOTS),
    ("bgsave", SNAPSHOTS),
    ("bgrewriteaof", SNAPSHOTS),
    ("command", "lists another set of commands; its entries have a test of their own"),
    ("command|info", "has a test of its own"),
    ("monitor", "sends lines unasked"),
]);

const SNAPSHOTS: &str = "its reply depends on whether an earlier snapshot has ended";

const GENERATORS: &[Generator] = &[
    command("dbsize", ""),
    command("flushall", "").options(&["ASYNC|SYNC"]).seldom(),
    command("flushdb", "").options(&["ASYNC|SYNC"]).seldom(),
    command("swapdb", "0 0|1").seldom(),
    command("role", "").seldom().compared(Kind),
    command("replicaof", "NO ONE").seldom(),
    command("slaveof", "NO ONE").seldom(),
    command("wait", "0|-1|x 0|1|-1|x|9223372036854775807").seldom(),
    // Whether a write is on disk yet is a matter of timing.
    command("waitaof", "0|2|x 0|-1|x -1|x").seldom(),
    command("module|help", "").seldom().compared(Kind),
    command("lastsave", "").seldom().compared(Kind),
    command("time", "").seldom().compared(Kind),
    command("info", "CLUSTER|CPU|nope").seldom().compared(Kind),
    command("memory|usage", "<key>").options(&["", "SAMPLES <index>"]).compared(Kind),
    command("memory|stats", "").seldom().compared(Kind),
    command("memory|doctor", "").seldom().compared(Kind),
    command("memory|purge", "").seldom(),
    command("memory|help", "").seldom().compared(Kind),
    command("config|get", "timeout|TIMEOUT|t[i]meou?|nope")
        .options(&["proto-max-bulk*"])
        .seldom()
        .compared(Unordered),
    command("config|set", "timeout|nope 0|9999|-1").options(&["", "", "timeout 0"]).seldom(),
    command("config|resetstat", "").seldom(),
    command("config|rewrite", "").seldom(),
    command("slowlog|get", "").options(&["<index>"]).seldom().compared(Kind),
    command("slowlog|len", "").seldom().compared(Kind),
    command("slowlog|reset", "").seldom(),
    command("slowlog|help", "").seldom().compared(Kind),
    command("latency|doctor", "").seldom().compared(Kind),
    command("latency|graph", "command|nope").seldom(),
    command("latency|histogram", "").options(&["GET|nope"]).seldom().compared(Kind),
    command("latency|history", "command|nope").seldom(),
    command("latency|latest", "").seldom(),
    command("latency|reset", "").options(&["command|nope"]).seldom(),
    command("latency|help", "").seldom().compared(Kind),
    command("config|help", "").seldom().compared(Kind),
    command("command|count", "").seldom().compared(Kind),
    command("command|docs", "GET|nope").seldom().compared(Kind),
    command("command|list", "FILTERBY PATTERN|MODULE|ACLCAT|x GETR*|p?ttl|nope")
        .seldom()
        .compared(Unordered),
    command("command|getkeys", "GET|MSET|LCS|OBJECT|PING|nope")
        .options(&["<key>", "FREQ"])
        .seldom(),
    command("command|getkeysandflags", "SET|COPY|DEL <key>").options(&["<key>", "GET"]).seldom(),
    command("command|help", "").seldom().compared(Kind),
];
