//! What each command in a master's stream means for the target.
//!
//! A master sends a conditional write only if its condition held, so conditions can be dropped.

use mortise_resp::{Value, parse_integer};

pub type Word<'a> = &'a [u8];

#[derive(Debug, PartialEq)]
pub enum Effect<'a> {
    Nothing,
    Select(i64),
    /// Of the selected database, or of all.
    Flush {
        is_total: bool,
    },
    Libraries,
    /// The command itself, which changes these keys.
    Same(Word<'a>, Option<Word<'a>>),
    /// Commands that each change the key that is their first argument.
    Others(Vec<(Vec<Word<'a>>, Expected)>),
    /// The key's new value is to be fetched from the source.
    Fetch(Word<'a>),
    /// The source knows which keys it changes.
    Unknown,
    Resharding,
    OtherDatabase,
}

/// What the reply must be for a translation to have been right. If not, the key is fetched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expected {
    Success,
    NoExpiries,
    Count(usize),
}

impl Expected {
    pub fn is_met_by(self, reply: &Value) -> bool {
        match (self, reply) {
            (_, Value::Error(_)) => false,
            (Self::Success, _) => true,
            (Self::NoExpiries, Value::Array(times)) => {
                times.iter().all(|time| matches!(time, Value::Integer(..0)))
            }
            (Self::Count(count), reply) => *reply == Value::Integer(count as i64),
            _ => false,
        }
    }
}

/// Whether an expiry may be its cause, rather than a client.
pub fn may_be_expiry(name: Word) -> bool {
    ["DEL", "UNLINK", "HDEL"].iter().any(|removal| is(name, removal))
}

pub fn translate<'a>(words: &[Word<'a>]) -> Effect<'a> {
    let Some((name, arguments)) = words.split_first() else { return Effect::Nothing };
    let name = name.to_ascii_uppercase();
    known(str::from_utf8(&name).unwrap_or_default(), words, arguments).unwrap_or(Effect::Unknown)
}

fn known<'a>(name: &str, words: &[Word<'a>], arguments: &[Word<'a>]) -> Option<Effect<'a>> {
    Some(match (name, arguments) {
        ("PING" | "REPLCONF" | "MULTI" | "EXEC" | "PUBLISH" | "SPUBLISH" | "SCRIPT", _) => {
            Effect::Nothing
        }
        // It changes only the count that the string caches.
        ("PFCOUNT", _) => Effect::Nothing,
        ("SELECT", [database]) => Effect::Select(parse_integer(database)?),
        ("FLUSHALL" | "FLUSHDB", _) => Effect::Flush { is_total: name == "FLUSHALL" },
        ("FUNCTION", _) => Effect::Libraries,
        ("RESTORE-ASKING" | "CLUSTER" | "TRIMSLOTS", _) => Effect::Resharding,
        ("MOVE" | "SWAPDB", _) => Effect::OtherDatabase,

        ("SET", &[key, _]) | ("DEL" | "UNLINK", &[key]) => Effect::Same(key, None),
        ("SET", &[key, value, ref options @ ..]) => all([set(key, value, options)?]),
        ("DEL" | "UNLINK", keys) => all(keys.iter().map(|&key| vec![b"DEL", key])),
        ("MSET" | "MSETNX", pairs) => set_each(pairs, &[])?,
        ("MSETEX", [count, rest @ ..]) => {
            let count = usize::try_from(parse_integer(count)?).ok()?;
            let (pairs, options) = rest.split_at_checked(count.checked_mul(2)?)?;
            set_each(pairs, options)?
        }
        ("SMOVE", &[from, to, member]) => {
            all([vec![b"SREM", from, member], vec![b"SADD", to, member]])
        }
        ("RENAME" | "RENAMENX" | "LMOVE" | "RPOPLPUSH", &[from, to, ..]) => {
            Effect::Same(from, Some(to))
        }
        ("COPY", &[_, to, ref options @ ..]) => {
            let is_elsewhere = |pair: &[Word]| is(pair[0], "DB") && pair[1] != b"0";
            if options.windows(2).any(is_elsewhere) {
                Effect::OtherDatabase
            } else {
                Effect::Fetch(to)
            }
        }

        ("HSETEX", &[key, ref rest @ ..]) => set_fields(key, rest)?,
        ("HGETDEL", &[key, _, _, ref fields @ ..]) => all([[&[b"HDEL", key], fields].concat()]),
        ("XADD" | "XTRIM", _) => all([without_trimming_hints(words)?]),
        ("XDELEX", &[key, ref rest @ ..]) => {
            all([[&[b"XDEL", key], kept_references(rest)?].concat()])
        }
        // It deletes only the entries that were pending.
        ("XACKDEL", &[key, group, ref rest @ ..]) => {
            let ids = kept_references(rest)?;
            Effect::Others(vec![
                ([&[b"XACK", key, group], ids].concat(), Expected::Count(ids.len())),
                ([&[b"XDEL", key], ids].concat(), Expected::Success),
            ])
        }
        ("XGROUP", &[_, key, ..]) => Effect::Same(key, None),

        // Fetching such a result costs about what working it out did, and its inputs may be in any slot.
        ("BITOP", &[_, key, ..])
        | (
            "SUNIONSTORE" | "SINTERSTORE" | "SDIFFSTORE" | "ZUNIONSTORE" | "ZINTERSTORE"
            | "ZDIFFSTORE" | "ZRANGESTORE" | "GEOSEARCHSTORE" | "PFMERGE",
            &[key, ..],
        ) => Effect::Fetch(key),

        (
            "APPEND" | "SETNX" | "SETRANGE" | "SETBIT" | "BITFIELD" | "INCR" | "INCRBY" | "DECR"
            | "DECRBY" | "PFADD" | "PEXPIREAT" | "PERSIST" | "RESTORE" | "LPUSH" | "RPUSH"
            | "LPUSHX" | "RPUSHX" | "LPOP" | "RPOP" | "LINSERT" | "LREM" | "LSET" | "LTRIM"
            | "HSET" | "HMSET" | "HSETNX" | "HDEL" | "HINCRBY" | "HPEXPIREAT" | "HPERSIST" | "SADD"
            | "SREM" | "ZADD" | "ZINCRBY" | "ZREM" | "ZPOPMIN" | "ZPOPMAX" | "ZREMRANGEBYRANK"
            | "ZREMRANGEBYSCORE" | "ZREMRANGEBYLEX" | "XDEL" | "XACK" | "XCLAIM" | "XSETID",
            &[key, ..],
        ) => Effect::Same(key, None),
        _ => return None,
    })
}

fn is(word: Word, keyword: &str) -> bool {
    word.eq_ignore_ascii_case(keyword.as_bytes())
}

fn is_any(word: Word, keywords: &[&str]) -> bool {
    keywords.iter().any(|keyword| is(word, keyword))
}

fn all<'a>(commands: impl IntoIterator<Item = Vec<Word<'a>>>) -> Effect<'a> {
    Effect::Others(commands.into_iter().map(|words| (words, Expected::Success)).collect())
}

