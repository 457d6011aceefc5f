//! Transactions.

use fastrand::Rng;

use super::*;
use crate::differential::generator::Request;
use crate::differential::pair::Pair;

pub const FAMILY: Family = Family::new("transaction", GENERATORS)
    .exempt(&[("lock.fence", OWN)])
    .later_flags(&[("multi", "no_multi"), ("watch", "no_multi")])
    .later_errors(&[("client", EXTRA_WORDS, ":0"), ("client", EXTRA_WORDS, "-ERR value is not")])
    .described_otherwise(&["exec"]);

/// Valkey ignores what follows the reason in `CLIENT UNBLOCK`.
const EXTRA_WORDS: &str = "-ERR unknown subcommand or wrong number";

const GENERATORS: &[Generator] = &[
    command("multi", "").scenario(|pair, rng| transaction(pair, rng, "EXEC")),
    command("watch", "<key>*").scenario(|pair, rng| transaction(pair, rng, "EXEC")),
    command("discard", "").scenario(|pair, rng| transaction(pair, rng, "DISCARD")),
    command("exec", "").seldom(),
    command("unwatch", ""),
    command("client|unblock", "99999 TIMEOUT|ERROR").seldom(),
];

/// Some change a key, some leave it alone, some fail when they run and some when they are queued.
const COMMANDS: &[&str] = &[
    "SET <string-key> <short>",
    "SET <string-key> <short> NX",
    "INCR <string-key>",
    "GET <string-key>",
    "DEL <string-key>",
    "PERSIST <string-key>",
    "RPUSH <list-key> <short>",
    "LREM <list-key> 0 <short>",
    "LPOP <list-key>",
    "SADD <set-key> <short>",
    "SREM <set-key> <short>",
    "HSETNX <hash-key> <short> <short>",
    "ZADD <zset-key> 1 <short>",
    "PING",
    "UNWATCH",
    "GET",
];

fn transaction(pair: &mut Pair, rng: &mut Rng, end: &str) {
    let watches = ["WATCH <string-key> <list-key>", "WATCH <set-key> <hash-key> <zset-key>"];
    let mut lines = watches[..rng.usize(..=watches.len())].to_vec();
    lines.extend(rng.clone().choose_multiple(COMMANDS, rng.usize(..4)));
    lines.push("MULTI");
    lines.extend(rng.clone().choose_multiple(COMMANDS, rng.usize(..5)));
    lines.push(end);
    let requests: Vec<_> =
        lines.iter().map(|line| Request::from_template(line, Exact, rng)).collect();
    pair.exchange(&requests);
}
