//! Values of every type and form, and a way to compare all that two nodes hold.

use std::collections::BTreeMap;

use super::{Node, Reply, Value};

/// Each key's expiry and value.
pub type Contents = BTreeMap<Vec<u8>, Vec<Value>>;

/// Elements for values that are packed, large, all integers, or have entries of awkward sizes.
fn shapes(round: usize) -> [(&'static str, Vec<String>); 6] {
    let counted = |count, text: fn(usize) -> String| (round..round + count).map(text).collect();
    let edges = (0..64).step_by(4).flat_map(|bits| [i64::MAX >> bits, i64::MIN >> bits]);
    let sizes = [0, 63, 64, 4095, 4096, 16_377, 16_378, 16_379, 70_000];
    [
        ("few", counted(5, |n| format!("word\r\n{n}"))),
        ("few-numbers", counted(40, |n| (n * n).to_string())),
        ("edge-numbers", edges.map(|number| number.to_string()).collect()),
        ("many", counted(20_000, |n| format!("element:{n}"))),
        ("many-numbers", counted(2000, |n| (n * 7919).to_string())),
        ("long", sizes.map(|size| "x".repeat(size)).into()),
    ]
}

impl Node {
    /// Adds to a key of each type and shape, then takes from it. Each round does so differently.
    #[track_caller]
    pub fn write_every_type(&self, round: usize) {
        let mut client = self.connect();
        let mut run = |command: &str, key: &str, rest: Vec<&str>| {
            let reply = client.call(&[vec![command, key], rest].concat());
            assert!(!matches!(reply, Value::Error(_)), "{command} {key}: {reply:?}");
        };
        let scores = ["-inf", "-1.5", "0", "0.1", "3", "1e+300", "inf"];
        for (shape, elements) in shapes(round) {
            let each = || elements.iter().map(String::as_str);
            let [string, list, set, hash, zset, stream] =
                ["string", "list", "set", "hash", "zset", "stream"]
                    .map(|it| format!("{it}:{shape}"));
            let scored = scores.into_iter().cycle().skip(round).zip(each());
            run("APPEND", &string, vec![&elements.concat()]);
            run("RPUSH", &list, each().collect());
            run("LPOP", &list, vec![]);
            run("SADD", &set, each().collect());
            run("SPOP", &set, vec![]);
            run("HSET", &hash, each().zip(each().rev()).flat_map(<[_; 2]>::from).collect());
            run("HINCRBYFLOAT", &hash, vec!["sum", "0.5"]);
            run("ZADD", &zset, scored.flat_map(<[_; 2]>::from).collect());
            run("ZPOPMIN", &zset, vec![]);
            each().take(150).for_each(|it| run("XADD", &stream, vec!["*", "field", it]));
            run("XTRIM", &stream, vec!["MAXLEN", "120"]);
            if shape.starts_with("many") {
                let at = (9_000_000_000_000 + round).to_string();
                for key in [string, list, set, hash, zset, stream] {
                    run("PEXPIREAT", &key, vec![&at]);
                }
            }
        }
    }

    /// `None` if the node refuses to tell.
    #[track_caller]
    pub fn contents(&self) -> Option<Contents> {
        let (mut client, mut contents) = (self.connect(), Contents::new());
        // A server that is in no cluster refuses this, and does not need it.
        client.run("READONLY");
        let Value::Array(keys) = client.run("KEYS *") else { return None };
        for keys in keys.chunks(100) {
            let keys: Vec<_> = keys.iter().map(Reply::bytes).collect();
            keys.iter().for_each(|key| client.send(&[b"TYPE", *key]));
            let kinds: Vec<_> = keys.iter().map(|_| client.reply()).collect();
            for (key, kind) in keys.iter().zip(&kinds) {
                let Value::Simple(kind) = kind else { return None };
                client.send(&[b"PEXPIRETIME", *key]);
                client.send(&read_whole(kind, key));
            }
            for (key, kind) in keys.into_iter().zip(kinds) {
                let (expiry, mut value) = (client.reply(), client.reply());
                match (&*kind.text(), &mut value) {
                    (_, Value::Error(_)) => return None,
                    ("set", Value::Array(members)) => members.sort(),
                    ("hash", Value::Array(fields)) => fields.as_chunks_mut::<2>().0.sort(),
                    _ => {}
                }
                contents.insert(key.to_vec(), vec![kind, expiry, value]);
            }
        }
        (!contents.values().any(|facts| matches!(facts[1], Value::Error(_)))).then_some(contents)
    }
}

fn read_whole<'a>(kind: &str, key: &'a [u8]) -> Vec<&'a [u8]> {
    match kind {
        "string" | "none" => vec![b"GET", key],
        "list" => vec![b"LRANGE", key, b"0", b"-1"],
        "set" => vec![b"SMEMBERS", key],
        "hash" => vec![b"HGETALL", key],
        "zset" => vec![b"ZRANGE", key, b"0", b"-1", b"WITHSCORES"],
        "stream" => vec![b"XRANGE", key, b"-", b"+"],
        _ => panic!("no way to read a {kind}"),
    }
}

/// Names the first key that differs.
#[track_caller]
pub fn expect_same_contents(expected: &Contents, found: &Contents) {
    let mut keys = expected.keys().chain(found.keys());
    if let Some(key) = keys.find(|&key| expected.get(key) != found.get(key)) {
        let [expected, found] = [expected, found].map(|it| format!("{:?}", it.get(key)));
        panic!("{} should be {expected:.500}, but is {found:.500}", key.escape_ascii());
    }
}
