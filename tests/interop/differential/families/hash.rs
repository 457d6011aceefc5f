//! Hashes.

use fastrand::Rng;

use super::*;
use crate::differential::arguments::{ABSOLUTE_FROM_MS, argument, one_of};
use crate::differential::comparison::Comparison;
use crate::differential::generator::Request;
use crate::differential::pair::Pair;
use crate::support::{Reply, Value};

pub const FAMILY: Family = Family::new("hash", GENERATORS)
    .arguments(|kind, rng| match kind {
        "hash-count" if rng.u8(..8) == 0 => {
            Some(one_of(&["-9223372036854775808", "9223372036854775807", "1.5"], rng))
        }
        "hash-count" => Some((rng.i32(-900..900) >> rng.u8(..10)).to_string().into()),
        "hash-field" => Some(argument(if rng.u8(..10) == 0 { "element" } else { "short" }, rng)),
        _ => None,
    })
    .reads(&[
        ("hash", "HGETALL", "", UnorderedPairs),
        ("hash", "HPEXPIRETIME", "FIELDS 8 e0 e1 e2 e3 e4 e5 e6 e7", Custom(same_instants)),
    ]);

const GENERATORS: &[Generator] = &[
    command("hset", "<hash-key> <hash-field>,<element>*").often(),
    command("hmset", "<hash-key> <short>,<number>*"),
    command("hsetnx", "<hash-key> <element> <value>"),
    command("hdel", "<hash-key> <hash-field>*").often(),
    command("hget", "<hash-key> <hash-field>"),
    command("hmget", "<hash-key> <hash-field>*"),
    command("hexists", "<hash-key> <hash-field>"),
    command("hstrlen", "<hash-key> <hash-field>"),
    command("hlen", "<hash-key>"),
    command("hincrby", "<hash-key> <hash-field> <integer>"),
    command("hincrbyfloat", "<hash-key> <hash-field> <float>"),
    command("hgetall", "<hash-key>").compared(UnorderedPairs),
    command("hkeys", "<hash-key>").compared(Unordered),
    command("hvals", "<hash-key>").compared(Unordered),
    command("hrandfield", "<hash-key>").compared(Shape),
    command("hrandfield", "<hash-key> <hash-count>").options(&["WITHVALUES"]).compared(Shape),
    command("hrandfield", "<hash-key> 100000 WITHVALUES").compared(Unordered),
    command("hscan", "<hash-key> 0 COUNT 100000")
        .options(&["MATCH e*1|*|e?|<pattern>"])
        .compared(UnorderedPairs),
    command("hscan", "<hash-key> 0 COUNT 100000 NOVALUES").compared(Unordered),
    command("hexpire", "").scenario(|pair, rng| set_expiry("HEXPIRE", "<seconds>", pair, rng)),
    command("hpexpire", "")
        .scenario(|pair, rng| set_expiry("HPEXPIRE", "<milliseconds>", pair, rng)),
    command("hexpireat", "")
        .scenario(|pair, rng| set_expiry("HEXPIREAT", "<unix-seconds>", pair, rng)),
    command("hpexpireat", "")
        .scenario(|pair, rng| set_expiry("HPEXPIREAT", "<unix-milliseconds>", pair, rng)),
    command("hpersist", "").scenario(|pair, rng| on_fields("HPERSIST", Exact, pair, rng)),
    command("httl", "").scenario(|pair, rng| on_fields("HTTL", Custom(close), pair, rng)),
    command("hpttl", "").scenario(|pair, rng| on_fields("HPTTL", Custom(close), pair, rng)),
    command("hexpiretime", "")
        .scenario(|pair, rng| on_fields("HEXPIRETIME", Custom(close), pair, rng)),
    command("hpexpiretime", "")
        .scenario(|pair, rng| on_fields("HPEXPIRETIME", Custom(same_instants), pair, rng)),
];

/// Only calls that are well formed: Mortise refuses the others as Redis does, and Valkey has its
/// own errors, or none.
fn with_fields(start: &str, comparison: Comparison, rng: &mut Rng) -> Request {
    let count = rng.usize(1..6);
    let template = format!("{start} FIELDS {count}{}", " <hash-field>".repeat(count));
    Request::from_template(&template, comparison, rng)
}

fn on_fields(name: &str, comparison: Comparison, pair: &mut Pair, rng: &mut Rng) {
    pair.exchange(&[with_fields(&format!("{name} <hash-key>"), comparison, rng)]);
}

fn set_expiry(name: &str, time: &str, pair: &mut Pair, rng: &mut Rng) {
    let condition = if rng.bool() { "NX|XX|GT|LT" } else { "" };
    let request = with_fields(&format!("{name} <hash-key> {time} {condition}"), Exact, rng);
    let amount = mortise_resp::parse_integer(&request.words[2]);
    if amount.is_some_and(|amount| (0..i64::MAX).contains(&amount)) {
        pair.exchange(&[request]);
    }
}

fn each_agrees(ours: &Value, theirs: &Value, agrees: fn(i64, i64) -> bool) -> bool {
    let (ours, theirs) = (ours.items(), theirs.items());
    ours.len() == theirs.len()
        && ours.iter().zip(theirs).all(|(a, b)| a == b || agrees(a.integer(), b.integer()))
}

/// The servers ran the commands at different moments, and Valkey rounds to the nearest second. The
/// times that are set lie far wider apart than this.
fn are_close(a: i64, b: i64) -> bool {
    a.min(b) > 0 && a.abs_diff(b) < 60_000
}

fn close(ours: &Value, theirs: &Value) -> bool {
    each_agrees(ours, theirs, are_close)
}

fn same_instants(ours: &Value, theirs: &Value) -> bool {
    each_agrees(ours, theirs, |a, b| a < ABSOLUTE_FROM_MS && are_close(a, b))
}