fn set<'a>(key: Word<'a>, value: Word<'a>, options: &[Word<'a>]) -> Option<Vec<Word<'a>>> {
    let (mut words, mut options) = (vec![b"SET", key, value], options.iter().copied());
    while let Some(option) = options.next() {
        match option {
            _ if is(option, "PXAT") => words.extend([option, options.next()?]),
            _ if is(option, "KEEPTTL") => words.push(option),
            _ if is_any(option, &["IFEQ", "IFNE", "IFDEQ", "IFDNE"]) => _ = options.next()?,
            _ if is_any(option, &["NX", "XX", "GET"]) => {}
            _ => return None,
        }
    }
    Some(words)
}

fn set_each<'a>(pairs: &[Word<'a>], options: &[Word<'a>]) -> Option<Effect<'a>> {
    let sets = pairs.as_chunks().0.iter().map(|&[key, value]| set(key, value, options));
    sets.collect::<Option<Vec<_>>>().map(all)
}

/// `HSETEX`. Redis 8 also sends it, with `KEEPTTL`, for every `HINCRBYFLOAT`.
fn set_fields<'a>(key: Word<'a>, mut rest: &[Word<'a>]) -> Option<Effect<'a>> {
    let (mut expiry, mut keeps) = (None, false);
    let (count, pairs) = loop {
        rest = match *rest {
            [word, count, ref pairs @ ..] if is(word, "FIELDS") => break (count, pairs),
            [word, at, ref rest @ ..] if is(word, "PXAT") => {
                expiry = Some(at);
                rest
            }
            [word, ref rest @ ..] if is_any(word, &["KEEPTTL", "FNX", "FXX", "NX", "XX"]) => {
                keeps |= is(word, "KEEPTTL");
                rest
            }
            _ => return None,
        };
    };
    // Options may also follow the fields.
    (parse_integer(count)?.checked_mul(2)? == pairs.len() as i64).then_some(())?;
    let on_fields = |head: &[Word<'a>]| {
        let fields = pairs.iter().copied().step_by(2);
        head.iter().copied().chain([b"FIELDS", count]).chain(fields).collect()
    };
    let before = keeps.then(|| (on_fields(&[b"HPEXPIRETIME", key]), Expected::NoExpiries));
    let write = ([&[b"HSET", key], pairs].concat(), Expected::Success);
    let after = expiry.map(|at| (on_fields(&[b"HPEXPIREAT", key, at]), Expected::Success));
    Some(Effect::Others(before.into_iter().chain([write]).chain(after).collect()))
}

/// A master makes a trim exact, but leaves its `LIMIT` in, which only a follower may then send.
fn without_trimming_hints<'a>(words: &[Word<'a>]) -> Option<Vec<Word<'a>>> {
    let (head, mut rest) = words.split_at_checked(2)?;
    let mut kept = head.to_vec();
    loop {
        let (length, is_kept) = match *rest {
            [word, b"=", _, ..] if is_any(word, &["MAXLEN", "MINID"]) => (3, true),
            [word, _, ..] if is_any(word, &["MAXLEN", "MINID"]) => (2, true),
            [word, _, ..] if is(word, "LIMIT") => (2, false),
            [word, ..] if is(word, "NOMKSTREAM") => (1, true),
            [word, ..] if is(word, "KEEPREF") => (1, false),
            _ => return Some([&kept, rest].concat()),
        };
        kept.extend(rest.split_off(..length)?.iter().filter(|_| is_kept));
    }
}

