//! Sorted sets.

use fastrand::Rng;

use super::super::arguments::{argument, one_of};
use super::super::generator::Request;
use super::super::pair::Pair;
use super::*;
use crate::support::Value;

pub const FAMILY: Family = Family::new("sorted_set", GENERATORS).arguments(arguments).reads(&[(
    "zset",
    "ZRANGE",
    "0 -1 WITHSCORES",
    Custom(same_scores),
)]);

/// Now and then the peers print a score with a digit more than it needs, or another last digit.
pub fn same_scores(ours: &Value, theirs: &Value) -> bool {
    let long_number = |value: &Value| match value {
        Value::Bulk(text) if text.len() > 15 => str::from_utf8(text).ok()?.parse::<f64>().ok(),
        Value::Double(text) if text.len() > 15 => text.parse().ok(),
        _ => None,
    };
    match (ours, theirs) {
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            ours.iter().zip(theirs).all(|(ours, theirs)| same_scores(ours, theirs))
        }
        _ => ours == theirs || long_number(ours).is_some_and(|n| long_number(theirs) == Some(n)),
    }
}

/// Never -0, which only the peers' large form keeps. Eighths print alike in every release.
fn arguments(kind: &str, rng: &mut Rng) -> Option<Vec<u8>> {
    let edge = rng.u8(..12) == 0;
    Some(match kind {
        "score" if edge => one_of(&["inf", "-inf", "+Inf", "0", "1e3", "9007199254740993"], rng),
        "score" if rng.bool() => argument("number", rng),
        "score" => (f64::from(rng.i32(-4000..4000) >> rng.u8(..8)) / 8.0).to_string().into(),
        "factor" if edge => one_of(&["inf", "nan", "1e999", ""], rng),
        "factor" => one_of(&["1", "2", "3", "0.5"], rng),
        "score-bound" if edge => one_of(&["", "(", "-0", "1e999", "nan", "((1", "[1"], rng),
        "score-bound" => [one_of(&["", "("], rng), argument("score", rng)].concat(),
        "member-bound" if edge => one_of(&["-", "+", "[", "(", "", "+a", "e1"], rng),
        "member-bound" => [one_of(&["[", "("], rng), argument("element", rng)].concat(),
        // A range of members has a meaning only among equal scores, which these keys keep.
        "tied-set" => format!("{{t}}tied{}", rng.u8(..3)).into(),
        _ => return None,
    })
}

/// From a negative offset Redis 7.2 returns nothing, and Valkey at times something.
const LIMIT: &str = "LIMIT 0|1|7|150 5|<index>";
const COMBINING: &[&str] = &["WEIGHTS <factor> <factor>", "AGGREGATE SUM|MIN|MAX", "WITHSCORES"];
const INPUTS: &str = "#<zset-key>|<zset-key>|<set-key>";
const DESTINATION_AND_INPUTS: &str = "<zset-key> #<zset-key>|<zset-key>|<set-key>";
const BY_RANK: &str = "<zset-key> <index> <index>";
const BY_SCORE: &str = "<zset-key> <score-bound> <score-bound>";

/// Never spoiled, since junk in place of the key could name a set whose scores differ.
fn by_member(command: &str, endings: &[&str], pair: &mut Pair, rng: &mut Rng) {
    let ending = rng.choice(endings).unwrap();
    let template = format!("{command} <tied-set> <member-bound> <member-bound> {ending}");
    pair.exchange(&[Request::from_template(&template, Exact, rng)]);
}

const LIMITS: &[&str] = &["", LIMIT, "LIMIT 1 3", "LIMIT 1|WITHSCORES"];
const BYLEX: &[&str] = &["BYLEX", "BYLEX REV|WITHSCORES", "REV BYLEX LIMIT 0|2 <index>"];

