//! Sets.

use fastrand::Rng;

use super::*;
use crate::differential::generator::Request;
use crate::differential::pair::Pair;
use crate::support::Value;

pub const FAMILY: Family =
    Family::new("set", GENERATORS).reads(&[("set", "SMEMBERS", "", Unordered)]);

const OTHER_SETS: &[&str] = &["<set-key>|<set-key>|<integers-key>"];

const GENERATORS: &[Generator] = &[
    command("sadd", "<set-key> <element>*").often(),
    command("sadd", "<integers-key> <number>*").often(),
    command("sadd", "<integers-key> <integer>"),
    command("srem", "<set-key> <element>*"),
    command("srem", "<integers-key> <number>*"),
    command("smove", "<set-key>|<integers-key> <set-key> <element>"),
    command("scard", "<set-key>|<integers-key>"),
    command("sismember", "<set-key>|<integers-key> <element>"),
    command("smismember", "<set-key>|<integers-key> <element>*"),
    command("smembers", "<set-key>|<integers-key>").compared(Unordered),
    command("sscan", "<set-key>|<integers-key> 0 COUNT 100000")
        .options(&["MATCH *1|*|e?|<pattern>"])
        .compared(Unordered),
    command("srandmember", "<set-key>|<integers-key>").options(&["<hash-count>"]).compared(Shape),
    command("spop", "").scenario(pop),
    command("sinter", "<set-key>|<integers-key>").options(OTHER_SETS).compared(Unordered),
    command("sunion", "<set-key>|<integers-key>").options(OTHER_SETS).compared(Unordered),
    command("sdiff", "<set-key>|<integers-key>").options(OTHER_SETS).compared(Unordered),
    command("sintercard", "#<set-key>|<integers-key>").options(&["LIMIT <index>"]),
    command("sinterstore", "<set-key> <set-key>|<integers-key>").options(OTHER_SETS),
    command("sunionstore", "<set-key> <set-key>|<integers-key>").options(OTHER_SETS),
    command("sdiffstore", "<set-key> <set-key>|<integers-key>").options(OTHER_SETS),
];

/// Both pop from a copy, for the reply's shape. Then the peer must have each member that we pop.
fn pop(pair: &mut Pair, rng: &mut Rng) {
    let count = rng.choice(["", "", "<index>", "<index>", "<index> <junk>"]).unwrap();
    let template = format!("SPOP <set-key>|<integers-key> {count}");
    let words = Request::from_template(&template, Exact, rng).words;
    let (key, copy) = (&words[1][..], &b"{t}popped"[..]);
    let mut on_copy = Request::new(&words, Shape);
    on_copy.words[1] = copy.into();
    pair.exchange(&[
        Request::new(&[b"COPY", key, copy], Exact),
        on_copy,
        Request::new(&[b"DEL", copy], Exact),
    ]);
    let popped = match pair.ours.call(&words) {
        Value::Array(members) | Value::Set(members) => members,
        one => vec![one],
    };
    for member in popped {
        if let Value::Bulk(member) = member {
            assert_eq!(pair.theirs.call(&[&b"SREM"[..], key, &member]), Value::Integer(1));
        }
    }
}
