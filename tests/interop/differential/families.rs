//! The generators of each family. Every command needs one, or a reason in [`EXEMPT`].

use super::comparison::Comparison::{Duration, Exact, Hello, Instant, Kind, Unordered};
use super::generator::{Generator, Request, command};

pub fn generators() -> impl Iterator<Item = &'static Generator> {
    [STRINGS, KEYS, CONNECTION, SERVER, CLUSTER].into_iter().flatten()
}

/// The command that shows all of a value whose `TYPE` is `type_name`.
pub fn read_whole(type_name: &str, key: &[u8]) -> Request {
    match type_name {
        "string" => Request::new(&[b"GET", key], Exact),
        _ => panic!("no way to compare a {type_name}"),
    }
}

const SNAPSHOTS: &str = "its reply depends on whether an earlier snapshot has ended";
const RESHAPES: &str = "changes the cluster under the test";

pub const EXEMPT: &[(&str, &str)] = &[
    ("quit", "ends the connection"),
    ("shutdown", "ends the server"),
    ("save", SNAPSHOTS),
    ("bgsave", SNAPSHOTS),
    ("bgrewriteaof", SNAPSHOTS),
    ("client|reply", "leaves requests without replies to compare"),
    ("command", "lists another set of commands; its entries have a test of their own"),
    ("command|info", "has a test of its own"),
    ("cluster|addslots", RESHAPES),
    ("cluster|addslotsrange", RESHAPES),
    ("cluster|delslots", RESHAPES),
    ("cluster|delslotsrange", RESHAPES),
    ("cluster|failover", "takes more options in Valkey than in Redis 7.2"),
    ("cluster|recover", "is Mortise's own"),
    ("cluster|replicate", RESHAPES),
    ("cluster|forget", RESHAPES),
    ("cluster|meet", RESHAPES),
    ("cluster|reset", RESHAPES),
    ("cluster|set-config-epoch", RESHAPES),
    ("lock.acquire", "is Mortise's own"),
    ("lock.break", "is Mortise's own"),
    ("lock.extend", "is Mortise's own"),
    ("lock.info", "is Mortise's own"),
    ("lock.release", "is Mortise's own"),
    ("lock.scan", "is Mortise's own"),
];

const STRINGS: &[Generator] = &[
    command("get", "<key>").often(),
    command("getdel", "<key>"),
    command("getex", "<key>").options(&[
        "EX <seconds>",
        "PX <milliseconds>",
        "EXAT <unix-seconds>",
        "PXAT <unix-milliseconds>",
        "PERSIST|PERSIST|KEEPTTL|NX|GET",
    ]),
    command("getset", "<key> <value>"),
    command("mget", "<key>").options(&["<key>"]),
    command("set", "<key> <value>").often().options(&[
        "NX|XX",
        "GET",
        "KEEPTTL|KEEPTTL|PERSIST",
        "EX <seconds>",
        "PX <milliseconds>",
        "EXAT <unix-seconds>",
        "PXAT <unix-milliseconds>",
    ]),
    command("setex", "<key> <seconds> <value>"),
    command("psetex", "<key> <milliseconds> <value>"),
    command("setnx", "<key> <value>"),
    command("mset", "<key> <value>").options(&["<key> <value>"]),
    command("msetnx", "<key> <value>").options(&["<key> <value>"]),
    command("strlen", "<key>"),
    command("getrange", "<key> <index> <index>").often(),
    command("substr", "<key> <index> <index>"),
    command("append", "<key> <value>"),
    command("setrange", "<key> <offset> <value>"),
    command("incr", "<key>"),
    command("decr", "<key>"),
    command("incrby", "<key> <integer>"),
    command("decrby", "<key> <integer>"),
    command("incrbyfloat", "<key> <float>").often(),
    command("lcs", "<key> <key>").options(&[
        "IDX",
        "IDX|LEN",
        "WITHMATCHLEN",
        "MINMATCHLEN 2|<index>",
    ]),
];

const CONDITIONS: &[&str] = &["", "NX|XX|GT|LT"];

