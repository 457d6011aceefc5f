//! `SORT`, on keys of its own: the peers order text by locale and leave some ties to chance.

use fastrand::Rng;

use super::super::arguments::one_of;
use super::*;

pub const FAMILY: Family = Family::new("sort", GENERATORS).arguments(arguments);

const OPTIONS: &[&str] = &[
    "ASC|DESC",
    "LIMIT <number> <number>",
    "LIMIT 0|1|-1 -1|3|0",
    "GET #|{t}w*|{t}h*->f|{t}h*->|{t}w1|w*",
    "STORE {t}result|{t}result|{u}result",
];

const GENERATORS: &[Generator] = &[
    command("sort", "<sorted>").often().options(OPTIONS),
    command("sort", "<sorted> ALPHA").often().options(OPTIONS),
    command("sort", "<sorted> BY {t}w*|{t}h*->f|{t}none*|w*").often().options(OPTIONS),
    command("sort", "{t}sorted-list|{t}sorted-zset BY nosort").options(OPTIONS),
    command("sort", "{t}sorted-set BY nosort STORE {t}result").options(&["DESC", "LIMIT 1 5"]),
    command("sort_ro", "<sorted>|<sorted>|{t}w1").options(OPTIONS),
    command("rpush", "{t}sorted-list <number>|<number>|<weight>*"),
    command("sadd", "{t}sorted-set <number>*"),
    command("zadd", "{t}sorted-zset <number>,<number>|<weight>*"),
    command("set", "<string-weight> <weight>"),
    command("hset", "<hash-weight> f <weight>"),
    command("lrange", "{t}result 0 -1"),
    command("del", "<sorted>|<string-weight>"),
];

fn arguments(kind: &str, rng: &mut Rng) -> Option<Vec<u8>> {
    Some(match kind {
        "sorted" => one_of(&["{t}sorted-list", "{t}sorted-set", "{t}sorted-zset"], rng),
        "weight" if rng.u8(..8) == 0 => one_of(&["inf", "-inf", "-0", "1e2", "+3", "007"], rng),
        "weight" => (f64::from(rng.i8(-20..20)) / 4.0).to_string().into(),
        "string-weight" => format!("{{t}}w{}", rng.u8(..20)).into(),
        "hash-weight" => format!("{{t}}h{}", rng.u8(..20)).into(),
        _ => return None,
    })
}
