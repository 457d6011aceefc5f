//! Streams.

use fastrand::Rng;

use super::super::arguments::{argument, one_of};
use super::super::generator::Request;
use super::super::pair::Pair;
use super::*;
use crate::support::Value;

pub const FAMILY: Family = Family::new("stream", GENERATORS)
    .arguments(arguments)
    .reads(&[("stream", "XINFO STREAM", "FULL COUNT 0", Custom(alike))])
    .exempt(&[("xgroup|help", "has our own words"), ("xinfo|help", "has our own words")]);

/// Idle times are either next to nothing or next to this, so the moment of a command never matters.
const LONG_IDLE_MS: i64 = 2_000_000_000;

const GENERATORS: &[Generator] = &[
    command("xadd", "<stream> <new-id> <field>,<element>*").often(),
    command("xadd", "<stream> <new-id> f <element>").often(),
    command("xadd", "<stream> NOMKSTREAM MAXLEN = <length> <new-id> f <element>"),
    command("xadd", "<stream> MINID|MAXLEN|LIMIT <low-id> <new-id> f <element>").seldom(),
    command("xadd", "").scenario(add_and_trim_approximately).seldom(),
    command("xtrim", "<stream> MAXLEN <length>").seldom(),
    command("xtrim", "<stream> MINID <low-id>").options(&["LIMIT <index>", "MAXLEN 9"]),
    command("xdel", "<stream> <id> <id>"),
    command("xsetid", "<stream> <id>").options(&["ENTRIESADDED <length>", "MAXDELETEDID <id>"]),
    command("xlen", "<stream>"),
    command("xrange", "<stream> <bound> <bound>").options(&["COUNT <index>"]),
    command("xrevrange", "<stream> <bound> <bound>").options(&["COUNT <index>"]),
    command("xread", "COUNT <index> STREAMS <stream> <id>|$|>"),
    command("xread", "STREAMS|NOACK <stream> <stream> <id>|$ <id>"),
    command("xreadgroup", "GROUP <group> <consumer> COUNT <number> STREAMS <stream> >").often(),
    command("xreadgroup", "NOACK GROUP <group> <consumer> COUNT 2 STREAMS <stream> >|$"),
    command("xreadgroup", "GROUP <group> <consumer> STREAMS <stream> <stream> <id> <id>|>"),
    command("xack", "<stream> <group> <id> <id>"),
    command("xpending", "<stream> <group>"),
    command("xpending", "<stream> <group> <bound> <bound> <index>")
        .options(&["<consumer>"])
        .compared(Custom(same_but_for_idle_times)),
    command("xpending", "<stream> <group> IDLE <idle> - + <length> <consumer>")
        .compared(Custom(same_but_for_idle_times)),
    command("xclaim", "<stream> <group> <consumer> <idle> <id> <id> <id>").often().options(&[
        "FORCE",
        "JUSTID",
        "IDLE 2000000000",
        "TIME -5|9000000000000",
        "RETRYCOUNT <number>",
        "LASTID <low-id>",
    ]),
    command("xautoclaim", "<stream> <group> <consumer> <idle> <bound>")
        .options(&["COUNT <number>", "JUSTID"]),
    command("xgroup|create", "<stream> <group> <id>|$|0")
        .options(&["MKSTREAM", "ENTRIESREAD -2|-1|0"]),
    command("xgroup|setid", "<stream> <group> <low-id>|$|-").options(&["ENTRIESREAD -1|0"]),
    command("xgroup|destroy", "<stream> <group>").seldom(),
    command("xgroup|createconsumer", "<stream> <group> <consumer>"),
    command("xgroup|delconsumer", "<stream> <group> <consumer>").seldom(),
    command("xinfo|stream", "<stream>")
        .options(&["FULL", "FULL COUNT <index>"])
        .compared(Custom(alike)),
    command("xinfo|groups", "<stream>").compared(Custom(alike)),
    command("xinfo|consumers", "<stream> <group>").compared(Custom(alike)),
];