const KEYS: &[Generator] = &[
    command("del", "<key>").options(&["<key>"]),
    command("unlink", "<key>").options(&["<key>"]),
    command("exists", "<key>").options(&["<key>"]),
    command("touch", "<key>").options(&["<key>"]),
    command("type", "<key>"),
    command("copy", "<key> <key>").options(&["REPLACE", "DB 0|0|0|1|-1"]),
    command("rename", "<key> <key>"),
    command("renamenx", "<key> <key>"),
    command("move", "<key> 0|1").seldom(),
    // A payload ends with its writer's version. The snapshot tests pass them between the servers.
    command("dump", "<key>").compared(Kind),
    command("restore", "<key> 0|0|-1|<ttl> <payload>").options(&[
        "REPLACE",
        "REPLACE|ABSTTL",
        "IDLETIME 5|<index>",
        "FREQ 5|<index>",
    ]),
    command("expire", "<key> <seconds>").options(CONDITIONS),
    command("pexpire", "<key> <milliseconds>").options(CONDITIONS),
    command("expireat", "<key> <unix-seconds>").options(CONDITIONS),
    command("pexpireat", "<key> <unix-milliseconds>").options(CONDITIONS),
    command("persist", "<key>"),
    command("ttl", "<key>").compared(Duration { unit_ms: 1000 }),
    command("pttl", "<key>").compared(Duration { unit_ms: 1 }),
    command("expiretime", "<key>").compared(Instant { unit_ms: 1000 }),
    command("pexpiretime", "<key>").compared(Instant { unit_ms: 1 }),
    command("object|encoding", "<key>").seldom().compared(Kind),
    command("object|freq", "<key>").seldom(),
    command("object|idletime", "<key>").seldom().compared(Kind),
    command("object|refcount", "<key>").seldom().compared(Kind),
    command("object|help", "").seldom().compared(Kind),
    command("keys", "<pattern>").compared(Unordered),
    // Cursors differ, so each scan is long enough to finish.
    command("scan", "0 COUNT 100000")
        .options(&["MATCH <pattern>", "TYPE STRING|STRING|LIST", "COUNT 0|-1|99999|99999|99999"])
        .compared(Unordered),
    command("randomkey", "").seldom().compared(Kind),
];

const CONNECTION: &[Generator] = &[
    command("hello", "1|2|3|4")
        .options(&["", "AUTH default|root <junk>", "SETNAME name|<junk>"])
        .alone()
        .seldom()
        .compared(Hello),
    // The peers leave out the reply to a failed sign-in while earlier replies are unsent.
    command("auth", "default|root").options(&["<junk>"]).alone().seldom(),
    command("reset", "").seldom(),
    command("ping", "").options(&["<value>"]).seldom(),
    command("echo", "<value>").seldom(),
    command("select", "0|<index>").seldom(),
    command("client|id", "").seldom().compared(Kind),
    command("client|getname", "").seldom(),
    command("client|setname", "name||<junk>").seldom(),
    command("client|setinfo", "LIB-NAME|LIB-VER <junk>").seldom(),
    command("client|no-evict", "ON|OFF").seldom(),
    command("client|no-touch", "ON|OFF").seldom(),
    command("client|info", "").seldom().compared(Kind),
    command("client|list", "TYPE|ID NORMAL|PUBSUB|7").seldom().compared(Kind),
    // No connection has this id.
    command("client|kill", "ID 999999")
        .options(&["TYPE NORMAL|x", "USER default|x", "SKIPME YES|NO|x", "ADDR|LADDR x"])
        .seldom(),
    command("client|help", "").seldom().compared(Kind),
];

const SERVER: &[Generator] = &[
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
    command("lastsave", "").seldom().compared(Kind),
    command("time", "").seldom().compared(Kind),
    command("info", "CLUSTER|CPU|nope").seldom().compared(Kind),
    command("config|get", "timeout|TIMEOUT|t[i]meou?|nope")
        .options(&["proto-max-bulk*"])
        .seldom()
        .compared(Unordered),
    command("config|set", "timeout|nope 0|9999|-1").options(&["", "", "timeout 0"]).seldom(),
    command("config|resetstat", "").seldom(),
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

/// 15891 is the slot of most keys.
const CLUSTER: &[Generator] = &[
    command("asking", "").seldom(),
    command("readonly", "").seldom(),
    command("readwrite", "").seldom(),
    command("cluster|keyslot", "<key>|<value>").seldom(),
    command("cluster|countkeysinslot", "15891|0|16384|-1").seldom(),
    command("cluster|getkeysinslot", "15891|0|16384 0|1000|-1").seldom().compared(Unordered),
    command("cluster|replicas", "nope").seldom(),
    command("cluster|slaves", "nope").seldom(),
    command("cluster|help", "").seldom().compared(Kind),
    command("cluster|info", "").seldom().compared(Kind),
    command("cluster|myid", "").seldom().compared(Kind),
    command("cluster|myshardid", "").seldom().compared(Kind),
    command("cluster|nodes", "").seldom().compared(Kind),
    command("cluster|shards", "").seldom().compared(Kind),
    command("cluster|slots", "").seldom().compared(Kind),
];
