//! Strings and counters.

use super::*;

pub const FAMILY: Family =
    Family::new("string", GENERATORS).reads(&[("string", "GET", "", Exact)]).later_errors(&[
        // It judges the expiry before it looks at the key.
        ("getex", "-WRONGTYPE", "-ERR"),
        ("getex", "$-1", "-ERR"),
        ("getex", "_", "-ERR"),
    ]);

const GENERATORS: &[Generator] = &[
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