/// Nearly all ids share one millisecond, so that adding goes on succeeding and others hit entries.
fn arguments(kind: &str, rng: &mut Rng) -> Option<Vec<u8>> {
    const ODD: &[&str] = &[
        "",
        "-",
        "+",
        "0",
        "0-0",
        "8",
        "09-+1",
        " 9",
        "9-",
        "9--1",
        "9-1-1",
        "18446744073709551616",
    ];
    const HIGHEST: &str = "18446744073709551615-18446744073709551615";
    let is_odd = rng.u8(..20) == 0;
    Some(match kind {
        // Our errors repeat no more of a key than this.
        "stream" => argument("stream-key", rng).into_iter().take(128).collect(),
        "id" | "low-id" | "new-id" | "bound" if is_odd => one_of(ODD, rng),
        "id" => format!("9-{}", rng.u32(..400) >> rng.u8(..5)).into(),
        "low-id" => format!("9-{}", rng.u32(..64) >> rng.u8(..5)).into(),
        "new-id" if rng.u8(..8) == 0 => format!("{}-{}", rng.u8(..9), rng.u64(..)).into(),
        "new-id" => "9-*".into(),
        "bound" if rng.bool() => one_of(&["-", "-", "+", "+", "9", "(9", "(0-0", HIGHEST], rng),
        "bound" => [one_of(&["", "("], rng), arguments("id", rng)?].concat(),
        "length" => rng.i32(-3..500).to_string().into(),
        "idle" => one_of(&["0", "0", "-1", "1000000000"], rng),
        "field" => one_of(&["f", "g", "", "17"], rng),
        "group" => one_of(&["g", "g", "h", ""], rng),
        "consumer" => one_of(&["a", "b", "c", ""], rng),
        _ => return None,
    })
}

/// Small entries, so that only their number ends a node on either server.
fn add_and_trim_approximately(pair: &mut Pair, rng: &mut Rng) {
    let mut lines =
        vec![format!("CONFIG SET stream-node-max-entries {}", rng.choice([1, 7, 100]).unwrap())];
    for ms in 1..rng.u32(2..300) {
        let trim = match rng.u8(..30) {
            0 => format!("MAXLEN ~ {}", rng.u32(..ms)),
            1 => format!("MINID ~ {} LIMIT {}", rng.u32(..ms), rng.u8(..120)),
            _ => String::new(),
        };
        lines.push(format!("XADD {{t}}trimmed {trim} {ms}-* f v"));
    }
    lines.push(format!("XTRIM {{t}}trimmed MAXLEN ~ {}", rng.u8(..50)));
    lines.extend(
        ["XRANGE {t}trimmed - +", "DEL {t}trimmed", "CONFIG SET stream-node-max-entries 100"]
            .map(String::from),
    );
    pair.exchange(
        &lines.iter().map(|line| Request::from_template(line, Exact, rng)).collect::<Vec<_>>(),
    );
}

fn same_but_for_idle_times(ours: &Value, theirs: &Value) -> bool {
    let rounded = |listing: &Value| {
        let mut listing = listing.clone();
        if let Value::Array(rows) = &mut listing {
            for row in rows {
                if let Value::Array(row) = row
                    && let [_, _, Value::Integer(idle_ms), _] = &mut row[..]
                {
                    *idle_ms /= LONG_IDLE_MS;
                }
            }
        }
        listing
    };
    rounded(ours) == rounded(theirs)
}

/// Times may differ by a little, and the counts of nodes by anything. So may the lag, which Valkey
/// gets wrong after a trim: the store's tests hold ours against the unread entries.
fn alike(ours: &Value, theirs: &Value) -> bool {
    let flat = |value: &Value| match value {
        Value::Map(pairs) => {
            Some(pairs.iter().flat_map(|(name, value)| [name.clone(), value.clone()]).collect())
        }
        Value::Array(items) => Some(items.clone()),
        _ => None,
    };
    let (Some(ours), Some(theirs)) = (flat(ours), flat(theirs)) else { return ours == theirs };
    let is_named = |at: usize, names: &[&str]| {
        matches!(at.checked_sub(1).map(|before| &ours[before]),
            Some(Value::Bulk(name)) if names.iter().any(|known| known.as_bytes() == &name[..]))
    };
    ours.len() == theirs.len()
        && ours.iter().zip(&theirs).enumerate().all(|(at, pair)| match pair {
            _ if is_named(at, &["radix-tree-keys", "radix-tree-nodes", "lag"]) => true,
            (&Value::Integer(a), &Value::Integer(b))
                if is_named(at, &["idle", "inactive"]) || a > 100 * LONG_IDLE_MS =>
            {
                (a < 0) == (b < 0) && a.abs_diff(b) < 600_000
            }
            (ours, theirs) => alike(ours, theirs),
        })
}
