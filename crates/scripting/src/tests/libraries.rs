//! Every expected value here is what Redis 7.2 gives.

use super::*;

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let mut bench = Bench::new();
    for (expression, text) in cases {
        let body = format!(
            "local function hex(s) return (s:gsub('.', function(c) return ('%02x'):format(c:byte()) end)) end
            local all = {{pcall(function() return {expression} end)}}
            for i = 2, table.maxn(all) do all[i] = tostring(all[i]):gsub('^user_script:%d+: ', '') end
            return {{ok = table.concat(all, ' ', 2)}}"
        );
        assert_eq!(&bench.run(&body)[1..], *text, "{expression}");
    }
}

#[test]
fn patterns() {
    check(&[
        ("('hello world'):find('o w')", "5 7"),
        ("('a.b'):find('.', -2, true)", "2 2"),
        ("('abc'):find('', 10)", "4 3"),
        ("('key=val'):match('^(%w+)=()(.-)$')", "key 5 val"),
        ("('f(a(b)c)d'):match('%b()')", "(a(b)c)"),
        ("('THE (quick) fox'):find('%f[%a]%l+')", "6 10"),
        ("('a]-b'):match('[]-]+')", "]-"),
        ("('abab'):match('(ab)%1')", "ab"),
        ("('abc'):gsub('%w*', '<%0>')", "<abc><> 2"),
        ("('abc'):gsub('', '-', 2)", "-a-bc 2"),
        ("('aaa'):gsub('^a', '%%')", "%aa 1"),
        ("('a b'):gsub('%a', setmetatable({a=1}, {__index=function() return false end}))", "1 b 2"),
        ("('a=1,b=2'):gmatch('(%a)=(%d)')()", "a 1"),
        ("('a'):find('[a')", "malformed pattern (missing ']')"),
        ("('a'):gsub('a', '%2')", "invalid capture index"),
        ("('ab'):rep(3)", "ababab"),
    ]);
}

#[test]
fn json() {
    check(&[
        (
            "cjson.encode({8/2, 0.5, 2^53, -1e-5, 1/3})",
            "[4,0.5,9.007199254741e+15,-1e-05,0.33333333333333]",
        ),
        (r#"cjson.encode('/\n\1"\127')"#, r#""\/\n\u0001\"\u007f""#),
        ("cjson.encode({{}, {[2]=true}, {[0]=1}})", r#"[{},[null,true],{"0":1}]"#),
        ("cjson.encode({[20]=1})", "Cannot serialise table: excessively sparse array"),
        ("cjson.encode(0/0)", "Cannot serialise number: must not be NaN or Inf"),
        ("cjson.decode('null') == cjson.null, #cjson.decode('[4,null,6]')", "true 3"),
        (r#"cjson.decode('"\\ud83d\\ude00\\u00e9\\t!"')"#, "😀é\t!"),
        ("unpack(cjson.decode('[42, -5e3, 0x1f, +1., -Infinity]'))", "42 -5000 31 1 -inf"),
        ("cjson.decode('[1,]')", "Expected value but found T_ARR_END at character 4"),
        (
            r#"cjson.decode('"\\ud83d"')"#,
            "Expected value but found invalid unicode escape code at character 2",
        ),
    ]);
}

#[test]
fn message_pack() {
    check(&[
        (
            "hex(cmsgpack.pack(-2^36, 2^36, 128, -33, -129, 0.5, 0.1))",
            "d3fffffff000000000cf0000001000000000cc80d0dfd1ff7fca3f000000cb3fb999999999999a",
        ),
        ("hex(cmsgpack.pack({}, {1, 'a'}, {a=true}, nil))", "909201a16181a161c3c0"),
        ("cmsgpack.unpack(cmsgpack.pack(-2^36, 'x', 1.5))", "-68719476736 x 1.5"),
        ("cmsgpack.unpack_limit('\\1\\2\\3\\4', 2, 1)", "3 2 3"),
        ("cmsgpack.unpack_one('\\1')", "-1 1"),
        ("cmsgpack.unpack('\\129\\192\\1')", "table index is nil"),
    ]);
}

#[test]
fn structs_bits_and_chance() {
    check(&[
        ("hex(struct.pack('Bc0I', 2, 'ab', 258))", "02616202010000"),
        ("struct.unpack('Bc0I', '\\2ab\\2\\1\\0\\0')", "ab 258 8"),
        ("hex(struct.pack('>!4 b i2 d s', -1, -2, 1, 'z'))", "ff00fffe3ff00000000000007a00"),
        ("struct.unpack('>i3', '\\255\\255\\254'), struct.size('!bd')", "-2 16"),
        ("bit.tobit(2^32 + 1), bit.bnot(0), bit.lshift(1, 33), bit.arshift(-8, 1)", "1 -1 2 -4"),
        ("bit.tohex(65535, -2^31), bit.tohex(-1, 2), bit.bxor(1, 3, 7)", "0000FFFF ff 5"),
        (
            "(function() math.randomseed(0) return math.random(), math.random(100) end)()",
            "0.17082803611217 75",
        ),
        (
            "redis.sha1hex(''), redis.REDIS_VERSION_NUM",
            "da39a3ee5e6b4b0d3255bfef95601890afd80709 459275",
        ),
    ]);
}
