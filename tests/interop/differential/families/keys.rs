//! Commands for keys of any type.

use fastrand::Rng;

use super::*;
use crate::differential::arguments::argument;
use crate::differential::generator::Request;
use crate::differential::pair::Pair;
use crate::support::Value;

pub const FAMILY: Family = Family::new("keys", GENERATORS)
    .later_errors(&[
        // It allows several databases in a cluster.
        ("move", "-ERR MOVE is not allowed", "-ERR"),
        // It knows the types by name.
        ("scan", "", "-ERR unknown type name"),
    ])
    .exempt(&[("migrate", "needs a second server: the resharding tests give it real ones")])
    // Its key specs there are partial, and clients must ask for its keys all the same.
    .described_otherwise(&["migrate"]);

const CONDITIONS: &[&str] = &["", "NX|XX|GT|LT"];

const GENERATORS: &[Generator] = &[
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
    command("restore-asking", "<key> 0|-1|<ttl> <payload>").options(&["REPLACE"]).seldom(),
    command("restore", "").scenario(restore_their_payload),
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

/// It comes in whichever encoding the peer has reached for that value.
fn restore_their_payload(pair: &mut Pair, rng: &mut Rng) {
    let [source, target] = ["key"; 2].map(|kind| argument(kind, rng));
    if let Value::Bulk(payload) = pair.theirs.call(&[&b"DUMP"[..], &source]) {
        pair.exchange(&[Request::new(
            &[&b"RESTORE"[..], &target, b"0", &payload, b"REPLACE"],
            Exact,
        )]);
    }
}
