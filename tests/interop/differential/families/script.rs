//! Scripts and functions.

mod expressions;

use fastrand::Rng;

use super::super::arguments::one_of;
use super::super::generator::Request;
use super::super::pair::Pair;
use super::*;
use crate::support::{Reply, Value};

pub const FAMILY: Family = Family::new("script", GENERATORS)
    .arguments(arguments)
    .exempt(&[("script|debug", "would start the peer's debugger")])
    .described_otherwise(&["script|debug"])
    .later_flags(&[("script|exists", "stale"), ("script|flush", "stale")])
    // It has changed the wording.
    .later_errors(&[
        ("evalsha", "-NOSCRIPT", "-NOSCRIPT"),
        ("evalsha_ro", "-NOSCRIPT", "-NOSCRIPT"),
        ("script", "-NOSCRIPT", "-NOSCRIPT"),
        // It repeats all of a long argument.
        ("function", "-ERR Unknown option given: #!", "-ERR Unknown option given: #!"),
    ]);

const GENERATORS: &[Generator] = &[
    command("eval", "").scenario(compare_libraries).often(),
    command("eval", "<script> #<key> <value> <number>").often(),
    command("eval_ro", "<script> #<key> <value> <number>"),
    command("evalsha", "<sha> #<key>"),
    command("evalsha_ro", "<sha> #<key>"),
    command("script|load", "<script>|return"),
    command("script|exists", "<sha>*"),
    command("script|show", "<sha>").seldom(),
    command("script|flush", "").options(&["SYNC|ASYNC"]).seldom(),
    command("script|kill", "").seldom(),
    command("script|help", "").seldom().compared(Kind),
    command("fcall", "fa|fb|FC #<key> <value> <number>").often(),
    command("fcall_ro", "fa|fb|FC #<key> <value> <number>"),
    command("function|load", "<library>"),
    command("function|load", "REPLACE <library>"),
    command("function|delete", "a|b|c").seldom(),
    command("function|flush", "").options(&["SYNC|ASYNC"]).seldom(),
    command("function|list", "").scenario(list_libraries),
    command("function|dump", "").seldom().compared(Kind),
    command("function|restore", "").scenario(swap_payloads).seldom(),
    command("function|stats", "").seldom(),
    command("function|kill", "").seldom(),
    command("function|help", "").seldom().compared(Kind),
];

/// Each may run with no keys or arguments, since calls are spoiled.
const BODIES: &[&str] = &[
    "return {KEYS, ARGV}",
    "return redis.pcall('SET', KEYS[1] or '{t}a', ARGV[1] or 1.5)",
    "return redis.call('INCRBY', KEYS[1] or '{t}a', tonumber(ARGV[2]) or 1)",
    "return {redis.pcall('GET', KEYS[1] or '{t}a'), redis.call('TYPE', KEYS[1] or '{t}a')}",
    "redis.setresp(3) return {redis.call('MGET', KEYS[1] or '{t}a'), redis.call('PING'), true, false}",
    "return {pcall(redis.call, 'LRANGE', KEYS[1] or '{t}a', 0, 5)}",
    "return {{double=1.5}, {map={a=1}}, {set={b=1}}, {big_number='12'}, {err='E x'}, 3.9, nil, 1}",
    "return {verbatim_string={format='txt', string=ARGV[1]}}",
    "return redis.error_reply(#ARGV > 1 and 'MY error' or 'lonely')",
    "error({err='MY ' .. #ARGV})",
    "return #ARGV + missing",
];

fn arguments(kind: &str, rng: &mut Rng) -> Option<Vec<u8>> {
    // Valkey leaves the name of the script out of an error that is not caught.
    let body = format!("return select(2, pcall(function() {} end))", rng.choice(BODIES)?);
    Some(match kind {
        "script" => {
            let shebangs =
                ["", "", "", "#!lua\n", "#!lua flags=no-writes\n", "#!lua flags=no-cluster\n"];
            [one_of(&shebangs, rng), body.as_bytes().into()].concat()
        }
        // The first is that of `return`.
        "sha" => one_of(&["63143b6f8007b98c53ca2149822777b3566f9241", &"0".repeat(40), "x"], rng),
        "library" => format!(
            "#!lua name={}\nredis.register_function{{function_name='f{}', flags={{{}}}, \
             callback=function(KEYS, ARGV) {body} end}}",
            rng.char('a'..='c'),
            rng.char('a'..='c'),
            rng.choice(["", "'no-writes'", "'allow-oom', 'no-writes', 'allow-cross-slot-keys'"])?,
        )
        .into(),
        _ => return None,
    })
}

/// Never spoiled, as Valkey repeats an unknown argument with any line ends in it.
fn list_libraries(pair: &mut Pair, rng: &mut Rng) {
    let options = ["", "WITHCODE", "LIBRARYNAME A|<pattern>", "WITHCODE WITHCODE|LIBRARYNAME|x"];
    let template = format!("FUNCTION LIST {}", rng.choice(options).unwrap());
    pair.exchange(&[Request::from_template(&template, Custom(same_libraries), rng)]);
}

fn same_libraries(ours: &Value, theirs: &Value) -> bool {
    let (ours, theirs) = (ours.items(), theirs.items());
    ours.len() == theirs.len() && ours.iter().all(|library| theirs.contains(library))
}

/// Each server restores what the other dumped.
fn swap_payloads(pair: &mut Pair, _: &mut Rng) {
    let payloads = [pair.theirs.run("FUNCTION DUMP"), pair.ours.run("FUNCTION DUMP")];
    for payload in payloads {
        let Value::Bulk(payload) = payload else { panic!("{payload:?} is no payload") };
        let restored = pair.exchange(&[
            Request::new(&["FUNCTION", "FLUSH"], Exact),
            Request::new(&[&b"FUNCTION"[..], b"RESTORE", &payload], Exact),
            Request::new(&["FUNCTION", "LIST", "WITHCODE"], Custom(same_libraries)),
        ]);
        assert_eq!(restored[1], Value::ok());
    }
}

/// Shows all that random calls of the Lua libraries return or raise.
fn compare_libraries(pair: &mut Pair, rng: &mut Rng) {
    const SHOW: &str = "local function show(v) if type(v) ~= 'table' then \
        return type(v) .. ' ' .. (v ~= v and 'nan' or type(v) == 'number' and ('%.17g'):format(v) or tostring(v)) end \
        local all = {} for k, x in pairs(v) do all[#all + 1] = show(k) .. '=' .. show(x) end \
        table.sort(all) return '{' .. table.concat(all, ', ') .. '}' end";
    let request = |_| {
        let body = format!(
            "{SHOW} return show{{pcall(function() return {} end)}}",
            expressions::call(rng)
        );
        Request::new(&["EVAL", &body, "0"], Exact)
    };
    let requests: Vec<_> = (0..4).map(request).collect();
    for (request, reply) in requests.iter().zip(pair.exchange(&requests)) {
        assert!(matches!(reply, Value::Bulk(_)), "{request} is not valid Lua: {reply:?}");
    }
    // The peers' caches evict in different orders.
    pair.exchange(&[Request::new(&["SCRIPT", "FLUSH"], Exact)]);
}
