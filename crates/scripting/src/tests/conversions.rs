use super::*;

#[test]
fn results_become_replies() {
    let mut bench = Bench::new();
    assert_eq!(bench.run_with("return {KEYS, ARGV}", &["k", "a", ""]), "*2 *1 $1 k *2 $1 a $0");
    bench.check(&[
        ("return {1.9, -1.9, true, false, 'x', nil, 2}", "*5 :1 :-1 :1 $-1 $1 x"),
        ("return 1e30", ":-9223372036854775808"),
        ("return", "$-1"),
        ("return {ok='a\\r\\n+b'}", "+a  +b"),
        ("return {{err='MY x'}, {ok=1}}", "*2 -MY x *0"),
        ("return redis.error_reply('lonely')", "-ERR lonely"),
        ("return redis.error_reply('-MY x\\n')", "-MY x"),
        ("return redis.status_reply('FINE')", "+FINE"),
        ("return setmetatable({}, {__index=function() return 1 end})", "*0"),
    ]);
}

#[test]
fn tagged_tables_follow_the_clients_protocol() {
    let mut bench = Bench::new();
    for (body, resp2, resp3) in [
        ("return {double=1.5}", "$3 1.5", ",1.5"),
        ("return {map={a=1}}", "*2 $1 a :1", "%1 $1 a :1"),
        ("return {set={a=true}}", "*1 $1 a", "~1 $1 a"),
        ("return {big_number='1\\r2'}", "$3 1 2", "(1 2"),
        ("return {verbatim_string={format='md', string='x'}}", "$1 x", "=5 md :x"),
        ("return false", "$-1", "_"),
        ("redis.setresp(3) return {true, false}", "*2 :1 :0", "*2 #t #f"),
    ] {
        for (protocol, reply) in [(Protocol::Resp2, resp2), (Protocol::Resp3, resp3)] {
            bench.protocol = protocol;
            assert_eq!(bench.run(body), reply, "{body}");
        }
    }
}

#[test]
fn replies_become_values() {
    let mut bench = Bench::new();
    for (reply, json) in [
        ("*4|:-7|$2|hi|$-1|*-1|", r#"[-7,"hi",false,false]"#),
        ("+OK|", r#"{"ok":"OK"}"#),
        ("-MY x|", r#"{"err":"MY x"}"#),
        ("%1|$1|a|~1|$1|b|", r#"{"map":{"a":{"set":{"b":true}}}}"#),
        ("*3|,0.5|_|#t|", r#"[{"double":0.5},null,true]"#),
        ("(12|", r#"{"big_number":"12"}"#),
    ] {
        let body = "return {ok=cjson.encode(redis.pcall('raw', KEYS[1]))}";
        assert_eq!(bench.run_with(body, &[&reply.replace('|', "\r\n")]), format!("+{json}"));
    }
    bench.check(&[
        ("return redis.call('raw', '=5\\r\\ntxt:x\\r\\n').verbatim_string.format", "$3 txt"),
        ("return #redis.call(('x'):rep(300000), 'y')[1]", ":300000"),
        ("return redis.call(2^53, 0.1, -0, 1e21)", "*4 $16 9007199254740992 $3 0.1 $1 0 $5 1e+21"),
    ]);
}

#[test]
fn errors_say_where_they_arose() {
    let mut bench = Bench::new();
    for (body, text, line) in [
        ("\nredis.call('raw', '-MY x\\r\\n')", "MY x", 2),
        ("error('boom')", "ERR user_script:1: boom", 1),
        ("#!lua\n\nerror({err='MY y'})", "MY y", 3),
        ("error({})", "ERR unknown error", 1),
        ("error()", "ERR nil", 1),
        ("redis.call('a', {})", "ERR Command arguments must be strings or integers", 1),
        (
            "bit.band('x')",
            "ERR user_script:1: bad argument #1 to 'band' (number expected, got string)",
            1,
        ),
    ] {
        let sha = sha1_smol::Sha1::from(body).digest();
        assert_eq!(bench.run(body), format!("-{text} script: {sha}, on @user_script:{line}."));
    }
    bench.check(&[
        ("return {pcall(redis.call, 'raw', '-MY x\\r\\n')}", "*2 $-1 $4 MY x"),
        ("return {xpcall(function() error('a', 0) end, string.upper)}", "*2 $-1 $1 A"),
        ("return {pcall(math.max, 1, 2)}", "*2 :1 :2"),
        (
            "return +",
            "-ERR Error compiling script (new function): user_script:1: unexpected symbol near '+'",
        ),
        ("#!js\n", "-ERR Unexpected engine in script shebang: #!js"),
        ("#!lua", "-ERR Invalid script shebang"),
        ("#!lua flags=no-writes,x\n", "-ERR Unexpected flag in script shebang: x"),
    ]);
}