const GENERATORS: &[Generator] = &[
    command("zadd", "<zset-key> <score>,<short>*").often(),
    command("zadd", "<zset-key> <score>,<element>*"),
    command("zadd", "<zset-key> NX|XX|GT|LT|CH CH|CH|GT|XX <score>,<short>*"),
    command("zadd", "<zset-key> NX|XX|GT|LT|CH INCR <score> <element>"),
    command("zadd", "<tied-set> 0,<short>*"),
    command("zadd", "<tied-set> 0,<element>*").seldom(),
    command("sadd", "<set-key> <number>|<short>*"),
    command("zincrby", "<zset-key> <score> <element>"),
    command("zrem", "<zset-key> <element>*"),
    command("zcard", "<zset-key>"),
    command("zscore", "<zset-key> <element>"),
    command("zmscore", "<zset-key> <element>*"),
    command("zrank", "<zset-key> <element>").options(&["WITHSCORE"]),
    command("zrevrank", "<zset-key> <element>").options(&["WITHSCORE"]),
    command("zrandmember", "<zset-key>").compared(Shape),
    command("zrandmember", "<zset-key> <number>|-40").options(&["WITHSCORES"]).compared(Shape),
    command("zscan", "<zset-key> 0 COUNT 1000000")
        .options(&["MATCH e1*|<pattern>"])
        .compared(UnorderedPairs),
    command("zcount", BY_SCORE),
    command("zrange", BY_RANK).options(&["REV", "WITHSCORES", LIMIT]),
    command("zrange", "<zset-key> <score-bound> <score-bound> BYSCORE").options(&[
        "REV",
        "WITHSCORES",
        LIMIT,
    ]),
    command("zrevrange", BY_RANK).options(&["WITHSCORES"]),
    command("zrangebyscore", BY_SCORE).options(&["WITHSCORES", LIMIT]),
    command("zrevrangebyscore", BY_SCORE).options(&["WITHSCORES", LIMIT]),
    command("zrangestore", "<zset-key> <zset-key> <index> <index>").options(&["REV", LIMIT]),
    command("zrangestore", "<zset-key> <zset-key> <score-bound> <score-bound> BYSCORE")
        .options(&["REV", LIMIT]),
    command("zremrangebyrank", BY_RANK),
    command("zremrangebyscore", BY_SCORE),
    command("zlexcount", "").scenario(|pair, rng| by_member("ZLEXCOUNT", &[""], pair, rng)),
    command("zremrangebylex", "")
        .scenario(|pair, rng| by_member("ZREMRANGEBYLEX", &[""], pair, rng)),
    command("zrangebylex", "").scenario(|pair, rng| by_member("ZRANGEBYLEX", LIMITS, pair, rng)),
    command("zrevrangebylex", "")
        .scenario(|pair, rng| by_member("ZREVRANGEBYLEX", LIMITS, pair, rng)),
    command("zrange", "").scenario(|pair, rng| by_member("ZRANGE", BYLEX, pair, rng)),
    command("zrangestore", "")
        .scenario(|pair, rng| by_member("ZRANGESTORE <zset-key>", BYLEX, pair, rng)),
    command("zpopmin", "<zset-key>").options(&["<index>"]),
    command("zpopmax", "<zset-key>").options(&["<index>"]),
    command("zmpop", "#<zset-key> MIN|MAX").options(&["COUNT <index>"]),
    command("bzpopmin", "<zset-key> <zset-key> 0|0.5|-1").in_transaction(),
    command("bzpopmax", "<zset-key> 0|0.5|-1").in_transaction(),
    command("bzmpop", "0|0.5|-1 #<zset-key> MIN|MAX").options(&["COUNT <index>"]).in_transaction(),
    command("zunion", INPUTS).options(COMBINING),
    command("zinter", INPUTS).options(COMBINING),
    command("zdiff", INPUTS).options(&["WITHSCORES"]),
    command("zintercard", INPUTS).options(&["LIMIT <index>"]),
    command("zunionstore", DESTINATION_AND_INPUTS).options(COMBINING),
    command("zinterstore", DESTINATION_AND_INPUTS).options(COMBINING),
    command("zdiffstore", DESTINATION_AND_INPUTS),
];
