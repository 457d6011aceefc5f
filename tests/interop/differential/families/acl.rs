//! Users, and what they may do.

use fastrand::Rng;

use super::*;
use crate::differential::generator::Request;
use crate::differential::pair::Pair;
use crate::support::{Reply, Value};

pub const FAMILY: Family = Family::new("acl", GENERATORS)
    .arguments(argument)
    .exempt(&[("acl|save", "succeeds without a file"), ("acl|load", "is refused in other words")])
    // The start of a rule with a password is all that Mortise repeats.
    .later_errors(&[
        (
            "acl",
            "-ERR Error in ACL SETUSER modifier '<(redacted)",
            "-ERR Error in ACL SETUSER modifier '<",
        ),
        (
            "acl",
            "-ERR Error in ACL SETUSER modifier '#(redacted)",
            "-ERR Error in ACL SETUSER modifier '#",
        ),
    ])
    // Their tips would have clients send them to every node.
    .described_otherwise(&["acl|setuser", "acl|deluser", "acl|save"]);

/// Only a scenario names a user that exists, so no spoiled call can lock the test out.
const GENERATORS: &[Generator] = &[
    command("acl|setuser", "").scenario(set_user).seldom(),
    command("acl|dryrun", "").scenario(dry_run),
    command("acl|whoami", "").scenario(run_as_user),
    command("acl|deluser", "").scenario(delete_user).seldom(),
    command("acl|getuser", "nobody").seldom(),
    command("acl|dryrun", "nobody|default GET|nothing <key>").seldom(),
    command("acl|users", "").seldom(),
    command("acl|list", "").seldom().compared(Shape),
    command("acl|whoami", "").seldom(),
    command("acl|cat", "TRANSACTION|BITMAP|nothing").seldom().compared(Unordered),
    command("acl|genpass", "").options(&["<index>"]).seldom().compared(Custom(is_as_long)),
    command("acl|log", "RESET|0|x").seldom().compared(Kind),
    command("acl|help", "").seldom().compared(Kind),
];

const RULES: &str = "on on on off nopass resetpass >pw >pw >other <other #bad reset allkeys resetkeys \
    ~{t}a* ~{t}b ~{t}a* %R~{t}b %W~{t}b %r~{t}c %WR~{t}? %X~a %~a &a* &b &b allchannels resetchannels \
    +@all +@all allcommands nocommands +@read +@WRITE -@string +@pubsub +@transaction +@scripting -@fast \
    -@nothing +get -get +SET -set +mget +copy -nothing +object -object|encoding +object|encoding \
    +object|nothing +object|encoding|x +echo|a -echo|a +echo| clearselectors (+get,~{t}c) \
    (+@all,%R~{t}*,&c) (+@write,%W~{t}a) (on) () junk";

const CALLS: [&str; 20] = [
    "GET <name>",
    "SET <name> 1",
    "SET <name> 1 GET",
    "STRLEN <name>",
    "APPEND <name> 1",
    "MGET <name> <name>",
    "DEL <name> <name>",
    "COPY <name> <name>",
    "BITFIELD <name> GET u1 0",
    "BITFIELD <name> SET u1 0 0",
    "OBJECT ENCODING {t}none",
    "SINTERCARD 2 <name> <name>",
    "XREAD STREAMS <name> 0",
    "SORT <name> STORE <name>",
    "ECHO a|b",
    "PUBLISH a|ab|b|c 1",
    "SPUBLISH a|b|c 1",
    "EVAL_RO return 1 <name>",
    "EVAL <check> 0 lindex|append <name> 1",
    "EVAL <call> 0 strlen|get <name>",
];

fn argument(kind: &str, rng: &mut Rng) -> Option<Vec<u8>> {
    Some(match kind {
        "rule" => rng.choice(RULES.split(' ').collect::<Vec<_>>())?.replace(',', " ").into(),
        "name" => format!("{{t}}{}", rng.choice(["a", "ab", "b", "c"])?).into(),
        "check" => "return redis.acl_check_cmd(unpack(ARGV))".into(),
        "call" => "return redis.pcall(ARGV[1], ARGV[2])".into(),
        _ => return None,
    })
}

fn is_as_long(ours: &Value, theirs: &Value) -> bool {
    ours.bytes().len() == theirs.bytes().len()
}

/// Valkey has added the databases that a user may select.
fn is_same_user(ours: &Value, theirs: &Value) -> bool {
    fn words(value: &Value) -> Vec<String> {
        let mut words: Vec<_> = match value {
            Value::Array(items) | Value::Set(items) => items.iter().flat_map(words).collect(),
            Value::Map(fields) => fields.iter().flat_map(|(a, b)| [a, b]).flat_map(words).collect(),
            text => vec![text.text()],
        };
        words.retain(|word| !["databases", "alldbs"].contains(&&**word));
        words
    }
    words(ours) == words(theirs)
}

fn set_user(pair: &mut Pair, rng: &mut Rng) {
    let rules = " <rule>".repeat(rng.usize(..8));
    pair.exchange(&[
        Request::from_template(&format!("ACL SETUSER u{rules}"), Exact, rng),
        Request::new(&["ACL", "GETUSER", "u"], Custom(is_same_user)),
    ]);
}

fn delete_user(pair: &mut Pair, rng: &mut Rng) {
    pair.exchange(&[Request::from_template("ACL DELUSER u|nobody|default u|nobody", Exact, rng)]);
}

fn dry_run(pair: &mut Pair, rng: &mut Rng) {
    set_user(pair, rng);
    let subscriptions =
        ["SUBSCRIBE a|b c|ab", "PSUBSCRIBE a*|b|ab*", "SSUBSCRIBE a|b", "UNSUBSCRIBE c"];
    let calls = CALLS.iter().chain(&subscriptions);
    let requests =
        calls.map(|call| Request::from_template(&format!("ACL DRYRUN u {call}"), Exact, rng));
    pair.exchange(&requests.collect::<Vec<_>>());
}

fn run_as_user(pair: &mut Pair, rng: &mut Rng) {
    pair.exchange(&[Request::from_template("AUTH u pw|other", Exact, rng)]);
    let mut templates: Vec<_> = (0..6).map(|_| *rng.choice(&CALLS).unwrap()).collect();
    templates.extend([
        "ACL WHOAMI",
        "MULTI",
        rng.choice(&CALLS).unwrap(),
        "EXEC",
        "AUTH default pw",
    ]);
    let requests = templates.iter().map(|template| Request::from_template(template, Exact, rng));
    pair.exchange(&requests.collect::<Vec<_>>());
}