/// The ids of `XDELEX` or `XACKDEL`, unless it looks at or changes what other groups hold.
fn kept_references<'w, 'a>(rest: &'w [Word<'a>]) -> Option<&'w [Word<'a>]> {
    let rest = &rest[usize::from(is(rest.first()?, "KEEPREF"))..];
    let [word, count, ids @ ..] = rest else { return None };
    (is(word, "IDS") && parse_integer(count)? == ids.len() as i64).then_some(ids)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(command: &str) -> String {
        let words: Vec<_> = command.split(' ').map(str::as_bytes).collect();
        let text = |word: Word| word.escape_ascii().to_string();
        match translate(&words) {
            Effect::Others(commands) => {
                let show = |(words, expected): &(Vec<Word>, Expected)| match expected {
                    Expected::Success => text(&words.join(&b' ')),
                    _ => format!("{} -> {expected:?}", text(&words.join(&b' '))),
                };
                commands.iter().map(show).collect::<Vec<_>>().join("; ")
            }
            Effect::Same(key, other) => {
                format!("same {} {}", text(key), other.map_or("-".into(), text))
            }
            Effect::Fetch(key) => format!("fetch {}", text(key)),
            other => format!("{other:?}"),
        }
    }

    /// Redis 8.8 and Valkey 9.1 send these forms.
    #[test]
    fn later_and_multi_key_commands_are_translated() {
        let table = "zadd z 1 a => same z -
            XGROUP SETID x g 1-1 => same x -
            LMOVE a b LEFT RIGHT => same a b
            SET s 2 IFEQ nx => SET s 2
            SET s 3 IFNE 9 KEEPTTL => SET s 3 KEEPTTL
            MSETEX 2 a 1 b 2 XX PXAT 5 => SET a 1 PXAT 5; SET b 2 PXAT 5
            MSETNX a 1 b 2 => SET a 1; SET b 2
            UNLINK a b => DEL a; DEL b
            SMOVE a b m => SREM a m; SADD b m
            HSETEX h FNX PXAT 5 FIELDS 2 a 1 b 2 => HSET h a 1 b 2; HPEXPIREAT h 5 FIELDS 2 a b
            HSETEX h KEEPTTL FIELDS 1 d 5.5 => HPEXPIRETIME h FIELDS 1 d -> NoExpiries; HSET h d 5.5
            HSETEX h FIELDS 1 a 1 PXAT 5 => Unknown
            HGETDEL h FIELDS 1 c => HDEL h c
            XADD x KEEPREF MAXLEN = 2 LIMIT 5 1-1 LIMIT 1 => XADD x MAXLEN = 2 1-1 LIMIT 1
            XTRIM x MINID = 4-0 LIMIT 100 => XTRIM x MINID = 4-0
            XDELEX x KEEPREF IDS 1 1-1 => XDEL x 1-1
            XDELEX x IDS 1 1-1 ACKED => Unknown
            XACKDEL x g IDS 1 1-1 => XACK x g 1-1 -> Count(1); XDEL x 1-1
            BITOP DIFF d a b => fetch d
            COPY a b DB 0 REPLACE => fetch b
            COPY a b DB 1 => OtherDatabase
            RESTORE-ASKING k 0 x => Resharding
            MSETEX 9223372036854775807 a 1 => Unknown
            SET => Unknown
            ARSET a 1 x => Unknown";
        for line in table.lines() {
            let (command, expected) = line.trim().split_once(" => ").unwrap();
            assert_eq!(shown(command), expected);
        }
    }
}
